//! The gateways through which node proxies reach other networks.

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::gateway::{AddressType, Gateway, GatewayAddress as Written, Role, TlsMode};
use mizzen_api::names::label;
use mizzen_collections::{Collection, Contest, Index, Text, text};

use crate::networks::{GatewayAddress, GatewayHost};
use crate::waypoints::HBONE_PORT;
use crate::{Builder, Context, Objects, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct NetworkGateway {
    /// That of the workload which stands for it.
    pub uid: Text,
    pub network: Text,
    pub cluster: Text,
    pub address: Arc<GatewayAddress>,
    pub namespace: Text,
    pub service_account: Text,
    /// Whether it was found in another cluster, and not declared in this one.
    is_discovered: bool,
}

#[derive(Clone, Copy)]
pub struct NetworkGateways {
    /// By `namespace/name/address`.
    pub all: Collection<Text, NetworkGateway>,
    by_network: Index<Text, Text, NetworkGateway>,
}

impl NetworkGateways {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, objects: Objects) -> Self {
        let local = settings.installation.cluster.clone();
        let declared_first = Contest {
            order: |left: &NetworkGateway, right| left.is_discovered.cmp(&right.is_discovered),
            ..Contest::default()
        };
        let all = builder.flat_map(
            "network gateways",
            objects.gateways,
            declared_first,
            move |_, key, gateway| {
                entrances(key, gateway, key.cluster != local).unwrap_or_default()
            },
        );
        let by_network =
            builder.index("gateways by network", all, |_, gateway| [gateway.network.clone()]);
        Self { all, by_network }
    }

    /// Those into `network`, with their keys, the lowest UID first.
    pub fn into_network<'a>(
        self,
        context: &Context<'a>,
        network: &Text,
    ) -> Vec<(&'a Text, &'a NetworkGateway)> {
        let mut gateways = context.lookup(self.by_network, network);
        gateways.sort_by_key(|(_, gateway)| &gateway.uid);
        gateways
    }

    /// The one that a workload on `network` names. istiod names none that it discovered.
    pub(crate) fn declared(
        self,
        context: &Context<'_>,
        network: &Text,
    ) -> Option<Arc<GatewayAddress>> {
        let mut gateways = self.into_network(context, network).into_iter();
        gateways.find(|(_, it)| !it.is_discovered).map(|(_, gateway)| gateway.address.clone())
    }
}

fn entrances(
    key: &ObjectKey,
    gateway: &Gateway,
    is_discovered: bool,
) -> Option<Vec<(Text, NetworkGateway)>> {
    let network =
        gateway.metadata.labels.get(label::NETWORK).filter(|network| !network.is_empty())?;
    let mut tunnels = gateway.spec.listeners.iter().filter(|it| it.protocol == "HBONE");
    let (role, port) = match (gateway.spec.gateway_class_name.as_str(), is_discovered) {
        ("istio-remote", false) => (Role::Remote, tunnels.next()?.port),
        ("istio-east-west", true) => {
            tunnels.find(|it| it.tls.as_ref().is_some_and(|tls| tls.mode == TlsMode::Terminate))?;
            (Role::EastWest, HBONE_PORT)
        }
        _ => return None,
    };
    let port_in_uid = if is_discovered { 0 } else { port };
    let entrance = |Written { value, .. }: &Written| {
        let host = match value.parse() {
            Ok(address) => GatewayHost::Ip { network: network.clone(), address },
            Err(_) => {
                GatewayHost::Name { namespace: key.namespace.clone(), hostname: value.clone() }
            }
        };
        let gateway = NetworkGateway {
            uid: text!("NetworkGateway/{network}/{value}/{port_in_uid}"),
            network: network.clone(),
            cluster: key.cluster.clone(),
            address: Arc::new(GatewayAddress { host, port }),
            namespace: key.namespace.clone(),
            service_account: gateway.service_account(role),
            is_discovered,
        };
        (text!("{key}/{value}"), gateway)
    };
    let addresses = gateway.status.addresses.iter();
    Some(addresses.filter(|address| address.r#type != AddressType::Other).map(entrance).collect())
}

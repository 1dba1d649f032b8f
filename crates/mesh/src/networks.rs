//! The network that this cluster is on, and the gateways into networks.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::gateway::{AddressType, Gateway};
use mizzen_api::names::{annotation, label};
use mizzen_collections::{Collection, Contest, Index, Singleton, Text, text};

use crate::{Builder, Context, Inputs, Objects, Settings};

const REMOTE_GATEWAY_CLASS: &str = "istio-remote";

/// Where a waypoint or a network gateway accepts HBONE.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GatewayAddress {
    pub host: GatewayHost,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GatewayHost {
    Name { namespace: Text, hostname: Text },
    Ip { network: Text, address: IpAddr },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NetworkGateway {
    pub network: Text,
    pub address: Arc<GatewayAddress>,
    pub namespace: Text,
    pub service_account: Text,
}

#[derive(Clone, Copy)]
pub struct Networks {
    pub local: Singleton<Text>,
    /// By the UID of the workload that stands for each.
    pub gateways: Collection<Text, NetworkGateway>,
    by_network: Index<Text, Text, NetworkGateway>,
}

impl Networks {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        inputs: Inputs,
        objects: Objects,
    ) -> Self {
        let own_namespace = settings.installation.mesh_config_key().namespace_key();
        let local = builder.singleton("local network", move |context| {
            // Its label counts even where the discovery selectors leave it out.
            let namespace = context.get(inputs.namespaces.collection(), &own_namespace);
            namespace
                .and_then(|namespace| namespace.metadata.labels.get(label::NETWORK))
                .cloned()
                .unwrap_or_default()
        });
        let gateways = builder.flat_map(
            "network gateways",
            objects.gateways,
            Contest::default(),
            |_, key, gateway| network_gateways(key, gateway).unwrap_or_default(),
        );
        let by_network =
            builder.index("gateways by network", gateways, |_, gateway| [gateway.network.clone()]);
        Self { local, gateways, by_network }
    }

    /// The way into `network`. Of several gateways, the one with the lowest UID.
    pub fn gateway(&self, context: &Context<'_>, network: &Text) -> Option<Arc<GatewayAddress>> {
        context.lookup(self.by_network, network).first().map(|(_, gateway)| gateway.address.clone())
    }
}

fn network_gateways(key: &ObjectKey, gateway: &Gateway) -> Option<Vec<(Text, NetworkGateway)>> {
    let network =
        gateway.metadata.labels.get(label::NETWORK).filter(|network| !network.is_empty())?;
    let port = gateway.spec.listeners.iter().find(|listener| listener.protocol == "HBONE")?.port;
    if gateway.spec.gateway_class_name != REMOTE_GATEWAY_CLASS {
        return None;
    }
    let named_account = gateway
        .metadata
        .annotations
        .get(annotation::GATEWAY_SERVICE_ACCOUNT)
        .filter(|name| !name.is_empty());
    let service_account =
        named_account.cloned().unwrap_or_else(|| text!("{}-{REMOTE_GATEWAY_CLASS}", key.name));
    let addresses =
        gateway.status.addresses.iter().filter(|address| address.r#type != AddressType::Other);
    let gateways = addresses.map(|address| {
        let host = match address.value.parse() {
            Ok(address) => GatewayHost::Ip { network: network.clone(), address },
            Err(_) => GatewayHost::Name {
                namespace: key.namespace.clone(),
                hostname: address.value.clone(),
            },
        };
        let gateway = NetworkGateway {
            network: network.clone(),
            address: Arc::new(GatewayAddress { host, port }),
            namespace: key.namespace.clone(),
            service_account: service_account.clone(),
        };
        (text!("NetworkGateway/{network}/{}/{port}", address.value), gateway)
    });
    Some(gateways.collect())
}

//! Finds the gateways into networks: in `meshNetworks`, and among every cluster's Services and Gateways.

use std::sync::Arc;

use mizzen_api::gateway::{AddressType, Gateway};
use mizzen_api::kubernetes::{Node, Service, ServiceType};
use mizzen_api::mesh_config::MeshNetworks;
use mizzen_api::names::{annotation, label};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Proxies};
use mizzen_collections::{Collection, Contest, Index, Labels, Singleton, Text, text};

use super::{Entrance, RELAY_PORT, relays};
use crate::{Builder, Context, Everywhere, Inputs, Settings};

const HBONE_PORT: u16 = 15008;
/// Stands for a gateway in a cluster that is not read.
const REMOTE_CLASS: &str = "istio-remote";

type NodesByCluster = Index<Text, ObjectKey, Arc<Node>>;

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    inputs: Inputs,
    everywhere: Everywhere,
    written: Singleton<MeshNetworks>,
) -> Collection<Entrance, ()> {
    let at_addresses =
        builder.distinct("written entrances", written.collection(), |(), written| {
            let networks = written.networks.iter();
            Vec::from_iter(networks.flat_map(|(name, network)| {
                let gateways =
                    network.gateways.iter().filter(|gateway| !gateway.address.is_empty());
                gateways.map(|gateway| Entrance {
                    address: gateway.address.clone(),
                    port: gateway.port,
                    network: name.clone(),
                    ..Entrance::default()
                })
            }))
        });
    let local = settings.installation.cluster.clone();
    // istiod applies no discovery selector to these.
    let of_gateways =
        builder.distinct("entrances of Gateways", inputs.gateways.collection(), move |key, it| {
            let counts = key.cluster == local || it.spec.gateway_class_name != REMOTE_CLASS;
            counts.then(|| of_gateway(key, it)).flatten().unwrap_or_default()
        });
    let of_services = declare_of_services(builder, settings, everywhere, written);
    builder.join("named entrances", [at_addresses, of_gateways, of_services], Contest::default())
}

fn network_in(labels: &Labels) -> Option<&Text> {
    labels.get(label::NETWORK).filter(|network| !network.is_empty())
}

fn of_gateway(key: &ObjectKey, gateway: &Gateway) -> Option<Vec<Entrance>> {
    let Gateway { metadata, spec, .. } = gateway;
    let network = network_in(&metadata.labels)?;
    let account = match metadata.annotations.get(annotation::GATEWAY_SERVICE_ACCOUNT) {
        Some(name) if !name.is_empty() => name.clone(),
        _ if spec.gateway_class_name == REMOTE_CLASS => text!("{}-{REMOTE_CLASS}", key.name),
        _ => key.name.clone(),
    };
    let mut entrances = Vec::new();
    for address in spec.addresses.iter().filter(|address| address.r#type != AddressType::Other) {
        for listener in spec.listeners.iter().filter(|_| !address.value.is_empty()) {
            let relaying = relays(&metadata.labels, listener).then_some(0);
            let tunnelling = (listener.protocol == "HBONE").then_some(listener.port);
            entrances.extend(relaying.into_iter().chain(tunnelling).map(|hbone_port| Entrance {
                address: address.value.clone(),
                port: listener.port,
                hbone_port,
                network: network.clone(),
                cluster: key.cluster.clone(),
                account: Some((key.namespace.clone(), account.clone())),
            }));
        }
    }
    Some(entrances)
}

/// No transform runs for a Service that is neither labelled nor named in `meshNetworks`.
fn declare_of_services(
    builder: &mut Builder,
    settings: &Settings,
    everywhere: Everywhere,
    written: Singleton<MeshNetworks>,
) -> Collection<Entrance, ()> {
    let labelled = builder.distinct("Services with a network", everywhere.services, |key, it| {
        network_in(&it.metadata.labels).map(|_| key.clone())
    });
    let suffix = text!(".svc.{}", settings.domain_suffix);
    let listings =
        builder.distinct("gateway listings", written.collection(), move |(), written| {
            listings(written, &suffix)
        });
    let by_service =
        builder.index("gateway listings by Service", listings, |(key, _), ()| [key.clone()]);
    let listed =
        builder.distinct("listed gateway Services", listings, |(key, _), ()| [key.clone()]);
    let candidates = builder.join("gateway Services", [labelled, listed], Contest::default());
    let nodes = builder.index("nodes with external addresses", everywhere.nodes, |key, node| {
        node.external_addresses().first().map(|_| key.cluster.clone())
    });
    let of_service = move |context: &Context<'_>, key: &ObjectKey, (): &()| {
        let Some(service) = context.get(everywhere.services, key) else { return Vec::new() };
        let uses = match network_in(&service.metadata.labels) {
            Some(network) => Vec::from_iter(by_label(context, key, service, network)),
            None => {
                context.lookup(by_service, key).iter().map(|((_, it), ())| it.clone()).collect()
            }
        };
        let mut entrances = Vec::new();
        for address in outer_addresses(context, nodes, key, service) {
            entrances.extend(uses.iter().map(|base| {
                let (address, port) = (address.clone(), outer_port(service, base.port));
                (Entrance { address, port, cluster: key.cluster.clone(), ..base.clone() }, ())
            }));
        }
        entrances
    };
    builder.flat_map("entrances of Services", candidates, Contest::default(), of_service)
}

/// Each Service that `meshNetworks` names, with the network and the port that it is named for.
fn listings(written: &MeshNetworks, suffix: &str) -> Vec<(ObjectKey, Entrance)> {
    let mut listings = Vec::new();
    for (name, network) in &written.networks {
        for gateway in &network.gateways {
            let parts = gateway.service.strip_suffix(suffix).and_then(|it| it.split_once('.'));
            let Some((service, namespace)) = parts else { continue };
            listings.extend(network.clusters().map(|cluster| {
                let (namespace, port) = (namespace.into(), gateway.port);
                let key = ObjectKey { cluster: cluster.clone(), namespace, name: service.into() };
                (key, Entrance { network: name.clone(), port, ..Entrance::default() })
            }));
        }
    }
    listings
}

fn warn(context: &Context<'_>, key: &ObjectKey, field: String, message: String) {
    let warning = Diagnostic::warning(key.of_kind(Kind::Service), field, message);
    context.report(warning.only_for(Proxies::Envoy));
}

fn by_label(
    context: &Context<'_>,
    key: &ObjectKey,
    service: &Service,
    network: &Text,
) -> Option<Entrance> {
    let chosen = service.metadata.labels.get(label::GATEWAY_PORT).filter(|port| !port.is_empty());
    let wanted = chosen.map_or(RELAY_PORT, |port| {
        port.parse().unwrap_or_else(|_| {
            let message = format!("{port:?} is not a port, so {RELAY_PORT} is used");
            warn(context, key, format!("metadata.labels.{}", label::GATEWAY_PORT), message);
            RELAY_PORT
        })
    });
    let [port, hbone_port] = [wanted, HBONE_PORT].map(|number| {
        if service.spec.ports.iter().any(|port| port.port == number) { number } else { 0 }
    });
    (port != 0 || hbone_port != 0).then(|| Entrance {
        port,
        hbone_port,
        network: network.clone(),
        ..Entrance::default()
    })
}

/// The selector of the nodes that a NodePort Service is to be reached at, in JSON.
fn node_selector(service: &Service) -> Option<&Text> {
    let written = service.metadata.annotations.get(annotation::NODE_SELECTOR);
    written.filter(|_| service.spec.r#type == ServiceType::NodePort)
}

fn outer_port(service: &Service, number: u16) -> u16 {
    let port = service.spec.ports.iter().rfind(|port| port.port == number);
    port.filter(|_| node_selector(service).is_some()).map_or(number, |port| port.node_port)
}

fn outer_addresses<'a>(
    context: &Context<'a>,
    nodes: NodesByCluster,
    key: &ObjectKey,
    service: &'a Service,
) -> Vec<&'a Text> {
    let own = Vec::from_iter(service.external_addresses());
    let Some(written) = node_selector(service).filter(|_| own.is_empty()) else { return own };
    let selector = mizzen_api::kubernetes::parse_node_selector(written).unwrap_or_else(|error| {
        let field = format!("metadata.annotations.{}", annotation::NODE_SELECTOR);
        warn(context, key, field, format!("{error}; every node is selected"));
        Labels::default()
    });
    let nodes = context.lookup(nodes, &key.cluster).into_iter().map(|(_, node)| node);
    let selected = nodes.filter(|node| node.metadata.labels.includes(&selector));
    selected.filter_map(|node| node.external_addresses().first()).collect()
}

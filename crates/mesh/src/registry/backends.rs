//! Pods and WorkloadEntries as the endpoints they would be, whichever services select them.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::kubernetes::{Phase, Pod, Transport};
use mizzen_api::names::label;
use mizzen_api::networking::WorkloadEntrySpec;
use mizzen_api::security::spiffe_name;
use mizzen_collections::{Collection, Index, LabelIndex, Labels, Shared, Text, text};
use smallvec::{SmallVec, smallvec};

use super::{Endpoint, EndpointWorkload, Health, Sources};
use crate::topology::Topology;
use crate::workloads::{Locality, naming};
use crate::{Builder, ByObject, Context, Settings};

const WITHOUT_MTLS: &str = "disabled";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Backend {
    pub(super) endpoint: Endpoint,
    pub(super) named_ports: Shared<Vec<(Text, u16)>>,
    /// Whether any selector can pick it. Most pods are found only through slices.
    is_selectable: bool,
}

impl Backend {
    pub(super) fn port_named(&self, name: &Text) -> Option<u16> {
        let port = self.named_ports.iter().find(|(candidate, _)| candidate == name);
        port.map(|&(_, number)| number).filter(|&number| number != 0)
    }

    /// Whether its address is a host name or a socket, which only a DNS ServiceEntry can select.
    pub(super) fn needs_resolving(&self) -> bool {
        self.endpoint.addresses.first().is_some_and(|address| address.parse::<IpAddr>().is_err())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Backends {
    sources: Sources,
    node_localities: Collection<ObjectKey, Text>,
    pub(super) pods: ByObject<Backend>,
    /// By namespace and from every cluster, as are the rest.
    pub(super) pods_by_label: LabelIndex<Text, ObjectKey, Arc<Backend>>,
    pub(super) pods_by_address: Index<(Text, Text), ObjectKey, Arc<Backend>>,
    pub(super) entries_by_label: LabelIndex<Text, ObjectKey, Arc<Backend>>,
    pub(super) entries_by_address: Index<(Text, Text), ObjectKey, Arc<Backend>>,
}

impl Backends {
    pub(super) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let objects = sources.objects.across_clusters();
        let node_localities = builder.map("node topology", objects.nodes, |_, _, node| {
            Some(Locality::of_node(&node.metadata.labels).path())
        });
        let selecting_namespaces = builder.distinct(
            "namespaces whose entries select",
            objects.service_entries,
            |key, entry| entry.spec.workload_selector.as_ref().map(|_| key.namespace.clone()),
        );
        let services_select_pods = settings.derives_endpoints;
        let checks_health = settings.workload_health_checks;
        let pods = builder.map("pod backends", objects.pods, move |context, key, pod| {
            if !sources.is_wanted(context) || pod.phase == Phase::Failed {
                return None;
            }
            let topology = pod_topology(context, sources, node_localities, key, pod);
            let mut backend = of_pod(context, sources, key, pod, topology);
            backend.is_selectable = pod.phase == Phase::Live
                && !pod.addresses.is_empty()
                && (services_select_pods
                    || context.get(selecting_namespaces, &key.namespace).is_some());
            Some(Arc::new(backend))
        });
        let entries =
            builder.map("entry backends", objects.workload_entries, move |context, key, entry| {
                (sources.is_wanted(context) && (!checks_health || entry.is_healthy())).then(|| {
                    let name = naming::of_workload_entry(&entry.metadata, &entry.metadata.labels);
                    Arc::new(of_entry(context, sources, key, name, &entry.spec, &entry.labels()))
                })
            });
        let labels = |key: &ObjectKey, backend: &Arc<Backend>| {
            let workload = &backend.endpoint.workload;
            backend.is_selectable.then(|| (key.namespace.clone(), workload.all_labels()))
        };
        let address = |key: &ObjectKey, backend: &Arc<Backend>| {
            let address = backend.endpoint.addresses.first();
            address.map(|address| (key.namespace.clone(), address.clone()))
        };
        Self {
            sources,
            node_localities,
            pods,
            pods_by_label: builder.label_index("pod backends by label", pods, labels),
            pods_by_address: builder.index("pod backends by address", pods, address),
            entries_by_label: builder.label_index("entry backends by label", entries, labels),
            entries_by_address: builder.index("entry backends by address", entries, address),
        }
    }

    pub(crate) fn topology(&self, context: &Context<'_>, key: &ObjectKey, pod: &Pod) -> Topology {
        pod_topology(context, self.sources, self.node_localities, key, pod)
    }
}

fn pod_topology(
    context: &Context<'_>,
    sources: Sources,
    node_localities: Collection<ObjectKey, Text>,
    key: &ObjectKey,
    pod: &Pod,
) -> Topology {
    let labels = &pod.metadata.labels;
    let address = pod.addresses.first().copied();
    let of_node = || context.get(node_localities, &key.cluster_wide(&pod.node)).cloned();
    Topology {
        cluster: key.cluster.clone(),
        network: sources.networks.of_workload(context, &key.cluster, labels, address),
        locality: Locality::path_in(labels).or_else(of_node).unwrap_or_default(),
        node: pod.node.clone(),
    }
}

pub(super) fn identity(trust_domain: &str, namespace: &str, account: &str) -> Text {
    spiffe_name(trust_domain, namespace, account).into()
}

fn of_pod(
    context: &Context<'_>,
    sources: Sources,
    key: &ObjectKey,
    pod: &Pod,
    topology: Topology,
) -> Backend {
    let labels = &pod.metadata.labels;
    let addresses: SmallVec<_> =
        pod.addresses.iter().map(|address| Text::from(address.to_string())).collect();
    let trust_domain = sources.config.trust_domain_of(context, &key.cluster);
    let workload = EndpointWorkload {
        namespace: key.namespace.clone(),
        workload_name: naming::of_pod(&pod.metadata),
        identity: identity(trust_domain, &key.namespace, &pod.service_account),
        tls_mode: labels.get(label::TLS_MODE).cloned().unwrap_or(WITHOUT_MTLS.into()),
        ..placed(context, sources, topology, labels, &addresses)
    };
    let hostname = if pod.hostname.is_empty() { &key.name } else { &pod.hostname };
    let named = pod.ports.iter().filter(|port| port.protocol == Transport::Tcp);
    let named = named.filter(|port| !port.name.is_empty());
    Backend {
        endpoint: Endpoint {
            addresses,
            health: match pod.ready && pod.phase == Phase::Live {
                _ if pod.metadata.deleting => Health::Terminating,
                true => Health::Healthy,
                false => Health::Unhealthy,
            },
            dns_name: (!pod.subdomain.is_empty()).then(|| text!("{hostname}.{}", pod.subdomain)),
            workload: Shared::new(workload),
        },
        named_ports: Shared::new(
            named.map(|port| (port.name.clone(), port.container_port)).collect(),
        ),
        is_selectable: false,
    }
}

/// For a WorkloadEntry or one of a ServiceEntry's endpoints.
pub(super) fn of_entry(
    context: &Context<'_>,
    sources: Sources,
    owner: &ObjectKey,
    workload_name: Text,
    spec: &WorkloadEntrySpec,
    labels: &Labels,
) -> Backend {
    let addresses: SmallVec<_> =
        [&spec.address].into_iter().filter(|address| !address.is_empty()).cloned().collect();
    let written = Some(spec.locality.clone()).filter(|path| !path.is_empty());
    let topology = Topology {
        cluster: owner.cluster.clone(),
        network: spec.network.clone(),
        locality: written.or_else(|| Locality::path_in(labels)).unwrap_or_default(),
        node: Text::default(),
    };
    let mut workload = placed(context, sources, topology, labels, &addresses);
    // Only its label falls back to the cluster's network, and only in a remote cluster.
    let mut network = Topology::default();
    if owner.cluster != *context.one(sources.networks.local_cluster) {
        let address = spec.address.parse().ok();
        network.network = sources.networks.of_workload(context, &owner.cluster, labels, address);
    }
    let has_identity = !spec.service_account.is_empty();
    if has_identity {
        let trust_domain = context.one(sources.config.trust_domain);
        workload.identity = identity(trust_domain, &owner.namespace, &spec.service_account);
    }
    let implied_mode = if has_identity { "istio" } else { WITHOUT_MTLS };
    let workload = EndpointWorkload {
        labels: network.added_to(&workload.all_labels()),
        is_labelled_by_place: false,
        namespace: owner.namespace.clone(),
        workload_name,
        weight: spec.weight,
        tls_mode: labels.get(label::TLS_MODE).cloned().unwrap_or(implied_mode.into()),
        ..workload
    };
    Backend {
        endpoint: unchecked(addresses, workload),
        named_ports: Shared::new(spec.ports.clone().into_iter().collect()),
        is_selectable: true,
    }
}

/// For an address in a slice that is no pod's.
pub(super) fn of_address(
    context: &Context<'_>,
    sources: Sources,
    slice: &ObjectKey,
    address: &Text,
) -> Endpoint {
    let labels = Labels::default();
    let topology = Topology {
        cluster: slice.cluster.clone(),
        network: sources.networks.of_workload(
            context,
            &slice.cluster,
            &labels,
            address.parse().ok(),
        ),
        ..Topology::default()
    };
    let addresses = smallvec![address.clone()];
    let workload = placed(context, sources, topology, &labels, &addresses);
    unchecked(addresses, workload)
}

/// For a ServiceEntry that has its own host resolved.
pub(super) fn of_host(entry: &ObjectKey, host: &Text) -> Backend {
    let workload = EndpointWorkload {
        namespace: entry.namespace.clone(),
        workload_name: entry.name.clone(),
        cluster: entry.cluster.clone(),
        tls_mode: WITHOUT_MTLS.into(),
        ..EndpointWorkload::default()
    };
    Backend {
        endpoint: unchecked(smallvec![host.clone()], workload),
        named_ports: Shared::default(),
        is_selectable: false,
    }
}

fn unchecked(addresses: SmallVec<[Text; 1]>, workload: EndpointWorkload) -> Endpoint {
    Endpoint {
        addresses,
        health: Health::Unchecked,
        dns_name: None,
        workload: Shared::new(workload),
    }
}

/// A workload of which only the place and the labels are known.
fn placed(
    context: &Context<'_>,
    sources: Sources,
    topology: Topology,
    labels: &Labels,
    addresses: &[Text],
) -> EndpointWorkload {
    let mut ip_addresses = addresses.iter().filter_map(|address| address.parse().ok());
    EndpointWorkload {
        labels: labels.clone(),
        is_labelled_by_place: true,
        is_captured: sources.ambient
            && ip_addresses
                .any(|address| sources.instances.tunnels_to(context, &topology.network, address)),
        cluster: topology.cluster,
        network: topology.network,
        node: topology.node,
        locality: Locality::of_path(&topology.locality),
        locality_path: topology.locality,
        tls_mode: WITHOUT_MTLS.into(),
        ..EndpointWorkload::default()
    }
}

//! The Services and the hosts of ServiceEntries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use maud::{Markup, html};
use mizzen_api::kubernetes::{EndpointSlice, Phase, Pod, Service};
use mizzen_api::names::label;
use mizzen_api::networking::ServiceEntry;
use mizzen_api::{ObjectKey, Protocol};
use mizzen_collections::Text;
use mizzen_mesh::services::ServiceKey;
use mizzen_mesh::{ByObject, Settings};
use mizzen_translate::Pipeline;

use crate::layout::{self, Tone};
use crate::query::Query;
use crate::{Page, Server, listing};

/// The objects themselves, since the registry is built only while an Envoy is connected.
pub(crate) struct Inventory {
    services: Vec<Arc<Service>>,
    entries: Vec<Arc<ServiceEntry>>,
}

pub(crate) struct Row<'a> {
    pub(crate) namespace: &'a Text,
    name: &'a Text,
    host: Text,
    addresses: Vec<String>,
    ports: Vec<(u16, Protocol)>,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Service(&'a Service),
    Entry(&'a ServiceEntry),
}

/// Both are in order of namespace.
struct Backends {
    slices: Vec<Arc<EndpointSlice>>,
    /// Only where pods stand in for missing slices.
    pods: Vec<Arc<Pod>>,
}

pub(crate) fn page(server: &impl Server, query: &Query) -> Option<Markup> {
    let inventory = server.read(Inventory::of)?;
    let mut rows = inventory.services(server.settings());
    let namespaces = BTreeSet::from_iter(rows.iter().map(|row| row.namespace.as_str()));
    let filters = query.filter_form(&[
        query.search_field("q", "Host or address"),
        query.choice_field("namespace", "All namespaces", namespaces),
    ]);
    rows.retain(|row| {
        query.admits("namespace", row.namespace)
            && query.finds("q", &[&row.host, &row.addresses.join(" ")])
    });
    let backends = Backends {
        slices: server.read(|it| every(it, it.mesh.objects.endpoint_slices))?,
        pods: match server.settings().derives_endpoints {
            true => server.read(|it| every(it, it.mesh.objects.pods))?,
            false => Vec::new(),
        },
    };
    let headings = ["Service", "Namespace", "Addresses", "Ports", "Endpoints", ""];
    Some(html! {
        (layout::heading("Services", "Kubernetes Services and the hosts of ServiceEntries."))
        (filters)
        (listing::paged(&rows, query, |shown| {
            listing::table(&headings, shown, "No services to show.", |row| cells(row, &backends))
        }))
    })
}

/// The local cluster's.
fn every<T: PartialEq + Send + Sync + 'static>(of: &Pipeline, kind: ByObject<T>) -> Vec<Arc<T>> {
    let (view, remotes) = (of.graph.view(), of.mesh.objects.everywhere.remote_clusters);
    let local =
        view.all(kind).into_iter().filter(|(key, _)| view.get(remotes, &key.cluster).is_none());
    local.map(|(_, object)| object.clone()).collect()
}

impl Inventory {
    pub(crate) fn of(pipeline: &Pipeline) -> Self {
        let objects = &pipeline.mesh.objects;
        let entries = every(pipeline, objects.service_entries);
        Self { services: every(pipeline, objects.services), entries }
    }

    /// By namespace and name.
    pub(crate) fn services(&self, settings: &Settings) -> Vec<Row<'_>> {
        let of_kubernetes = self.services.iter().map(|service| {
            let Service { metadata, spec, .. } = &**service;
            let key: ObjectKey =
                settings.installation.key(metadata.namespace.clone(), metadata.name.clone());
            Row {
                namespace: &metadata.namespace,
                name: &metadata.name,
                host: ServiceKey::of_kubernetes_service(&key, &settings.domain_suffix).hostname,
                addresses: spec.addresses().map(|address| address.to_string()).collect(),
                ports: spec.ports.iter().map(|it| (it.port, it.application_protocol())).collect(),
                origin: Origin::Service(service),
            }
        });
        let of_entries = self.entries.iter().flat_map(|entry| {
            let ServiceEntry { metadata, spec, .. } = &**entry;
            spec.hosts.iter().map(move |host| {
                let allocated = entry.allocated_addresses(host).map(|address| address.to_string());
                let ports = spec.ports.iter().map(|it| (it.number, Protocol::parse(&it.protocol)));
                Row {
                    namespace: &metadata.namespace,
                    name: host,
                    host: host.clone(),
                    addresses: spec.addresses.iter().map(String::from).chain(allocated).collect(),
                    ports: ports.collect(),
                    origin: Origin::Entry(entry),
                }
            })
        });
        let mut rows = Vec::from_iter(of_kubernetes.chain(of_entries));
        rows.sort_by_key(|row| (row.namespace, row.name));
        rows
    }
}

impl Backends {
    /// Whether each is ready, by the name of its pod or else its address. A pod with two families
    /// of address is in two slices.
    fn of<'a>(&'a self, Service { metadata, spec, .. }: &Service) -> BTreeMap<&'a Text, bool> {
        let slices = in_namespace(&self.slices, &metadata.namespace, |it| &it.metadata.namespace);
        let is_own = |it: &&Arc<EndpointSlice>| {
            it.metadata.labels.get(label::SERVICE_NAME) == Some(&metadata.name)
        };
        let slices = Vec::from_iter(slices.iter().filter(is_own));
        if slices.is_empty() && !spec.selector.is_empty() {
            let pods = in_namespace(&self.pods, &metadata.namespace, |it| &it.metadata.namespace);
            let selected = pods.iter().filter(|pod| pod.metadata.labels.includes(&spec.selector));
            let live = selected.filter(|pod| pod.phase == Phase::Live && !pod.addresses.is_empty());
            return live.map(|pod| (&pod.metadata.name, pod.ready)).collect();
        }
        let endpoints = slices.into_iter().flat_map(|slice| &slice.endpoints).filter_map(|it| {
            Some((it.pod().map(|pod| &pod.name).or(it.addresses.first())?, it.is_ready()))
        });
        endpoints.collect()
    }
}

fn in_namespace<'a, T>(sorted: &'a [T], namespace: &Text, of: fn(&T) -> &Text) -> &'a [T] {
    let start = sorted.partition_point(|it| of(it) < namespace);
    &sorted[start..sorted.partition_point(|it| of(it) <= namespace)]
}

fn cells(row: &Row<'_>, backends: &Backends) -> Markup {
    let callers = Query::of(Page::Map).with("to", row.namespace).with("service", &row.host);
    html! {
        td { b title=(row.host) { (row.name) } }
        td { a href=(Query::of(Page::Services).with("namespace", row.namespace)) { (row.namespace) } }
        td { @for address in &row.addresses { div { code { (address) } } } }
        td {
            @for (number, protocol) in &row.ports {
                span.port {
                    (number)
                    @if *protocol != Protocol::Unknown { " " span.faint { (protocol.name()) } }
                }
                " "
            }
        }
        td {
            @match row.origin {
                Origin::Entry(entry) => { span.faint { "ServiceEntry " } (entry.metadata.name) }
                Origin::Service(service) => (endpoints(service, backends)),
            }
        }
        td.actions { a href=(callers) { "Who may reach it" } }
    }
}

fn endpoints(service: &Service, backends: &Backends) -> Markup {
    if let Some(target) = service.spec.alias_target() {
        return html! { span.faint { "Alias of " } (target) };
    }
    let endpoints = backends.of(service);
    let (ready, all) = (endpoints.values().filter(|&&is_ready| is_ready).count(), endpoints.len());
    let tone = match ready {
        _ if all == 0 => return Tone::Neutral.badge("no pods"),
        0 => Tone::Bad,
        _ if ready < all => Tone::Warning,
        _ => Tone::Good,
    };
    tone.badge(&format!("{ready} of {all} ready"))
}

//! The host names that a sidecar's DNS proxy answers for.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;

use foldhash::HashSet;
use mizzen_api::Diagnostic;
use mizzen_collections::{Collection, Text, text};
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::registry::{
    AddressView, Endpoint, Health, Resolution, Service, UNSPECIFIED_ADDRESS,
};
use mizzen_mesh::scopes::ScopeKey;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::istio::networking::nds::v1::{NameTable, name_table::NameInfo};
use mizzen_wire::{ProxyResources, Resource};

use crate::memo::Memo;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Audience {
    /// Absent for a waypoint, whose table is empty.
    scope: Option<ScopeKey>,
    view: AddressView,
    network: Text,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Answer {
    addresses: Vec<Text>,
    is_kubernetes: bool,
    /// With its namespace. The agent derives the name's short forms from these.
    short_name: Option<(Text, Text)>,
}

type Answers = BTreeMap<Text, Answer>;

pub(super) fn declare(builder: &mut Builder, mesh: Mesh) -> Collection<ProxyId, ProxyResources> {
    let entries = Memo::new(encode);
    builder.map_shared(
        ["name table keys", "name table audiences", "name tables", "name tables of proxies"],
        mesh.proxies.all,
        |_, _, proxy| {
            proxy.traits.takes_name_table().then(|| Audience {
                scope: (!proxy.traits.is_waypoint()).then(|| proxy.scope.clone()),
                view: proxy.traits.address_view(),
                network: proxy.traits.network.clone(),
            })
        },
        move |context, audience| {
            let mut answers = Answers::new();
            let scope = audience.scope.iter().map(|key| mesh.scopes.get(context, key));
            for service in scope.flat_map(|scope| &scope.egress).flat_map(|egress| &egress.services)
            {
                add_service(context, mesh, audience, service, &mut answers);
            }
            let parts = answers.into_iter().map(|entry| entries.get(entry)).collect();
            let table = Resource::assemble(Text::default(), &NameTable::default(), parts);
            ProxyResources { name_table: Some(table), ..ProxyResources::default() }
        },
    )
}

fn add_service(
    context: &Context<'_>,
    mesh: Mesh,
    audience: &Audience,
    service: &Service,
    answers: &mut Answers,
) {
    let own = service.addresses_for(&audience.view);
    let is_headless = own.iter().any(|address| **address == UNSPECIFIED_ADDRESS);
    let mut addresses = Vec::new();
    if !is_headless {
        addresses.extend(own.into_iter().filter(|address| is_ip_address(address)).cloned());
    } else if service.resolution == Resolution::Passthrough {
        let (mut endpoints, others) = headless_endpoints(context, mesh, audience, service);
        addresses.extend(endpoints.iter().chain(&others).flat_map(|it| &it.addresses).cloned());
        // istiod names a pod under its subdomain whichever Service it backs. Go no further in that.
        let is_subdomain =
            |name: &Text| name.split_once('.').is_some_and(|it| service.name == it.1);
        endpoints
            .extend(others.into_iter().filter(|it| it.dns_name.as_ref().is_some_and(is_subdomain)));
        answers.extend(pod_answers(service, &endpoints, &audience.view.cluster));
    }
    if addresses.is_empty() {
        return;
    }
    let is_kubernetes = service.is_kubernetes();
    let short_name = is_kubernetes.then(|| (service.name.clone(), service.namespace.clone()));
    let answer = Answer { addresses, is_kubernetes, short_name };
    match answers.entry(service.hostname.clone()) {
        Entry::Vacant(place) => drop(place.insert(answer)),
        Entry::Occupied(earlier) if earlier.get().is_kubernetes => {}
        Entry::Occupied(mut earlier) if is_kubernetes => *earlier.get_mut() = answer,
        Entry::Occupied(mut earlier) => earlier.get_mut().addresses.extend(answer.addresses),
    }
}

fn is_ip_address(address: &Text) -> bool {
    address.parse::<IpAddr>().is_ok()
}

fn agree(left: &Text, right: &Text) -> bool {
    left == right || left.is_empty() || right.is_empty()
}

/// Those on the proxy's network, in any cluster: those of the first port, and those that only later ports have.
fn headless_endpoints<'a>(
    context: &Context<'a>,
    mesh: Mesh,
    audience: &Audience,
    service: &Service,
) -> (Vec<&'a Endpoint>, Vec<&'a Endpoint>) {
    let is_answer = |endpoint: &&Endpoint| {
        (endpoint.health == Health::Healthy || service.publishes_unready)
            && endpoint.addresses.iter().all(is_ip_address)
            && agree(&endpoint.workload.network, &audience.network)
    };
    let mut of_ports = service.ports.iter().map(|port| {
        let endpoints = mesh.registry.endpoints_of_port(context, service, port);
        endpoints.into_iter().map(|(endpoint, _)| endpoint).filter(is_answer)
    });
    let endpoints = Vec::from_iter(of_ports.next().into_iter().flatten());
    let mut seen = HashSet::from_iter(endpoints.iter().map(|endpoint| &endpoint.addresses));
    let others = Vec::from_iter(of_ports.flatten().filter(|it| seen.insert(&it.addresses)));
    if !others.is_empty() {
        let message = "DNS answers include the endpoints that lack the first port";
        context.report(Diagnostic::departure(service.origin.clone(), "spec.ports", message));
    }
    (endpoints, others)
}

/// The names of a headless Service's single pods, such as those of a StatefulSet. A name that
/// the proxy's own cluster has is not answered from another.
fn pod_answers(service: &Service, endpoints: &[&Endpoint], cluster: &Text) -> Answers {
    let (mut near, mut far) = (Answers::new(), Answers::new());
    let Some((_, domain)) = service.hostname.split_once('.') else { return near };
    for endpoint in endpoints {
        let Some(name) = &endpoint.dns_name else { continue };
        let answers = if agree(&endpoint.workload.cluster, cluster) { &mut near } else { &mut far };
        let answer = answers.entry(text!("{name}.{domain}")).or_default();
        answer.addresses.extend(endpoint.addresses.iter().cloned());
        answer.is_kubernetes = service.is_kubernetes();
        answer.short_name = Some((name.clone(), service.namespace.clone()));
    }
    far.extend(near);
    far
}

fn encode((host, answer): &(Text, Answer)) -> Resource {
    let (short_name, namespace) = answer.short_name.clone().unwrap_or_default();
    let info = NameInfo {
        ips: answer.addresses.iter().map(String::from).collect(),
        registry: if answer.is_kubernetes { "Kubernetes" } else { "External" }.into(),
        shortname: String::from(&short_name),
        namespace: String::from(&namespace),
    };
    Resource::encode(host.clone(), &NameTable { table: [(host.into(), info)].into() })
}

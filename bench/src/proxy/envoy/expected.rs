//! What Envoys should be told, worked out from the mesh alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};

use super::gist::{self, INBOUND_LISTENER};
use super::slim;
use crate::mesh::{App, CANARY_VERSION, Mesh, Port, STABLE_VERSION, Service, Subject};
use crate::proxy::Expected;

pub(super) fn resources(mesh: &Mesh, subjects: &[Subject]) -> Vec<Expected> {
    let (mut services, mut rerouted, mut guarded) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for &subject in subjects {
        match subject {
            Subject::Slice { service, .. } => _ = services.insert(service),
            Subject::Service(id) | Subject::Route { service: id } => {
                rerouted.insert(&mesh.apps[mesh.services[id].app].namespace);
            }
            Subject::Account { app } => _ = guarded.insert(app),
            Subject::Policy(id) => _ = guarded.insert(mesh.policies[id].app),
            _ => {}
        }
    }
    let mut expected = Vec::new();
    expected.extend(services.into_iter().flat_map(|id| clusters(mesh, &mesh.services[id])));
    if mesh.has_gateway {
        let has_route = subjects.iter().any(|subject| matches!(subject, Subject::GatewayRoute(_)));
        expected.extend(has_route.then(|| gateway_table(mesh)));
        return expected;
    }

    // Without scoping, any one namespace stands for all.
    let scopes = mesh.namespaces.iter().take(if mesh.scoped { usize::MAX } else { 1 });
    let scopes = scopes.filter(|scope| rerouted.iter().any(|other| mesh.imports(scope, other)));
    expected.extend(scopes.flat_map(|scope| route_tables(mesh, scope)));
    expected.extend(guarded.into_iter().map(|app| inbound_listener(mesh, app)));
    expected
}

/// The sidecars of the apps that are `chosen`. A gateway holds everything.
fn sidecars(mesh: &Mesh, chosen: impl Fn(&App) -> bool) -> Option<Arc<[usize]>> {
    if mesh.has_gateway {
        return None;
    }
    let pods = mesh.apps.iter().filter(|app| chosen(app)).flat_map(|app| &app.pods);
    Some(pods.copied().filter(|&pod| pod < mesh.sidecars).collect())
}

fn cluster_name(host: &str, port: &Port, subset: &str) -> String {
    format!("outbound|{}|{subset}|{host}", port.service)
}

/// With their endpoints.
fn clusters(mesh: &Mesh, service: &Service) -> Vec<Expected> {
    let (app, host) = (&mesh.apps[service.app], mesh.hostname(service));
    let holders = sidecars(mesh, |caller| mesh.imports(&caller.namespace, &app.namespace));
    let subsets: &[_] =
        if service.canary_weight.is_some() { &["", STABLE_VERSION, CANARY_VERSION] } else { &[""] };
    let mut expected = Vec::new();
    for (port, &subset) in
        app.ports.iter().flat_map(|port| subsets.iter().map(move |it| (port, it)))
    {
        let name = cluster_name(&host, port, subset);
        let mut expect = |type_url, body: Bytes| {
            let (name, body, holders) = (name.clone(), Some(body), holders.clone());
            expected.push(Expected { type_url, name, body, holders });
        };
        expect(CLUSTER, gist::cluster(&name));
        if service.ip.is_some() {
            let pods = app.pods.iter().map(|&id| &mesh.pods[id]).filter(|pod| {
                service.selects(pod, 0) && pod.ready && ["", pod.version].contains(&subset)
            });
            let addresses = pods.map(|pod| (pod.ip.to_string(), port.container.into()));
            expect(ASSIGNMENT, gist::assignment(&name, addresses.collect()));
        }
    }
    expected
}

fn route_tables(mesh: &Mesh, scope: &str) -> impl Iterator<Item = Expected> {
    let mut by_port = BTreeMap::<_, BTreeMap<_, _>>::new();
    for service in &mesh.services {
        let app = &mesh.apps[service.app];
        if !mesh.imports(scope, &app.namespace) {
            continue;
        }
        let host = mesh.hostname(service);
        for port in app.ports.iter().filter(|port| !port.name.starts_with("tcp")) {
            let destinations = match service.weights() {
                Some(weights) => weights
                    .map(|(subset, weight)| (cluster_name(&host, port, subset), Some(weight)))
                    .into(),
                None => vec![(cluster_name(&host, port, ""), None)],
            };
            let hosts = by_port.entry(port.service).or_default();
            hosts.insert(format!("{host}:{}", port.service), destinations);
        }
    }
    let holders = sidecars(mesh, |app| !mesh.scoped || app.namespace == scope);
    by_port.into_iter().map(move |(port, hosts)| Expected {
        type_url: ROUTE,
        name: port.to_string(),
        body: Some(slim::route_table(hosts)),
        holders: holders.clone(),
    })
}

fn gateway_table(mesh: &Mesh) -> Expected {
    let hosts = mesh.gateway_routes.iter().enumerate().map(|(id, route)| {
        let service = &mesh.services[route.service];
        let cluster = cluster_name(&mesh.hostname(service), &mesh.apps[service.app].ports[0], "");
        (format!("{}:80", mesh.gateway_host(id)), vec![(cluster, None); route.rules as usize])
    });
    let body = Some(slim::route_table(hosts.collect()));
    Expected { type_url: ROUTE, name: "http.80".into(), body, holders: None }
}

fn inbound_listener(mesh: &Mesh, app: usize) -> Expected {
    let app = &mesh.apps[app];
    let principals = app.policies.iter().flat_map(|&id| mesh.principals(&mesh.policies[id]));
    let principals = principals.map(|principal| format!("spiffe://{principal}"));
    Expected {
        type_url: LISTENER,
        name: INBOUND_LISTENER.into(),
        body: Some(gist::inbound_listener(principals.collect())),
        holders: sidecars(mesh, |other| other.name == app.name),
    }
}

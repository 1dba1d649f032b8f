//! What a ztunnel says of itself, and what it should be told, worked out from the mesh alone.

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::istio::security::{
    Action, Authorization, Group, Match, Rules, Scope, StringMatch, string_match::MatchType,
};
use mizzen_wire::istio::workload::{
    self as wire, Address, AppProtocol, TunnelProtocol, WorkloadStatus, address::Type,
};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use prost::Message;

use super::{Expected, ProxyKind, Reading, Subscription, node};
use crate::mesh::{Mesh, Pod, Policy, Port, REGION, ROOT_NAMESPACE, Service, Subject, cluster_id};

const API_SERVER: &str = "default/kubernetes.default.svc.cluster.local";
const STRICT_MTLS: &str = "istio_converted_static_strict";

pub(crate) struct Ztunnel;

impl ProxyKind for Ztunnel {
    fn pods<'m>(&self, mesh: &'m Mesh) -> Vec<&'m Pod> {
        mesh.apps[mesh.node_proxy].pods.iter().map(|&id| &mesh.pods[id]).collect()
    }

    fn node(&self, mesh: &Mesh, pod: &Pod) -> Node {
        node::describe("ztunnel", mesh, pod, serde_json::json!({"ENABLE_HBONE": "true"}))
    }

    fn types(&self) -> &'static [Subscription] {
        &[
            Subscription { type_url: ADDRESS, named_by: None, follows_warming: false },
            Subscription { type_url: AUTHORIZATION, named_by: None, follows_warming: false },
        ]
    }

    fn reports_versions(&self) -> bool {
        false
    }

    fn expected(&self, mesh: &Mesh, subjects: &[Subject]) -> Vec<Expected> {
        let of_subject = |&subject: &Subject| match subject {
            Subject::Pod(id) => vec![workload(mesh, &mesh.pods[id])],
            Subject::Service(id) => {
                let app = &mesh.apps[mesh.services[id].app];
                let members = app.pods.iter().map(|&pod| workload(mesh, &mesh.pods[pod]));
                members.chain([service(mesh, &mesh.services[id])]).collect()
            }
            Subject::Policy(id) => vec![authorization(mesh, &mesh.policies[id])],
            Subject::MeshMtls => {
                mesh.pods.iter().map(|pod| workload(mesh, pod)).chain([strict_mtls()]).collect()
            }
            _ => Vec::new(),
        };
        subjects.iter().flat_map(of_subject).collect()
    }

    fn read(&self, type_url: &str, name: &str, body: Bytes) -> Result<Reading> {
        let gist = match type_url {
            ADDRESS if name == API_SERVER => None,
            ADDRESS => Some(encode_address(Address::decode(body)?)),
            _ => Some(Authorization::decode(body)?.encode_to_vec().into()),
        };
        Ok(Reading { gist, dependencies: Vec::new() })
    }
}

fn encode_address(mut address: Address) -> Bytes {
    if let Some(Type::Workload(workload)) = &mut address.r#type {
        workload.authorization_policies.sort();
    }
    address.encode_to_vec().into()
}

fn address(name: String, content: Option<Type>) -> Expected {
    let body = content.map(|content| encode_address(Address { r#type: Some(content) }));
    Expected { type_url: ADDRESS, name, body, holders: None }
}

fn service_key(mesh: &Mesh, service: &Service) -> String {
    format!("{}/{}", mesh.apps[service.app].namespace, mesh.hostname(service))
}

fn workload(mesh: &Mesh, pod: &Pod) -> Expected {
    let app = &mesh.apps[pod.app];
    let node = &mesh.nodes[pod.node];
    let cluster = cluster_id(mesh.cluster_of(pod));
    let uid = format!("{cluster}//Pod/{}/{}", app.namespace, pod.name);
    let ports = app.ports.iter().map(|port| wire::Port {
        service_port: port.service.into(),
        target_port: port.container.into(),
        ..Default::default()
    });
    let ports = wire::PortList { ports: ports.collect() };
    let services = app.services.iter().map(|&id| &mesh.services[id]);
    let services = services.filter(|service| service.selects(pod, mesh.cluster_of(pod)));
    let policies =
        app.policies.iter().map(|&id| format!("{}/{}", app.namespace, mesh.policies[id].name));
    let captured = pod.app != mesh.node_proxy;
    let workload = wire::Workload {
        uid: uid.clone(),
        name: pod.name.clone(),
        namespace: app.namespace.clone(),
        addresses: vec![pod.ip.octets().to_vec().into()],
        tunnel_protocol: if captured { TunnelProtocol::Hbone } else { TunnelProtocol::None }.into(),
        service_account: app.name.clone(),
        node: node.name.clone(),
        canonical_name: app.name.clone(),
        canonical_revision: pod.version.into(),
        workload_type: wire::WorkloadType::Pod.into(),
        workload_name: app.workload_name(pod),
        authorization_policies: policies
            .chain(mesh.strict.then(|| format!("{ROOT_NAMESPACE}/{STRICT_MTLS}")))
            .collect(),
        status: if pod.ready { WorkloadStatus::Healthy } else { WorkloadStatus::Unhealthy }.into(),
        cluster_id: cluster,
        services: services.map(|service| (service_key(mesh, service), ports.clone())).collect(),
        locality: Some(wire::Locality {
            region: REGION.into(),
            zone: node.zone.clone(),
            subzone: String::new(),
        }),
        ..Default::default()
    };
    address(uid, (!pod.deleted).then_some(Type::Workload(workload)))
}

fn service(mesh: &Mesh, service: &Service) -> Expected {
    let app = &mesh.apps[service.app];
    let addresses = (0..mesh.clusters).filter_map(|cluster| service.ip_in(cluster)).map(|ip| {
        wire::NetworkAddress { address: ip.octets().to_vec().into(), ..Default::default() }
    });
    let content = wire::Service {
        name: service.name.clone(),
        namespace: app.namespace.clone(),
        hostname: mesh.hostname(service),
        addresses: addresses.collect(),
        ports: app.ports.iter().map(service_port).collect(),
        ip_families: wire::IpFamilies::Ipv4Only.into(),
        canonical: true,
        ..Default::default()
    };
    address(service_key(mesh, service), Some(Type::Service(content)))
}

fn service_port(port: &Port) -> wire::Port {
    let protocol = match port.name.split('-').next() {
        Some("http") => AppProtocol::Http11,
        Some("grpc") => AppProtocol::Grpc,
        _ => AppProtocol::Tcp,
    };
    wire::Port {
        service_port: port.service.into(),
        target_port: if port.targeted_by_name { 0 } else { port.container.into() },
        app_protocol: protocol.into(),
    }
}

fn authorization(mesh: &Mesh, policy: &Policy) -> Expected {
    let principals = mesh.principals(policy).into_iter().map(MatchType::Exact);
    let conditions = [
        Match { destination_ports: vec![policy.port.into()], ..Match::default() },
        Match { principals: principals.map(string_match).collect(), ..Match::default() },
    ];
    let scope = if policy.namespace_wide { Scope::Namespace } else { Scope::WorkloadSelector };
    let action = if policy.deny { Action::Deny } else { Action::Allow };
    one_group_policy(&mesh.apps[policy.app].namespace, &policy.name, scope, action, conditions)
}

fn strict_mtls() -> Expected {
    let anyone = string_match(MatchType::Presence(Default::default()));
    let no_peer = Match { not_principals: vec![anyone], ..Match::default() };
    one_group_policy(ROOT_NAMESPACE, STRICT_MTLS, Scope::WorkloadSelector, Action::Deny, [no_peer])
}

fn string_match(match_type: MatchType) -> StringMatch {
    StringMatch { match_type: Some(match_type) }
}

fn one_group_policy(
    namespace: &str,
    name: &str,
    scope: Scope,
    action: Action,
    conditions: impl IntoIterator<Item = Match>,
) -> Expected {
    let rules = conditions.into_iter().map(|condition| Rules { matches: vec![condition] });
    let policy = Authorization {
        name: name.into(),
        namespace: namespace.into(),
        scope: scope.into(),
        action: action.into(),
        groups: vec![Group { rules: rules.collect() }],
        dry_run: false,
    };
    let body = Some(policy.encode_to_vec().into());
    Expected { type_url: AUTHORIZATION, name: format!("{namespace}/{name}"), body, holders: None }
}

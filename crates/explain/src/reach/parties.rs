//! The workloads and the ports of services that reachability is worked out between.

use std::collections::BTreeMap;

use mizzen_api::kubernetes::Transport;
use mizzen_api::{Protocol, host};
use mizzen_mesh::Settings;
use mizzen_mesh::workloads::name_of_pod;
use mizzen_translate::Pipeline;

use super::{Focus, ServiceReach, Source};
use crate::HopKind;
use crate::directory::{Directory, Member};

/// It connects no proxy, and so gives no service any `access`.
pub fn parties(
    pipeline: &Pipeline,
    settings: &Settings,
    focus: &Focus,
) -> (Vec<Source>, Vec<ServiceReach>) {
    let directory = Directory::new(pipeline, settings);
    let is_in =
        |wanted: &Option<String>, namespace: &str| wanted.as_ref().is_none_or(|it| it == namespace);
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for member @ Member { key, pod, proxy, .. } in &directory.pods {
        let is_client = !matches!(proxy, HopKind::Gateway | HopKind::Waypoint);
        if is_client && !pod.addresses.is_empty() && is_in(&focus.from_namespace, &key.namespace) {
            workloads.entry((&key.namespace, name_of_pod(&pod.metadata))).or_default().push(member);
        }
    }
    let mut services = ports(&directory);
    services.retain(|service| is_in(&focus.to_namespace, &service.namespace));
    let sources = workloads.into_iter().flat_map(|((_, name), pods)| sources_of(&name, pods));
    (sources.collect(), services)
}

/// One pod stands for a workload, a ready one if there is any. Other ready pods that differ in proxy
/// or identity, as during a rollout, go by their own names.
fn sources_of(workload: &str, mut pods: Vec<&Member>) -> Vec<Source> {
    pods.sort_by_key(|it| !it.pod.ready);
    let mut distinct = Vec::<&Member>::new();
    for member in pods {
        let differs = |it: &&Member| (it.proxy, &it.identity) != (member.proxy, &member.identity);
        if distinct.is_empty() || (member.pod.ready && distinct.iter().all(differs)) {
            distinct.push(member);
        }
    }
    let source = |(position, Member { key, proxy, .. }): (usize, &Member)| Source {
        namespace: key.namespace.to_string(),
        name: if position == 0 { workload } else { &key.name }.into(),
        pod: key.name.to_string(),
        proxy: *proxy,
    };
    distinct.into_iter().enumerate().map(source).collect()
}

fn ports(directory: &Directory) -> Vec<ServiceReach> {
    let mut all = BTreeMap::new();
    let mut add = |namespace: &str, name: &str, host: String, port: u16, protocol: Protocol| {
        let scheme = match protocol {
            Protocol::Udp => return,
            Protocol::Grpc => "grpc",
            Protocol::Https | Protocol::Tls => "tls",
            _ if protocol == Protocol::Unknown || protocol.is_http() => "http",
            _ => "tcp",
        };
        let (namespace, url) = (namespace.to_owned(), format!("{scheme}://{host}:{port}"));
        let key = (namespace.clone(), host.clone(), port);
        all.entry(key).or_insert(ServiceReach {
            namespace,
            name: name.into(),
            host,
            port,
            url,
            access: Vec::new(),
        });
    };
    for frontend in &directory.services {
        let (namespace, name) = (&frontend.key.namespace, &frontend.key.name);
        let host = format!("{name}.{namespace}.svc.{}", directory.domain_suffix);
        for port in frontend.service.spec.ports.iter().filter(|it| it.protocol == Transport::Tcp) {
            add(namespace, name, host.clone(), port.port, port.application_protocol());
        }
    }
    for (key, entry) in &directory.entries {
        for host in entry.spec.hosts.iter().filter(|it| !host::is_wildcard(it)) {
            for port in &entry.spec.ports {
                add(
                    &key.namespace,
                    &key.name,
                    host.into(),
                    port.number,
                    Protocol::parse(&port.protocol),
                );
            }
        }
    }
    all.into_values().collect()
}

//! What clients must know of how a service's endpoints can be reached. It changes far less often
//! than the endpoints do.

use std::collections::BTreeMap;

use foldhash::HashSet;
use mizzen_api::host;
use mizzen_api::security::MtlsMode;
use mizzen_collections::{Collection, Index, Shared, Singleton, Text, text};

use super::groups::GroupKey;
use super::{EndpointWorkload, Port, Registry, Service};
use crate::mtls::MtlsPolicies;
use crate::services::ServiceKey;
use crate::{Builder, Config, Context, Settings};

/// Where proxies seek the control plane, unless mesh config says otherwise.
const DISCOVERY_HOST: &str = "istiod.istio-system.svc";

/// A workload and a port that it listens on.
type WorkloadPort = (Shared<EndpointWorkload>, u16);

#[derive(Clone, Copy)]
pub struct Reach {
    pub accepts_hbone: Property,
    pub has_proxy: Property,
    plaintext: Index<ServiceKey, GroupKey, (ServiceKey, Vec<WorkloadPort>)>,
    /// The most specific host first.
    cluster_local: Singleton<Vec<(Text, bool)>>,
}

/// For each port number of a service that has endpoints, whether they all have some property.
/// Services where none has it are left out.
#[derive(Clone, Copy)]
pub struct Property(Collection<ServiceKey, BTreeMap<u16, bool>>);

impl Property {
    fn declare(
        builder: &mut Builder,
        names: [&'static str; 5],
        registry: Registry,
        holds: fn(&EndpointWorkload) -> bool,
    ) -> Self {
        let services = builder.distinct(names[2], registry.groups.all, move |_, group| {
            let mut serving = group.members.iter().filter(|member| !member.bindings.is_empty());
            serving.any(|member| holds(&member.endpoint.workload)).then(|| group.service.clone())
        });
        let groups = builder.map(names[4], registry.groups.all, move |context, _, group| {
            context.get(services, &group.service).map(|()| group.clone())
        });
        let found = builder.distinct(names[0], groups, move |_, group| {
            let all = group.members.iter();
            let kinds = HashSet::from_iter(
                all.map(|member| (&member.bindings, holds(&member.endpoint.workload))),
            );
            Vec::from_iter(kinds.into_iter().flat_map(|(bindings, holds)| {
                bindings.iter().map(move |binding| (group.service.clone(), binding.clone(), holds))
            }))
        });
        let by_service = builder.index(names[1], found, |(service, ..), ()| [service.clone()]);
        Self(builder.map(names[3], services, move |context, service, ()| {
            let (found, mut ports) = (context.lookup(by_service, service), BTreeMap::new());
            // The newest rival decides, as in `Registry::endpoints_of_port`.
            for rival in registry.catalog.rivals(context, service) {
                for &Port { number, .. } in &rival.ports {
                    let serving =
                        found.iter().filter(|((_, it, _), ())| it.serves_number(rival, number));
                    let for_all = serving.map(|((.., holds), ())| *holds).min();
                    ports.extend(for_all.map(|holds| (number, holds)));
                }
            }
            Some(ports)
        }))
    }

    /// Whether the port has endpoints, and all of them have the property.
    pub fn holds_for_all(&self, context: &Context<'_>, service: &Service, port: &Port) -> bool {
        context.get(self.0, &service.key()).and_then(|ports| ports.get(&port.number)) == Some(&true)
    }
}

impl Reach {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        config: Config,
        registry: Registry,
        mtls: MtlsPolicies,
    ) -> Self {
        let groups = registry.groups.all;
        let selective =
            builder.distinct("namespaces with selective mTLS", mtls.selective, |key, _| {
                [key.namespace.clone()]
            });
        let plaintext = builder.map("plaintext endpoints", groups, move |context, _, group| {
            let mut ports = Vec::new();
            let mut seen = HashSet::default();
            for member in &group.members {
                let workload = &member.endpoint.workload;
                if !workload.accepts_istio_mtls() || !seen.insert((workload, &member.bindings)) {
                    continue;
                }
                // Asking by labels leaves a query in the index, so it is spared where it can be.
                let policies = match context.get(selective, &workload.namespace) {
                    Some(()) => {
                        mtls.of_workload(context, &workload.namespace, &workload.all_labels())
                    }
                    None => mtls.inherited(context, &workload.namespace),
                };
                let targets = member.bindings.iter().map(|binding| binding.target);
                let disabled =
                    targets.filter(|&port| policies.mode(Some(port)) == MtlsMode::Disable);
                ports.extend(disabled.map(|port| (workload.clone(), port)));
            }
            (!ports.is_empty()).then(|| (group.service.clone(), ports))
        });
        let suffix = settings.domain_suffix.clone();
        Self {
            accepts_hbone: Property::declare(
                builder,
                [
                    "HBONE endpoints",
                    "HBONE endpoints by service",
                    "HBONE services",
                    "HBONE ports",
                    "groups of HBONE services",
                ],
                registry,
                EndpointWorkload::accepts_hbone,
            ),
            has_proxy: Property::declare(
                builder,
                [
                    "proxied endpoints",
                    "proxied endpoints by service",
                    "proxied services",
                    "proxied ports",
                    "groups of proxied services",
                ],
                registry,
                |workload| workload.tls_mode != "disabled",
            ),
            plaintext: builder.index(
                "plaintext endpoints by service",
                plaintext,
                |_, (service, _)| [service.clone()],
            ),
            cluster_local: builder.singleton("cluster-local hosts", move |context| {
                cluster_local_hosts(context, config, &suffix)
            }),
        }
    }

    /// Where a proxy stands before an endpoint and a PeerAuthentication turns its mutual TLS off.
    pub fn plaintext<'a>(
        &self,
        context: &Context<'a>,
        service: &ServiceKey,
    ) -> HashSet<&'a WorkloadPort> {
        context
            .lookup(self.plaintext, service)
            .into_iter()
            .flat_map(|(_, (_, ports))| ports)
            .collect()
    }

    /// Whether clients get only the endpoints in their own cluster.
    pub fn is_cluster_local(&self, context: &Context<'_>, hostname: &str) -> bool {
        let mut hosts = context.one(self.cluster_local).iter();
        hosts
            .find(|(pattern, _)| host::is_within(hostname, pattern))
            .is_some_and(|&(_, local)| local)
    }
}

/// Kubernetes' own services and the control plane are cluster-local until mesh config exempts them.
fn cluster_local_hosts(context: &Context<'_>, config: Config, suffix: &str) -> Vec<(Text, bool)> {
    let mut hosts = Vec::from_iter(context.one(config.service_settings).iter().flat_map(|entry| {
        entry.hosts.iter().map(|host| (host.clone(), entry.settings.cluster_local))
    }));
    let written = &context.one(config.default_config).discovery_address;
    let control_plane = match written.rsplit_once(':').map_or(DISCOVERY_HOST, |(host, _)| host) {
        host if host.ends_with(suffix) => host.into(),
        host => text!("{host}.{suffix}"),
    };
    let of_kubernetes =
        ["*.kube-system", "kubernetes.default"].map(|it| text!("{it}.svc.{suffix}"));
    for default in of_kubernetes.into_iter().chain([control_plane]) {
        if !hosts.iter().any(|(host, is_local)| !is_local && host::is_within(host, &default)) {
            hosts.push((default, true));
        }
    }
    // Of two settings for one host, the later holds.
    hosts.reverse();
    hosts.sort_by(|left, right| host::specificity(&left.0).cmp(&host::specificity(&right.0)));
    hosts
}

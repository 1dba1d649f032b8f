//! The addresses that a host name gives a client, and the pods that a user's names mean.

use std::net::IpAddr;

use mizzen_api::address::parse_range;
use mizzen_api::names::label;
use mizzen_api::{Kind, host};
use mizzen_collections::Text;
use mizzen_mesh::workloads::name_of_pod;
use mizzen_translate::Pipeline;

use super::{Directory, Frontend, Member, OUTSIDE};
use crate::lines::some_of;
use crate::{Cause, Error, HopKind};

/// How many ExternalName Services may lead to one another.
const LONGEST_ALIAS_CHAIN: usize = 8;

pub(crate) enum Resolved {
    To(Vec<IpAddr>),
    /// To an address that stands in for the one that this Service or ServiceEntry lacks.
    StandIn(IpAddr, Cause),
    /// By DNS outside the cluster.
    Outside,
    /// It has the form of a Service's name, and there is no such Service.
    Nowhere,
}

impl Directory {
    /// `uses_allocated` says whether a proxy answers the DNS queries of the client in `namespace`.
    pub(crate) fn resolve(&self, name: &str, namespace: &str, uses_allocated: bool) -> Resolved {
        let beyond = |name| self.beyond_services(name, namespace, uses_allocated);
        self.resolve_in_cluster(name, namespace).unwrap_or_else(beyond)
    }

    /// The error is the name that is left for DNS outside the cluster.
    pub(crate) fn resolve_in_cluster<'a>(
        &'a self,
        mut name: &'a str,
        namespace: &str,
    ) -> Result<Resolved, &'a str> {
        for _ in 0..LONGEST_ALIAS_CHAIN {
            if let Ok(address) = name.parse() {
                return Ok(Resolved::To(vec![address]));
            }
            let (frontend, pod) =
                self.service_named(name, namespace).ok_or(name.trim_end_matches('.'))?;
            match frontend.service.spec.alias_target() {
                Some(target) => name = target,
                None => return Ok(self.addresses_of(frontend, pod)),
            }
        }
        Ok(Resolved::Nowhere)
    }

    /// As a pod's resolver would search. A headless Service may have a pod's name before its own.
    fn service_named<'a>(
        &self,
        name: &'a str,
        namespace: &str,
    ) -> Option<(&Frontend, Option<&'a str>)> {
        let whole = name.trim_end_matches('.').strip_suffix(self.domain_suffix.as_str());
        let short = whole.and_then(|it| it.strip_suffix(".svc.")).or(name.strip_suffix(".svc"));
        let of_pod = |pod, service, namespace| {
            let frontend = self.service(namespace, service)?;
            frontend.addresses.is_empty().then_some((frontend, Some(pod)))
        };
        let plain = |service, namespace| Some((self.service(namespace, service)?, None));
        match Vec::from_iter(short.unwrap_or(name).split('.'))[..] {
            [service] if short.is_none() => plain(service, namespace),
            [first, second] => plain(first, second)
                .or_else(|| of_pod(first, second, namespace).filter(|_| short.is_none())),
            [pod, service, namespace] => of_pod(pod, service, namespace),
            _ => None,
        }
    }

    pub(crate) fn addresses_of(&self, frontend: &Frontend, pod: Option<&str>) -> Resolved {
        let spec = &frontend.service.spec;
        if let Some(&address) = frontend.addresses.first() {
            return match frontend.cause("spec.clusterIP").filter(|_| spec.addresses().count() == 0)
            {
                Some(cause) => Resolved::StandIn(address, cause),
                None => Resolved::To(vec![address]),
            };
        }
        let backends = (0..spec.ports.len()).flat_map(|port| self.backends(frontend, port));
        let mut addresses = Vec::from_iter(backends.map(|backend| backend.ip()));
        addresses.sort();
        addresses.dedup();
        if let Some(pod) = pod {
            addresses.retain(|&it| self.pod_at(it).is_some_and(|own| own.pod.hostname == pod));
        }
        if addresses.is_empty() { Resolved::Nowhere } else { Resolved::To(addresses) }
    }

    fn beyond_services(&self, name: &str, namespace: &str, uses_allocated: bool) -> Resolved {
        let hosts = self.entries.iter().flat_map(|(key, entry)| {
            let own = entry.spec.hosts.iter().filter(|it| host::is_within(name, it));
            own.map(move |host| (key, entry, host))
        });
        let best =
            hosts.min_by_key(|(key, _, it)| (host::specificity(it), key.namespace != namespace));
        let Some((key, entry, host)) = best else {
            let is_local =
                name.split_once('.').is_none_or(|(_, rest)| self.namespaces.contains(rest))
                    || name.ends_with(".svc")
                    || name.ends_with(self.domain_suffix.as_str());
            return if is_local { Resolved::Nowhere } else { Resolved::Outside };
        };
        let written = entry.spec.addresses.iter().filter_map(|it| Some(parse_range(it)?.addr()));
        let written = written.filter(|address| uses_allocated || !is_reserved(address));
        let allocated = entry.allocated_addresses(host).filter(|_| uses_allocated);
        match written.chain(allocated).next() {
            Some(address) => Resolved::To(vec![address]),
            None if uses_allocated && entry.wants_allocated_address(host) => {
                Resolved::StandIn(OUTSIDE, Cause::new(key.of_kind(Kind::ServiceEntry), ""))
            }
            None => Resolved::Outside,
        }
    }

    pub(crate) fn has_entry_for(&self, name: &str) -> bool {
        let mut hosts = self.entries.iter().flat_map(|(_, entry)| &entry.spec.hosts);
        hosts.any(|own| host::is_within(name, own))
    }

    /// A ServiceEntry that takes connections to `port` by their range of addresses.
    pub(crate) fn range_on(&self, port: u16) -> Option<Cause> {
        let is_range =
            |it: &Text| parse_range(it).is_some_and(|it| it.prefix_len() < it.max_prefix_len());
        let (key, _) = self.entries.iter().find(|(_, entry)| {
            entry.spec.addresses.iter().any(is_range)
                && entry.spec.ports.iter().any(|own| own.number == port)
        })?;
        Some(Cause::new(key.of_kind(Kind::ServiceEntry), "spec.addresses"))
    }

    /// `path` is a namespace, and the name of a pod or else of a workload.
    pub(crate) fn pod_named(&self, path: &str) -> Result<&Member, Error> {
        let (namespace, name) = split(path)?;
        let pods = self.pods_in(namespace);
        let of_workload = pods.iter().filter(|it| name_of_pod(&it.pod.metadata) == name);
        let found = pods.iter().find(|it| it.key.name == name);
        let mut ready = of_workload.clone().filter(|it| it.pod.ready && found.is_none());
        if let Some(first) = ready.next()
            && let Some(other) =
                ready.find(|it| (it.proxy, &it.identity) != (first.proxy, &first.identity))
        {
            let [first, other] = [first, other].map(|it| &it.name);
            return Err(Error(format!(
                "{first} and {other} differ in proxy or identity; name one pod of {path}"
            )));
        }
        found.or_else(|| of_workload.min_by_key(|it| !it.pod.ready)).ok_or_else(|| {
            let names = Vec::from_iter(pods.iter().map(|it| it.key.name.to_string()));
            Error(match names.is_empty() {
                true => format!("the mesh has no pod {path}, nor any other in {namespace}"),
                false => {
                    format!("the mesh has no pod {path}; {namespace} has {}", some_of(&names, ", "))
                }
            })
        })
    }

    /// Where a client dials `port` of the gateway that `path` names as a Service, a Gateway of
    /// either API, a workload or a pod.
    pub(crate) fn gateway_named(
        &self,
        pipeline: &Pipeline,
        path: &str,
        port: u16,
    ) -> Result<Resolved, Error> {
        let (namespace, name) = split(path)?;
        if let Some(frontend) = self.service(namespace, name) {
            return Ok(self.addresses_of(frontend, None));
        }
        let istios = pipeline.graph.view().all(pipeline.mesh.objects.istio_gateways);
        let istios = istios.iter().find(|(key, _)| key.namespace == namespace && key.name == name);
        let is_meant = |member: &&Member| {
            let metadata = &member.pod.metadata;
            let names = [&member.key.name, &name_of_pod(metadata)];
            let mut names = names.into_iter().chain(metadata.labels.get(label::GATEWAY_NAME));
            (member.key.namespace == namespace && names.any(|own| *own == name))
                || istios.is_some_and(|(_, it)| metadata.labels.includes(&it.spec.selector))
        };
        let meant = self.gateways().filter(is_meant).min_by_key(|it| !it.pod.ready);
        let member = meant.ok_or_else(|| self.without_gateway(&format!("{path} is no gateway")))?;
        let mut services = self.services.iter().filter(|it| it.selects(member));
        Ok(match services.find(|it| it.port(port).is_some()) {
            Some(frontend) => self.addresses_of(frontend, None),
            None => Resolved::To(vec![member.address_for(OUTSIDE)]),
        })
    }

    pub(crate) fn without_gateway(&self, problem: &str) -> Error {
        let name = |it: &Member| format!("{}/{}", it.key.namespace, name_of_pod(&it.pod.metadata));
        let mut names = Vec::from_iter(self.gateways().map(name));
        names.dedup();
        Error(match names.is_empty() {
            true => format!("{problem}; the mesh has no gateway's pod"),
            false => format!("{problem}; the mesh has {}", some_of(&names, ", ")),
        })
    }

    fn gateways(&self) -> impl Iterator<Item = &Member> {
        self.pods.iter().filter(|it| it.proxy == HopKind::Gateway && !it.pod.addresses.is_empty())
    }
}

/// In 240.0.0.0/4, which only a proxy gives as an answer.
fn is_reserved(address: &IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if address.octets()[0] >= 240)
}

fn split(path: &str) -> Result<(&str, &str), Error> {
    let parts = path.split_once('/').filter(|(_, name)| !name.contains('/'));
    parts.ok_or_else(|| Error(format!("{path:?} is not NAMESPACE/NAME")))
}

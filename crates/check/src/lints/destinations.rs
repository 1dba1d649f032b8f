//! Where VirtualServices send traffic: hosts, ports and subsets that are not there.

use std::collections::{BTreeSet, HashMap};

use mizzen_api::networking::{Destination, Gateway, VirtualServiceSpec};
use mizzen_api::{Kind, ObjectKey, Severity};
use mizzen_collections::Text;
use mizzen_mesh::registry::{Resolution, Service};
use mizzen_mesh::routes::MESH_GATEWAY;
use mizzen_validate::spelling;

use super::hosts::{self, Hosts};
use super::{Linter, finding};
use crate::Code;
use crate::presence::Sort;

impl Linter<'_> {
    pub(super) fn destinations(&self, hosts: &Hosts<'_>) {
        let mut subsets = HashMap::<Text, BTreeSet<&str>>::new();
        for (key, rule) in self.view.all(self.objects.destination_rules) {
            let names = rule.spec.subsets.iter().map(|subset| subset.name.as_str());
            subsets.entry(self.qualify(&rule.spec.host, key)).or_default().extend(names);
        }
        for (key, object) in self.view.all(self.objects.virtual_services) {
            let about = (Kind::VirtualService, key);
            let gateways = self.bound_gateways(key, &object.spec);
            for (path, destination) in destinations(&object.spec) {
                let host = self.qualify(&destination.host, key);
                let service = hosts.covering(&host).find(|it| {
                    is_visible(it, key, &object.spec.export_to)
                        || gateways.iter().any(|gateway| self.is_visible_at(it, gateway))
                });
                if let Some(service) = service {
                    let report = |message| {
                        finding(about, Code::UnknownPort, format!("{path}.port"), message)
                    };
                    match (port_problem(service, destination).map(report), destination.port) {
                        (Some(problem), Some(_)) => self.report(problem.like(&["IST0101"])),
                        (Some(problem), None) => {
                            let problem = problem.like(&["IST0112"]).at_most(Severity::Warning);
                            self.report(problem.note_if(self.has_ports_of_callers(
                                service,
                                key,
                                &object.spec,
                            )));
                        }
                        (None, _) => {}
                    }
                } else {
                    let message = match hosts.covering(&host).next() {
                        Some(hidden) => {
                            format!("{} is not exported to this namespace", hidden.origin)
                        }
                        None => format!("no Service or ServiceEntry has the host {host}"),
                    };
                    let missing =
                        finding(about, Code::UnknownHost, format!("{path}.host"), message);
                    self.report_missing(
                        missing.like(&["IST0101"]),
                        Sort::Service,
                        self.namespace_of(&host),
                    );
                }
                let known =
                    || hosts::covering(&host).filter_map(|it| subsets.get(&it)).flatten().copied();
                let subset = &destination.subset;
                if !subset.is_empty() && !known().any(|name| *subset == name) {
                    let advice = spelling::advice(subset, known());
                    let message =
                        format!("no DestinationRule for {host} has the subset {subset}{advice}");
                    let missing =
                        finding(about, Code::UnknownSubset, format!("{path}.subset"), message);
                    match known().next() {
                        Some(_) => self.report(missing),
                        None => {
                            self.report_missing(missing, Sort::Service, self.namespace_of(&host))
                        }
                    }
                }
            }
        }
    }

    fn bound_gateways(
        &self,
        key: &ObjectKey,
        spec: &VirtualServiceSpec,
    ) -> Vec<(ObjectKey, Option<&Gateway>)> {
        let named = spec
            .gateways
            .iter()
            .filter(|it| **it != MESH_GATEWAY)
            .map(|it| self.gateway_key(it, key));
        named
            .map(|key| {
                (key.clone(), self.view.get(self.objects.istio_gateways, &key).map(|it| &**it))
            })
            .collect()
    }

    fn is_visible_at(
        &self,
        service: &Service,
        (key, gateway): &(ObjectKey, Option<&Gateway>),
    ) -> bool {
        let mut routers = gateway.iter().flat_map(|it| self.routers(key, &it.spec.selector));
        service.visibility.includes(&key.namespace)
            || routers.any(|it| service.visibility.includes(&it.name.namespace))
    }

    /// Whether `service` has every port that a request for these routes can come to.
    fn has_ports_of_callers(
        &self,
        service: &Service,
        key: &ObjectKey,
        spec: &VirtualServiceSpec,
    ) -> bool {
        let gateways = self.bound_gateways(key, spec);
        let mut servers = gateways.iter().filter_map(|(_, it)| *it).flat_map(|it| &it.spec.servers);
        let is_for_sidecars = gateways.len() < spec.gateways.len().max(1);
        servers.all(|server| service.port(server.port.number).is_some())
            && (!is_for_sidecars
                || spec.hosts.iter().all(|it| self.qualify(it, key) == service.hostname))
    }
}

/// Whether some of the clients that an object is exported to can see `service`. One that is
/// exported to all is taken to be for its own namespace.
pub(super) fn is_visible(service: &Service, object: &ObjectKey, export_to: &[Text]) -> bool {
    let own = &object.namespace;
    let mut clients = export_to.iter().map(|it| if *it == "." || *it == "*" { own } else { it });
    clients.any(|it| service.visibility.includes(it))
        || (export_to.is_empty() && service.visibility.includes(own))
}

fn port_problem(service: &Service, destination: &Destination) -> Option<String> {
    let numbers = BTreeSet::from_iter(service.ports.iter().map(|port| u32::from(port.number)));
    let listed = || Vec::from_iter(numbers.iter().map(u32::to_string)).join(", ");
    let host = &service.hostname;
    match destination.port_number() {
        _ if service.resolution == Resolution::Alias => None,
        None if numbers.len() > 1 => Some(format!(
            "{host} has the ports {}, and with none named requests keep the port that they came to",
            listed()
        )),
        Some(number) if !numbers.contains(&number) => {
            Some(format!("{host} has no port {number}; it has: {}", listed()))
        }
        _ => None,
    }
}

/// Each with its field.
pub(super) fn destinations(spec: &VirtualServiceSpec) -> Vec<(String, &Destination)> {
    let mut found = Vec::new();
    for (index, rule) in spec.http.iter().enumerate() {
        let path =
            |list: &str, place: usize| format!("spec.http[{index}].{list}[{place}].destination");
        found.extend(
            rule.route
                .iter()
                .enumerate()
                .map(|(place, it)| (path("route", place), &it.destination)),
        );
        found.extend(rule.mirror.iter().map(|it| (format!("spec.http[{index}].mirror"), it)));
        let mirrors = rule.mirrors.iter().enumerate();
        found
            .extend(mirrors.filter_map(|(place, it)| {
                Some((path("mirrors", place), it.destination.as_ref()?))
            }));
    }
    for (list, rules) in [("tls", &spec.tls), ("tcp", &spec.tcp)] {
        for (index, rule) in rules.iter().enumerate() {
            let path = |place| format!("spec.{list}[{index}].route[{place}].destination");
            found.extend(
                rule.route.iter().enumerate().map(|(place, it)| (path(place), &it.destination)),
            );
        }
    }
    // Validation has reported a host that is not set.
    found.retain(|(_, destination)| !destination.host.is_empty());
    found
}

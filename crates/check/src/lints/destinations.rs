//! Where VirtualServices send traffic: hosts, ports and subsets that are not there.

use std::collections::{BTreeSet, HashMap};

use mizzen_api::networking::{Destination, VirtualServiceSpec};
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Text;
use mizzen_mesh::registry::{Resolution, Service};
use mizzen_mesh::routes::MESH_GATEWAY;
use mizzen_validate::spelling;

use super::hosts::{self, Hosts};
use super::{Linter, finding};
use crate::Code;

impl Linter<'_> {
    pub(super) fn destinations(&self, hosts: &Hosts<'_>) {
        let mut subsets = HashMap::<Text, BTreeSet<&str>>::new();
        for (key, rule) in self.view.all(self.objects.destination_rules) {
            let names = rule.spec.subsets.iter().map(|subset| subset.name.as_str());
            subsets.entry(self.qualify(&rule.spec.host, key)).or_default().extend(names);
        }
        for (key, object) in self.view.all(self.objects.virtual_services) {
            let about = (Kind::VirtualService, key);
            for (path, destination) in destinations(&object.spec) {
                let host = self.qualify(&destination.host, key);
                let is_visible = |it: &Service| is_visible(it, key, &object.spec.export_to);
                let service = hosts.covering(&host).find(|it| is_visible(it));
                if let Some(message) = service.and_then(|it| port_problem(it, destination)) {
                    // A sidecar keeps the port that was called, which is right if the host stays too.
                    let is_harmless = destination.port.is_none()
                        && object.spec.gateways.iter().all(|it| *it == MESH_GATEWAY)
                        && object.spec.hosts.iter().all(|it| self.qualify(it, key) == host);
                    let field = format!("{path}.port");
                    self.report(
                        finding(about, Code::UnknownPort, field, message).note_if(is_harmless),
                    );
                } else if service.is_none() {
                    let message = match hosts.covering(&host).next() {
                        Some(hidden) => {
                            format!("{} is not exported to this namespace", hidden.origin)
                        }
                        None => format!("no Service or ServiceEntry has the host {host}"),
                    };
                    let missing =
                        finding(about, Code::UnknownHost, format!("{path}.host"), message);
                    self.report_missing(missing, hosts.has_any(), "services");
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
                    self.report_missing(
                        missing,
                        hosts.has_any() || !subsets.is_empty(),
                        "DestinationRules",
                    );
                }
            }
        }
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

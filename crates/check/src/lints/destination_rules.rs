//! DestinationRules for hosts that are not there, with subsets of nothing, or with no roots of their own.

use mizzen_api::networking::{ClientTls, DestinationRuleSpec, Subset};
use mizzen_api::{Kind, ObjectKey, Severity};
use mizzen_mesh::registry::{Resolution, Service};

use super::destinations::is_visible;
use super::hosts::Hosts;
use super::{Linter, finding, spelt};
use crate::Code;
use crate::presence::Sort;

impl Linter<'_> {
    pub(super) fn destination_rules(&self, hosts: &Hosts<'_>) {
        for (key, rule) in self.view.all(self.objects.destination_rules) {
            let (about, spec) = ((Kind::DestinationRule, key), &rule.spec);
            let host = self.qualify(&spec.host, key);
            let services = || {
                let all = hosts.within(&host).chain(hosts.covering(&host));
                all.filter(|it| {
                    key.namespace == *self.root_namespace || is_visible(it, key, &spec.export_to)
                })
            };
            if services().next().is_none() {
                let message =
                    format!("no Service or ServiceEntry that it can see has the host {host}");
                let missing = finding(about, Code::UnknownHost, "spec.host", message);
                self.report_missing(
                    missing.like(&["IST0174"]).at_most(Severity::Warning),
                    Sort::Service,
                    self.namespace_of(&host),
                );
            } else {
                for (position, subset) in spec.subsets.iter().enumerate() {
                    if !services().any(|service| self.has_endpoints(service, subset)) {
                        let labels = spelt(&subset.labels);
                        let message = match labels.is_empty() {
                            true => format!("{host} has no endpoints"),
                            false => format!("no endpoint of {host} has the labels {labels}"),
                        };
                        let missing = finding(
                            about,
                            Code::EmptySubset,
                            format!("spec.subsets[{position}]"),
                            message,
                        );
                        self.report_missing(missing, Sort::Workload, self.namespace_of(&host));
                    }
                }
            }
            self.system_roots(key, spec);
        }
    }

    fn has_endpoints(&self, service: &Service, subset: &Subset) -> bool {
        let is_listed = service.is_kubernetes() || service.resolution == Resolution::Endpoints;
        let of_ports = service.ports.iter();
        let mut endpoints = of_ports
            .flat_map(|port| self.mesh.registry.endpoints_of_port(&self.view, service, port));
        service.resolution == Resolution::Alias
            || (subset.labels.is_empty() && !is_listed)
            || endpoints.any(|(endpoint, _)| endpoint.workload.has_labels(&subset.labels))
    }

    fn system_roots(&self, key: &ObjectKey, spec: &DestinationRuleSpec) {
        for (field, tls) in tls_settings(spec) {
            let has_secret = !tls.credential_name.is_empty()
                && (spec.workload_selector.is_some() || !tls.reads_secret());
            if tls.originates() && tls.ca_certificates.is_empty() && !has_secret {
                let message = match tls.insecure_skip_verify {
                    true => "the server's certificate is not verified",
                    false => {
                        "with no caCertificates, sidecars trust any root of their operating system"
                    }
                };
                self.report(finding(
                    (Kind::DestinationRule, key),
                    Code::SystemRoots,
                    field,
                    message,
                ));
            }
        }
    }
}

/// Each with its field.
pub(super) fn tls_settings(spec: &DestinationRuleSpec) -> Vec<(String, &ClientTls)> {
    let of_subsets =
        spec.subsets.iter().enumerate().map(|(position, it)| (Some(position), &it.traffic_policy));
    let mut found = Vec::new();
    for (subset, policy) in [(None, &spec.traffic_policy)].into_iter().chain(of_subsets) {
        let Some(policy) = policy else { continue };
        let of_ports = policy
            .port_level_settings
            .iter()
            .enumerate()
            .map(|(position, it)| (Some(position), &it.tls));
        for (port, tls) in [(None, &policy.tls)].into_iter().chain(of_ports) {
            found.extend(tls.as_deref().map(|tls| (tls_field(subset, port), tls)));
        }
    }
    found
}

/// By the positions of a subset and of a port's settings.
pub(super) fn tls_field(subset: Option<usize>, port: Option<usize>) -> String {
    let subset = subset.map(|it| format!(".subsets[{it}]")).unwrap_or_default();
    let port = port.map(|it| format!(".portLevelSettings[{it}]")).unwrap_or_default();
    format!("spec{subset}.trafficPolicy{port}.tls")
}

//! DestinationRules that have clients speak what their servers do not accept.

use std::collections::{BTreeMap, HashMap};

use mizzen_api::Kind;
use mizzen_api::networking::{ClientTlsMode, DestinationRuleSpec, Subset};
use mizzen_api::security::MtlsMode;
use mizzen_mesh::mtls::Mtls;
use mizzen_mesh::registry::{Port, Service};

use super::destination_rules::{tls_field, tls_settings};
use super::hosts::Hosts;
use super::{Linter, finding};
use crate::Code;
use crate::members::{Member, Mode};

impl Linter<'_> {
    pub(super) fn mtls(&self, hosts: &Hosts<'_>) {
        let members = self.members.all.iter();
        let pods = members
            .filter_map(|it| Some((self.view.get(self.objects.pods, it.pod.as_ref()?)?, it)));
        let by_address = HashMap::from_iter(
            pods.filter_map(|(pod, it)| Some((pod.addresses.first()?.to_string(), it))),
        );
        for (key, object) in self.view.all(self.objects.destination_rules) {
            let spec = &object.spec;
            if tls_settings(spec).is_empty() {
                continue;
            }
            let labels = spec.workload_selector.clone().unwrap_or_default().match_labels;
            let rules = self.mesh.destination_rules.outbound(&self.view, &key.namespace, &labels);
            // One clash for each field is enough, where a wildcard would give thousands.
            let mut clashes = BTreeMap::new();
            for service in hosts.within(&self.qualify(&spec.host, key)) {
                let rule = rules.rule(&service.hostname, &service.namespace);
                let Some(rule) = rule.filter(|rule| rule.source == *key) else { continue };
                let subsets = spec.subsets.iter().enumerate().map(Some).chain([None]);
                for (subset, port) in
                    subsets.flat_map(|it| service.ports.iter().map(move |port| (it, port)))
                {
                    let own = subset.map(|(_, subset)| subset);
                    let Some(tls) = rule.policy(port.number, own).tls else { continue };
                    if let Some(message) = self.clash(&by_address, (service, port, own), tls.mode) {
                        clashes.entry(field_in_force(spec, subset, port.number)).or_insert(message);
                    }
                }
            }
            for (field, message) in clashes {
                self.report(finding(
                    (Kind::DestinationRule, key),
                    Code::MtlsConflict,
                    field + ".mode",
                    message,
                ));
            }
        }
    }

    fn clash(
        &self,
        by_address: &HashMap<String, &Member>,
        (service, port, subset): (&Service, &Port, Option<&Subset>),
        mode: ClientTlsMode,
    ) -> Option<String> {
        let endpoints = self.mesh.registry.endpoints_of_port(&self.view, service, port);
        endpoints.into_iter().find_map(|(endpoint, target)| {
            let member = by_address.get(endpoint.addresses.first()?.as_str())?;
            subset.is_none_or(|it| endpoint.workload.has_labels(&it.labels)).then_some(())?;
            let mtls =
                self.mesh.mtls.of_workload(&self.view, &member.name.namespace, &member.labels);
            let (server, is_mutual) = (&member.name, mode == ClientTlsMode::IstioMutual);
            let problem = match (member.mode, mtls.mode(Some(target))) {
                (Mode::Outside, _) if is_mutual => format!("{server} has no proxy to accept it"),
                (Mode::Sidecar, MtlsMode::Disable) if is_mutual => {
                    format!("{} turns it off for {server}", decider(mtls, target)?)
                }
                (Mode::Sidecar, MtlsMode::Strict) if !is_mutual => {
                    format!("{} is STRICT for {server}", decider(mtls, target)?)
                }
                _ => return None,
            };
            let verb = if is_mutual { "use" } else { "do not use" };
            Some(format!(
                "clients {verb} Istio's mutual TLS to {}:{}, and {problem}",
                service.hostname, port.number
            ))
        })
    }
}

/// The narrowest policy that sets the mode of `port`.
fn decider(mtls: Mtls<'_>, port: u16) -> Option<String> {
    let mut policies = [mtls.workload, mtls.namespace, mtls.mesh].into_iter().flatten();
    let mode = mtls.mode(Some(port));
    let policy = policies.find(|it| {
        it.spec.mtls.mode == mode
            || it.spec.port_level_mtls.get(&port).is_some_and(|it| it.mode == mode)
    })?;
    Some(format!("PeerAuthentication {}/{}", policy.metadata.namespace, policy.metadata.name))
}

/// Where the TLS settings of a subset's port are written.
fn field_in_force(
    spec: &DestinationRuleSpec,
    subset: Option<(usize, &Subset)>,
    port: u16,
) -> String {
    let own = subset.map(|(position, subset)| (Some(position), &subset.traffic_policy));
    let mut levels = own.into_iter().chain([(None, &spec.traffic_policy)]);
    let written = levels.find_map(|(subset, policy)| {
        let (policy, number) = (policy.as_ref()?, u32::from(port));
        let of_port = policy.port_level_settings.iter().position(|it| it.port.number == number);
        (of_port.is_some() || policy.tls.is_some()).then(|| tls_field(subset, of_port))
    });
    written.unwrap_or_else(|| tls_field(None, None))
}

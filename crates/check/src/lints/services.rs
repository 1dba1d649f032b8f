//! The ports of Services and ServiceEntries.

use std::collections::{HashMap, HashSet};

use mizzen_api::kubernetes::{Service, ServiceType};
use mizzen_api::names::label;
use mizzen_api::networking::Resolution;
use mizzen_api::{Kind, ObjectKey, Protocol};

use super::{Fronts, Linter, finding};
use crate::Code;
use crate::members::Mode;

const HBONE_PORT: u16 = 15008;

impl Linter<'_> {
    pub(super) fn services(&self, fronts: &Fronts<'_>) {
        for (key, service) in self.view.all(self.objects.services) {
            self.protocols(key, service);
        }
        // The replicas of a workload are behind the same Services.
        let mut seen = HashSet::new();
        for member in self.members.all.iter().filter(|it| it.mode == Mode::Sidecar) {
            let Some(services) = fronts.get(&member.name) else { continue };
            if !seen.insert(Vec::from_iter(services.iter().map(|(key, _)| *key)))
                && member.name.kind == "Pod"
            {
                continue;
            }
            let (mut by_number, mut by_target) = (HashMap::new(), HashMap::new());
            for (key, port) in services
                .iter()
                .flat_map(|(key, it)| it.spec.ports.iter().map(move |port| (*key, port)))
            {
                let (first, other) = *by_number.entry(port.port).or_insert((key, port));
                if other.protocol != port.protocol && first != key {
                    let message = format!(
                        "Services {first} and {key} give its port {} different protocols",
                        port.port
                    );
                    self.report(
                        member.name.finding(Code::PortClash, "", message).like(&["IST0116"]),
                    );
                }
                let (first, other) = *by_target.entry(port.target()).or_insert((key, port));
                if other.port != port.port {
                    let is_harmless = other.application_protocol() == port.application_protocol()
                        || other.protocol != port.protocol;
                    let message = format!(
                        "{first}:{} and {key}:{} lead to one of its ports, whose sidecar takes the settings of only one",
                        other.port, port.port
                    );
                    self.report(
                        member
                            .name
                            .finding(Code::PortClash, "", message)
                            .like(&["IST0137"])
                            .note_if(is_harmless),
                    );
                }
            }
        }
        self.addresses();
    }

    fn protocols(&self, key: &ObjectKey, service: &Service) {
        let labels = &service.metadata.labels;
        let is_generated = self.check.stand_ins.contains_key(&key.of_kind(Kind::Service));
        if is_generated
            || [label::GATEWAY_MANAGED, "istio"].iter().any(|it| labels.get(it).is_some())
        {
            return;
        }
        for (position, port) in service.spec.ports.iter().enumerate() {
            let is_undeclared =
                port.application_protocol() == Protocol::Unknown && port.port != HBONE_PORT;
            let message = match service.spec.r#type {
                ServiceType::ExternalName if is_undeclared || port.name == "tcp" => {
                    "an ExternalName Service is an alias, so the protocol is that of the host it stands for"
                }
                _ if is_undeclared => {
                    "neither its name nor appProtocol gives a protocol, so proxies guess between HTTP and TCP"
                }
                _ => continue,
            };
            self.report(finding(
                (Kind::Service, key),
                Code::UndeclaredProtocol,
                format!("spec.ports[{position}]"),
                message,
            ));
        }
    }

    /// Validation reports the entries that are given no address at all.
    fn addresses(&self) {
        if self.mesh_config()["defaultConfig"]["proxyMetadata"]["ISTIO_META_DNS_CAPTURE"] == "true"
        {
            return;
        }
        for (key, entry) in self.view.all(self.objects.service_entries) {
            let spec = &entry.spec;
            if !spec.addresses.is_empty() || spec.resolution == Resolution::None {
                continue;
            }
            for (position, port) in spec.ports.iter().enumerate() {
                if port.protocol.is_empty() || Protocol::parse(&port.protocol) == Protocol::Tcp {
                    let message = "with no addresses, a TCP port takes the traffic to every address in sidecars that do not capture DNS";
                    let field = format!("spec.ports[{position}].protocol");
                    self.report(
                        finding((Kind::ServiceEntry, key), Code::MissingAddress, field, message)
                            .like(&["IST0134"])
                            .note_if(true),
                    );
                }
            }
        }
    }
}

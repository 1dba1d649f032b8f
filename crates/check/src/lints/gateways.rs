//! Istio's Gateways: their routers, ports, certificates and rivals.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::kubernetes::TargetPort;
use mizzen_api::networking::{Gateway, Server};
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Labels;

use super::{Fronts, Linter, finding, spelt};
use crate::Code;
use crate::members::{Member, Mode};

/// A server, by its gateway and its position there.
type Placed<'a> = (&'a ObjectKey, &'a Gateway, usize, &'a Server);

impl Linter<'_> {
    pub(super) fn gateways(&self, fronts: &Fronts<'_>) {
        let has_routers =
            self.members.all.iter().any(|it| it.mode == Mode::Router && it.name.kind != "Gateway");
        let mut gateways = self.view.all(self.objects.istio_gateways);
        gateways.sort_by_key(|(_, gateway)| gateway.metadata.age());
        let (mut by_host, mut by_certificate) =
            (BTreeMap::<_, Vec<Placed<'_>>>::new(), BTreeMap::<_, Vec<Placed<'_>>>::new());
        for (key, gateway) in gateways {
            let selector = &gateway.spec.selector;
            if self.routers(key, selector).next().is_none() {
                let message = format!("no workload has the labels {}", spelt(selector));
                let missing = finding(
                    (Kind::IstioGateway, key),
                    Code::UnmatchedSelector,
                    "spec.selector",
                    message,
                );
                self.report_given(missing.like(&["IST0101"]), has_routers, "gateway workloads");
            } else {
                self.unexposed_ports(key, gateway, fronts);
            }
            for (position, server) in gateway.spec.servers.iter().enumerate() {
                let placed = (key, &**gateway, position, server);
                for host in &server.hosts {
                    by_host
                        .entry((server.port.number, &server.bind, host))
                        .or_default()
                        .push(placed);
                }
                let names = server
                    .tls
                    .iter()
                    .flat_map(|it| it.credentials().iter().chain([&it.server_certificate]));
                for name in names.filter(|name| !name.is_empty()) {
                    by_certificate.entry(name).or_default().push(placed);
                }
            }
        }
        for ((port, _, host), servers) in by_host {
            for ((key, _, position, server), (older, .., first)) in self.meetings(&servers) {
                let is_merged = server.tls.is_none()
                    && server.protocol().is_http()
                    && first.protocol().is_http();
                let outcome = if is_merged { "so their routes are merged" } else { "and prevails" };
                let message = format!("Gateway {older} has {host} on port {port} too, {outcome}");
                let field = format!("spec.servers[{position}]");
                self.report(
                    finding((Kind::IstioGateway, key), Code::Conflict, field, message)
                        .like(&["IST0145"])
                        .note_if(is_merged),
                );
            }
        }
        for (name, servers) in by_certificate {
            for ((key, _, position, _), (older, ..)) in self.meetings(&servers) {
                let message = format!(
                    "Gateway {older} presents {name} too, so a browser that reuses a connection for both may get 404"
                );
                self.report(finding(
                    (Kind::IstioGateway, key),
                    Code::SharedCertificate,
                    format!("spec.servers[{position}].tls"),
                    message,
                ));
            }
        }
    }

    pub(super) fn routers<'b>(
        &'b self,
        gateway: &'b ObjectKey,
        selector: &'b Labels,
    ) -> impl Iterator<Item = &'b Member> {
        self.members
            .selected(self.check.settings.scopes_gateways.then_some(&gateway.namespace), selector)
    }

    /// Each of `servers` that some router runs beside an earlier one of another gateway, with that one.
    fn meetings<'b>(&self, servers: &[Placed<'b>]) -> Vec<(Placed<'b>, Placed<'b>)> {
        let (mut firsts, mut found) = (Vec::<Placed<'b>>::new(), Vec::new());
        for &own @ (key, gateway, ..) in servers {
            let selector = &gateway.spec.selector;
            let meets = |(other, theirs, ..): &&Placed<'b>| {
                let theirs = &theirs.spec.selector;
                let is_in_scope =
                    !self.check.settings.scopes_gateways || other.namespace == key.namespace;
                is_in_scope
                    && (selector.includes(theirs)
                        || theirs.includes(selector)
                        || self.routers(key, selector).any(|it| it.labels.includes(theirs)))
            };
            match firsts.iter().find(meets) {
                Some(&first) => found.extend((first.0 != key).then_some((own, first))),
                None => firsts.push(own),
            }
        }
        found
    }

    fn unexposed_ports(&self, key: &ObjectKey, gateway: &Gateway, fronts: &Fronts<'_>) {
        let services = self
            .routers(key, &gateway.spec.selector)
            .filter_map(|it| fronts.get(&it.name))
            .flatten();
        let mut exposed = BTreeSet::new();
        for port in services.flat_map(|(_, service)| service.spec.ports.iter()) {
            exposed.insert(port.port);
            if let TargetPort::Number(target) = port.target() {
                exposed.insert(target);
            }
        }
        for (position, server) in gateway.spec.servers.iter().enumerate() {
            let number = server.port.number;
            if number != 0 && !exposed.contains(&number) {
                let field = format!("spec.servers[{position}].port.number");
                let message =
                    format!("no Service of the workloads that it selects leads to port {number}");
                self.report(finding(
                    (Kind::IstioGateway, key),
                    Code::UnexposedPort,
                    field,
                    message,
                ));
            }
        }
    }
}

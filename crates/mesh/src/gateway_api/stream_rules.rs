//! The rules of a TLSRoute or a TCPRoute as those of the route model.

use mizzen_api::networking::{
    Destination, PortSelector, StreamDestination, StreamMatch, StreamRoute,
};
use mizzen_api::{Kind, host};
use mizzen_collections::Text;

use super::attachment::{Attachment, narrowed};
use super::backends::{self, Resolved};
use super::routes::{Rules, Subject, Troubles};
use crate::routes::MESH_GATEWAY;

impl Subject<'_, '_> {
    pub(super) fn stream_rules(&self, is_mesh: bool) -> Rules<StreamRoute> {
        let mut rules = Rules { usable: Vec::new(), troubles: Troubles::default() };
        for (position, written) in self.spec.rules.iter().flatten().enumerate() {
            let field = format!("spec.rules[{position}]");
            let mut rule = StreamRoute::default();
            for (backend, weight) in backends::weighted(&written.backend_refs) {
                let Resolved { destination, fault } = match self.resolve(backend, is_mesh) {
                    Ok(resolved) => resolved,
                    Err(fault) => return self.void(fault, &field),
                };
                if let Some(fault) = fault {
                    self.context.report(fault.diagnostic(&self.object, &field));
                    rules.troubles.unresolved = Some(fault);
                }
                rule.route.push(StreamDestination { destination, weight });
            }
            if rule.route.is_empty() {
                rule.route.push(dead_end());
            } else if self.object.kind == Kind::TlsRoute {
                rule.matches
                    .push(StreamMatch { sni_hosts: self.hostnames(), ..Default::default() });
            }
            rules.usable.push(rule);
        }
        rules
    }

    /// Those for one host of a listener or a service.
    pub(super) fn stream_rules_at(
        &self,
        attachment: &Attachment,
        own_host: &Text,
        rules: &[StreamRoute],
    ) -> Vec<StreamRoute> {
        let mut rules = rules.to_vec();
        for rule in &mut rules {
            if self.object.kind == Kind::TcpRoute && attachment.port.is_some() {
                rule.matches.push(StreamMatch::default());
            }
            for StreamMatch { sni_hosts, port, .. } in &mut rule.matches {
                *port = attachment.port.unwrap_or(0).into();
                if attachment.binding != MESH_GATEWAY {
                    *sni_hosts = narrowed(sni_hosts, &attachment.hostname);
                    continue;
                }
                if matches!(&sni_hosts[..], [only] if *only == "*") {
                    sni_hosts.clone_from(&attachment.hosts);
                }
                if sni_hosts.len() > 1 {
                    sni_hosts.retain(|name| host::overlaps(name, own_host));
                }
            }
        }
        rules
    }
}

/// istiod's name for a cluster that never exists, so that connections are closed.
fn dead_end() -> StreamDestination {
    let destination = Destination {
        host: "internal.cluster.local".into(),
        subset: "zero-weight".into(),
        port: Some(PortSelector { number: 65535 }),
    };
    StreamDestination { destination, weight: 0 }
}

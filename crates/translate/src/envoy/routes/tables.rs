//! Route tables: laid out by name from services, and completed with the HTTP rules of the moment.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use mizzen_api::mesh_config::OutboundMode;
use mizzen_api::networking::LARGEST_RESPONSE_BODY;
use mizzen_api::{Diagnostic, Protocol};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::Context;
use mizzen_mesh::routes::{HttpRules, Routes};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::route::v3::RouteConfiguration;

use super::Style;
use super::candidates::{Candidate, Viewer};
use super::claims::Hosts;
use super::listing::{ANY_PORT, Listing};
use super::names::{Extent, TableName};
use super::standard::{self, Fallback};
use super::virtual_host::{self, HostSpec, Routing};
use crate::memo::Memo;

/// A table with more virtual hosts than this is seldom the same for two audiences.
const LARGEST_SHARED_TABLE: usize = 8;

/// A table, with gaps where HTTP rules go.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Layout {
    Complete(Resource),
    Open(Head, Vec<Slot>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Slot {
    Filled(Resource),
    Open(Shared<HostSpec>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Head {
    pub(super) name: Text,
    pub(super) is_proxyless: bool,
}

#[derive(PartialEq, Eq)]
struct TableSpec(Head, Box<[Resource]>);

impl Hash for TableSpec {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
        self.1.iter().for_each(|part| part.version().hash(hasher));
    }
}

#[derive(Clone)]
pub(super) struct Tables {
    routes: Routes,
    hosts: Memo<(HostSpec, Option<Shared<HttpRules>>), Resource>,
    catch_alls: Memo<(Fallback, Shared<Style>), Resource>,
    small: Memo<TableSpec, Resource>,
}

impl Tables {
    pub(super) fn new(routes: Routes) -> Self {
        Self {
            routes,
            hosts: Memo::new(virtual_host::build),
            catch_alls: Memo::new(|(fallback, style)| {
                virtual_host::encode(&standard::catch_all(fallback, style))
            }),
            small: Memo::new(|TableSpec(head, parts)| head.with(parts.clone())),
        }
    }

    /// In order of name. The hosts of a port are worked out once, however many names it has.
    pub(super) fn lay_out(
        &self,
        context: &Context<'_>,
        viewer: &Viewer<'_>,
        names: &[Text],
    ) -> Vec<Layout> {
        let is_proxyless = viewer.style.is_proxyless;
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            if let Some(TableName { port, socket, extent }) = TableName::parse(name, is_proxyless) {
                let head = Head { name: name.clone(), is_proxyless };
                by_port.entry((port, socket)).or_default().push((head, extent));
            }
        }
        let mut listings = HashMap::default();
        let mut layouts = Vec::with_capacity(names.len());
        for ((mut port, socket), tables) in by_port {
            let egress = viewer.scope.egress_for(port, socket);
            let declared = egress.and_then(|egress| egress.listener.port.as_ref());
            if declared.is_some_and(|port| Protocol::parse(&port.protocol) == Protocol::HttpProxy) {
                port = ANY_PORT;
            }
            let listing = egress.map(|egress| {
                &*listings.entry(std::ptr::from_ref(egress)).or_insert_with(|| Listing::new(egress))
            });
            let services = listing.map(|listing| (listing, listing.on_port(port)));
            let candidates = (services.as_ref())
                .map(|(listing, services)| viewer.candidates(listing, services, port))
                .unwrap_or_default();
            let hosts = Hosts::new(context, viewer, &candidates, port);
            for (head, extent) in tables {
                let mut slots: Vec<_> = match extent {
                    Extent::Host(host) => hosts
                        .for_one(host, &head.name)
                        .into_iter()
                        .map(|spec| self.slot(spec))
                        .collect(),
                    Extent::Port => {
                        hosts.specs.iter().map(|spec| self.slot(spec.clone())).collect()
                    }
                };
                if extent == Extent::Port && !is_proxyless {
                    slots.extend(self.catch_all(context, viewer, &hosts, &candidates));
                }
                layouts.push(self.layout(context, head, slots));
            }
        }
        layouts.sort_by(|left, right| left.name().cmp(right.name()));
        layouts
    }

    pub(super) fn complete(&self, context: &Context<'_>, layout: &Layout) -> Resource {
        let (head, slots) = match layout {
            Layout::Complete(table) => return table.clone(),
            Layout::Open(head, slots) => (head, slots),
        };
        let parts = slots.iter().map(|slot| match slot {
            Slot::Filled(part) => part.clone(),
            Slot::Open(spec) => {
                let http = spec.routing.source().and_then(|set| context.get(self.routes.http, set));
                self.hosts.get((HostSpec::clone(spec), http.cloned()))
            }
        });
        match slots.len() <= LARGEST_SHARED_TABLE {
            true => self.small.get(TableSpec(head.clone(), parts.collect())),
            false => head.with(parts.collect()),
        }
    }

    fn layout(&self, context: &Context<'_>, head: Head, slots: Vec<Slot>) -> Layout {
        let has_gaps = slots.iter().any(|slot| matches!(slot, Slot::Open(_)));
        let layout = Layout::Open(head, slots);
        if has_gaps { layout } else { Layout::Complete(self.complete(context, &layout)) }
    }

    fn slot(&self, spec: HostSpec) -> Slot {
        match spec.routing {
            Routing::Direct(_) => Slot::Filled(self.hosts.get((spec, None))),
            Routing::Rules(..) => Slot::Open(Shared::new(spec)),
        }
    }

    /// Absent if some host has the domain `*` already.
    fn catch_all(
        &self,
        context: &Context<'_>,
        viewer: &Viewer<'_>,
        hosts: &Hosts<'_>,
        candidates: &[Candidate<'_>],
    ) -> Option<Slot> {
        if let Some(owner) = hosts.owner("*") {
            let source = candidates.iter().find(|candidate| candidate.host == owner.host)?.source;
            let message =
                "`*` takes the place of the route for unknown hosts, as a table can have only one";
            context.report(Diagnostic::departure(source.clone(), "spec.hosts", message));
            return None;
        }
        let policy = &viewer.scope.outbound_policy;
        let fallback = match (policy.mode, &policy.egress_proxy) {
            (OutboundMode::RegistryOnly, _) => Fallback::Refuse,
            (OutboundMode::AllowAny, None) => Fallback::Passthrough,
            (OutboundMode::AllowAny, Some(proxy)) => Fallback::Proxy(proxy.clone()),
        };
        Some(Slot::Filled(self.catch_alls.get((fallback, viewer.style.clone()))))
    }
}

impl Layout {
    fn name(&self) -> &Text {
        match self {
            Self::Complete(table) => table.name(),
            Self::Open(head, _) => &head.name,
        }
    }
}

impl Head {
    pub(super) fn with(&self, parts: Box<[Resource]>) -> Resource {
        let mut table = RouteConfiguration { name: (&self.name).into(), ..Default::default() };
        if !self.is_proxyless {
            table.validate_clusters = Some(false.into());
            table.max_direct_response_body_size_bytes = Some(LARGEST_RESPONSE_BODY.into());
            table.ignore_port_in_host_matching = true;
        }
        Resource::assemble(self.name.clone(), &table, parts)
    }
}

//! Each route by itself: its status, and its rules for every listener and host that it is attached to.

use std::sync::Arc;

use mizzen_api::gateway::{ParentRef, ParentReport, Report, Route, RouteSpec, Topic, Verdict};
use mizzen_api::networking::HttpRoute;
use mizzen_api::{Age, Diagnostic, Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Index, Shared, Text, text};

use super::attachment::{Attachment, Parent};
use super::http_rules::{self, precedence};
use super::listeners::Listeners;
use super::verdicts::{Fault, verdict, without_effect};
use super::{Converter, GENERATED};
use crate::routes::{Derived, Dialect, Draft, HttpRules, MESH_GATEWAY};
use crate::{Builder, ByObject, Context};

/// Those of HTTPRoutes, GRPCRoutes, TLSRoutes and TCPRoutes.
#[derive(Clone, Copy)]
pub(super) struct ConvertedRoutes(pub(super) [OfKind; 4]);

#[derive(Clone, Copy)]
pub(super) struct OfKind {
    pub(super) kind: Kind,
    pub(super) all: ByObject<Converted>,
    pub(super) by_listener: Index<Text, ObjectKey, Arc<Converted>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Converted {
    pub(super) report: Shared<Report>,
    pub(super) age: Age,
    /// The bindings of the listeners that it is attached to.
    listeners: Shared<Vec<Text>>,
    pub(super) http: Box<[Part]>,
    /// Those of a TLS or TCP route, which are merged with no others.
    pub(super) sets: Box<[(ObjectRef, Derived)]>,
}

/// A route's share of the HTTP rules for one host. Parts whose rules have one name are merged.
#[derive(Debug, PartialEq)]
pub(super) struct Part {
    pub(super) binding: Text,
    pub(super) host: Text,
    pub(super) rules: Shared<HttpRules>,
}

/// The route that is being converted.
pub(super) struct Subject<'a, 'b> {
    pub(super) converter: &'a Converter,
    pub(super) context: &'a Context<'b>,
    pub(super) listeners: Listeners,
    pub(super) object: ObjectRef,
    pub(super) spec: &'a RouteSpec,
    age: Age,
}

/// A route's rules for gateways, or for the mesh, where backends need no grants.
pub(super) struct Rules<T> {
    pub(super) usable: Vec<T>,
    pub(super) troubles: Troubles,
}

#[derive(Default)]
pub(super) struct Troubles {
    /// The last reference or filter that could not be resolved.
    pub(super) unresolved: Option<Fault>,
    /// The last rule or match that a proxy would reject.
    pub(super) rejected: Option<Fault>,
    pub(super) is_all_rejected: bool,
}

impl ConvertedRoutes {
    pub(super) fn declare(builder: &mut Builder, this: &Arc<Converter>, all: Listeners) -> Self {
        let objects = this.sources.objects;
        Self([
            OfKind::declare(
                builder,
                ("HTTPRoutes", Kind::HttpRoute),
                objects.http_routes,
                this,
                all,
            ),
            OfKind::declare(
                builder,
                ("GRPCRoutes", Kind::GrpcRoute),
                objects.grpc_routes,
                this,
                all,
            ),
            OfKind::declare(builder, ("TLSRoutes", Kind::TlsRoute), objects.tls_routes, this, all),
            OfKind::declare(builder, ("TCPRoutes", Kind::TcpRoute), objects.tcp_routes, this, all),
        ])
    }
}

impl OfKind {
    fn declare<const KIND: u8>(
        builder: &mut Builder,
        (name, kind): (&'static str, Kind),
        routes: ByObject<Route<KIND>>,
        converter: &Arc<Converter>,
        listeners: Listeners,
    ) -> Self {
        let converter = converter.clone();
        let all = builder.map(name, routes, move |context, key, route| {
            let (converter, object, age) = (&*converter, key.of_kind(kind), route.metadata.age());
            let subject = Subject { converter, context, listeners, object, spec: &route.spec, age };
            subject.convert().map(Arc::new)
        });
        let by_listener =
            builder.index("routes by listener", all, |_, route| route.listeners.to_vec());
        Self { kind, all, by_listener }
    }
}

impl Subject<'_, '_> {
    fn convert(&self) -> Option<Converted> {
        let mut parents = self.parents();
        if self.object.kind == Kind::TcpRoute && !self.converter.has_alpha_kinds {
            let message = "it has no effect without PILOT_ENABLE_ALPHA_GATEWAY_API=true";
            if !parents.is_empty() {
                self.context.report(Diagnostic::warning(self.object.clone(), "", message));
            }
            return None;
        }
        if self.spec.use_default_gateways == "All" && !parents.is_empty() {
            self.context.report(without_effect(&self.object, "spec.useDefaultGateways"));
        }
        // The names of stream routes' sets are numbered in this order.
        parents.sort_by_cached_key(|parent| self.sort_key(parent.reference));
        let each =
            parents.iter().map(|it| it.outcome.iter().flatten().map(|own| (it.is_mesh, own)));
        let mut attachments = Vec::from_iter(each.flatten());
        attachments.sort_by_key(|(_, attachment)| &attachment.binding);

        let has = |is_mesh| parents.iter().any(|parent| parent.is_mesh == is_mesh);
        let (mut http, mut sets) = (Vec::new(), Vec::new());
        let troubles = if matches!(self.object.kind, Kind::HttpRoute | Kind::GrpcRoute) {
            let rules = [false, true].map(|it| has(it).then(|| self.http_rules(it)));
            for &(is_mesh, attachment) in &attachments {
                let usable = rules[usize::from(is_mesh)].iter().flat_map(|rules| &rules.usable);
                http.extend(self.parts(attachment, usable.cloned().collect()));
            }
            rules.map(|rules| rules.map(|rules| rules.troubles))
        } else {
            let rules = [false, true].map(|it| has(it).then(|| self.stream_rules(it)));
            for &(is_mesh, attachment) in &attachments {
                let usable = rules[usize::from(is_mesh)].as_ref().map_or(&[][..], |it| &it.usable);
                for host in &attachment.hosts {
                    sets.push(self.stream_set(attachment, host, usable, sets.len()));
                }
            }
            rules.map(|rules| rules.map(|rules| rules.troubles))
        };

        let at_listeners = attachments.iter().filter(|(is_mesh, _)| !is_mesh);
        let mut listeners = Vec::from_iter(at_listeners.map(|(_, it)| it.binding.clone()));
        listeners.dedup();
        let mut reports = Vec::from_iter(parents.iter().filter_map(|parent| {
            Some(self.report(parent, troubles[usize::from(parent.is_mesh)].as_ref()?))
        }));
        reports.dedup();
        Some(Converted {
            report: Shared::new(Report { parents: reports, ..Report::default() }),
            age: self.age.clone(),
            listeners: Shared::new(listeners),
            http: http.into(),
            sets: sets.into(),
        })
    }

    fn sort_key(&self, reference: &ParentRef) -> String {
        let ParentRef { group, kind, name, namespace, section_name, port } =
            reference.within(&self.object.key.namespace);
        format!("{group}/{kind}/{name}/{section_name}/{}.{namespace}", port.unwrap_or(0))
    }

    fn parts(&self, attachment: &Attachment, mut rules: Vec<HttpRoute>) -> Vec<Part> {
        if rules.is_empty() {
            return Vec::new();
        }
        let Attachment { binding, hosts, port, .. } = attachment;
        let namespace = &self.object.key.namespace;
        let prefix = match port {
            _ if *binding != MESH_GATEWAY => binding.replace('/', "~"),
            Some(port) => format!("{namespace}~{port}"),
            None => namespace.to_string(),
        };
        if let Some(port) = *port {
            rules.iter_mut().for_each(|rule| http_rules::confine(rule, port));
        }
        rules.sort_by_key(precedence);
        let part = |host: &Text| {
            let source = self.set_named(&text!("{prefix}~{host}"));
            let rules = HttpRules { source, dialect: Dialect::GatewayApi, rules: rules.clone() };
            Part { binding: binding.clone(), host: host.clone(), rules: Shared::new(rules) }
        };
        hosts.iter().map(part).collect()
    }

    fn stream_set(
        &self,
        attachment: &Attachment,
        host: &Text,
        rules: &[mizzen_api::networking::StreamRoute],
        number: usize,
    ) -> (ObjectRef, Derived) {
        let rules = self.stream_rules_at(attachment, host, rules);
        let (protocol, tls, tcp) = match self.object.kind {
            Kind::TlsRoute => ("tls", rules, Vec::new()),
            _ => ("tcp", Vec::new(), rules),
        };
        let name = text!("{}~{protocol}~{number}~{GENERATED}", self.object.key.name);
        let export_to = self.converter.sources.config.default_virtual_service_export_to;
        let draft = Draft {
            source: self.set_named(&name),
            origin: self.object.clone(),
            age: self.age.renamed(&name),
            hosts: vec![host.clone()],
            gateways: vec![attachment.binding.clone()],
            export_to: self.context.one(export_to).clone(),
            http: Vec::new(),
            tls,
            tcp,
        };
        draft.finish()
    }

    fn set_named(&self, name: &Text) -> ObjectRef {
        self.object.key.sibling(name).of_kind(Kind::VirtualService)
    }

    fn report(&self, parent: &Parent<'_>, troubles: &Troubles) -> ParentReport {
        let Troubles { unresolved, rejected, is_all_rejected } = troubles;
        let detached = parent.outcome.as_ref().err();
        if let Some(fault) = detached {
            let field = format!("spec.parentRefs[{}]", parent.position);
            self.context.report(fault.diagnostic(&self.object, field));
        }
        let refusal = detached.or(rejected.as_ref().filter(|_| *is_all_rejected));
        let partly = rejected.as_ref().filter(|_| refusal.is_none());
        let waypoints = verdict(Topic::ResolvedWaypoints, None);
        let message = parent.waypoint_remark.map_or(waypoints.message.clone(), Text::from);
        let verdicts = [
            Some(verdict(Topic::Accepted, refusal)),
            partly.map(|fault| verdict(Topic::PartiallyInvalid, Some(fault))),
            Some(verdict(Topic::ResolvedRefs, unresolved.as_ref())),
            self.converter.is_ambient.then_some(Verdict { message, ..waypoints }),
        ];
        ParentReport {
            parent: parent.reference.clone(),
            controller: self.converter.classes.controller.clone(),
            verdicts: verdicts.into_iter().flatten().collect(),
        }
    }
}

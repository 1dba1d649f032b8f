//! The listeners of Gateways and ListenerSets: as servers, and as what routes attach to.

use std::sync::Arc;

use mizzen_api::gateway::{Gateway, Listener, ListenerReport, ListenerSet, Role, RouteNamespaces};
use mizzen_api::kubernetes::Namespace;
use mizzen_api::{Kind, Metadata, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, LabelIndex, Text};

use super::Converter;
use super::addresses::Backing;
use super::listener_tls::Certificates;
use super::verdicts::{Fault, without_effect};
use crate::{Builder, Context, gateways};

#[derive(Clone, Copy)]
pub(super) struct Listeners {
    pub(super) groups: Collection<ObjectRef, Arc<Group>>,
    /// Apart from their group, so that a certificate which comes or goes reruns no route.
    pub(super) sections: Collection<ObjectRef, Arc<[Section]>>,
    pub(super) servers: gateways::Contributed,
    pub(super) wanted_secrets: Collection<ObjectRef, ()>,
}

/// The listeners of one Gateway or ListenerSet.
#[derive(Debug, PartialEq)]
pub(super) struct Group {
    pub(super) gateway: ObjectKey,
    pub(super) role: Role,
    pub(super) backing: Backing,
    /// Why a ListenerSet is not part of its Gateway.
    pub(super) refusal: Option<Fault>,
    pub(super) members: Vec<Member>,
    pub(super) certificates: Certificates,
}

#[derive(Debug, PartialEq)]
pub(super) struct Member {
    pub(super) section: Section,
    /// With no routes counted.
    pub(super) report: ListenerReport,
    pub(super) server: Option<(ObjectKey, Arc<gateways::Gateway>)>,
}

/// A listener as routes see it. An invalid one has routes too.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Section {
    pub(super) name: Text,
    /// What route sets bind to it by.
    pub(super) binding: Text,
    pub(super) hostname: Text,
    pub(super) port: u16,
    pub(super) protocol: Text,
    pub(super) kinds: Vec<Kind>,
    pub(super) namespaces: RouteNamespaces,
}

/// A Gateway or a ListenerSet, with the Gateway whose proxies serve it.
pub(super) struct Holder<'a> {
    pub(super) object: ObjectRef,
    pub(super) metadata: &'a Metadata,
    pub(super) gateway: &'a Gateway,
    listeners: &'a [Listener],
    pub(super) namespaces: LabelIndex<(), ObjectKey, Arc<Namespace>>,
}

impl Listeners {
    pub(super) fn declare(builder: &mut Builder, converter: &Arc<Converter>) -> Self {
        let objects = converter.sources.objects;
        let namespaces = builder.label_index("namespaces by label", objects.namespaces, |_, it| {
            Some(((), it.metadata.labels.clone()))
        });
        let this = converter.clone();
        let of_gateway = move |context: &Context<'_>, key: &ObjectKey, gateway: &Arc<Gateway>| {
            let (object, metadata) = (key.of_kind(Kind::Gateway), &gateway.metadata);
            let listeners = &gateway.spec.listeners;
            this.group(context, key, &Holder { object, metadata, gateway, listeners, namespaces })
        };
        let this = converter.clone();
        let of_set = move |context: &Context<'_>, key: &ObjectKey, set: &Arc<ListenerSet>| {
            let Some(parent) = set.parent(key) else { return Vec::new() };
            let Some(gateway) = context.get(objects.gateways, &parent) else { return Vec::new() };
            let (object, metadata) = (key.of_kind(Kind::ListenerSet), &set.metadata);
            let listeners = &set.spec.listeners;
            let holder = Holder { object, metadata, gateway, listeners, namespaces };
            this.group(context, &parent, &holder)
        };
        let groups = [
            builder.flat_map("gateway listeners", objects.gateways, Contest::default(), of_gateway),
            builder.flat_map("set listeners", objects.listener_sets, Contest::default(), of_set),
        ];
        let groups = builder.join("listener groups", groups, Contest::default());
        Self {
            groups,
            sections: builder.map("listener sections", groups, |_, _, group| {
                let sections = group.members.iter().map(|member| member.section.clone());
                let sections = sections.filter(|section| group.role.routes_on(section.port));
                matches!(group.role, Role::Gateway | Role::EastWest).then(|| sections.collect())
            }),
            servers: builder.flat_map(
                "listener servers",
                groups,
                Contest::default(),
                |_, _, it| it.members.iter().filter_map(|member| member.server.clone()).collect(),
            ),
            wanted_secrets: builder.distinct("listener certificates", groups, |_, group| {
                group.certificates.wanted.clone()
            }),
        }
    }
}

impl Converter {
    /// Gives nothing if the Gateway is not ours.
    fn group(
        &self,
        context: &Context<'_>,
        gateway: &ObjectKey,
        holder: &Holder<'_>,
    ) -> Vec<(ObjectRef, Arc<Group>)> {
        let Some(&role) = context.get(self.sources.roles.0, gateway) else { return Vec::new() };
        let mut group = Group {
            gateway: gateway.clone(),
            role,
            backing: self.backing(gateway, holder.gateway, role),
            refusal: self.refusal(context, holder, role),
            members: Vec::new(),
            certificates: Certificates::default(),
        };
        if role != Role::Remote && group.refusal.is_none() && !group.backing.services.is_empty() {
            let listeners = holder.listeners.iter().enumerate();
            group.members = listeners
                .map(|listener| self.member(context, holder, &mut group, listener))
                .collect();
        }
        if let Some(refusal) = &group.refusal {
            context.report(refusal.diagnostic(&holder.object, "spec.parentRef"));
        }
        if holder.object.kind == Kind::Gateway && role == Role::Gateway {
            report_on_gateway(context, holder, &group.backing);
        }
        vec![(holder.object.clone(), Arc::new(group))]
    }

    fn refusal(&self, context: &Context<'_>, holder: &Holder<'_>, role: Role) -> Option<Fault> {
        let ObjectRef { kind: Kind::ListenerSet, key } = &holder.object else { return None };
        let namespace = context.get(self.sources.objects.namespaces, &key.namespace_key());
        let labels = namespace.map(|it| it.metadata.labels.clone()).unwrap_or_default();
        let message = if role != Role::Gateway {
            "Gateways of that class take no ListenerSets"
        } else if !holder.gateway.admits_listeners_from(&key.namespace, &labels) {
            "the Gateway's allowedListeners do not admit this namespace"
        } else {
            return None;
        };
        Some(Fault::new("NotAllowed", message))
    }
}

fn report_on_gateway(context: &Context<'_>, holder: &Holder<'_>, backing: &Backing) {
    let spec = &holder.gateway.spec;
    if let Some(fault) = &backing.fault {
        context.report(fault.diagnostic(&holder.object, "spec.addresses"));
    }
    let ignored = [
        ("spec.tls.backend", spec.tls.has_backend),
        ("spec.defaultScope", spec.default_scope == "All"),
    ];
    for (field, _) in ignored.into_iter().filter(|&(_, is_set)| is_set) {
        context.report(without_effect(&holder.object, field));
    }
}

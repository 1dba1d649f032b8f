//! The status that each object should have, where that is not the one which is stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::gateway::{ListenerReport, Report, Role, Topic};
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Index, Shared};

use super::Converter;
use super::backend_tls::BackendTls;
use super::listeners::{Group, Listeners, Member};
use super::parameters::Parameters;
use super::routes::ConvertedRoutes;
use super::verdicts::verdict;
use crate::{Builder, Context};

#[derive(Clone, Debug, PartialEq)]
pub struct Outdated {
    /// That of the object which the report is about.
    pub generation: i64,
    pub wanted: Shared<Report>,
}

struct Reporter {
    converter: Arc<Converter>,
    listeners: Listeners,
    /// By Gateway: the ListenerSets that add to it.
    sets: Index<ObjectKey, ObjectRef, Arc<Group>>,
    routes: ConvertedRoutes,
    policies: BackendTls,
    parameters: Parameters,
}

pub(super) fn declare(
    builder: &mut Builder,
    converter: &Arc<Converter>,
    listeners: Listeners,
    routes: ConvertedRoutes,
    policies: BackendTls,
    parameters: Parameters,
) -> Collection<ObjectRef, Outdated> {
    let sets = builder.index("listener sets by gateway", listeners.groups, |object, group| {
        let adds = object.kind == Kind::ListenerSet && !group.members.is_empty();
        adds.then(|| group.gateway.clone())
    });
    let reporter =
        Reporter { converter: converter.clone(), listeners, sets, routes, policies, parameters };
    let stored = converter.sources.inputs.statuses.collection();
    builder.map("gateway api statuses", stored, move |context, object, stored| {
        let report = stored.report.as_ref()?;
        let wanted = reporter.wanted(context, object)?;
        let is_met = wanted.is_met_by(report, object.kind, &reporter.converter.classes);
        (!is_met).then_some(Outdated { generation: stored.generation, wanted })
    })
}

impl Reporter {
    /// Absent for an object whose status is to be left alone.
    fn wanted(&self, context: &Context<'_>, object: &ObjectRef) -> Option<Shared<Report>> {
        let (Converter { sources, classes, .. }, key) = (&*self.converter, &object.key);
        match object.kind {
            Kind::GatewayClass => {
                classes.role(
                    &context.get(sources.objects.gateway_classes, key)?.spec.controller_name,
                )?;
                let verdicts = vec![verdict(Topic::Accepted, None)];
                Some(Shared::new(Report { verdicts, ..Report::default() }))
            }
            Kind::Gateway | Kind::ListenerSet => self.of_group(context, object).map(Shared::new),
            Kind::BackendTlsPolicy => context.get(self.policies.policies, key)?.report.clone(),
            kind => {
                let routes = self.routes.0.iter().find(|routes| routes.kind == kind)?;
                Some(context.get(routes.all, key)?.report.clone())
            }
        }
    }

    fn of_group(&self, context: &Context<'_>, object: &ObjectRef) -> Option<Report> {
        let group = context.get(self.listeners.groups, object)?;
        let Group { gateway, backing, refusal, members, .. } = &**group;
        let is_gateway = object.kind == Kind::Gateway;
        let parameters = context.get(self.parameters.standings, gateway).filter(|_| is_gateway);
        if group.certificates.are_pending || parameters.is_some_and(|it| it.is_pending) {
            return None;
        }
        let verdicts = |refusal, unprogrammed| {
            vec![verdict(Topic::Accepted, refusal), verdict(Topic::Programmed, unprogrammed)]
        };
        if refusal.is_some() {
            let verdicts = verdicts(refusal.as_ref(), refusal.as_ref());
            return Some(Report { verdicts, ..Report::default() });
        }
        if group.role == Role::Remote {
            let spec = &context.get(self.converter.sources.objects.gateways, gateway)?.spec;
            let (verdicts, addresses) = (verdicts(None, None), spec.addresses.clone());
            return Some(Report { verdicts, addresses, ..Report::default() });
        }
        let sets = if is_gateway { context.lookup(self.sets, gateway) } else { Vec::new() };
        let all = members.iter().chain(sets.iter().flat_map(|(_, set)| &set.members));
        let ports = BTreeSet::from_iter(all.map(|member| member.section.port));
        let assignment = self.converter.assignment(context, &gateway.namespace, backing, &ports);
        let unprogrammed = assignment.fault(backing);
        let unaccepted = backing.fault.as_ref().or(parameters.and_then(|it| it.fault.as_ref()));
        Some(Report {
            verdicts: verdicts(unaccepted, unprogrammed.as_ref()),
            parents: Vec::new(),
            listeners: members.iter().map(|member| self.of_listener(context, member)).collect(),
            addresses: if is_gateway { assignment.addresses(backing) } else { Vec::new() },
            attached_listener_sets: sets.len(),
        })
    }

    fn of_listener(&self, context: &Context<'_>, member: &Member) -> ListenerReport {
        let counts = self.routes.0.map(|it| context.count(it.by_listener, &member.section.binding));
        ListenerReport { attached_routes: counts.iter().sum(), ..member.report.clone() }
    }
}

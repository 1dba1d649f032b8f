//! BackendTLSPolicies: the status of each, and one destination rule for each host that they secure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mizzen_api::gateway::{
    BackendTlsPolicy, ParentRef, ParentReport, Report, Role, Route, Topic, Verdict,
};
use mizzen_api::networking::{
    ClientTls, DestinationRuleSpec, PolicyPort, PortPolicy, TrafficPolicy,
};
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Index, Shared, Singleton, Text, text};

use super::verdicts::{Fault, verdict, without_effect};
use super::{Converter, GENERATED};
use crate::{Builder, ByObject, Context};

#[derive(Clone, Copy)]
pub(super) struct BackendTls {
    pub(super) policies: ByObject<Policy>,
    pub(super) destination_rules: ByObject<DestinationRuleSpec>,
    pub(super) wanted_secrets: Collection<ObjectRef, ()>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Policy {
    /// Absent while its roots are being fetched.
    pub(super) report: Option<Shared<Report>>,
    tls: Shared<ClientTls>,
    roots: Option<ObjectRef>,
    /// Those that exist, and that no older policy has.
    targets: Vec<Target>,
}

#[derive(Debug, PartialEq)]
struct Target {
    object: ObjectRef,
    hosts: Vec<Text>,
    port: Option<u16>,
}

/// By backend: routes, each with its backends and the names of its Gateways.
type Users = Index<ObjectRef, ObjectKey, Arc<(Vec<ObjectRef>, Vec<Text>)>>;

#[derive(Clone, Copy)]
struct Neighbours {
    by_target: Index<ObjectRef, ObjectKey, Arc<BackendTlsPolicy>>,
    users: [Users; 4],
}

impl BackendTls {
    pub(super) fn declare(builder: &mut Builder, converter: &Arc<Converter>) -> Self {
        let objects = converter.sources.objects;
        let written = objects.backend_tls_policies;
        let by_target = builder.index("backend policies by target", written, |key, policy| {
            let targets = policy.spec.target_refs.iter().filter(|_| !policy.is_ignored());
            Vec::from_iter(targets.filter_map(|target| local_object(target, key)))
        });
        let any = builder.distinct("backend policies at all", written, |_, _| [()]);
        let any = builder.singleton("any backend policy", move |it| it.get(any, &()).is_some());
        let users = [
            users(builder, objects.http_routes, any),
            users(builder, objects.grpc_routes, any),
            users(builder, objects.tls_routes, any),
            users(builder, objects.tcp_routes, any),
        ];
        let (this, neighbours) = (converter.clone(), Neighbours { by_target, users });
        let policies = builder.map("backend policies", written, move |context, key, policy| {
            Some(Arc::new(this.policy(context, neighbours, key, policy)))
        });
        let secured = |_: &ObjectKey, policy: &Arc<Policy>| {
            Vec::from_iter(policy.targets.iter().map(|target| target.object.clone()))
        };
        let in_force = builder.index("backend policies in force", policies, secured);
        let secured = builder.distinct("secured backends", policies, secured);
        let rules = move |context: &Context<'_>, object: &ObjectRef, (): &()| {
            rules(object, context.lookup(in_force, object).into_iter().map(|(_, it)| &**it))
        };
        Self {
            policies,
            destination_rules: builder.flat_map(
                "backend rules",
                secured,
                Contest::default(),
                rules,
            ),
            wanted_secrets: builder.distinct("backend roots", policies, |_, it| it.roots.clone()),
        }
    }
}

/// Empty while there is no policy, since most meshes have none and may have many routes.
fn users<const KIND: u8>(
    builder: &mut Builder,
    routes: ByObject<Route<KIND>>,
    any_policy: Singleton<bool>,
) -> Users {
    let uses = builder.map("backends of routes", routes, move |context, key, route| {
        context.one(any_policy).then(|| {
            let backends = route.spec.backends().filter_map(|backend| {
                Some(backend.key(key).of_kind(Kind::find(&backend.group, &backend.kind)?))
            });
            let parents = route.spec.parent_refs.iter().filter_map(|parent| parent.object(key));
            let gateways = parents.filter(|it| it.kind == Kind::Gateway).map(|it| it.key.name);
            Arc::new((Vec::from_iter(backends), Vec::from_iter(gateways)))
        })
    });
    builder.index("routes by backend", uses, |_, uses| uses.0.clone())
}

fn local_object(target: &ParentRef, policy: &ObjectKey) -> Option<ObjectRef> {
    Some(policy.sibling(&target.name).of_kind(Kind::find(&target.group, &target.kind)?))
}

impl Converter {
    fn policy(
        &self,
        context: &Context<'_>,
        neighbours: Neighbours,
        key: &ObjectKey,
        written: &BackendTlsPolicy,
    ) -> Policy {
        let own = key.of_kind(Kind::BackendTlsPolicy);
        let entry = |parent: &ParentRef, role, verdicts: Vec<Verdict>| ParentReport {
            parent: parent.clone(),
            controller: self.classes.controller_of(role),
            verdicts,
        };
        let report = |parents| Some(Shared::new(Report { parents, ..Report::default() }));
        let targets = &written.spec.target_refs;
        if written.is_ignored() {
            let fault =
                Fault::new("IgnoredByIstio", "its annotation leaves it to other controllers");
            let ignored =
                |it| entry(it, Role::Waypoint, vec![verdict(Topic::Accepted, Some(&fault))]);
            return Policy {
                report: report(targets.iter().map(ignored).collect()),
                ..Policy::default()
            };
        }
        if !written.spec.options.is_empty() {
            context.report(without_effect(&own, "spec.options"));
        }
        let trust = self.trust(context, &own, &written.spec.validation);
        let verdicts = |fault: Option<&Fault>| {
            let accepted = verdict(Topic::Accepted, fault.or(trust.refusal.as_ref()));
            vec![accepted, verdict(Topic::ResolvedRefs, trust.unresolved.as_ref())]
        };
        let (mut in_force, mut parents) = (Vec::new(), Vec::new());
        let (mut gateways, mut last_fault) = (BTreeSet::new(), None);
        for (position, reference) in targets.iter().enumerate() {
            let outcome = self.target(context, key, reference).and_then(|target| {
                let users =
                    neighbours.users.iter().flat_map(|it| context.lookup(*it, &target.object));
                gateways.extend(users.flat_map(|(_, uses)| &uses.1));
                let older = context.lookup(neighbours.by_target, &target.object).into_iter();
                let mut older = older.filter(|(_, it)| it.metadata.age() < written.metadata.age());
                match older.find(|(_, rival)| rival.spec.target_refs.contains(reference)) {
                    Some((rival, _)) => Err(Fault::new("Conflicted", format!("{rival} is older"))),
                    None => Ok(target),
                }
            });
            parents.push(entry(reference, Role::Waypoint, verdicts(outcome.as_ref().err())));
            match outcome {
                Ok(target) => in_force.push(target),
                Err(fault) => {
                    context.report(fault.diagnostic(&own, format!("spec.targetRefs[{position}]")));
                    last_fault = Some(fault);
                }
            }
        }
        parents.extend(gateways.into_iter().map(|name| {
            let gateway = ParentRef { name: name.clone(), ..ParentRef::default() };
            entry(&gateway, Role::Gateway, verdicts(last_fault.as_ref()))
        }));
        let report = report(parents).filter(|_| !trust.is_pending);
        Policy { report, tls: Shared::new(trust.tls), roots: trust.roots, targets: in_force }
    }

    fn target(
        &self,
        context: &Context<'_>,
        policy: &ObjectKey,
        reference: &ParentRef,
    ) -> Result<Target, Fault> {
        let ParentRef { kind, name, section_name: section, .. } = reference;
        let missing =
            |problem: &str| Fault::new("TargetNotFound", format!("{kind} {name} {problem}"));
        let objects = self.sources.objects;
        let found = local_object(reference, policy).and_then(|object| match object.kind {
            Kind::Service => {
                let mut ports = context.get(objects.services, &object.key)?.spec.ports.iter();
                let port = ports.find(|port| port.name == *section).map(|port| port.port);
                Some(Target { hosts: vec![self.service_host(&object.key)], object, port })
            }
            Kind::ServiceEntry => {
                let spec = &context.get(objects.service_entries, &object.key)?.spec;
                let port = spec.ports.iter().find(|port| port.name == *section);
                Some(Target { hosts: spec.hosts.clone(), object, port: port.map(|it| it.number) })
            }
            _ => None,
        });
        match found.ok_or_else(|| missing("is no Service or ServiceEntry that exists"))? {
            target if section.is_empty() => Ok(Target { port: None, ..target }),
            Target { port: None, .. } => Err(missing(&format!("has no port named {section}"))),
            target => Ok(target),
        }
    }
}

fn rules<'a>(
    object: &ObjectRef,
    policies: impl Iterator<Item = &'a Policy>,
) -> Vec<(ObjectKey, Arc<DestinationRuleSpec>)> {
    let (mut by_port, mut hosts) = (BTreeMap::new(), &[][..]);
    for policy in policies {
        for target in policy.targets.iter().filter(|target| target.object == *object) {
            by_port.entry(target.port).or_insert(&policy.tls);
            hosts = &target.hosts;
        }
    }
    let of_port = |(port, tls): (&Option<u16>, &&Shared<ClientTls>)| {
        let port = PolicyPort { number: (*port)?.into() };
        Some(PortPolicy { port, tls: Some((*tls).clone()), ..PortPolicy::default() })
    };
    let policy = TrafficPolicy {
        tls: by_port.get(&None).map(|&tls| tls.clone()),
        port_level_settings: by_port.iter().filter_map(of_port).collect(),
        ..TrafficPolicy::default()
    };
    let rule = |host: &Text| {
        let name = match object.kind {
            Kind::Service => text!("{}~{GENERATED}", object.key.name),
            _ => text!("{}~{}~{GENERATED}", object.key.name, host.replace('.', "-")),
        };
        let (host, traffic_policy) = (host.clone(), Some(policy.clone()));
        let spec = DestinationRuleSpec { host, traffic_policy, ..Default::default() };
        (object.key.sibling(&name), Arc::new(spec))
    };
    hosts.iter().map(rule).collect()
}

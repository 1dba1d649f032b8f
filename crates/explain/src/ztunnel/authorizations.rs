//! The authorizations that a ztunnel holds a connection to.

use std::cell::OnceCell;

use foldhash::HashMap;
use ipnet::IpNet;
use mizzen_collections::Text;
use mizzen_translate::Pipeline;
use mizzen_wire::istio::security::string_match::MatchType;
use mizzen_wire::istio::security::{
    Action, Address, Authorization, Group, Match, Rules, Scope, ServiceAccountMatch, StringMatch,
};
use mizzen_wire::istio::workload::Workload;

use super::state::ip;
use crate::condition::{Attribute, Condition, Form, Part, Pattern, Side};
use crate::directory::Member;
use crate::flow::{Flow, Step};
use crate::rules::{Rule, RuleName};
use crate::walk::Walk;

#[derive(Default)]
pub(super) struct Authorizations {
    by_name: HashMap<String, Policy>,
    /// The names of those for every workload of a namespace. Those for the mesh have no namespace.
    by_namespace: HashMap<String, Vec<String>>,
}

struct Policy {
    name: Text,
    proto: Authorization,
    rules: OnceCell<Vec<Rule>>,
}

impl Authorizations {
    pub(super) fn new(pipeline: &Pipeline) -> Self {
        let mut all = Self::default();
        for (name, resource) in pipeline.graph.view().all(pipeline.ztunnel.authorizations) {
            let proto: Authorization = resource.decode().unwrap_or_default();
            let namespace = match proto.scope() {
                Scope::Global => Some(String::new()),
                Scope::Namespace => Some(proto.namespace.clone()),
                Scope::WorkloadSelector => None,
            };
            if let Some(namespace) = namespace {
                all.by_namespace.entry(namespace).or_default().push(name.into());
            }
            all.by_name
                .insert(name.into(), Policy { name: name.clone(), proto, rules: OnceCell::new() });
        }
        all
    }

    fn of(&self, workload: &Workload) -> Vec<&Policy> {
        let wide = [workload.namespace.as_str(), ""].map(|it| self.by_namespace.get(it));
        let names =
            workload.authorization_policies.iter().chain(wide.into_iter().flatten().flatten());
        names.filter_map(|name| self.by_name.get(name)).collect()
    }
}

impl Policy {
    fn rules(&self) -> &[Rule] {
        let rule = |(position, own)| Rule {
            name: RuleName::Ztunnel(self.name.clone(), position),
            condition: group(own),
        };
        self.rules.get_or_init(|| self.proto.groups.iter().enumerate().map(rule).collect())
    }
}

fn rules<'a>(policies: &[&'a Policy]) -> Vec<&'a Rule> {
    policies.iter().flat_map(|policy| policy.rules()).collect()
}

impl Walk<'_> {
    pub(super) fn authorize(&self, server: &Member, workload: &Workload, flow: &mut Flow) -> Step {
        let all = self.ztunnel().authorizations.of(workload);
        let with = |action, dry_run| {
            let own = all
                .iter()
                .filter(move |it| it.proto.action() == action && it.proto.dry_run == dry_run);
            Vec::from_iter(own.copied())
        };
        self.try_out(&rules(&with(Action::Deny, true)), true, flow);
        self.try_out(&rules(&with(Action::Allow, true)), false, flow);
        for policy in with(Action::Deny, false) {
            self.deny_by(&rules(&[policy]), None, flow).map_err(|denial| {
                let strict =
                    self.demands_mtls(&policy.name).then(|| self.strict_denial(server, flow));
                strict.unwrap_or(denial)
            })?;
        }
        let allowing = with(Action::Allow, false);
        if allowing.is_empty() {
            return Ok(());
        }
        let unsent = || allowing.iter().flat_map(|it| self.unsent_to_ztunnel(&it.name)).collect();
        self.allow_by(&rules(&allowing), unsent, None, flow)
    }
}

fn group(group: &Group) -> Condition {
    let clause = |Rules { matches }: &Rules| match matches.is_empty() {
        true => Condition::ALWAYS,
        false => Condition::Any(matches.iter().map(alternative).collect()),
    };
    Condition::All(group.rules.iter().map(clause).collect())
}

fn alternative(own: &Match) -> Condition {
    let identity =
        |part| move |test: &StringMatch| Condition::Text(Attribute::Identity(part), string(test));
    let account = |test: &ServiceAccountMatch| {
        let pattern = Pattern::of_account(&test.namespace, &test.service_account);
        Condition::Text(Attribute::Identity(Part::Uri), pattern)
    };
    let address = |side| {
        move |test: &Address| {
            let range = ip(&test.address).and_then(|ip| IpNet::new(ip, test.length as u8).ok());
            range.map_or(Condition::Unknown, |range| Condition::Address(side, range))
        }
    };
    let all = Vec::from_iter(
        lists([&own.namespaces, &own.not_namespaces], identity(Part::Namespace))
            .chain(lists([&own.principals, &own.not_principals], identity(Part::Principal)))
            .chain(lists([&own.service_accounts, &own.not_service_accounts], account))
            .chain(lists([&own.source_ips, &own.not_source_ips], address(Side::Source)))
            .chain(lists(
                [&own.destination_ips, &own.not_destination_ips],
                address(Side::Destination),
            ))
            .chain(lists([&own.destination_ports, &own.not_destination_ports], |&port| {
                Condition::Ports(port..port + 1)
            })),
    );
    // With no list set, it never matches.
    if all.is_empty() { Condition::Any(all) } else { Condition::All(all) }
}

/// For a list and its negation, those that are set.
fn lists<T>(both: [&Vec<T>; 2], test: impl Fn(&T) -> Condition) -> impl Iterator<Item = Condition> {
    let set = both.into_iter().zip([false, true]).filter(|(list, _)| !list.is_empty());
    set.map(move |(list, is_negated)| {
        Condition::Any(list.iter().map(&test).collect()).negated_if(is_negated)
    })
}

fn string(test: &StringMatch) -> Pattern {
    match &test.match_type {
        Some(MatchType::Exact(text)) => Pattern::new(Form::Exact, text),
        Some(MatchType::Prefix(text)) => Pattern::new(Form::Prefix, text),
        Some(MatchType::Suffix(text)) => Pattern::new(Form::Suffix, text),
        Some(MatchType::Presence(_)) => Pattern::new(Form::NotEmpty, ""),
        None => Pattern::new(Form::Unknown, ""),
    }
}

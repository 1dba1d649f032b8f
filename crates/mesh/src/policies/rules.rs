//! The rules of an AuthorizationPolicy, as tests that Envoy and gRPC can make.
//!
//! What cannot be read errs towards refusing: it voids an ALLOW rule, and counts as matched in a
//! DENY or CUSTOM rule.

use mizzen_api::security::{Action, Condition, Operation, Rule, Source};
use mizzen_api::{Diagnostic, ObjectRef, Proxies};
use mizzen_collections::Text;

use super::attributes::{Attribute, Caller, Key, Target};
use crate::Context;

const LONGEST_QUOTATION: usize = 300;

/// Matches a request that both of its sides match.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccessRule {
    pub targets: Side<Target>,
    pub callers: Side<Caller>,
}

/// Holds when all the clauses of one alternative do, and all the conditions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Side<A> {
    /// Never empty.
    pub alternatives: Vec<Vec<Clause<A>>>,
    pub conditions: Vec<Clause<A>>,
}

/// Holds when the attribute has one of `values`, if there are any, and none of `not_values`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Clause<A> {
    pub attribute: A,
    pub values: Vec<Text>,
    pub not_values: Vec<Text>,
}

impl<A: Attribute> Side<A> {
    fn new(mut alternatives: Vec<Vec<Clause<A>>>) -> Self {
        if alternatives.is_empty() {
            alternatives.push(Vec::new());
        }
        Self { alternatives, conditions: Vec::new() }
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = &A> {
        self.alternatives.iter().flatten().chain(&self.conditions).map(|clause| &clause.attribute)
    }
}

impl AccessRule {
    pub fn needs_http(&self) -> bool {
        self.targets.attributes().any(Target::needs_http)
            || self.callers.attributes().any(Caller::needs_http)
    }

    pub(super) fn matching_everything() -> Self {
        Self { targets: Side::new(Vec::new()), callers: Side::new(Vec::new()) }
    }

    /// Gives nothing for a rule that matches nothing.
    pub(super) fn read(
        context: &Context<'_>,
        origin: &ObjectRef,
        action: Action,
        (position, rule): (usize, &Rule),
    ) -> Option<Self> {
        let mut reading = Reading { context, origin, action, position, is_void: false };
        let mut read = Self {
            targets: Side::new(rule.to.iter().map(|to| reading.operation(&to.operation)).collect()),
            callers: Side::new(rule.from.iter().map(|from| reading.source(&from.source)).collect()),
        };
        rule.when.iter().for_each(|condition| reading.condition(condition, &mut read));
        if action == Action::Custom && read.callers.attributes().any(Caller::is_identity) {
            reading.depart("the caller's identity is matched behind HBONE too, where istiod has it match nobody".into());
        }
        (!reading.is_void).then_some(read)
    }
}

struct Reading<'a, 'graph> {
    context: &'a Context<'graph>,
    origin: &'a ObjectRef,
    action: Action,
    position: usize,
    is_void: bool,
}

impl Reading<'_, '_> {
    fn operation(&mut self, operation: &Operation) -> Vec<Clause<Target>> {
        self.clauses([
            (Target::Host, &operation.hosts, &operation.not_hosts),
            (Target::Method, &operation.methods, &operation.not_methods),
            (Target::Path, &operation.paths, &operation.not_paths),
            (Target::Port, &operation.ports, &operation.not_ports),
        ])
    }

    fn source(&mut self, source: &Source) -> Vec<Clause<Caller>> {
        self.clauses([
            (Caller::Principal, &source.principals, &source.not_principals),
            (Caller::TokenPrincipal, &source.request_principals, &source.not_request_principals),
            (Caller::ServiceAccount, &source.service_accounts, &source.not_service_accounts),
            (Caller::TrustDomain, &source.trust_domains, &source.not_trust_domains),
            (Caller::Namespace, &source.namespaces, &source.not_namespaces),
            (Caller::OriginalAddress, &source.remote_ip_blocks, &source.not_remote_ip_blocks),
            (Caller::Address, &source.ip_blocks, &source.not_ip_blocks),
        ])
    }

    fn condition(
        &mut self,
        Condition { key, values, not_values }: &Condition,
        rule: &mut AccessRule,
    ) {
        match Key::parse(key) {
            Key::Target(target) => {
                rule.targets.conditions.extend(self.clause(target, values, not_values))
            }
            Key::Caller(caller) => {
                rule.callers.conditions.extend(self.clause(caller, values, not_values))
            }
            Key::Malformed if values.is_empty() && not_values.is_empty() => {}
            Key::Malformed => {
                self.is_void |= self.action == Action::Allow;
                self.depart(format!("{key:?} lacks a usable name in brackets, {}", self.effect()));
            }
            Key::Unknown if self.restricts() => self.depart(format!(
                "{key:?} is not a known condition, {}, where istiod skips the rule",
                self.effect()
            )),
            Key::Unknown => {
                self.is_void = true;
                let message =
                    format!("{key:?} is not a known condition, so the rule matches nothing");
                self.report(Diagnostic::error(self.origin.clone(), self.field(), message));
            }
        }
    }

    fn clauses<A: Attribute, List: AsRef<[Text]>, const N: usize>(
        &mut self,
        fields: [(A, &List, &List); N],
    ) -> Vec<Clause<A>> {
        let read = |(attribute, values, not_values): (A, &List, &List)| {
            self.clause(attribute, values.as_ref(), not_values.as_ref())
        };
        fields.into_iter().filter_map(read).collect()
    }

    fn clause<A: Attribute>(
        &mut self,
        attribute: A,
        values: &[Text],
        not_values: &[Text],
    ) -> Option<Clause<A>> {
        let split = |list: &[Text]| -> (Vec<_>, Vec<_>) {
            list.iter().cloned().partition(|value| attribute.admits(value))
        };
        let ((mut values, bad), (not_values, bad_exceptions)) = (split(values), split(not_values));
        if let Some(value) = bad.iter().chain(&bad_exceptions).next() {
            self.is_void |= self.action == Action::Allow;
            // A value that cannot be read might have been meant for anything.
            let widens = self.restricts() && !bad.is_empty() && !values.is_empty();
            if widens {
                values.clear();
            }
            // istiod leaves out bad ports and addresses, but sends other bad values.
            if widens || !attribute.is_numeric() {
                let effect = if bad.is_empty() && !self.is_void {
                    "so it excepts nothing"
                } else {
                    self.effect()
                };
                let value = &value[..value.floor_char_boundary(LONGEST_QUOTATION)];
                self.depart(format!("Envoy cannot match {value:?}, {effect}"));
            }
        }
        (!values.is_empty() || !not_values.is_empty()).then_some(Clause {
            attribute,
            values,
            not_values,
        })
    }

    fn restricts(&self) -> bool {
        matches!(self.action, Action::Deny | Action::Custom)
    }

    fn effect(&self) -> &'static str {
        match self.action {
            Action::Allow => "so the rule allows nothing",
            Action::Audit => "so it is left out",
            Action::Deny | Action::Custom => "so that part counts as matched",
        }
    }

    fn field(&self) -> String {
        format!("spec.rules[{}]", self.position)
    }

    fn depart(&self, message: String) {
        self.report(Diagnostic::departure(self.origin.clone(), self.field(), message));
    }

    fn report(&self, diagnostic: Diagnostic) {
        self.context.report(diagnostic.only_for(Proxies::Envoy));
    }
}

//! A policy's rules as RBAC policies.

use mizzen_api::security::Action;
use mizzen_collections::Text;
use mizzen_mesh::policies::{AccessPolicy, AccessRule, Attribute, Side};
use mizzen_wire::envoy::config::rbac::v3::Policy;

use super::conditions::{self, Test};
use super::{Peer, aliases};

/// What the filter that will hold the rules can see.
#[derive(Clone, Copy)]
pub(super) struct Vantage<'a> {
    pub(super) sees_http: bool,
    pub(super) peer: Peer,
    /// The mesh's own and its aliases.
    pub(super) trust_domains: &'a [Text],
}

impl Vantage<'_> {
    /// The rules that can match, each with its position in the policy.
    pub(super) fn rules(self, policy: &AccessPolicy) -> impl Iterator<Item = (usize, Policy)> {
        policy.rules.iter().enumerate().filter_map(move |(position, rule)| {
            Some((position, self.rule(policy, rule.as_ref()?)?))
        })
    }

    /// Without HTTP, an ALLOW rule that needs it is left out, and any other loses those clauses.
    pub(super) fn rule(self, policy: &AccessPolicy, rule: &AccessRule) -> Option<Policy> {
        if policy.action == Action::Allow && rule.needs_http() && !self.sees_http {
            return None;
        }
        let mut callers = rule.callers.clone();
        let sources = callers.alternatives.len();
        for clause in callers.alternatives.iter_mut().flatten() {
            aliases::expand(clause, self.trust_domains, 1);
        }
        for clause in &mut callers.conditions {
            aliases::expand(clause, self.trust_domains, sources);
        }
        Some(Policy {
            permissions: self.side(&rule.targets, conditions::target),
            principals: self.side(&callers, |attribute, values| {
                conditions::caller(attribute, values, &policy.namespace, self.peer)
            }),
            ..Default::default()
        })
    }

    fn side<A: Attribute, T: Test>(
        self,
        side: &Side<A>,
        test: impl Fn(&A, &[Text]) -> T,
    ) -> Vec<T> {
        let alternatives = side.alternatives.iter().map(|clauses| {
            let mut tests = Vec::new();
            for clause in clauses.iter().chain(&side.conditions) {
                if self.sees_http || !clause.attribute.needs_http() {
                    let listed = |values: &[Text]| {
                        (!values.is_empty()).then(|| test(&clause.attribute, values))
                    };
                    tests.extend(listed(&clause.values));
                    tests.extend(listed(&clause.not_values).map(T::negated));
                }
            }
            T::all(if tests.is_empty() { vec![T::always()] } else { tests })
        });
        alternatives.collect()
    }
}

/// Stands for a policy that has no rules, so that its name can be seen in the proxy.
pub(super) fn matching_nothing() -> Policy {
    fn never<T: Test>() -> Vec<T> {
        vec![T::always().negated()]
    }
    Policy { permissions: never(), principals: never(), ..Default::default() }
}

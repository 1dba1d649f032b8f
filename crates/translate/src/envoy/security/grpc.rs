//! The RBAC rules of a gRPC server.
//!
//! gRPC sees no tokens, server names or metadata, and has no path templates. grpc-go leaves such a test
//! out, so that a rule allows everybody or stops the server. Here it errs towards refusing.

use mizzen_api::security::Action;
use mizzen_api::{Diagnostic, Proxies};
use mizzen_collections::Text;
use mizzen_mesh::policies::{
    AccessPolicy, AccessRule, Caller, Clause, Side, Target, WorkloadPolicies, path_template,
};
use mizzen_wire::envoy::config::rbac::v3::Rbac;

use super::Peer;
use super::authorization::empty;
use super::rules::Vantage;

/// The rules for `action`, which is DENY or ALLOW, if the server needs a filter for that.
pub fn grpc_rules(policies: &WorkloadPolicies, action: Action) -> Option<Rbac> {
    let vantage = Vantage { sees_http: true, peer: Peer::Direct, trust_domains: &[] };
    let mut rules = empty(action);
    for (policy, position, rule) in each_rule(policies, action) {
        let Some(rule) = testable(action, rule).and_then(|it| vantage.rule(policy, &it)) else {
            continue;
        };
        let mut name = format!("{}-{}-{position}", policy.namespace, policy.name);
        // `a-b/c` and `a/b-c` give one name.
        while rules.policies.contains_key(&name) {
            name.push('_');
        }
        rules.policies.insert(name, rule);
    }
    // An ALLOW policy with no rule still closes the server.
    let closes = action == Action::Allow && policies.with(action).any(|policy| !policy.dry_run);
    (closes || !rules.policies.is_empty()).then_some(rules)
}

/// One for each rule that a gRPC server is not sent as it is written.
pub fn grpc_departures(policies: &WorkloadPolicies) -> impl Iterator<Item = Diagnostic> {
    let rules = [Action::Deny, Action::Allow].into_iter().flat_map(|it| each_rule(policies, it));
    rules.filter_map(|(policy, position, rule)| {
        let (targets, callers) = (&rule.targets, &rule.callers);
        let message = match policy.action {
            _ if testable(policy.action, rule).as_ref() == Some(rule) => return None,
            _ if is_testable(targets, tests_target) && is_testable(callers, tests_caller) => {
                "a header is named as a gRPC server knows it, where istiod has it match nothing"
            }
            Action::Allow => "a gRPC server cannot test a part of it, so that part allows nothing",
            _ => "a gRPC server cannot test a part of it, so that part counts as matched",
        };
        let field = format!("spec.rules[{position}]");
        Some(Diagnostic::departure(policy.origin(), field, message).only_for(Proxies::Envoy))
    })
}

fn each_rule(
    policies: &WorkloadPolicies,
    action: Action,
) -> impl Iterator<Item = (&AccessPolicy, usize, &AccessRule)> {
    policies.with(action).flat_map(|policy| {
        let rules = policy.rules.iter().enumerate();
        rules.filter_map(move |(position, rule)| Some((policy, position, rule.as_ref()?)))
    })
}

fn tests_target(attribute: &Target, value: &str) -> bool {
    match attribute {
        Target::Path => path_template(value).is_none(),
        Target::ServerName | Target::Metadata { .. } => false,
        Target::Host | Target::Method | Target::Port | Target::Address => true,
    }
}

fn tests_caller(attribute: &Caller, _value: &str) -> bool {
    match attribute {
        Caller::TokenPrincipal | Caller::Claim(_) => false,
        // A server may reject a listener that names one of these.
        Caller::Header(name) => {
            let name = name.to_ascii_lowercase();
            name != ":scheme" && !name.starts_with("grpc-")
        }
        _ => true,
    }
}

fn is_testable<A>(side: &Side<A>, tests: fn(&A, &str) -> bool) -> bool {
    side.alternatives.iter().flatten().chain(&side.conditions).all(|clause| {
        clause.values.iter().chain(&clause.not_values).all(|it| tests(&clause.attribute, it))
    })
}

/// Gives nothing if the rule can then match nothing.
fn testable(action: Action, rule: &AccessRule) -> Option<AccessRule> {
    let AccessRule { mut targets, mut callers } = rule.clone();
    for clause in callers.alternatives.iter_mut().flatten().chain(&mut callers.conditions) {
        if let Caller::Header(name) = &mut clause.attribute {
            let lower = name.to_ascii_lowercase();
            *name = if lower == "host" { ":authority".into() } else { lower.into() };
        }
    }
    (restrict(action, &mut targets, tests_target) && restrict(action, &mut callers, tests_caller))
        .then_some(AccessRule { targets, callers })
}

/// Takes out the values that cannot be tested, and says whether the side can still hold.
fn restrict<A>(action: Action, side: &mut Side<A>, tests: fn(&A, &str) -> bool) -> bool {
    let can_hold = |Clause { attribute, values, not_values }: &mut Clause<A>| {
        let loses =
            |list: &mut Vec<Text>| list.extract_if(.., |it| !tests(attribute, it)).count() > 0;
        let (loses_value, loses_exception) = (loses(values), loses(not_values));
        if action == Action::Allow {
            return !(loses_exception || loses_value && values.is_empty());
        }
        if loses_value {
            values.clear();
        }
        true
    };
    side.alternatives.retain_mut(|clauses| clauses.iter_mut().all(can_hold));
    !side.alternatives.is_empty() && side.conditions.iter_mut().all(can_hold)
}

//! The RBAC filters of a workload, one for each action.

use std::collections::BTreeMap;

use mizzen_api::security::Action;
use mizzen_mesh::policies::{AccessPolicy, WorkloadPolicies};
use mizzen_wire::envoy::config::rbac::v3::{Rbac, rbac};

use super::Peer;
use super::external::{self, STATISTICS_PREFIX};
use super::layer::{Layer, RuleSets};
use super::rules::{Vantage, matching_nothing};

/// istiod sets this one on a filter with no dry-run rules too, whatever its action.
const DEFAULT_DRY_RUN_PREFIX: &str = "istio_dry_run_allow_";

/// AUDIT, DENY and ALLOW.
pub(super) fn local<L: Layer>(policies: &WorkloadPolicies, peer: Peer) -> Vec<L> {
    let actions = [
        (Action::Audit, ""),
        (Action::Deny, "istio_dry_run_deny_"),
        (Action::Allow, DEFAULT_DRY_RUN_PREFIX),
    ];
    let filters = actions.into_iter().filter_map(|(action, dry_run_prefix)| {
        let [enforced, shadow] = [false, true].map(|dry_run| {
            let chosen = Vec::from_iter(policies.with(action).filter(|it| it.dry_run == dry_run));
            (!chosen.is_empty())
                .then(|| rule_set(action, chosen, vantage::<L>(policies, peer), ["", ""]))
        });
        let shadow_prefix = if shadow.is_some() { dry_run_prefix } else { DEFAULT_DRY_RUN_PREFIX };
        (enforced.is_some() || shadow.is_some())
            .then(|| L::rbac(RuleSets { enforced, shadow, shadow_prefix }))
    });
    filters.collect()
}

/// CUSTOM: an RBAC filter only notes which rule matched, and that note turns on the filter that asks
/// the provider. Where there is no one provider to ask, the rules deny.
pub(super) fn custom<L: Layer>(policies: &WorkloadPolicies, peer: Peer) -> Vec<L> {
    let providers: BTreeMap<_, _> =
        policies.with(Action::Custom).map(|it| (&it.provider, &it.authorizer)).collect();
    let mut filters = Vec::new();
    for (&provider, authorizer) in &providers {
        let mark = external::mark(provider);
        let rules = |dry_run: bool, suffix: &str| {
            let chosen = policies
                .with(Action::Custom)
                .filter(|it| it.provider == *provider && it.dry_run == dry_run);
            let prefix = format!("{mark}-");
            rule_set(Action::Custom, chosen, vantage::<L>(policies, peer), [&prefix, suffix])
        };
        match authorizer.as_ref().filter(|_| providers.len() == 1) {
            None => {
                let enforced = Some(rules(false, "-deny-due-to-bad-CUSTOM-action"));
                filters.push(L::rbac(RuleSets { enforced, shadow: None, shadow_prefix: "" }));
            }
            Some(authorizer) => {
                let Some(asking) = L::external(authorizer, &mark) else { continue };
                let sets = RuleSets {
                    enforced: Some(rules(true, "")).filter(|rules| !rules.policies.is_empty()),
                    shadow: Some(rules(false, "")),
                    shadow_prefix: STATISTICS_PREFIX,
                };
                filters.extend([L::rbac(sets), asking]);
            }
        }
    }
    filters
}

fn vantage<L: Layer>(policies: &WorkloadPolicies, peer: Peer) -> Vantage<'_> {
    Vantage { sees_http: L::SEES_HTTP, peer, trust_domains: &policies.trust_domains }
}

fn rule_set<'a>(
    action: Action,
    policies: impl IntoIterator<Item = &'a AccessPolicy>,
    vantage: Vantage<'_>,
    [prefix, suffix]: [&str; 2],
) -> Rbac {
    let mut set = empty(action);
    for policy @ AccessPolicy { namespace, name, .. } in policies {
        let placeholder = policy.rules.is_empty().then(|| (0, matching_nothing()));
        set.policies.extend(vantage.rules(policy).chain(placeholder).map(|(position, rule)| {
            (format!("{prefix}ns[{namespace}]-policy[{name}]-rule[{position}]{suffix}"), rule)
        }));
    }
    set
}

pub(super) fn empty(action: Action) -> Rbac {
    let action = match action {
        Action::Allow => rbac::Action::Allow,
        Action::Deny | Action::Custom => rbac::Action::Deny,
        Action::Audit => rbac::Action::Log,
    };
    Rbac { action: action.into(), ..Default::default() }
}

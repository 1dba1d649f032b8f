//! The AuthorizationPolicies that are meant for node proxies.

use std::sync::Arc;

use mizzen_api::security::{Action, AuthorizationPolicy, PolicySelector};
use mizzen_api::{Diagnostic, Kind, ObjectKey};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Text};

use super::{Authorization, Rule, Scope};
use crate::{Builder, Config, Objects, Settings};

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    config: Config,
) -> (Collection<Text, Arc<Authorization>>, SelectorIndex<Text, ObjectKey, Labels>) {
    let sends_dry_runs = settings.dry_run_authorizations;
    let enforced = builder.map("node policies", objects.authorization_policies, move |context, key, policy| {
        let name = || key.of_kind(Kind::AuthorizationPolicy);
        let left_out = match policy.spec.action {
            _ if !policy.spec.targets().is_empty() => return None,
            Action::Custom => Diagnostic::warning(name(), "spec.action", "ztunnel does not enforce CUSTOM policies"),
            Action::Audit => Diagnostic::note(name(), "spec.action", "ztunnel does not apply AUDIT policies"),
            _ if policy.is_dry_run() && !sends_dry_runs => {
                Diagnostic::note(name(), "", "ztunnel gets dry-run policies only with AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY")
            }
            Action::Allow | Action::Deny => return Some(policy.clone()),
        };
        context.report(left_out);
        None
    });

    let authorizations = builder.flat_map(
        "written authorizations",
        enforced,
        Contest::default(),
        move |context, key, policy| {
            let origin = key.of_kind(Kind::AuthorizationPolicy);
            if policy.spec.selector.is_some() && selector(key, policy).is_none() {
                let message =
                    "an empty selector is taken as none, where istiod has ztunnel enforce nothing";
                context.report(Diagnostic::departure(origin.clone(), "spec.selector", message));
            }
            let scope = match selector(key, policy) {
                Some(_) => Scope::Listed,
                None if config.is_root(context, &key.namespace) => Scope::Mesh,
                None => Scope::Namespace,
            };
            let rule = Rule::Written(origin, policy.clone());
            vec![
                Authorization {
                    namespace: key.namespace.clone(),
                    name: key.name.clone(),
                    scope,
                    rule,
                }
                .keyed(),
            ]
        },
    );

    // Apart from the rules, so that an edit to those reruns no workload.
    let selectors =
        builder.map("policy selectors", enforced, |_, key, policy| selector(key, policy).cloned());
    let by_selector = builder.selector_index("policies by selector", selectors, |key, labels| {
        Some((key.namespace.clone(), labels.clone().into()))
    });
    (authorizations, by_selector)
}

/// A policy whose namespace could not be read has no selector that means anything.
fn selector<'a>(key: &ObjectKey, policy: &'a AuthorizationPolicy) -> Option<&'a Labels> {
    PolicySelector::labels(&policy.spec.selector).filter(|_| !key.namespace.is_empty())
}

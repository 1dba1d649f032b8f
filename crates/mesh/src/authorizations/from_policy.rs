//! The AuthorizationPolicies that are meant for node proxies.

use std::sync::Arc;

use mizzen_api::security::{Action, AuthorizationPolicy, PolicySelector};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Proxies};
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
            Action::Custom => return None,
            Action::Audit => Diagnostic::note(name(), "spec.action", "ztunnel does not apply AUDIT policies"),
            _ if policy.is_dry_run() && !sends_dry_runs => {
                Diagnostic::note(name(), "", "ztunnel gets dry-run policies only with AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY")
            }
            Action::Allow | Action::Deny => return Some(policy.clone()),
        };
        context.report(left_out.only_for(Proxies::Ztunnel));
        None
    });

    let authorizations = builder.flat_map(
        "written authorizations",
        enforced,
        Contest::default(),
        move |context, key, policy| {
            let origin = key.of_kind(Kind::AuthorizationPolicy);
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

fn selector<'a>(key: &ObjectKey, policy: &'a AuthorizationPolicy) -> Option<&'a Labels> {
    PolicySelector::effective(key, &policy.spec.selector)
}

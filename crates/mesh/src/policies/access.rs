//! The AuthorizationPolicies that select workloads.

use mizzen_api::security::{Action, AuthorizationPolicy, Rule};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Proxies};
use mizzen_collections::{Collection, Shared, Text};

use super::{AccessRule, Authorizer, Selecting};
use crate::registry::Registry;
use crate::{Builder, Config, Objects};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccessPolicy {
    pub namespace: Text,
    pub name: Text,
    pub action: Action,
    pub dry_run: bool,
    /// The name of the provider that a CUSTOM policy asks.
    pub provider: Text,
    /// That provider, if it can be asked.
    pub authorizer: Option<Authorizer>,
    /// As they were written, with a gap for each that matches nothing.
    pub rules: Vec<Option<AccessRule>>,
}

impl AccessPolicy {
    fn without_rules(key: &ObjectKey, policy: &AuthorizationPolicy) -> Self {
        Self {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            action: policy.spec.action,
            dry_run: policy.is_dry_run(),
            provider: policy.spec.provider.clone().unwrap_or_default().name,
            authorizer: None,
            rules: Vec::new(),
        }
    }

    fn selecting(self, key: &ObjectKey, policy: &AuthorizationPolicy) -> Selecting<Shared<Self>> {
        Selecting::new(key, &policy.spec.selector, Shared::new(self))
    }
}

pub(super) fn declare(
    builder: &mut Builder,
    objects: Objects,
    config: Config,
    registry: Registry,
) -> Collection<ObjectKey, Selecting<Shared<AccessPolicy>>> {
    builder.map_with_fallback(
        "access policies",
        objects.authorization_policies,
        move |context, key, policy| {
            if !policy.spec.targets().is_empty() {
                return None;
            }
            let origin = key.of_kind(Kind::AuthorizationPolicy);
            let report =
                |diagnostic: Diagnostic| context.report(diagnostic.only_for(Proxies::Envoy));
            let mut access = AccessPolicy::without_rules(key, policy);
            let read =
                |rule: (usize, &Rule)| AccessRule::read(context, &origin, policy.spec.action, rule);
            access.rules = policy.spec.rules.iter().enumerate().map(read).collect();
            if access.action == Action::Custom && registry.is_wanted(context) {
                match Authorizer::find(context, config, registry, &access.provider) {
                    Ok(authorizer) => access.authorizer = Some(authorizer),
                    Err(cause) => {
                        let message = format!("{cause}, so what the policy matches is denied");
                        report(Diagnostic::error(origin.clone(), "spec.provider.name", message));
                    }
                }
                if access.dry_run && access.authorizer.is_some() {
                    let message =
                        "CUSTOM has no dry run: as with istiod, what the policy matches is denied";
                    report(Diagnostic::warning(origin, "metadata.annotations", message));
                }
            }
            Some(access.selecting(key, policy))
        },
        |key, policy| {
            let denying = AccessPolicy {
                action: Action::Deny,
                rules: vec![Some(AccessRule::matching_everything())],
                ..AccessPolicy::without_rules(key, policy)
            };
            Some(denying.selecting(key, policy))
        },
    )
}

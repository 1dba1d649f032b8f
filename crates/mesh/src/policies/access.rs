//! AuthorizationPolicies, as Envoys enforce them.

use mizzen_api::security::{Action, AuthorizationPolicy, Rule};
use mizzen_api::{Diagnostic, Kind, ObjectKey, ObjectRef, Proxies, Severity};
use mizzen_collections::{Collection, Shared, Text};

use super::{AccessRule, Authorizer, Caller};
use crate::attachment::Attachment;
use crate::registry::Registry;
use crate::{Builder, Config, Objects, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccessPolicy {
    pub namespace: Text,
    pub name: Text,
    cluster: Text,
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
    pub fn origin(&self) -> ObjectRef {
        let Self { cluster, namespace, name, .. } = self;
        let [cluster, namespace, name] = [cluster, namespace, name].map(Text::clone);
        ObjectKey { cluster, namespace, name }.of_kind(Kind::AuthorizationPolicy)
    }

    fn without_rules(key: &ObjectKey, policy: &AuthorizationPolicy) -> Self {
        Self {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            cluster: key.cluster.clone(),
            action: policy.spec.action,
            dry_run: policy.is_dry_run(),
            provider: policy.spec.provider.clone().unwrap_or_default().name,
            authorizer: None,
            rules: Vec::new(),
        }
    }

    fn attached(self, key: &ObjectKey, policy: &AuthorizationPolicy) -> (Attachment, Shared<Self>) {
        let spec = &policy.spec;
        (Attachment::new(key, &spec.selector, spec.targets(), spec.is_stand_in), Shared::new(self))
    }
}

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    config: Config,
    registry: Registry,
) -> Collection<ObjectKey, (Attachment, Shared<AccessPolicy>)> {
    let has_tunnels = settings.ambient;
    builder.map_with_fallback(
        "access policies",
        objects.authorization_policies,
        move |context, key, policy| {
            let origin = key.of_kind(Kind::AuthorizationPolicy);
            let report =
                |diagnostic: Diagnostic| context.report(diagnostic.only_for(Proxies::Envoy));
            let mut access = AccessPolicy::without_rules(key, policy);
            let read =
                |rule: (usize, &Rule)| AccessRule::read(context, &origin, policy.spec.action, rule);
            access.rules = policy.spec.rules.iter().enumerate().map(read).collect();
            let goes_by_address =
                |rule: &AccessRule| rule.callers.attributes().any(|it| *it == Caller::Address);
            if has_tunnels && access.rules.iter().flatten().any(goes_by_address) {
                let message = "source addresses are matched behind HBONE too, where istiod has them match nobody";
                let departure = Diagnostic::departure(origin.clone(), "spec.rules", message);
                report(Diagnostic { severity: Severity::Note, ..departure });
            }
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
            Some(access.attached(key, policy))
        },
        |key, policy| {
            let denying = AccessPolicy {
                action: Action::Deny,
                rules: vec![Some(AccessRule::matching_everything())],
                ..AccessPolicy::without_rules(key, policy)
            };
            Some(denying.attached(key, policy))
        },
    )
}

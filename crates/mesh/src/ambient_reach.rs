//! Whether a policy applies to any workload that a node proxy serves. What ztunnel cannot enforce
//! matters only then.

use mizzen_api::security::{Action, AuthorizationPolicy, PolicySelector};
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey, Proxies};
use mizzen_collections::{Collection, LabelIndex, Labels, Text};

use crate::workloads::{Tunnel, Workloads};
use crate::{Builder, Config, Context, Objects};

/// A namespace, or none for the whole mesh, and a set of labels that is found there.
type Presence = (Option<Text>, Labels);

#[derive(Clone, Copy)]
pub struct AmbientReach {
    config: Config,
    /// Each scope is here with no labels too.
    present: Collection<Presence, ()>,
    by_labels: LabelIndex<Option<Text>, Presence, ()>,
}

impl AmbientReach {
    pub(crate) fn declare(
        builder: &mut Builder,
        objects: Objects,
        config: Config,
        workloads: Workloads,
    ) -> Self {
        let kinds = builder.distinct("ambient label sets", workloads, |_, workload| {
            (workload.tunnel == Tunnel::Captured)
                .then(|| (workload.namespace.clone(), workload.labels.clone()))
        });
        let present =
            builder.distinct("ambient scopes", kinds, |(namespace, labels), ()| {
                let scopes = [None, Some(namespace.clone())].into_iter();
                Vec::from_iter(scopes.flat_map(|scope| {
                    [(scope.clone(), labels.clone()), (scope, Labels::default())]
                }))
            });
        let by_labels = builder.label_index("ambient scopes by labels", present, |presence, ()| {
            Some(presence.clone())
        });
        let reach = Self { config, present, by_labels };
        builder.map(
            "unenforced policies",
            objects.authorization_policies,
            move |context, key, policy| {
                if policy.spec.action == Action::Custom && reach.includes(context, key, policy) {
                    let (name, message) = (
                        key.of_kind(Kind::AuthorizationPolicy),
                        "ztunnel does not enforce CUSTOM policies",
                    );
                    context.report(
                        Diagnostic::warning(name, "spec.action", message)
                            .about(Concern::Unenforceable)
                            .only_for(Proxies::Ztunnel),
                    );
                }
                None::<()>
            },
        );
        reach
    }

    pub fn includes(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        policy: &AuthorizationPolicy,
    ) -> bool {
        let scope = (!self.config.is_root(context, &key.namespace)).then(|| key.namespace.clone());
        policy.spec.targets().is_empty()
            && match PolicySelector::effective(key, &policy.spec.selector) {
                Some(labels) => {
                    !context.selected(self.by_labels, &scope, &labels.clone().into()).is_empty()
                }
                None => context.get(self.present, &(scope, Labels::default())).is_some(),
            }
    }
}

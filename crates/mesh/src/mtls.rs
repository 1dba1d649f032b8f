//! Which ports of a workload accept plaintext. Every kind of proxy gets its answer from here.

use std::sync::Arc;

use mizzen_api::security::{MtlsMode, PeerAuthentication, PolicySelector};
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Text};

use crate::{Builder, Config, Context, Objects};

/// The policies that bear on one workload: of the mesh, of its namespace, and its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mtls<'a> {
    pub mesh: Option<&'a PeerAuthentication>,
    pub namespace: Option<&'a PeerAuthentication>,
    pub workload: Option<&'a PeerAuthentication>,
}

/// The mode that one level sets.
pub fn mode_of(policy: Option<&PeerAuthentication>) -> MtlsMode {
    policy.map_or(MtlsMode::Unset, |policy| policy.spec.mtls.mode)
}

fn first_set(narrowest_first: impl IntoIterator<Item = MtlsMode>) -> MtlsMode {
    narrowest_first
        .into_iter()
        .find(|&mode| mode != MtlsMode::Unset)
        .unwrap_or(MtlsMode::Permissive)
}

impl Mtls<'_> {
    /// The mode of `port`, or with none that of the ports that no policy names. Never unset.
    pub fn mode(&self, port: Option<u16>) -> MtlsMode {
        let of_port = self
            .workload
            .zip(port)
            .and_then(|(policy, port)| policy.spec.port_level_mtls.get(&port));
        first_set([
            of_port.map_or(MtlsMode::Unset, |mtls| mtls.mode),
            mode_of(self.workload),
            self.inherited_mode(),
        ])
    }

    /// The mode without the workload's own policy.
    pub fn inherited_mode(&self) -> MtlsMode {
        first_set([mode_of(self.namespace), mode_of(self.mesh)])
    }

    pub fn is_strict(&self, port: Option<u16>) -> bool {
        self.mode(port) == MtlsMode::Strict
    }

    /// The ports, ascending, that are strict where the rest are not, or the other way round.
    pub fn exceptions(&self) -> impl Iterator<Item = u16> {
        let named = self
            .workload
            .into_iter()
            .flat_map(|policy| policy.spec.port_level_mtls.keys().copied());
        named.filter(|&port| self.is_strict(Some(port)) != self.is_strict(None))
    }
}

#[derive(Clone, Copy)]
pub struct MtlsPolicies {
    config: Config,
    /// The oldest policy without a selector in each namespace. That of the mesh has no namespace.
    defaults: Collection<Option<Text>, (ObjectRef, Arc<PeerAuthentication>)>,
    by_selector: SelectorIndex<Text, ObjectKey, Arc<PeerAuthentication>>,
    /// Those that select workloads.
    pub(crate) selective: crate::ByObject<PeerAuthentication>,
}

impl MtlsPolicies {
    pub(crate) fn declare(builder: &mut Builder, objects: Objects, config: Config) -> Self {
        let oldest = Contest::<_, (ObjectRef, Arc<PeerAuthentication>), _> {
            // One with no namespace was unreadable, and must not lose to a laxer one.
            order: |(_, left), (_, right)| {
                let rank = |policy: &PeerAuthentication| {
                    (!policy.metadata.namespace.is_empty(), policy.metadata.age())
                };
                rank(left).cmp(&rank(right))
            },
            report: |_, (winner, _), (loser, _)| {
                Some(
                    Diagnostic::warning(
                        loser.clone(),
                        "",
                        format!("it has no effect, since {winner} takes precedence"),
                    )
                    .about(Concern::Conflict),
                )
            },
        };
        let defaults = builder.flat_map(
            "mTLS defaults",
            objects.peer_authentications,
            oldest,
            move |context, key, policy| {
                if selector(key, policy).is_some() {
                    return Vec::new();
                }
                let name = key.of_kind(Kind::PeerAuthentication);
                if policy.spec.selector.is_some() {
                    context.report(Diagnostic::departure(
                        name.clone(),
                        "spec.selector",
                        "an empty selector is taken as none",
                    ));
                }
                let scope =
                    (!config.is_root(context, &key.namespace)).then(|| key.namespace.clone());
                vec![(scope, (name, policy.clone()))]
            },
        );
        let selective = builder.map(
            "selective mTLS policies",
            objects.peer_authentications,
            move |context, key, policy| {
                selector(key, policy)?;
                if config.is_root(context, &key.namespace) {
                    let message = "a policy with a selector has no effect in the root namespace";
                    context.report(Diagnostic::warning(
                        key.of_kind(Kind::PeerAuthentication),
                        "spec.selector",
                        message,
                    ));
                    return None;
                }
                Some(policy.clone())
            },
        );
        let by_selector =
            builder.selector_index("mTLS policies by selector", selective, |key, policy| {
                Some((key.namespace.clone(), selector(key, policy)?.clone().into()))
            });
        Self { config, defaults, by_selector, selective }
    }

    /// The policies for a workload of `namespace` that no selector matches.
    pub fn inherited<'a>(&self, context: &Context<'a>, namespace: &Text) -> Mtls<'a> {
        let default = |scope| context.get(self.defaults, &scope).map(|(_, policy)| &**policy);
        let mesh = default(None);
        // A policy whose namespace could not be read may have been meant for this one.
        let is_overridden = self.config.is_root(context, namespace)
            || mesh.is_some_and(|policy| policy.metadata.namespace.is_empty());
        let own = (!is_overridden).then(|| default(Some(namespace.clone())));
        Mtls { mesh, namespace: own.flatten(), workload: None }
    }

    pub fn of_workload<'a>(
        &self,
        context: &Context<'a>,
        namespace: &Text,
        labels: &Labels,
    ) -> Mtls<'a> {
        let matching = context
            .selecting(self.by_selector, namespace, labels)
            .into_iter()
            .map(|(_, policy)| &**policy);
        Mtls {
            workload: matching.min_by_key(|policy| policy.metadata.age()),
            ..self.inherited(context, namespace)
        }
    }
}

fn selector<'a>(key: &ObjectKey, policy: &'a PeerAuthentication) -> Option<&'a Labels> {
    PolicySelector::effective(key, &policy.spec.selector)
}

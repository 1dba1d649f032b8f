//! The policies behind what Envoys and ztunnels enforce. Nothing here decides a verdict.

use mizzen_api::security::{MtlsMode, PeerAuthentication};
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::Text;
use mizzen_inspect::metadata_of;
use mizzen_mesh::authorizations::Rule;
use mizzen_mesh::mtls::mode_of;
use mizzen_translate::ztunnel::rule_positions;

use crate::directory::Member;
use crate::flow::{Ending, Flow};
use crate::rules::RuleName;
use crate::walk::Walk;
use crate::{Cause, Miss};

impl Walk<'_> {
    pub(crate) fn key(&self, namespace: &str, name: &str) -> ObjectKey {
        self.session.settings.installation.key(namespace.into(), name.into())
    }

    /// The object of the first of these kinds that has one under `key`.
    pub(crate) fn existing<const N: usize>(
        &self,
        key: &ObjectKey,
        kinds: [Kind; N],
    ) -> Option<ObjectRef> {
        let mut objects = kinds.into_iter().map(|kind| key.of_kind(kind));
        objects.find(|object| metadata_of(self.session.pipeline, object).is_some())
    }

    pub(crate) fn cause_of_rule(&self, name: &RuleName) -> Option<Cause> {
        let (key, position) = match name {
            RuleName::Envoy(name) => {
                let (namespace, rest) = name.split_once("ns[")?.1.split_once("]-policy[")?;
                let (name, rest) = rest.split_once("]-rule[")?;
                (self.key(namespace, name), rest.split(']').next()?.parse().ok())
            }
            RuleName::Ztunnel(name, group) => {
                let (object, positions) = self.written_policy(name)?;
                (object.key.clone(), positions.get(*group).copied())
            }
        };
        let policy = self.view.get(self.mesh.objects.authorization_policies, &key)?;
        let position = position.filter(|&position: &usize| position < policy.spec.rules.len());
        let field = position.map(|position| format!("spec.rules[{position}]")).unwrap_or_default();
        Some(Cause::new(key.of_kind(Kind::AuthorizationPolicy), field))
    }

    /// The policy behind one of ztunnel's authorizations, and the rule behind each of its groups.
    fn written_policy(&self, name: &Text) -> Option<(&ObjectRef, Vec<usize>)> {
        let Rule::Written(object, policy) =
            &self.view.get(self.mesh.authorizations.all, name)?.rule
        else {
            return None;
        };
        Some((object, rule_positions(&self.view, self.mesh, object, policy)))
    }

    /// Whether the authorization of this name stands for a PeerAuthentication.
    pub(crate) fn demands_mtls(&self, name: &Text) -> bool {
        let rule = self.view.get(self.mesh.authorizations.all, name).map(|it| &it.rule);
        matches!(rule, Some(Rule::StrictOn(_) | Rule::StrictExcept { .. }))
    }

    /// The rules of an ALLOW policy that ztunnel's authorization of this name lacks.
    pub(crate) fn unsent_to_ztunnel(&self, name: &Text) -> Vec<Miss> {
        let Some((object, sent)) = self.written_policy(name) else { return Vec::new() };
        let policy = self.view.get(self.mesh.objects.authorization_policies, &object.key);
        let count = policy.map_or(0, |policy| policy.spec.rules.len());
        let misses = (0..count).filter(|position| !sent.contains(position)).map(|position| Miss {
            cause: Cause::new(object.clone(), format!("spec.rules[{position}]")),
            unmet: vec!["the rule has HTTP fields, which only a waypoint can enforce".into()],
        });
        misses
            .chain((count == 0).then(|| Miss::without_rules(Cause::new(object.clone(), ""))))
            .collect()
    }

    fn mtls_mode(&self, server: &Member, port: u16) -> (MtlsMode, Option<Cause>) {
        let labels = &server.pod.metadata.labels;
        let mtls = self.mesh.mtls.of_workload(&self.view, &server.key.namespace, labels);
        let sets_port = |policy: &&PeerAuthentication| {
            policy.spec.port_level_mtls.get(&port).is_some_and(|it| it.mode != MtlsMode::Unset)
        };
        let of_port =
            mtls.workload.filter(sets_port).map(|it| (it, format!("spec.portLevelMtls.{port}")));
        let levels = [mtls.workload, mtls.namespace, mtls.mesh];
        let of_level =
            levels.into_iter().find(|&level| mode_of(level) != MtlsMode::Unset).flatten();
        let cause =
            of_port.or(of_level.map(|it| (it, "spec.mtls".into()))).map(|(policy, field)| {
                let key = self.key(&policy.metadata.namespace, &policy.metadata.name);
                Cause::new(key.of_kind(Kind::PeerAuthentication), field)
            });
        (mtls.mode(Some(port)), cause)
    }

    pub(crate) fn note_mtls(&self, server: &Member, flow: &mut Flow) {
        let port = flow.destination.port();
        flow.note_by("mtls", || {
            let (mode, cause) = self.mtls_mode(server, port);
            (format!("{mode:?}").to_uppercase(), cause)
        });
    }

    /// Why a proxy refused a connection, if it is for want of mutual TLS.
    pub(crate) fn without_mtls(&self, server: &Member, flow: &Flow) -> Option<Box<Ending>> {
        let (mode, _) = self.mtls_mode(server, flow.destination.port());
        let is_mutual = flow.outer_tls().is_some_and(|tls| tls.identity.is_some());
        (mode == MtlsMode::Strict && !is_mutual).then(|| self.strict_denial(server, flow))
    }

    pub(crate) fn strict_denial(&self, server: &Member, flow: &Flow) -> Box<Ending> {
        let (_, cause) = self.mtls_mode(server, flow.destination.port());
        Ending::deny("it comes without mutual TLS, and the port is STRICT").by(cause)
    }
}

//! PeerAuthentication as policies that deny connections with no peer identity.

use std::sync::Arc;

use mizzen_api::security::MtlsMode;
use mizzen_api::{Diagnostic, Kind};
use mizzen_collections::{Collection, Contest, Text, text};

use super::{Authorization, Rule, Scope, resource_name};
use crate::mtls::{Mtls, MtlsPolicies, mode_of};
use crate::{Builder, Config, Objects};

/// The policy, in the root namespace, of every workload that is strict on all ports.
pub const STRICT_NAME: &str = "istio_converted_static_strict";

/// The name of the policy made from a PeerAuthentication with port exceptions.
pub fn converted_name(peer_authentication: &str) -> Text {
    text!("converted_peer_authentication_{peer_authentication}")
}

pub(super) fn declare(
    builder: &mut Builder,
    objects: Objects,
    config: Config,
    policies: MtlsPolicies,
) -> [Collection<Text, Arc<Authorization>>; 2] {
    let any = builder.distinct("any mTLS policy", objects.peer_authentications, |_, _| [()]);
    let strict = builder.flat_map(
        "strict authorization",
        any,
        Contest::default(),
        move |context, (), ()| {
            let rule = Rule::StrictExcept {
                ports: Box::default(),
                by_workload: false,
                by_inheritance: true,
            };
            let namespace = context.one(config.root_namespace).clone();
            vec![
                Authorization { namespace, name: STRICT_NAME.into(), scope: Scope::Listed, rule }
                    .keyed(),
            ]
        },
    );

    let converted = builder.flat_map(
        "port authorizations",
        policies.selective,
        Contest::default(),
        move |context, key, policy| {
            let mtls =
                Mtls { workload: Some(policy), ..policies.inherited(context, &key.namespace) };
            let ports: Box<[u16]> = mtls.exceptions().collect();
            if ports.is_empty() {
                return Vec::new();
            }
            if let Some(message) = istiod_fault(&mtls) {
                context.report(Diagnostic::departure(
                    key.of_kind(Kind::PeerAuthentication),
                    "spec.portLevelMtls",
                    message,
                ));
            }
            let rule = if mtls.is_strict(None) {
                let by_workload = mode_of(mtls.workload) == MtlsMode::Strict;
                Rule::StrictExcept {
                    ports,
                    by_workload,
                    by_inheritance: mtls.inherited_mode() == MtlsMode::Strict,
                }
            } else {
                Rule::StrictOn(ports)
            };
            vec![
                Authorization {
                    namespace: key.namespace.clone(),
                    name: converted_name(&key.name),
                    scope: Scope::Listed,
                    rule,
                }
                .keyed(),
            ]
        },
    );
    [strict, converted]
}

/// A workload lists one policy at most, since a denial by any would override another's exceptions.
pub(super) fn listed_name(root_namespace: &str, mtls: Mtls<'_>) -> Option<Text> {
    match mtls.workload.filter(|_| mtls.exceptions().next().is_some()) {
        Some(policy) => {
            Some(resource_name(&policy.metadata.namespace, &converted_name(&policy.metadata.name)))
        }
        None => mtls.is_strict(None).then(|| resource_name(root_namespace, STRICT_NAME)),
    }
}

/// What istiod gets wrong for these levels, given that some port is an exception.
fn istiod_fault(mtls: &Mtls<'_>) -> Option<&'static str> {
    let is_strict_by_mesh =
        mode_of(mtls.namespace) == MtlsMode::Unset && mode_of(mtls.mesh) == MtlsMode::Strict;
    let has_permissive_port =
        mtls.exceptions().any(|port| mtls.mode(Some(port)) == MtlsMode::Permissive);
    match mode_of(mtls.workload) {
        MtlsMode::Permissive | MtlsMode::Disable if is_strict_by_mesh => {
            Some("plaintext is refused on the STRICT ports, where istiod has ztunnel accept it")
        }
        MtlsMode::Unset if mtls.is_strict(None) && !has_permissive_port => {
            Some("plaintext is accepted on the DISABLE ports, where istiod has ztunnel refuse it")
        }
        MtlsMode::Unset if is_strict_by_mesh && mtls.namespace.is_some() => {
            Some("plaintext is refused on the other ports, where istiod has ztunnel accept it")
        }
        _ => None,
    }
}

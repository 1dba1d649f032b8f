//! Authorizations as `istio.security.Authorization`.

use mizzen_api::security::Action;
use mizzen_mesh::authorizations::{Authorization, Rule, Scope};
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::istio::security::string_match::MatchType;
use mizzen_wire::istio::security::{self as proto, Group, Match, Rules, StringMatch};

use super::policy_rules;

pub(super) fn lower(
    context: &Context<'_>,
    mesh: &Mesh,
    authorization: &Authorization,
) -> proto::Authorization {
    let denying = |groups| proto::Authorization { groups, ..deny_all(authorization) };
    let allowing =
        |groups| proto::Authorization { action: proto::Action::Allow.into(), ..denying(groups) };
    match &authorization.rule {
        Rule::Written(origin, policy) => {
            let groups = policy_rules::groups(context, mesh, origin, policy);
            let groups = groups.into_iter().map(|(_, group)| group).collect();
            let message = if policy.spec.action == Action::Allow {
                allowing(groups)
            } else {
                denying(groups)
            };
            proto::Authorization { dry_run: policy.is_dry_run(), ..message }
        }
        Rule::StrictOn(ports) => {
            let on_port = |&port: &u16| {
                all_of([Match { destination_ports: vec![port.into()], ..plaintext() }])
            };
            denying(ports.iter().map(on_port).collect())
        }
        Rule::StrictExcept { ports, by_workload, by_inheritance } => {
            let elsewhere = ports.iter().map(|&port| Match {
                not_destination_ports: vec![port.into()],
                ..Match::default()
            });
            denying(vec![all_of(
                by_workload
                    .then(plaintext)
                    .into_iter()
                    .chain(elsewhere)
                    .chain(by_inheritance.then(plaintext)),
            )])
        }
        Rule::AllowOnly(identities) => {
            let principals = identities
                .iter()
                .map(|identity| string_match(MatchType::Exact(identity.into())))
                .collect();
            allowing(vec![all_of([Match { principals, ..Match::default() }])])
        }
    }
}

pub(super) fn deny_all(authorization: &Authorization) -> proto::Authorization {
    let scope = match authorization.scope {
        Scope::Mesh => proto::Scope::Global,
        Scope::Namespace => proto::Scope::Namespace,
        Scope::Listed => proto::Scope::WorkloadSelector,
    };
    proto::Authorization {
        name: (&authorization.name).into(),
        namespace: (&authorization.namespace).into(),
        scope: scope.into(),
        action: proto::Action::Deny.into(),
        groups: vec![Group::default()],
        dry_run: false,
    }
}

pub(super) fn string_match(match_type: MatchType) -> StringMatch {
    StringMatch { match_type: Some(match_type) }
}

/// A connection with no peer identity.
fn plaintext() -> Match {
    Match {
        not_principals: vec![string_match(MatchType::Presence(Default::default()))],
        ..Match::default()
    }
}

fn all_of(matches: impl IntoIterator<Item = Match>) -> Group {
    Group { rules: matches.into_iter().map(|only| Rules { matches: vec![only] }).collect() }
}

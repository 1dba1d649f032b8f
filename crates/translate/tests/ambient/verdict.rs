//! What a ztunnel would decide about a connection, given what it was sent.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use mizzen_wire::istio::security::string_match::MatchType;
use mizzen_wire::istio::security::{
    Action, Address, Authorization, Match, Scope, ServiceAccountMatch, StringMatch,
};

use crate::support::{Mesh, pod_uid};

/// Peers, as their trust domain, namespace and account.
pub(crate) type Peer = Option<[&'static str; 3]>;
pub(crate) const PLAINTEXT: Peer = None;
pub(crate) const CLERK: Peer = Some(["cluster.local", "shop", "clerk"]);
pub(crate) const TELLER: Peer = Some(["cluster.local", "bank", "teller"]);
pub(crate) const FOREIGN_CLERK: Peer = Some(["cluster.local.example", "shop", "clerk"]);

const SOURCE: Ipv4Addr = Ipv4Addr::new(10, 9, 9, 9);
const DESTINATION: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

impl Mesh {
    pub(crate) fn admits(&self, pod: &str, peer: Peer, port: u32) -> bool {
        let workload = self.workload(&pod_uid(pod)).unwrap();
        let sent = self.0.graph.view().all(self.0.ztunnel.authorizations);
        let applying = sent.into_iter().filter_map(|(name, resource)| {
            let policy: Authorization = resource.decode().unwrap();
            let applies = match policy.scope() {
                Scope::Global => true,
                Scope::Namespace => policy.namespace == workload.namespace,
                Scope::WorkloadSelector => workload.authorization_policies.contains(&name.into()),
            };
            (applies && !policy.dry_run).then_some(policy)
        });
        let (denying, allowing): (Vec<_>, Vec<_>) =
            applying.partition(|policy| policy.action() == Action::Deny);
        let matches = |policy: &Authorization| {
            policy.groups.iter().any(|group| {
                group.rules.iter().all(|clause| {
                    clause.matches.is_empty()
                        || clause.matches.iter().any(|fields| holds(fields, peer, port))
                })
            })
        };
        !denying.iter().any(matches) && (allowing.is_empty() || allowing.iter().any(matches))
    }
}

fn holds(fields: &Match, peer: Peer, port: u32) -> bool {
    let [domain, namespace, account] = peer.unwrap_or_default();
    let principal = format!("{domain}/ns/{namespace}/sa/{account}");
    let is_principal = |pattern: &StringMatch| peer.is_some() && fits(pattern, &principal);
    let is_account = |named: &ServiceAccountMatch| {
        peer.is_some() && named.namespace == namespace && named.service_account == account
    };
    *fields != Match::default()
        && within(&fields.principals, &fields.not_principals, is_principal)
        && within(&fields.service_accounts, &fields.not_service_accounts, is_account)
        && within(&fields.namespaces, &fields.not_namespaces, |pattern| fits(pattern, namespace))
        && within(&fields.source_ips, &fields.not_source_ips, |range| covers(range, SOURCE))
        && within(&fields.destination_ips, &fields.not_destination_ips, |range| {
            covers(range, DESTINATION)
        })
        && within(&fields.destination_ports, &fields.not_destination_ports, |&named| named == port)
}

fn within<T>(included: &[T], excluded: &[T], is_it: impl Fn(&T) -> bool) -> bool {
    (included.is_empty() || included.iter().any(&is_it)) && !excluded.iter().any(is_it)
}

fn fits(pattern: &StringMatch, text: &str) -> bool {
    match pattern.match_type.as_ref().unwrap() {
        MatchType::Exact(whole) => text == whole,
        MatchType::Prefix(start) => text.starts_with(start),
        MatchType::Suffix(end) => text.ends_with(end),
        MatchType::Presence(_) => !text.is_empty(),
    }
}

fn covers(range: &Address, address: Ipv4Addr) -> bool {
    <[u8; 4]>::try_from(&range.address[..]).is_ok_and(|octets| {
        Ipv4Net::new(octets.into(), range.length as u8).unwrap().contains(&address)
    })
}

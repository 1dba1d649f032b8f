//! The filter chains of one inbound port: how clients are told apart, and what each kind gets.

use mizzen_api::Protocol;
use mizzen_api::security::MtlsMode;
use mizzen_wire::envoy::config::listener::v3::listener_filter_chain_match_predicate::{
    MatchSet, Rule,
};
use mizzen_wire::envoy::config::listener::v3::{
    FilterChain, FilterChainMatch, ListenerFilter, ListenerFilterChainMatchPredicate,
};
use mizzen_wire::envoy::r#type::v3::Int32Range;

use crate::envoy::filters;

pub(super) const PLAINTEXT: &str = "raw_buffer";
const TLS: &str = "tls";

/// What the HTTP inspector calls the versions that it recognises.
pub(super) const SNIFFED_HTTP: &[&str] = &["http/1.1", "h2c"];
pub(super) const PEER_EXCHANGE: &str = "istio-peer-exchange";
const MESH_HTTP: &[&str] = &["istio-http/1.0", "istio-http/1.1", "istio-h2"];
const MESH_TCP: &[&str] = &[PEER_EXCHANGE, "istio"];
pub(super) const MESH_ANY: &[&str] =
    &["istio", PEER_EXCHANGE, "istio-http/1.0", "istio-http/1.1", "istio-h2"];

/// How a listener treats the connections to a port.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Handling {
    Http,
    Tcp,
    Sniffed,
}

impl Handling {
    pub(super) fn of(protocol: Protocol) -> Self {
        use Protocol::*;
        match protocol {
            Http | Http2 | HttpProxy | Grpc | GrpcWeb => Self::Http,
            Tcp | Tls | Https | Mongo | MySql | Redis | Udp => Self::Tcp,
            Unknown => Self::Sniffed,
        }
    }
}

/// One kind of client.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    transport: &'static str,
    protocols: &'static [&'static str],
    pub speaks_http: bool,
    pub terminates_tls: bool,
}

impl Lane {
    /// The lanes of a port.
    pub(super) fn all(handling: Handling, mode: MtlsMode) -> Vec<Self> {
        let lane = |transport, protocols, speaks_http, terminates_tls| Self {
            transport,
            protocols,
            speaks_http,
            terminates_tls,
        };
        let is_http = handling == Handling::Http;
        let is_sniffed = handling == Handling::Sniffed;
        let mut lanes = Vec::new();
        if mode != MtlsMode::Disable {
            lanes.extend(is_sniffed.then_some(lane(TLS, MESH_HTTP, true, true)));
            // Where the application's own TLS may arrive too, only the protocol offered marks the mesh's.
            let protocols = match mode {
                MtlsMode::Strict => &[],
                _ if is_sniffed => MESH_TCP,
                _ => MESH_ANY,
            };
            lanes.push(lane(TLS, protocols, is_http, true));
            lanes.extend((mode != MtlsMode::Strict && !is_http).then_some(lane(
                TLS,
                &[],
                false,
                false,
            )));
        }
        if mode != MtlsMode::Strict {
            lanes.extend(is_sniffed.then_some(lane(PLAINTEXT, SNIFFED_HTTP, true, false)));
            lanes.push(lane(PLAINTEXT, &[], is_http, false));
        }
        lanes
    }

    /// The one lane of a port whose TLS is the user's.
    pub(super) fn terminating(handling: Handling) -> Self {
        Self {
            transport: TLS,
            protocols: &[],
            speaks_http: handling == Handling::Http,
            terminates_tls: true,
        }
    }

    /// With no port, it matches those that no other chain names.
    pub(super) fn condition(self, port: Option<u16>, has_peer_exchange: bool) -> FilterChainMatch {
        let known =
            self.protocols.iter().filter(|&&name| has_peer_exchange || name != PEER_EXCHANGE);
        FilterChainMatch {
            destination_port: port.map(|port| u32::from(port).into()),
            transport_protocol: self.transport.into(),
            application_protocols: known.copied().map(String::from).collect(),
            ..Default::default()
        }
    }
}

/// The inspectors that `chains` need, each off on the ports that do not: a server that speaks first
/// would wait for ever on a client that the inspector is waiting for.
pub(super) fn inspectors(chains: &[FilterChain]) -> Vec<ListenerFilter> {
    let reads_tls = |condition: &FilterChainMatch| condition.transport_protocol == TLS;
    let reads_http = |condition: &FilterChainMatch| condition.application_protocols == SNIFFED_HTTP;
    let tls = inspector(filters::tls_inspector(), chains, reads_tls);
    tls.into_iter().chain(inspector(filters::http_inspector(), chains, reads_http)).collect()
}

fn inspector(
    filter: ListenerFilter,
    chains: &[FilterChain],
    reads: impl Fn(&FilterChainMatch) -> bool,
) -> Option<ListenerFilter> {
    let mut needs = std::collections::BTreeMap::<u32, bool>::new();
    for condition in chains.iter().filter_map(|chain| chain.filter_chain_match.as_ref()) {
        let port = condition.destination_port.map_or(0, |port| port.value);
        *needs.entry(port).or_default() |= reads(condition);
    }
    let ports_where = |wanted| {
        Vec::from_iter(needs.iter().filter(|&(_, &needed)| needed == wanted).map(|(&port, _)| port))
    };
    if ports_where(true).is_empty() {
        return None;
    }
    // HTTP is always listed by its exceptions, TLS by whichever ports differ from the unnamed ones.
    let lists_exceptions = needs.get(&0) == Some(&true) || filter.name.ends_with("http_inspector");
    let filter_disabled = match lists_exceptions {
        true => any_of(&ports_where(false)),
        false => any_of(&ports_where(true)).map(|ports| predicate(Rule::NotMatch(ports.into()))),
    };
    Some(ListenerFilter { filter_disabled, ..filter })
}

pub(super) fn any_of(ports: &[u32]) -> Option<ListenerFilterChainMatchPredicate> {
    let only = |&port: &u32| {
        let start = port as i32;
        predicate(Rule::DestinationPortRange(Int32Range { start, end: start + 1 }))
    };
    match ports {
        [] => None,
        [port] => Some(only(port)),
        _ => Some(predicate(Rule::OrMatch(MatchSet { rules: ports.iter().map(only).collect() }))),
    }
}

fn predicate(rule: Rule) -> ListenerFilterChainMatchPredicate {
    ListenerFilterChainMatchPredicate { rule: Some(rule) }
}

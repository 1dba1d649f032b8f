//! Which filter chain of a listener takes a connection.

use std::cell::OnceCell;
use std::net::IpAddr;

use ipnet::IpNet;
use mizzen_wire::envoy::config::core::v3::CidrRange;
use mizzen_wire::envoy::config::listener::v3::listener_filter_chain_match_predicate::Rule;
use mizzen_wire::envoy::config::listener::v3::{
    FilterChain, FilterChainMatch, Listener, ListenerFilterChainMatchPredicate,
};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::DownstreamTlsContext;
use mizzen_wire::xds::r#type::matcher::v3::matcher::matcher_tree::TreeType;
use mizzen_wire::xds::r#type::matcher::v3::matcher::{MatcherType, OnMatch, on_match};
use mizzen_wire::xds::r#type::matcher::v3::{IpMatcher, Matcher};

use super::decoded::unpack;
use super::filters::Filter;
use super::matchers::{self, network};
use super::tls::config_of;
use crate::flow::{Ending, Flow, Step};

pub(super) struct Listening {
    pub(super) listener: Listener,
    /// That of the default chain is the last.
    chains: Vec<OnceCell<Chain>>,
    tree: OnceCell<Tree>,
}

pub(super) struct Chain {
    pub(super) tls: Option<DownstreamTlsContext>,
    pub(super) filters: Vec<Filter>,
}

/// What the listener's inspectors find out.
struct Sniffed<'a> {
    transport: &'static str,
    server_name: &'a str,
    protocols: Vec<&'a str>,
}

/// A listener's `filter_chain_matcher`.
enum Tree {
    Chain(String),
    ByAddress(Vec<(Vec<IpNet>, Tree)>),
    ByPort(Vec<(String, Tree)>),
    ByProtocol(Vec<(String, Tree)>),
    Or(Box<[Tree; 2]>),
    Unknown,
}

impl Listening {
    pub(super) fn new(listener: Listener) -> Self {
        let chains = (0..=listener.filter_chains.len()).map(|_| OnceCell::new()).collect();
        Self { listener, chains, tree: OnceCell::new() }
    }

    pub(super) fn is_bound(&self) -> bool {
        self.listener.bind_to_port.is_none_or(|binds| binds.value)
    }

    pub(super) fn choose(&self, flow: &mut Flow) -> Step<Option<(&FilterChain, &Chain)>> {
        let (sniffed, all) = (self.sniff(flow), &self.listener.filter_chains);
        let position = match &self.listener.filter_chain_matcher {
            Some(matcher) => {
                let name = self.tree.get_or_init(|| Tree::new(matcher)).choose(flow, &sniffed)?;
                name.and_then(|name| all.iter().position(|chain| chain.name == name))
            }
            None => most_specific(all, flow, &sniffed)?,
        };
        flow.seen.server_name = sniffed.server_name.into();
        let chosen = position.map(|at| &all[at]).or(self.listener.default_filter_chain.as_ref());
        Ok(chosen.map(|proto| {
            let chain = self.chains[position.unwrap_or(all.len())].get_or_init(|| Chain {
                tls: proto.transport_socket.as_ref().and_then(config_of),
                filters: proto.filters.iter().map(Filter::of_network).collect(),
            });
            (proto, chain)
        }))
    }

    fn sniff<'a>(&self, flow: &'a Flow) -> Sniffed<'a> {
        let port = i32::from(flow.destination.port());
        let runs = |name: &str| {
            self.listener.listener_filters.iter().any(|filter| {
                filter.name.ends_with(name)
                    && !filter.filter_disabled.as_ref().is_some_and(|ports| includes(ports, port))
            })
        };
        match flow.outer_tls().filter(|_| runs("tls_inspector")) {
            Some(tls) => Sniffed {
                transport: "tls",
                server_name: &tls.server_name,
                protocols: tls.protocols.iter().map(String::as_str).collect(),
            },
            None => {
                let is_http = flow.layers.is_empty() && flow.message.is_some();
                let protocols = (is_http && runs("http_inspector")).then_some("http/1.1");
                Sniffed {
                    transport: "raw_buffer",
                    server_name: "",
                    protocols: Vec::from_iter(protocols),
                }
            }
        }
    }
}

fn includes(ports: &ListenerFilterChainMatchPredicate, port: i32) -> bool {
    ports.rule.as_ref().is_some_and(|rule| match rule {
        Rule::OrMatch(set) => set.rules.iter().any(|it| includes(it, port)),
        Rule::AndMatch(set) => set.rules.iter().all(|it| includes(it, port)),
        Rule::NotMatch(inner) => !includes(inner, port),
        Rule::AnyMatch(any) => *any,
        Rule::DestinationPortRange(range) => (range.start..range.end).contains(&port),
    })
}

/// How specifically a chain matches in one attribute, if it does.
type Rank<'a> = &'a dyn Fn(&FilterChainMatch) -> Option<usize>;

/// Envoy narrows the chains by one attribute after another, and never goes back.
fn most_specific(all: &[FilterChain], flow: &Flow, sniffed: &Sniffed<'_>) -> Step<Option<usize>> {
    let (address, port) = (flow.destination.ip(), u32::from(flow.destination.port()));
    let of_name = |name: &String| match name.strip_prefix('*') {
        Some(suffix) => sniffed.server_name.ends_with(suffix).then_some(suffix.len()),
        None => name.eq_ignore_ascii_case(sniffed.server_name).then_some(usize::MAX),
    };
    let of_protocol = |name: &String| {
        sniffed.protocols.iter().position(|offered| offered == name).map(|at| usize::MAX - at)
    };
    let of_range =
        |range: &CidrRange| Some(usize::from(length_around(matchers::range(range)?, address)?) + 1);
    let ranks: [Rank<'_>; 5] = [
        &|it| best(it.destination_port.as_slice(), |own| (own.value == port).then_some(1)),
        &|it| best(&it.prefix_ranges, of_range),
        &|it| best(&it.server_names, of_name),
        &|it| match it.transport_protocol.as_str() {
            "" => Some(0),
            own => (own == sniffed.transport).then_some(1),
        },
        &|it| best(&it.application_protocols, of_protocol),
    ];
    let any = FilterChainMatch::default();
    let condition = |position: usize| all[position].filter_chain_match.as_ref().unwrap_or(&any);
    let mut left = Vec::from_iter(0..all.len());
    for rank in ranks {
        let highest = left.iter().filter_map(|&position| rank(condition(position))).max();
        left.retain(|&position| highest.is_some() && rank(condition(position)) == highest);
    }
    let goes_by_source = |it: &FilterChainMatch| {
        let ranges = it.source_prefix_ranges.len() + it.direct_source_prefix_ranges.len();
        it.source_type != 0 || ranges + it.source_ports.len() > 0
    };
    match left.iter().any(|&position| goes_by_source(condition(position))) {
        true => Err(unfamiliar()),
        false => Ok(left.first().copied()),
    }
}

/// An empty list takes anything, and ranks lowest.
fn best<T>(listed: &[T], rank: impl Fn(&T) -> Option<usize>) -> Option<usize> {
    if listed.is_empty() { Some(0) } else { listed.iter().filter_map(rank).max() }
}

fn length_around(range: IpNet, address: IpAddr) -> Option<u8> {
    range.contains(&address).then(|| range.prefix_len())
}

fn unfamiliar() -> Box<Ending> {
    Ending::unknown("a patch has its listener choose filter chains in a way that is not followed")
}

impl Tree {
    fn new(matcher: &Matcher) -> Self {
        let own = Self::without_fallback(matcher).unwrap_or(Self::Unknown);
        match &matcher.on_no_match {
            Some(fallback) => Self::Or([own, Self::of_match(fallback)].into()),
            None => own,
        }
    }

    fn without_fallback(matcher: &Matcher) -> Option<Self> {
        let MatcherType::MatcherTree(tree) = matcher.matcher_type.as_ref()? else { return None };
        let input = tree.input.as_ref()?.typed_config.as_ref()?.type_url.rsplit('.').next()?;
        match (input, tree.tree_type.as_ref()?) {
            ("DestinationIPInput", TreeType::CustomMatch(custom)) => {
                let all = unpack::<IpMatcher>(custom.typed_config.as_ref()?)?.range_matchers;
                let branches = all.iter().filter_map(|it| {
                    let ranges = it
                        .ranges
                        .iter()
                        .filter_map(|it| network(&it.address_prefix, it.prefix_len));
                    Some((ranges.collect(), Self::of_match(it.on_match.as_ref()?)))
                });
                Some(Self::ByAddress(branches.collect()))
            }
            (_, TreeType::ExactMatchMap(exact)) => {
                let branches = exact.map.iter().map(|(key, it)| (key.clone(), Self::of_match(it)));
                match input {
                    "DestinationPortInput" => Some(Self::ByPort(branches.collect())),
                    "ApplicationProtocolInput" => Some(Self::ByProtocol(branches.collect())),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn of_match(on_match: &OnMatch) -> Self {
        match &on_match.on_match {
            Some(on_match::OnMatch::Matcher(inner)) => Self::new(inner),
            Some(on_match::OnMatch::Action(action)) => Self::Chain(action.name.clone()),
            None => Self::Unknown,
        }
    }

    fn choose(&self, flow: &Flow, sniffed: &Sniffed<'_>) -> Step<Option<&str>> {
        let candidates: Vec<&Self> = match self {
            Self::Chain(name) => return Ok(Some(name)),
            Self::Unknown => return Err(unfamiliar()),
            Self::Or(both) => both.iter().collect(),
            Self::ByAddress(branches) => {
                let mut around = Vec::from_iter(branches.iter().filter_map(|(ranges, tree)| {
                    let lengths =
                        ranges.iter().filter_map(|&it| length_around(it, flow.destination.ip()));
                    Some((lengths.max()?, tree))
                }));
                around.sort_by_key(|&(length, _)| std::cmp::Reverse(length));
                around.into_iter().map(|(_, tree)| tree).collect()
            }
            Self::ByPort(branches) => named(branches, &flow.destination.port().to_string()),
            Self::ByProtocol(branches) => {
                named(branches, &format!("'{}'", sniffed.protocols.join("','")))
            }
        };
        candidates.into_iter().find_map(|tree| tree.choose(flow, sniffed).transpose()).transpose()
    }
}

fn named<'a>(branches: &'a [(String, Tree)], key: &str) -> Vec<&'a Tree> {
    branches.iter().filter(|(own, _)| own == key).map(|(_, tree)| tree).collect()
}

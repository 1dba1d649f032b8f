//! Which outbound connections a filter chain takes, and keeping the chains of a listener apart.

use std::net::Ipv4Addr;

use foldhash::HashSet;
use ipnet::IpNet;
use mizzen_api::address::parse_range;
use mizzen_collections::Text;
use mizzen_wire::envoy::config::listener::v3::FilterChainMatch;

use super::lanes::{PLAINTEXT, SNIFFED_HTTP};
use crate::envoy::values;

/// As users wrote it, so names may repeat or be `*`, and subnets may be malformed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Condition {
    pub server_names: Vec<Text>,
    pub subnets: Vec<Text>,
    pub sniffs_http: bool,
}

/// Equal for conditions that are the same but for how they are written.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Essence(Vec<Text>, Vec<IpNet>, bool);

impl Condition {
    pub(super) fn matches_everything(&self) -> bool {
        self.names().is_empty() && self.subnets.is_empty() && !self.sniffs_http
    }

    pub(super) fn essence(&self) -> Essence {
        let mut names =
            Vec::from_iter(self.server_names.iter().filter(|name| **name != "*").cloned());
        names.sort();
        names.dedup();
        let mut ranges = Vec::from_iter(self.ranges().iter().map(IpNet::trunc));
        ranges.sort();
        ranges.dedup();
        Essence(names, ranges, self.sniffs_http)
    }

    pub(super) fn build(&self) -> Option<FilterChainMatch> {
        let mut server_names = Vec::from_iter(self.names().iter().map(String::from));
        server_names.sort();
        let mut condition = FilterChainMatch {
            server_names,
            prefix_ranges: self.ranges().into_iter().map(values::range).collect(),
            ..Default::default()
        };
        if self.sniffs_http {
            condition.transport_protocol = PLAINTEXT.into();
            condition.application_protocols =
                SNIFFED_HTTP.iter().copied().map(String::from).collect();
        }
        (!self.matches_everything()).then_some(condition)
    }

    /// None stands for any.
    fn names(&self) -> &[Text] {
        if self.server_names.iter().any(|name| *name == "*") { &[] } else { &self.server_names }
    }

    /// None stands for any.
    fn ranges(&self) -> Vec<IpNet> {
        let mut subnets = Vec::from_iter(&self.subnets);
        subnets.sort();
        let parsed = subnets.into_iter().filter_map(|subnet| parse_range(subnet));
        parsed.filter(|range| range.addr() != Ipv4Addr::UNSPECIFIED).collect()
    }
}

/// The pairs of range and server name that a listener's chains have so far. Envoy rejects a listener
/// in which two chains share a pair, or one has it twice.
#[derive(Default)]
pub(super) struct Claims(HashSet<(Option<IpNet>, Option<String>, bool)>);

impl Claims {
    /// Claims what is still free of `wanted`. Unless that is all of it, the error is what was free.
    pub(super) fn claim(&mut self, wanted: &Condition) -> Result<(), Vec<Condition>> {
        let mut is_whole = true;
        let mut remains = Vec::new();
        for range in or_any(wanted.ranges()) {
            let mut free = or_any(wanted.names().to_vec());
            let count = free.len();
            free.retain(|name| {
                let spelling = name.as_ref().map(|name| name.to_ascii_lowercase());
                name.as_ref().is_none_or(|name| is_server_name(name))
                    && self.0.insert((
                        range.map(|range| range.trunc()),
                        spelling,
                        wanted.sniffs_http,
                    ))
            });
            is_whole &= free.len() == count;
            if !free.is_empty() {
                remains.push(Condition {
                    server_names: free.into_iter().flatten().collect(),
                    subnets: Vec::from_iter(range.map(|range| range.to_string().into())),
                    sniffs_http: wanted.sniffs_http,
                });
            }
        }
        if is_whole { Ok(()) } else { Err(remains) }
    }
}

fn or_any<T>(choices: Vec<T>) -> Vec<Option<T>> {
    if choices.is_empty() { vec![None] } else { choices.into_iter().map(Some).collect() }
}

/// Envoy takes a wildcard only as the whole first label.
fn is_server_name(name: &str) -> bool {
    !name.is_empty() && (name.starts_with("*.") || !name.contains('*'))
}

//! One HTTP rule of a VirtualService: which requests it takes, and what becomes of them.

mod check;

use std::collections::BTreeMap;

use mizzen_collections::{Labels, Shared, Text};
use serde::Deserialize;

pub(super) use self::check::LONGEST_HEADER;
pub use self::check::{Flaw, is_addable_header};
use super::{CorsPolicy, Destination, FaultInjection, Headers, Retries, StringMatch};
use crate::{Duration, Percent};

/// The most bytes that a direct response may have.
pub const LARGEST_RESPONSE_BODY: u32 = 1 << 20;

/// Of its actions, `redirect` prevails over `direct_response`, and that over `route`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpRoute {
    pub name: Text,
    /// Alternatives. With none, the rule takes every request.
    #[serde(rename = "match")]
    pub matches: Shared<Vec<HttpMatch>>,
    pub route: Vec<HttpDestination>,
    pub redirect: Option<Box<Redirect>>,
    pub direct_response: Option<Box<DirectResponse>>,
    pub delegate: Option<Box<Delegate>>,
    pub rewrite: Option<Box<Rewrite>>,
    pub timeout: Option<Duration>,
    pub retries: Option<Box<Retries>>,
    pub fault: Option<Box<FaultInjection>>,
    pub mirror: Option<Destination>,
    pub mirrors: Vec<Mirror>,
    /// Deprecated in favour of `mirror_percentage`.
    #[serde(alias = "mirror_percent")]
    pub mirror_percent: Option<u32>,
    pub mirror_percentage: Option<Percentage>,
    pub cors_policy: Option<Box<CorsPolicy>>,
    pub headers: Option<Box<Headers>>,
}

impl HttpRoute {
    pub fn edit_matches(&mut self, edit: impl FnOnce(&mut Vec<HttpMatch>)) {
        let mut matches = self.matches.to_vec();
        edit(&mut matches);
        self.matches = Shared::new(matches);
    }

    /// Whether it sends requests on, and does not answer them.
    pub fn forwards(&self) -> bool {
        self.redirect.is_none() && self.direct_response.is_none()
    }

    /// Where it forwards to, if it lists one destination. That one's weight does not count.
    pub fn sole_destination(&self) -> Option<&HttpDestination> {
        self.route.first().filter(|_| self.route.len() == 1 && self.forwards())
    }

    /// The destinations that get a share of the requests.
    pub fn live_destinations(&self) -> impl Iterator<Item = &HttpDestination> {
        let is_live = |route: &&HttpDestination| self.route.len() == 1 || route.weight != 0;
        self.route.iter().filter(move |route| self.forwards() && is_live(route))
    }

    /// Everywhere that it sends a request or a copy of one.
    pub fn destinations(&self) -> impl Iterator<Item = &Destination> {
        let mirrored = self.mirrors.iter().flat_map(|mirror| &mirror.destination);
        self.route.iter().map(|route| &route.destination).chain(&self.mirror).chain(mirrored)
    }
}

/// Conditions that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpMatch {
    pub name: Text,
    pub uri: Option<StringMatch>,
    pub ignore_uri_case: bool,
    pub scheme: Option<StringMatch>,
    pub method: Option<StringMatch>,
    pub authority: Option<StringMatch>,
    pub headers: BTreeMap<Text, StringMatch>,
    pub without_headers: BTreeMap<Text, StringMatch>,
    pub query_params: BTreeMap<Text, StringMatch>,
    /// Zero matches any.
    pub port: u32,
    pub source_labels: Labels,
    pub source_namespace: Text,
    pub gateways: Vec<Text>,
    pub stat_prefix: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct HttpDestination {
    pub destination: Destination,
    pub weight: i32,
    pub headers: Option<Box<Headers>>,
}

/// Names the VirtualService whose rules take this rule's place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Delegate {
    pub name: Text,
    pub namespace: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Redirect {
    pub uri: Text,
    /// Whether `uri` takes the place of only the prefix that was matched.
    #[serde(skip)]
    pub replaces_prefix: bool,
    pub authority: Text,
    pub port: Option<u32>,
    pub derive_port: Option<RedirectPort>,
    pub scheme: Text,
    /// Zero stands for 301.
    pub redirect_code: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RedirectPort {
    FromProtocolDefault,
    FromRequestPort,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct DirectResponse {
    pub status: u32,
    pub body: ResponseBody,
}

/// At most one of the two is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ResponseBody {
    pub string: Option<Text>,
    #[serde(deserialize_with = "base64_bytes")]
    pub bytes: Option<Box<[u8]>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rewrite {
    pub uri: Text,
    pub authority: Text,
    /// Prevails over `uri`.
    pub uri_regex_rewrite: Option<RegexRewrite>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct RegexRewrite {
    #[serde(rename = "match")]
    pub pattern: Text,
    pub rewrite: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Mirror {
    pub destination: Option<Destination>,
    pub percentage: Option<Percentage>,
}

/// A share of requests, from 0 to 100.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Percentage {
    pub value: Percent,
}

/// The claim of a request's token that a match means by a header name such as
/// `@request.auth.claims.group.id` or `@request.auth.claims[group][id]`.
pub fn claim_path(header: &str) -> Option<Vec<&str>> {
    const PREFIX: &str = "@request.auth.claims";
    let (prefix, rest) = header.split_at_checked(PREFIX.len())?;
    let (path, separator) = match rest.strip_prefix('.') {
        Some(path) => (path, "."),
        None => (rest.strip_prefix('[')?.strip_suffix(']')?, "]["),
    };
    let is_claim = prefix.eq_ignore_ascii_case(PREFIX) && !path.is_empty();
    is_claim.then(|| path.split(separator).collect())
}

/// Proto-JSON allows either alphabet, padded or not.
fn base64_bytes<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Box<[u8]>>, D::Error> {
    use base64::Engine;
    let text = String::deserialize(deserializer)?.replace('-', "+").replace('_', "/");
    let text = text.replace(['\r', '\n', '='], "");
    let bytes = base64::engine::general_purpose::STANDARD_NO_PAD.decode(text);
    bytes.map(|bytes| Some(bytes.into())).map_err(serde::de::Error::custom)
}

//! The four kinds of route. They differ only in the fields that they leave out, so they share a shape.

use mizzen_collections::{Shared, Text};
use serde::Deserialize;

use super::{BackendRef, Filter, ParentRef};
use crate::metadata::is_present;
use crate::record::Shape;
use crate::{Duration, Metadata};

pub type HttpRoute = Route<0>;
pub type GrpcRoute = Route<1>;
pub type TlsRoute = Route<2>;
pub type TcpRoute = Route<3>;

/// `KIND` only keeps the four types apart.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Route<const KIND: u8> {
    #[serde(deserialize_with = "crate::metadata::slim")]
    pub metadata: Metadata,
    pub spec: RouteSpec,
}

impl Shape for HttpRoute {}
impl Shape for GrpcRoute {}
impl Shape for TlsRoute {}
impl Shape for TcpRoute {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec {
    pub parent_refs: Shared<Vec<ParentRef>>,
    pub hostnames: Box<[Text]>,
    /// An HTTPRoute that leaves this out has one empty rule.
    pub rules: Option<Box<[RouteRule]>>,
    pub use_default_gateways: Text,
}

impl RouteSpec {
    /// Those that requests are sent to, without those that get copies.
    pub fn backends(&self) -> impl Iterator<Item = &BackendRef> {
        self.rules.iter().flatten().flat_map(|rule| &rule.backend_refs)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteRule {
    pub name: Text,
    /// Alternatives. In an HTTPRoute, leaving this out stands for one empty match.
    pub matches: Option<Shared<Vec<RouteMatch>>>,
    pub filters: Option<Shared<Vec<Filter>>>,
    pub backend_refs: Box<[BackendRef]>,
    pub timeouts: Option<Box<Timeouts>>,
    pub retry: Option<Box<Retry>>,
    #[serde(rename = "sessionPersistence", deserialize_with = "is_present")]
    pub keeps_sessions: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteMatch {
    pub path: TextMatch,
    pub method: Option<Method>,
    pub headers: Vec<TextMatch>,
    pub query_params: Vec<TextMatch>,
}

/// A test of a path, which has no name, or of a header or a query parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct TextMatch {
    pub r#type: Option<Test>,
    pub name: Text,
    pub value: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Test {
    Exact,
    PathPrefix,
    RegularExpression,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged, expecting = "expected an HTTP method, or a gRPC service and method")]
pub enum Method {
    Http(Text),
    Grpc { r#type: Option<Test>, service: Option<Text>, method: Option<Text> },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeouts {
    pub request: Duration,
    pub backend_request: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Retry {
    pub attempts: Option<i32>,
    pub backoff: Option<Duration>,
    pub codes: Vec<u16>,
}

//! What a rule of an HTTPRoute or a GRPCRoute does to requests besides routing them.

use mizzen_collections::Text;
use serde::Deserialize;

use super::BackendRef;

/// Of its settings, only the one that `type` names counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub r#type: Text,
    pub request_header_modifier: Option<HeaderFilter>,
    pub response_header_modifier: Option<HeaderFilter>,
    pub request_redirect: Option<RedirectFilter>,
    pub request_mirror: Option<MirrorFilter>,
    pub url_rewrite: Option<RewriteFilter>,
    pub cors: Option<CorsFilter>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct HeaderFilter {
    pub set: Vec<NamedValue>,
    pub add: Vec<NamedValue>,
    pub remove: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NamedValue {
    pub name: Text,
    pub value: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RedirectFilter {
    pub scheme: Text,
    pub hostname: Text,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
    /// 302 if unset.
    pub status_code: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct RewriteFilter {
    pub hostname: Text,
    pub path: Option<PathChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(tag = "type")]
pub enum PathChange {
    ReplaceFullPath {
        #[serde(rename = "replaceFullPath")]
        path: Text,
    },
    ReplacePrefixMatch {
        #[serde(rename = "replacePrefixMatch")]
        prefix: Text,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MirrorFilter {
    pub backend_ref: BackendRef,
    percent: Option<u32>,
    fraction: Option<Fraction>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
struct Fraction {
    numerator: u32,
    denominator: Option<std::num::NonZeroU32>,
}

impl MirrorFilter {
    /// From 0 to 100. Absent for every request.
    pub fn percentage(&self) -> Option<f64> {
        let of_fraction = self.fraction.as_ref().map(|Fraction { numerator, denominator }| {
            100.0 * f64::from(*numerator) / f64::from(denominator.map_or(100, u32::from))
        });
        of_fraction.or(self.percent.map(f64::from))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CorsFilter {
    pub allow_origins: Vec<Text>,
    pub allow_methods: Vec<Text>,
    pub allow_headers: Vec<Text>,
    pub expose_headers: Vec<Text>,
    pub allow_credentials: bool,
    /// In seconds. 5 if unset.
    pub max_age: Option<u32>,
}

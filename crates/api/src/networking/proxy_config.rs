//! A ProxyConfig object, which the injector lays over mesh config's `defaultConfig`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Metadata;
use crate::record::Shape;
use crate::security::PolicySelector;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ProxyConfig {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: ProxyConfigSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyConfigSpec {
    pub selector: Option<PolicySelector>,
    /// The number of worker threads. Zero is one for each core.
    pub concurrency: Option<i32>,
    pub environment_variables: BTreeMap<String, String>,
    pub image: Option<ProxyImage>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyImage {
    pub image_type: String,
}

impl Shape for ProxyConfig {}

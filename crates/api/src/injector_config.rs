//! The ConfigMap that sets injection up. The injector makes sense of its two texts.

use serde::Deserialize;

use crate::Metadata;
use crate::record::Shape;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct InjectorConfigMap {
    pub metadata: Metadata,
    #[serde(default)]
    pub data: Data,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Data {
    /// The policy and the templates.
    pub config: String,
    /// The chart's values.
    pub values: String,
}

impl Shape for InjectorConfigMap {}

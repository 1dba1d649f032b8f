//! Which Services span the clusters of an ambient mesh.

use mizzen_collections::Labels;
use serde::Deserialize;

use crate::LabelSelector;

/// A selector that is absent matches everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceScopeConfig {
    namespace_selector: LabelSelector,
    services_selector: LabelSelector,
    scope: ServiceScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum ServiceScope {
    /// As in istiod, this takes nothing away from another entry.
    #[default]
    Local,
    Global,
}

impl ServiceScopeConfig {
    /// Whether it makes a Service global, by the labels of its namespace and its own.
    pub fn makes_global(&self, namespace: &Labels, service: &Labels) -> bool {
        self.scope == ServiceScope::Global
            && self.namespace_selector.0.matches(namespace)
            && self.services_selector.0.matches(service)
    }
}

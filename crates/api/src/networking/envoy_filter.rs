//! An EnvoyFilter. The values of its patches stay JSON here, since only Envoy's API gives them a
//! meaning.

mod matches;

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

pub use self::matches::{
    ChainMatch, ClusterMatch, FilterMatch, HostMatch, ListenerMatch, NameMatch, PatchContext,
    PatchMatch, ProxyMatch, RouteActionMatch, RouteMatch, TableMatch,
};
use super::WorkloadSelector;
use crate::diagnostic::NOT_HONOURED;
use crate::record::{self, Shape, Unreadable, readable, readable_labels};
use crate::security::TargetRef;
use crate::{Faults, Metadata, Severity};

const REFERENCED_SERVICES: &str = "envoyfilter.istio.io/referenced-services";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct EnvoyFilter {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: EnvoyFilterSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvoyFilterSpec {
    pub workload_selector: Option<WorkloadSelector>,
    pub target_refs: Vec<TargetRef>,
    /// The lowest is applied first.
    pub priority: i32,
    /// As written. Each is read alone, so that a malformed one costs no other.
    config_patches: Vec<Value>,
    /// One for each that is written.
    #[serde(skip)]
    pub patches: Vec<ConfigPatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigPatch {
    pub apply_to: ApplyTo,
    #[serde(rename = "match")]
    pub condition: PatchMatch,
    pub patch: PatchAction,
    /// Whether these are only its readable parts, which must not be applied as they stand.
    #[serde(skip)]
    pub is_unreadable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchAction {
    pub operation: PatchOperation,
    pub value: Value,
    filter_class: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ApplyTo {
    #[default]
    Invalid,
    Listener,
    ListenerFilter,
    FilterChain,
    NetworkFilter,
    HttpFilter,
    RouteConfiguration,
    VirtualHost,
    HttpRoute,
    Cluster,
    ExtensionConfig,
    Bootstrap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PatchOperation {
    #[default]
    Invalid,
    Merge,
    Add,
    Remove,
    InsertBefore,
    InsertAfter,
    InsertFirst,
    Replace,
}

impl ApplyTo {
    /// The message of Envoy's that a patch's value is.
    pub fn type_name(self) -> Option<&'static str> {
        Some(match self {
            Self::Invalid => return None,
            Self::Listener => "envoy.config.listener.v3.Listener",
            Self::ListenerFilter => "envoy.config.listener.v3.ListenerFilter",
            Self::FilterChain => "envoy.config.listener.v3.FilterChain",
            Self::NetworkFilter => "envoy.config.listener.v3.Filter",
            Self::HttpFilter => {
                "envoy.extensions.filters.network.http_connection_manager.v3.HttpFilter"
            }
            Self::RouteConfiguration => "envoy.config.route.v3.RouteConfiguration",
            Self::VirtualHost => "envoy.config.route.v3.VirtualHost",
            Self::HttpRoute => "envoy.config.route.v3.Route",
            Self::Cluster => "envoy.config.cluster.v3.Cluster",
            Self::ExtensionConfig => "envoy.config.core.v3.TypedExtensionConfig",
            Self::Bootstrap => "envoy.config.bootstrap.v3.Bootstrap",
        })
    }
}

impl EnvoyFilter {
    /// The services that its patches call, each a host or `namespace/host`. A proxy that gets only
    /// the clusters it needs gets theirs too.
    pub fn referenced_services(&self) -> impl Iterator<Item = Text> {
        let written = self.metadata.annotations.get(REFERENCED_SERVICES);
        written.into_iter().flat_map(|list| list.split(',')).map(Text::from)
    }
}

impl Shape for EnvoyFilter {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let written = std::mem::take(&mut self.spec.config_patches).into_iter().enumerate();
        self.spec.patches = Vec::from_iter(written.map(|(position, patch)| {
            ConfigPatch::read(patch, &format!("spec.configPatches[{position}]"), faults)
        }));
        Ok(())
    }

    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        let written = spec["configPatches"].as_array()?;
        let labels = readable_labels(&spec["workloadSelector"]["labels"]);
        let spec = EnvoyFilterSpec {
            workload_selector: Some(WorkloadSelector { labels }),
            target_refs: readable(&spec["targetRefs"]),
            patches: written.iter().map(ConfigPatch::readable_part).collect(),
            ..Default::default()
        };
        Some(Self { metadata, spec })
    }
}

impl ConfigPatch {
    fn read(mut written: Value, path: &str, faults: &mut Faults) -> Self {
        drop_nulls(&mut written);
        let (patch, unknown) = match record::deserialize::<Self>(&written) {
            Ok(read) => read,
            Err((field, message)) => {
                let field = if field.is_empty() { path.into() } else { format!("{path}.{field}") };
                faults.error(field, format!("{message}; the patch is not applied"));
                return Self::readable_part(&written);
            }
        };
        let mut warn = |field: &str, message: &str| {
            faults.add(Severity::Warning, format!("{path}.{field}"), message);
        };
        unknown.iter().for_each(|field| warn(field, "unknown field, which has no effect"));
        let listener = patch.condition.listener.as_ref();
        let ignored = [
            ("applyTo", patch.apply_to == ApplyTo::Bootstrap),
            ("match.context", patch.condition.context == PatchContext::Waypoint),
            ("match.waypoint", patch.condition.has_waypoint()),
            ("match.listener.portName", listener.is_some_and(|it| !it.port_name.is_empty())),
            ("patch.filterClass", !matches!(patch.patch.filter_class.as_str(), "" | "UNSPECIFIED")),
        ];
        for (field, _) in ignored.iter().filter(|(_, is_set)| *is_set) {
            warn(field, &format!("{NOT_HONOURED}, and istiod 1.30 ignores it too"));
        }
        patch
    }

    fn readable_part(written: &Value) -> Self {
        let context = readable(&written["match"]["context"]);
        let action = &written["patch"];
        Self {
            apply_to: readable(&written["applyTo"]),
            condition: PatchMatch::deserialize(&written["match"])
                .unwrap_or_else(|_| PatchMatch::within(context)),
            patch: PatchAction {
                operation: readable(&action["operation"]),
                value: action["value"].clone(),
                ..Default::default()
            },
            is_unreadable: true,
        }
    }
}

/// A null stands for a field that is not set, except within a patch's value.
fn drop_nulls(written: &mut Value) {
    let Some(fields) = written.as_object_mut() else { return };
    fields.retain(|_, field| !field.is_null());
    fields.iter_mut().filter(|(name, _)| *name != "value").for_each(|(_, field)| drop_nulls(field));
}

//! The tags that proxies put on spans.

use mizzen_api::mesh_config::{CustomTag, TagSource};
use mizzen_collections::Text;
use mizzen_mesh::proxies::{Proxy, VersionBand};
use mizzen_wire::envoy::r#type::metadata::v3::metadata_key::{PathSegment, path_segment};
use mizzen_wire::envoy::r#type::metadata::v3::{MetadataKey, MetadataKind, metadata_kind};
use mizzen_wire::envoy::r#type::tracing::v3 as envoy;
use mizzen_wire::envoy::r#type::tracing::v3::custom_tag::{self, Type};

/// The tags that name a workload, each with the value that stands in for none.
const IDENTITY: [(&str, &str); 5] = [
    ("istio.canonical_revision", "latest"),
    ("istio.canonical_service", "unknown"),
    ("istio.cluster_id", "unknown"),
    ("istio.mesh_id", "unknown"),
    ("istio.namespace", "default"),
];

/// The values for [`of_istio`].
pub(super) fn identity(proxy: &Proxy) -> [Text; 5] {
    let label = |key| proxy.labels.get(key).cloned().unwrap_or_default();
    [
        label("service.istio.io/canonical-revision"),
        label("service.istio.io/canonical-name"),
        proxy.traits.cluster.clone(),
        proxy.traits.mesh_id.clone(),
        proxy.namespace.clone(),
    ]
}

pub(super) fn of_istio(identity: &[Text; 5]) -> impl Iterator<Item = envoy::CustomTag> {
    let named = IDENTITY.into_iter().zip(identity);
    let named = named.map(|((name, default), value)| {
        literal(name, if value.is_empty() { default } else { value })
    });
    named.chain(dry_run_verdicts())
}

/// What a waypoint has learnt of the workloads on either side of it.
pub(super) fn of_peers() -> impl Iterator<Item = envoy::CustomTag> {
    const FACTS: [(&str, &str); 9] = [
        ("app", "app"),
        ("app_version", "version"),
        ("canonical_revision", "revision"),
        ("canonical_service", "service"),
        ("cluster_id", "cluster"),
        ("instance_name", "name"),
        ("namespace", "namespace"),
        ("workload", "workload"),
        ("workload_type", "type"),
    ];
    [("source", "downstream"), ("destination", "upstream")].into_iter().flat_map(|(role, side)| {
        FACTS.map(|(fact, field)| {
            let value = format!("%FILTER_STATE({side}_peer_obj:FIELD:{field})%");
            tag(format!("istio.{role}_{fact}"), Type::Value(value))
        })
    })
}

fn literal(name: &str, value: &str) -> envoy::CustomTag {
    tag(name.into(), Type::Literal(custom_tag::Literal { value: value.into() }))
}

/// What dry-run authorization policies would have decided.
fn dry_run_verdicts() -> impl Iterator<Item = envoy::CustomTag> {
    let verdict = |action: &str, (aspect, key): (&str, &str)| {
        let key = path_segment::Segment::Key(format!("istio_dry_run_{action}_shadow_{key}"));
        let source = custom_tag::Metadata {
            kind: Some(MetadataKind {
                kind: Some(metadata_kind::Kind::Request(Default::default())),
            }),
            metadata_key: Some(MetadataKey {
                key: "envoy.filters.http.rbac".into(),
                path: vec![PathSegment { segment: Some(key) }],
            }),
            ..Default::default()
        };
        tag(format!("istio.authorization.dry_run.{action}_policy.{aspect}"), Type::Metadata(source))
    };
    ["allow", "deny"].into_iter().flat_map(move |action| {
        [("name", "effective_policy_id"), ("result", "engine_result")]
            .map(|field| verdict(action, field))
    })
}

/// Gives nothing for a tag that Envoy would reject.
pub(super) fn custom(
    name: &Text,
    written: &CustomTag,
    version: VersionBand,
) -> Option<envoy::CustomTag> {
    written.check(name).ok()?;
    let source = match written {
        CustomTag::Literal { value } => return Some(literal(name, value)),
        CustomTag::Formatter { .. } if version < VersionBand::V1_29 => return None,
        CustomTag::Formatter { value } => Type::Value(value.into()),
        CustomTag::Environment(TagSource { name, default_value }) => {
            Type::Environment(custom_tag::Environment {
                name: name.into(),
                default_value: default_value.into(),
            })
        }
        CustomTag::Header(TagSource { name, default_value }) => {
            Type::RequestHeader(custom_tag::Header {
                name: name.into(),
                default_value: default_value.into(),
            })
        }
    };
    Some(tag(name.into(), source))
}

fn tag(tag: String, source: Type) -> envoy::CustomTag {
    envoy::CustomTag { tag, r#type: Some(source) }
}

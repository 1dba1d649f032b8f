//! The tags that proxies put on spans.

use mizzen_api::mesh_config::{CustomTag, TagSource};
use mizzen_collections::Text;
use mizzen_wire::envoy::r#type::metadata::v3::metadata_key::{PathSegment, path_segment};
use mizzen_wire::envoy::r#type::metadata::v3::{MetadataKey, MetadataKind, metadata_kind};
use mizzen_wire::envoy::r#type::tracing::v3 as envoy;
use mizzen_wire::envoy::r#type::tracing::v3::custom_tag::{self, Type};

pub(super) fn literal(name: &str, value: &str) -> envoy::CustomTag {
    tag(name.into(), Type::Literal(custom_tag::Literal { value: value.into() }))
}

/// What dry-run authorization policies would have decided.
pub(super) fn dry_run_verdicts() -> impl Iterator<Item = envoy::CustomTag> {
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
pub(super) fn custom((name, written): (&Text, &CustomTag)) -> Option<envoy::CustomTag> {
    if name.is_empty() || written.is_blank() {
        return None;
    }
    let source = match written {
        CustomTag::Literal { value } => return Some(literal(name, value)),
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

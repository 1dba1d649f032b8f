//! The pieces of a tree that picks a filter chain.

use std::collections::BTreeMap;

use mizzen_wire::google::protobuf::StringValue;
use mizzen_wire::pack;
use mizzen_wire::xds::core::v3::TypedExtensionConfig;
use mizzen_wire::xds::r#type::matcher::v3::Matcher;
use mizzen_wire::xds::r#type::matcher::v3::matcher::matcher_tree::{MatchMap, TreeType};
use mizzen_wire::xds::r#type::matcher::v3::matcher::{MatcherTree, MatcherType, OnMatch, on_match};
use prost::Name;

pub(super) fn tree(input: TypedExtensionConfig, branches: TreeType) -> Matcher {
    let tree = MatcherTree { input: Some(input), tree_type: Some(branches) };
    Matcher { matcher_type: Some(MatcherType::MatcherTree(tree)), on_no_match: None }
}

pub(super) fn exact(input: TypedExtensionConfig, map: BTreeMap<String, OnMatch>) -> Matcher {
    tree(input, TreeType::ExactMatchMap(MatchMap { map }))
}

pub(super) fn nested(matcher: Matcher) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Matcher(matcher.into())), ..Default::default() }
}

pub(super) fn to_chain(name: &str) -> OnMatch {
    let action = extension(name, &StringValue { value: name.into() });
    OnMatch { on_match: Some(on_match::OnMatch::Action(action)), ..Default::default() }
}

pub(super) fn extension(name: &str, config: &impl Name) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(pack(config)) }
}

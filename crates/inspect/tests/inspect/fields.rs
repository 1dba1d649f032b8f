//! No change to any field goes unnoticed.

use std::collections::BTreeSet;

use mizzen_inspect::{Difference, Dump, compare};
use mizzen_wire::json;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value};
use serde_json::json;

fn dump(type_url: &str, resource: serde_json::Value) -> Dump {
    Dump([(type_url.to_owned(), [("it".to_owned(), resource)].into())].into())
}

fn differences(type_url: &str, ours: &[u8], theirs: &[u8]) -> Vec<Difference> {
    let decoded = |bytes| dump(type_url, json::from_encoded(type_url, bytes).unwrap());
    compare(&decoded(ours), &decoded(theirs))
}

/// Two values that differ only in the field with this name.
type Pair = (String, [Value; 2]);

/// One pair for each field of `message`, at any depth.
fn message_pairs(message: &MessageDescriptor) -> Vec<Pair> {
    let holding = |field: &FieldDescriptor, value| {
        let mut holder = DynamicMessage::new(message.clone());
        holder.set_field(field, value);
        Value::Message(holder)
    };
    let of_field = |field: FieldDescriptor| {
        let pairs = field_pairs(&field).into_iter();
        pairs.map(move |(name, values)| (name, values.map(|value| holding(&field, value))))
    };
    message.fields().flat_map(of_field).collect()
}

fn field_pairs(field: &FieldDescriptor) -> Vec<Pair> {
    let other = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let keyed = |value| Value::Map([(MapKey::String("key".into()), value)].into());
            let pairs = field_pairs(&entry.map_entry_value_field()).into_iter();
            return pairs.map(|(name, values)| (name, values.map(keyed))).collect();
        }
        Kind::Message(_) => None,
        Kind::String => Some(Value::String("other".into())),
        Kind::Bytes => Some(Value::Bytes("other".into())),
        Kind::Bool => Some(Value::Bool(true)),
        Kind::Uint32 => Some(Value::U32(1)),
        Kind::Enum(_) => Some(Value::EnumNumber(1)),
        kind => panic!("{} is a {kind:?}, which this test must learn", field.full_name()),
    };
    let default = Value::default_value(&field.kind());
    let pairs = match other {
        Some(other) => vec![(field.full_name().to_owned(), [default, other])],
        None => message_pairs(field.kind().as_message().unwrap()),
    };
    let listed = |value| if field.is_list() { Value::List(vec![value]) } else { value };
    pairs.into_iter().map(|(name, values)| (name, values.map(listed))).collect()
}

#[test]
fn a_change_to_any_one_field_is_a_difference() {
    let mut covered = BTreeSet::new();
    for type_url in [ADDRESS, AUTHORIZATION] {
        for (field, values) in message_pairs(&json::descriptor(type_url).unwrap()) {
            let [one, other] = values.map(|value| value.as_message().unwrap().encode_to_vec());
            assert_eq!(differences(type_url, &other, &other), [], "{field}");
            assert_ne!(differences(type_url, &one, &other), [], "{field}");
            assert_ne!(differences(type_url, &other, &one), [], "{field}");
            covered.insert(field);
        }
    }
    for deep in ["istio.workload.Port.target_port", "istio.security.StringMatch.suffix"] {
        assert!(covered.contains(deep), "{covered:?}");
    }
}

#[test]
fn a_field_that_we_have_no_name_for_is_a_difference() {
    // A workload that is empty, and one with field 99 set.
    let [difference] = &differences(ADDRESS, &[0x0a, 0], &[0x0a, 3, 0x98, 0x06, 1])[..] else {
        panic!("not one difference")
    };
    assert_eq!(difference.theirs, Some(json!(["istio.workload.Workload 99"])));
}

#[test]
fn a_missing_resource_or_an_empty_message_is_a_difference() {
    let present = dump(AUTHORIZATION, json!({"presence": {}}));
    assert_eq!(compare(&present, &Dump::default())[0].field, "");
    assert_eq!(compare(&Dump::default(), &present)[0].field, "");
    assert_eq!(compare(&present, &dump(AUTHORIZATION, json!({})))[0].field, "presence");
}

#[test]
fn order_is_ignored_only_where_it_has_no_effect_and_repeats_never_are() {
    let count = |field: &str, theirs: &[&str]| {
        let side = |list: &[&str]| dump(ADDRESS, json!({"workload": {field: list}}));
        compare(&side(&["a", "b"]), &side(theirs)).len()
    };
    assert_eq!(count("authorizationPolicies", &["b", "a"]), 0);
    assert_eq!(count("authorizationPolicies", &["b", "a", "a"]), 1);
    assert_eq!(count("addresses", &["b", "a"]), 2);
}

#[test]
fn the_order_of_access_logs_is_ignored_only_among_those_of_one_sink() {
    let log = |path, filter| json!({"typedConfig": {"path": path}, "filter": filter});
    for (other_path, is_same) in [("a", true), ("b", false)] {
        let (one, other) = (log("a", "errors"), log(other_path, "all"));
        let [ours, theirs] =
            [[&one, &other], [&other, &one]].map(|logs| dump(ADDRESS, json!({"accessLog": logs})));
        assert_eq!(compare(&ours, &theirs).is_empty(), is_same, "{other_path}");
    }
}

//! Cuts the descriptors down to records that can be read one type at a time.

#[path = "src/schema/records.rs"]
#[allow(unreachable_pub)]
mod records;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, bail};
use prost::Message;
use protox::prost_reflect::{
    self as reflect, DescriptorPool, DynamicMessage, FieldDescriptor, Value,
};

use self::records::{Alphabet, Field, Form, Kind, Rules, Type};

fn main() -> Result<()> {
    let mut pool = DescriptorPool::new();
    for source in ["ENVOY", "ALL"] {
        let path = env::var(format!("DEP_MIZZEN_WIRE_{source}_DESCRIPTORS"))?;
        println!("cargo::rerun-if-changed={path}");
        pool.decode_file_descriptor_set(fs::read(path)?.as_slice())?;
    }
    let mut names = Vec::from_iter(pool.all_messages().map(|it| it.full_name().to_owned()));
    names.extend(pool.all_enums().map(|it| it.full_name().to_owned()));
    names.sort();
    let places = BTreeMap::from_iter(names.iter().map(String::as_str).zip(0..));

    let (mut bytes, mut offsets) = (Vec::new(), Vec::new());
    for name in &names {
        let start = bytes.len();
        bytes.extend(name.as_bytes());
        describe(&pool, name, &places)?.encode(&mut bytes)?;
        offsets.push([start, start + name.len(), bytes.len()]);
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("records.bin"), bytes)?;
    let count = offsets.len();
    let index =
        format!("const COUNT: usize = {count};\nstatic OFFSETS: [[u32; 3]; COUNT] = {offsets:?};");
    Ok(fs::write(out.join("offsets.rs"), index)?)
}

/// Without its name, which goes before the record.
fn describe(pool: &DescriptorPool, name: &str, places: &BTreeMap<&str, u32>) -> Result<Type> {
    let mut record = Type::default();
    for value in pool.get_enum_by_name(name).iter().flat_map(|it| it.values()) {
        record.values.insert(value.name().into(), value.number());
    }
    let Some(message) = pool.get_message_by_name(name) else { return Ok(record) };
    for declared in &message.descriptor_proto().field {
        let Some(own) = message.get_field_by_name(declared.name()) else { continue };
        record.fields.push(field(&own, places)?);
    }
    for (choice, place) in message.oneofs().zip(0..) {
        if option(&choice.options(), "validate.required") == Some(Value::Bool(true)) {
            record.required_choices.push(place);
        }
    }
    Ok(record)
}

fn field(field: &FieldDescriptor, places: &BTreeMap<&str, u32>) -> Result<Field> {
    let (kind, type_index) = match field.kind() {
        reflect::Kind::Message(message) => (Kind::Message, places[message.full_name()]),
        reflect::Kind::Enum(values) => (Kind::Enum, places[values.full_name()]),
        reflect::Kind::String => (Kind::String, 0),
        reflect::Kind::Bytes => (Kind::Bytes, 0),
        reflect::Kind::Bool => (Kind::Bool, 0),
        reflect::Kind::Int32 => (Kind::Int32, 0),
        reflect::Kind::Int64 => (Kind::Int64, 0),
        reflect::Kind::Uint32 => (Kind::Uint32, 0),
        reflect::Kind::Uint64 => (Kind::Uint64, 0),
        reflect::Kind::Sint64 => (Kind::Sint64, 0),
        reflect::Kind::Fixed32 => (Kind::Fixed32, 0),
        reflect::Kind::Fixed64 => (Kind::Fixed64, 0),
        reflect::Kind::Float => (Kind::Float, 0),
        reflect::Kind::Double => (Kind::Double, 0),
        // Only the descriptions of rules and of metrics have the other kinds.
        _ if !field.full_name().starts_with("envoy.") => (Kind::Bytes, 0),
        other => bail!("{} is of the kind {other:?}", field.full_name()),
    };
    let form = match field {
        _ if field.is_map() => Form::Map,
        _ if field.is_packed() => Form::Packed,
        _ if field.is_list() => Form::List,
        _ if field.supports_presence() => Form::Optional,
        _ => Form::Implicit,
    };
    Ok(Field {
        name: field.name().into(),
        json_name: field.json_name().into(),
        number: field.number(),
        kind: kind.into(),
        form: form.into(),
        type_index,
        choice: field.field_descriptor_proto().oneof_index.map(|place| place as u32),
        rules: option(&field.options(), "validate.rules").as_ref().map(rules),
    })
}

fn option(options: &DynamicMessage, name: &str) -> Option<Value> {
    options.extensions().find(|(it, _)| it.full_name() == name).map(|(_, value)| value.clone())
}

/// The rules for all kinds of field have their names in common. Any that is not read here goes
/// unchecked.
fn rules(declared: &Value) -> Box<Rules> {
    let mut own = Rules::default();
    let by_kind = declared.as_message().into_iter().flat_map(|it| it.fields());
    for group in by_kind.filter_map(|(_, group)| group.as_message()) {
        let is_strict = group.get_field_by_name("strict").is_none_or(|it| *it == Value::Bool(true));
        for (rule, value) in group.fields() {
            let (flag, text) = (value.as_bool() == Some(true), value.as_str().unwrap_or_default());
            match rule.name() {
                "required" => own.required = flag,
                "skip" => own.skip = flag,
                "ignore_empty" => own.ignore_empty = flag,
                "defined_only" => own.defined_only = flag,
                "unique" => own.unique = flag,
                "gte" | "min_len" | "min_items" | "min_pairs" => own.at_least = number(value),
                "lte" | "max_len" | "max_bytes" | "max_items" | "max_pairs" => {
                    own.at_most = number(value);
                }
                "const" | "len" => (own.at_least, own.at_most) = (number(value), number(value)),
                "gt" => own.above = number(value),
                "lt" => own.below = number(value),
                "pattern" => own.pattern = text.into(),
                "prefix" => own.prefix = text.into(),
                "in" => {
                    let texts = value.as_list().into_iter().flatten().filter_map(Value::as_str);
                    own.among = texts.map(String::from).collect();
                }
                "well_known_regex" => own.set_alphabet(match value.as_enum_number() {
                    _ if !is_strict => Alphabet::OneLine,
                    Some(1) => Alphabet::HeaderName,
                    _ => Alphabet::HeaderValue,
                }),
                "items" | "values" => own.items = Some(rules(value)),
                "keys" => own.keys = Some(rules(value)),
                _ => {}
            }
        }
    }
    Box::new(own)
}

fn number(value: &Value) -> Option<f64> {
    Some(match *value {
        Value::Bool(flag) => flag.into(),
        Value::I32(number) => number.into(),
        Value::U32(number) => number.into(),
        Value::F32(number) => number.into(),
        Value::I64(number) => number as f64,
        Value::U64(number) => number as f64,
        Value::F64(number) => number,
        Value::Message(ref span) => {
            let part = |name| number(&*span.get_field_by_name(name)?);
            part("seconds")? + part("nanos")? / 1e9
        }
        _ => return None,
    })
}

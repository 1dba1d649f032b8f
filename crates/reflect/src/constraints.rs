//! The constraints that Envoy's API declares for its fields, and that Envoy rejects config by.

use std::collections::BTreeSet;

use prost::encoding::WireType;
use regex::bytes::RegexBuilder;

use crate::message::Value;
use crate::schema::{Alphabet, Rules};
use crate::{Fault, Field, Form, Kind, Malformed, Message, Type, from_json, structs};

/// Gives the first that is broken, in `message` or in any typed config within it.
pub fn check(of: &Type, message: &Message) -> Result<(), Fault> {
    check_some(of, message, &|_| true)?;
    for choice in &of.required_choices {
        let options = || of.fields.iter().filter(|field| field.choice == Some(*choice));
        if !options().any(|field| message.has(field.number)) {
            let names = Vec::from_iter(options().map(|field| field.name.as_str()));
            return Err(Fault::new("", format!("must have one of {}", names.join(", "))));
        }
    }
    Ok(())
}

/// The same for only the fields that `patch` has, which are all that merging it can break.
pub fn check_fields(of: &Type, merged: &Message, patch: &Message) -> Result<(), Fault> {
    if of.well_known() == Some("Any")
        && let Some(held) = Type::find(merged.text(1)).filter(|it| !structs::is_typed_struct(it))
    {
        return check_fields(held, &merged.child(2)?, &patch.child(2)?);
    }
    match of.well_known() {
        Some("Any") => check_packed(merged),
        _ => check_some(of, merged, &|number| patch.has(number)),
    }
}

fn check_some(of: &Type, message: &Message, is_wanted: &dyn Fn(u32) -> bool) -> Result<(), Fault> {
    of.fields.iter().filter(|field| is_wanted(field.number)).try_for_each(|field| {
        check_field(field, message).map_err(|fault| fault.under(format_args!(".{}", field.name)))
    })
}

fn check_field(field: &Field, message: &Message) -> Result<(), Fault> {
    let rules = field.rules.as_deref();
    let items = match (field.form(), message.last(field.number)) {
        (Form::Implicit | Form::Optional, Some(value)) => return single(field, rules, value),
        (_, None) if rules.is_none() => return Ok(()),
        (Form::Implicit, None) => return single(field, rules, &Value::Varint(0)),
        (Form::Optional, None) => {
            let is_required = rules.is_some_and(|it| it.required) && field.choice.is_none();
            return demand(!is_required, || "is required".into());
        }
        (Form::Packed, _) => unpacked(field, message)?,
        (Form::List | Form::Map, _) => message.values(field.number).cloned().collect(),
    };
    if let Some(rules) = rules.filter(|rules| !(rules.ignore_empty && items.is_empty())) {
        bounds(rules, items.len() as f64, "its number of items ")?;
        let is_unique = || BTreeSet::from_iter(&items).len() == items.len();
        demand(!rules.unique || is_unique(), || "must not have an item twice".into())?;
    }
    let (for_keys, for_items) =
        rules.map_or((None, None), |it| (it.keys.as_deref(), it.items.as_deref()));
    for (place, item) in items.iter().enumerate() {
        if field.form() != Form::Map {
            single(field, for_items, item).map_err(|it| it.under(format_args!("[{place}]")))?;
            continue;
        }
        let entry = Message::decode(item.to_bytes())?;
        for (part, rules) in field.of_type().fields.iter().zip([for_keys, for_items]) {
            single(part, rules, entry.last(part.number).unwrap_or(&Value::Varint(0)))
                .map_err(|fault| fault.under(format_args!(".{}", entry.text(1))))?;
        }
    }
    Ok(())
}

fn unpacked(field: &Field, message: &Message) -> Result<Vec<Value>, Malformed> {
    let wire_type = match field.kind() {
        Kind::Float | Kind::Fixed32 => WireType::ThirtyTwoBit,
        Kind::Double | Kind::Fixed64 => WireType::SixtyFourBit,
        _ => WireType::Varint,
    };
    let (mut rest, mut items) = (message.bytes(field.number), Vec::new());
    while !rest.is_empty() {
        items.push(Value::decode(wire_type, &mut rest).ok_or(Malformed)?);
    }
    Ok(items)
}

/// A zero stands for the default of any kind.
fn single(field: &Field, rules: Option<&Rules>, value: &Value) -> Result<(), Fault> {
    if field.kind() == Kind::Message {
        return nested(field.of_type(), rules, &Message::decode(value.to_bytes())?);
    }
    let Some(rules) = rules.filter(|it| !(it.ignore_empty && value.is_default())) else {
        return Ok(());
    };
    let number = match (field.kind(), value) {
        (Kind::String | Kind::Bytes, _) => return text(field.kind(), rules, value.bytes()),
        (Kind::Float, Value::Fixed32(bits)) => f32::from_bits(*bits).into(),
        (Kind::Double, Value::Fixed64(bits)) => f64::from_bits(*bits),
        (Kind::Int32 | Kind::Int64 | Kind::Enum, Value::Varint(number)) => *number as i64 as f64,
        (Kind::Sint64, _) | (_, Value::Bytes(_)) => return Ok(()),
        (_, Value::Varint(number) | Value::Fixed64(number)) => *number as f64,
        (_, Value::Fixed32(number)) => (*number).into(),
    };
    let is_defined = || field.of_type().values.values().any(|&own| f64::from(own) == number);
    demand(!rules.defined_only || is_defined(), || "must be a defined value".into())?;
    bounds(rules, number, "")
}

fn nested(of: &Type, rules: Option<&Rules>, message: &Message) -> Result<(), Fault> {
    if let Some(wrapped) = of.wrapped() {
        return single(wrapped, rules, message.last(1).unwrap_or(&Value::Varint(0)));
    }
    match of.well_known() {
        _ if rules.is_some_and(|rules| rules.skip) => Ok(()),
        None => check(of, message),
        Some("Any") => check_packed(message),
        Some("Duration") => {
            let [seconds, nanos] = [1, 2].map(|part| message.integer(part) as i64 as f64);
            let seconds = seconds + nanos / 1e9;
            demand(seconds >= 0.0, || "must not be negative".into())?;
            rules.map_or(Ok(()), |rules| bounds(rules, seconds, "its number of seconds "))
        }
        Some(_) => Ok(()),
    }
}

fn check_packed(any: &Message) -> Result<(), Fault> {
    let Some(of) = Type::find(any.text(1)) else { return Ok(()) };
    let held = any.child(2)?;
    if !structs::is_typed_struct(of) {
        return nested(of, None, &held);
    }
    let Some(of) = Type::find(held.text(1)) else { return Ok(()) };
    // What cannot be read here the proxy may yet read.
    let Ok(read) = from_json(of, &structs::to_json(&held.child(2)?)?) else { return Ok(()) };
    nested(of, None, &read.message).map_err(|fault| fault.under(format_args!(".value")))
}

fn text(kind: Kind, rules: &Rules, bytes: &[u8]) -> Result<(), Fault> {
    demand(!bytes.is_empty() || rules.at_least.is_none_or(|it| it < 1.0), || "is required".into())?;
    let starts_character = |byte: &&u8| kind == Kind::Bytes || **byte & 0xc0 != 0x80;
    bounds(rules, bytes.iter().filter(starts_character).count() as f64, "its length ")?;
    let Rules { prefix, among, pattern, .. } = rules;
    demand(bytes.starts_with(prefix.as_bytes()), || format!("must start with {prefix}"))?;
    let is_among = among.is_empty() || among.iter().any(|own| own.as_bytes() == bytes);
    demand(is_among, || format!("must be one of {among:?}"))?;
    let matches = || {
        RegexBuilder::new(pattern).unicode(false).build().ok().is_none_or(|it| it.is_match(bytes))
    };
    demand(pattern.is_empty() || matches(), || format!("must match {pattern}"))?;
    let fits = match rules.alphabet() {
        Alphabet::Any => true,
        Alphabet::OneLine => !bytes.iter().any(|byte| b"\0\n\r".contains(byte)),
        Alphabet::HeaderValue => bytes.iter().all(|it| *it == b'\t' || !it.is_ascii_control()),
        Alphabet::HeaderName => {
            let name = bytes.strip_prefix(b":").unwrap_or(bytes);
            let is_allowed =
                |it: &u8| it.is_ascii_alphanumeric() || b"!#$%&'*+,-.^_|~`".contains(it);
            !name.is_empty() && name.iter().all(is_allowed)
        }
    };
    demand(fits, || "has a character that HTTP does not allow there".into())
}

fn bounds(rules: &Rules, number: f64, subject: &str) -> Result<(), Fault> {
    let broken = [
        ("at least", rules.at_least.filter(|bound| number < *bound)),
        ("at most", rules.at_most.filter(|bound| number > *bound)),
        ("above", rules.above.filter(|bound| number <= *bound)),
        ("below", rules.below.filter(|bound| number >= *bound)),
    ];
    match broken.into_iter().find_map(|(words, bound)| Some((words, bound?))) {
        Some((words, bound)) => Err(Fault::new("", format!("{subject}must be {words} {bound}"))),
        None => Ok(()),
    }
}

fn demand(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new("", otherwise())) }
}

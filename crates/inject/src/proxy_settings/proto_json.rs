//! Reading a message in any of the spellings that protobuf's JSON allows, and writing it in one.

use mizzen_api::Duration;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::schema::{Fields, Type};
use crate::pod::{entries, items};

/// Leaves out unknown fields, as istiod does, and those that are at their zero.
pub(super) fn read_message(fields: Fields, value: &Value) -> Result<Map<String, Value>, String> {
    let mut message = Map::new();
    for (key, value) in value.as_object().ok_or(": expected a map")? {
        let joined = key.contains('_').then(|| key.replace('_', ""));
        let is_named = |name: &str| {
            name == key || joined.as_ref().is_some_and(|joined| joined.eq_ignore_ascii_case(name))
        };
        if let Some((name, kind)) = fields.iter().find(|(name, _)| is_named(name)) {
            let value = read(kind, value).map_err(|fault| format!(".{name}{fault}"))?;
            if !is_zero(kind, &value) {
                message.insert((*name).to_owned(), value);
            }
        }
    }
    Ok(message)
}

/// An error is the rest of the field's path, then what is wrong.
fn read(kind: &Type, value: &Value) -> Result<Value, String> {
    let expected = |what: &str| format!(": expected {what}");
    let unquoted = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(match kind {
        Type::Text => value.as_str().ok_or_else(|| expected("a string"))?.into(),
        Type::Flag => unquoted().parse::<bool>().map_err(|_| expected("true or false"))?.into(),
        Type::Integer => unquoted().parse::<i64>().map_err(|_| expected("a whole number"))?.into(),
        Type::Fraction => match unquoted().parse::<f64>() {
            Ok(number) if number.fract() == 0.0 => (number as i64).into(),
            Ok(number) if number.is_finite() => number.into(),
            _ => return Err(expected("a number")),
        },
        Type::Duration => {
            let duration = value.as_str().and_then(Duration::parse);
            seconds(duration.ok_or_else(|| expected("a duration, such as 5s"))?).into()
        }
        Type::Choice(names) => {
            let by_number = value.as_u64().and_then(|number| names.get(number as usize));
            let name = by_number.or_else(|| names.iter().find(|name| value == **name));
            (*name.ok_or_else(|| expected(&format!("one of {}", names.join(", "))))?).into()
        }
        Type::Wrapped(kind) | Type::OneOf(kind) => read(kind, value)?,
        Type::List(kind) => {
            let list = value.as_array().ok_or_else(|| expected("a list"))?;
            Value::Array(list.iter().map(|item| read(kind, item)).collect::<Result<_, _>>()?)
        }
        Type::Map(kind) => {
            let map = value.as_object().ok_or_else(|| expected("a map"))?;
            let entry = |(key, value): (&String, &Value)| match read(kind, value) {
                Ok(value) => Ok((key.clone(), value)),
                Err(fault) => Err(format!(".{key:.100}{fault}")),
            };
            Value::Object(map.iter().map(entry).collect::<Result<_, _>>()?)
        }
        Type::Message(fields) => read_message(fields, value)?.into(),
    })
}

fn is_zero(kind: &Type, value: &Value) -> bool {
    match kind {
        Type::Text => value == "",
        Type::Flag => value == false,
        Type::Integer | Type::Fraction => value == 0,
        Type::Choice(names) => value == names[0],
        Type::List(_) => items(value).is_empty(),
        Type::Map(_) => entries(value).next().is_none(),
        Type::Duration | Type::Wrapped(_) | Type::OneOf(_) | Type::Message(_) => false,
    }
}

fn seconds(duration: Duration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let fraction = format!(".{:09}", duration.subsecond_nanos().abs());
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    format!("{sign}{}{fraction}s", duration.seconds().abs())
}

/// A value that is written with its fields in the schema's order.
pub(super) struct InOrder<'a>(pub(super) &'a Type, pub(super) &'a Value);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(kind, value) = self;
        match kind {
            Type::Message(fields) => serializer.collect_map(
                fields.iter().filter_map(|(name, kind)| Some((name, Self(kind, value.get(name)?)))),
            ),
            Type::Map(kind) => {
                serializer.collect_map(entries(value).map(|(key, value)| (key, Self(kind, value))))
            }
            Type::List(kind) => {
                serializer.collect_seq(items(value).iter().map(|item| Self(kind, item)))
            }
            _ => value.serialize(serializer),
        }
    }
}

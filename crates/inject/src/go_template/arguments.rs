//! Reading the arguments of template functions, whose strings may be masked.

use std::borrow::Cow;
use std::collections::HashMap;

use gtmpl_ng::{Func, FuncError, Value};
use regex::bytes::{Regex, RegexBuilder};

use super::MOST_BYTES;
use super::masking::{is_masked, mask, unmask};

pub(super) type Result<T = Value> = std::result::Result<T, FuncError>;
pub(super) type Functions = &'static [(&'static str, Func)];

pub(super) fn fail<T>(message: impl ToString) -> Result<T> {
    Err(FuncError::Generic(message.to_string()))
}

pub(super) fn value(arguments: &[Value], place: usize) -> Result<&Value> {
    arguments.get(place).map_or_else(|| fail("an argument is missing"), Ok)
}

/// As it would be printed, and still masked. Nothing prints as empty.
pub(super) fn printed(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Nil | Value::NoValue => "".into(),
        other => other.to_string().into(),
    }
}

/// For a function that only passes text on.
pub(super) fn text(arguments: &[Value], place: usize) -> Result<Cow<'_, str>> {
    value(arguments, place).map(printed)
}

/// For a function that looks into text. What it gives back must go through [`derived`].
pub(super) fn plain(arguments: &[Value], place: usize) -> Result<String> {
    Ok(unmask(&text(arguments, place)?).into_owned())
}

/// Masks a result if any of it may have come from masked text.
pub(super) fn derived(arguments: &[Value], result: &str) -> Value {
    match arguments.iter().any(|argument| matches!(argument, Value::String(it) if is_masked(it))) {
        true => mask(result).into(),
        false => result.into(),
    }
}

/// Anything that is not a number is zero.
pub(super) fn integer(value: &Value) -> i64 {
    match value {
        Value::Number(number) => {
            number.as_i64().or(number.as_f64().map(|it| it as i64)).unwrap_or(0)
        }
        Value::Bool(flag) => (*flag).into(),
        other => printed(other).parse().unwrap_or(0),
    }
}

pub(super) fn number(arguments: &[Value], place: usize) -> Result<i64> {
    value(arguments, place).map(integer)
}

pub(super) fn list(arguments: &[Value], place: usize) -> Result<&[Value]> {
    match value(arguments, place)? {
        Value::Array(items) => Ok(items),
        Value::Nil | Value::NoValue => Ok(&[]),
        _ => fail("expected a list"),
    }
}

pub(super) fn map(value: &Value) -> Result<Cow<'_, HashMap<String, Value>>> {
    match value {
        Value::Map(map) | Value::Object(map) => Ok(Cow::Borrowed(map)),
        Value::Nil | Value::NoValue => Ok(Cow::default()),
        _ => fail("expected a map"),
    }
}

/// Whether or not either the key or the map is masked.
pub(super) fn lookup<'a>(container: &'a Value, key: &str) -> Option<&'a Value> {
    let (Value::Map(map) | Value::Object(map)) = container else { return None };
    map.get(key).or_else(|| map.get(&*mask(key))).or_else(|| map.get(&*unmask(key)))
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Nil | Value::NoValue => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0) || number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Map(map) | Value::Object(map) => map.is_empty(),
        Value::Function(_) => false,
    }
}

pub(super) fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::String(left), Value::String(right)) => unmask(left) == unmask(right),
        (Value::Nil | Value::NoValue, Value::Nil | Value::NoValue) => true,
        _ => left == right,
    }
}

/// Refuses to make `count` things of `size` bytes, before they are made.
pub(super) fn afford(count: usize, size: usize) -> Result<usize> {
    match count.saturating_mul(size) <= MOST_BYTES {
        true => Ok(count),
        false => fail(format!("the result would be larger than {MOST_BYTES} bytes")),
    }
}

/// With classes such as `\d` for ASCII alone, as in Go.
pub(super) fn pattern(written: &str) -> Result<Regex> {
    RegexBuilder::new(written).unicode(false).size_limit(MOST_BYTES).build().or_else(fail)
}

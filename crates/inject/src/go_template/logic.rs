//! Go's own functions where they must see through masks, and Sprig's for choices and numbers.

use gtmpl_ng::{Func, Value, funcs};

use super::arguments::{
    Functions, Result, are_equal, derived, fail, integer, is_empty, lookup, number, plain, printed,
    value,
};
use super::data::STRUCT;

pub(super) const FUNCTIONS: Functions = &[
    ("eq", |it| equals_any(it).map(Value::from)),
    ("ne", |it| equals_any(it).map(|is_equal| (!is_equal).into())),
    ("index", index),
    ("len", |it| match value(it, 0)? {
        Value::String(_) => Ok(plain(it, 0)?.len().into()),
        _ => funcs::len(it),
    }),
    ("urlquery", |it| escaped(it, funcs::urlquery)),
    ("html", |it| escaped(it, funcs::html)),
    ("js", |it| escaped(it, funcs::js)),
    ("default", |it| {
        Ok(it.get(1).filter(|given| !is_empty(given)).unwrap_or(value(it, 0)?).clone())
    }),
    ("coalesce", |it| Ok(it.iter().find(|given| !is_empty(given)).cloned().unwrap_or(Value::Nil))),
    ("empty", |it| Ok(is_empty(value(it, 0)?).into())),
    ("all", |it| Ok((!it.iter().any(is_empty)).into())),
    ("any", |it| Ok((!it.iter().all(is_empty)).into())),
    ("ternary", |it| value(it, usize::from(is_empty(value(it, 2)?))).cloned()),
    ("fail", |it| fail(plain(it, 0)?)),
    ("kindOf", |it| Ok(kind(value(it, 0)?).into())),
    ("kindIs", |it| Ok((plain(it, 0)? == kind(value(it, 1)?)).into())),
    ("int", |it| number(it, 0).map(Value::from)),
    ("int64", |it| number(it, 0).map(Value::from)),
    ("atoi", |it| number(it, 0).map(Value::from)),
    ("float64", |it| Ok(plain(it, 0)?.parse::<f64>().unwrap_or_default().into())),
    ("add1", |it| Ok(number(it, 0)?.wrapping_add(1).into())),
    ("add", |it| fold(it, i64::checked_add)),
    ("sub", |it| fold(it, i64::checked_sub)),
    ("mul", |it| fold(it, i64::checked_mul)),
    ("div", |it| fold(it, i64::checked_div)),
    ("mod", |it| fold(it, i64::checked_rem)),
    ("max", |it| fold(it, |left, right| Some(left.max(right)))),
    ("min", |it| fold(it, |left, right| Some(left.min(right)))),
];

fn escaped(arguments: &[Value], escape: Func) -> Result {
    Ok(derived(arguments, &printed(&escape(&[plain(arguments, 0)?.into()])?)))
}

fn equals_any(arguments: &[Value]) -> Result<bool> {
    value(arguments, 1)?;
    Ok(arguments[1..].iter().any(|other| are_equal(&arguments[0], other)))
}

/// In Go a map of strings has "" for a key that it lacks.
fn index(arguments: &[Value]) -> Result {
    let mut found = value(arguments, 0)?;
    for key in &arguments[1..] {
        found = match (found, lookup(found, &printed(key))) {
            (_, Some(entry)) => entry,
            (Value::Map(map), None) if map.values().all(|it| matches!(it, Value::String(_))) => {
                return Ok("".into());
            }
            (Value::Map(_) | Value::Nil | Value::NoValue, None) => return Ok(Value::NoValue),
            (Value::Array(items), None) => {
                let item = usize::try_from(integer(key)).ok().and_then(|place| items.get(place));
                item.map_or_else(|| fail(format!("index out of range: {key}")), Ok)?
            }
            _ => return funcs::index(arguments),
        };
    }
    Ok(found.clone())
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil | Value::NoValue => "invalid",
        Value::Bool(_) => "bool",
        Value::Number(_) => "float64",
        Value::String(_) => "string",
        Value::Array(_) => "slice",
        Value::Map(map) if !map.contains_key(STRUCT) => "map",
        Value::Map(_) | Value::Object(_) => "struct",
        Value::Function(_) => "func",
    }
}

fn fold(arguments: &[Value], step: fn(i64, i64) -> Option<i64>) -> Result {
    let first = number(arguments, 0)?;
    let result = arguments[1..].iter().map(integer).try_fold(first, step);
    result.map_or_else(|| fail("an overflow, or a division by zero"), |result| Ok(result.into()))
}

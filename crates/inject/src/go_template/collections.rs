//! Sprig's functions for lists, maps and JSON. `set`, `unset` and `merge` are not among them: they
//! change a map in place, and here a function gets only a copy.

use std::collections::{HashMap, HashSet};

use gtmpl_ng::Value;

use super::arguments::{
    Functions, Result, afford, are_equal, is_empty, list, lookup, map, number, plain, printed,
    text, value,
};
use super::data::{from_json, to_json};
use super::masking::{for_json, mask, unmask};

pub(super) const FUNCTIONS: Functions = &[
    ("list", |it| Ok(Value::Array(it.to_vec()))),
    ("append", |it| Ok(Value::Array([list(it, 0)?, std::slice::from_ref(value(it, 1)?)].concat()))),
    ("prepend", |it| {
        Ok(Value::Array([std::slice::from_ref(value(it, 1)?), list(it, 0)?].concat()))
    }),
    ("concat", |it| {
        let lists = (0..it.len()).map(|place| list(it, place)).collect::<Result<Vec<_>>>()?;
        Ok(Value::Array(lists.concat()))
    }),
    ("first", |it| Ok(list(it, 0)?.first().cloned().unwrap_or(Value::Nil))),
    ("last", |it| Ok(list(it, 0)?.last().cloned().unwrap_or(Value::Nil))),
    ("rest", |it| Ok(Value::Array(list(it, 0)?.iter().skip(1).cloned().collect()))),
    ("reverse", |it| Ok(Value::Array(list(it, 0)?.iter().rev().cloned().collect()))),
    ("has", |it| Ok(list(it, 1)?.iter().any(|item| are_equal(item, &it[0])).into())),
    ("without", |it| kept(it, |item| !it[1..].iter().any(|other| are_equal(item, other)))),
    ("compact", |it| kept(it, |item| !is_empty(item))),
    ("uniq", |it| {
        let mut seen = HashSet::new();
        kept(it, |item| seen.insert(to_json(item, unmask)))
    }),
    ("sortAlpha", |it| Ok(sorted(list(it, 0)?.iter().map(|item| printed(item).into_owned())))),
    ("until", |it| {
        let count = afford(number(it, 0)?.max(0) as usize, size_of::<Value>())?;
        Ok(Value::Array((0..count).map(Value::from).collect()))
    }),
    ("dict", |it| Ok(dictionary(it))),
    ("get", |it| Ok(lookup(value(it, 0)?, &text(it, 1)?).cloned().unwrap_or_else(|| "".into()))),
    ("hasKey", has_key),
    ("keys", |it| Ok(sorted(merged(it)?.into_keys()))),
    ("pick", |it| with_keys(it, true)),
    ("dig", |it| {
        value(it, 2)?;
        let (keys, [default, whole]) =
            (&it[..it.len() - 2], [&it[it.len() - 2], &it[it.len() - 1]]);
        let found = keys.iter().try_fold(whole, |within, key| lookup(within, &printed(key)));
        Ok(found.unwrap_or(default).clone())
    }),
    ("deepCopy", |it| value(it, 0).cloned()),
    ("toJson", json_text),
    ("toRawJson", json_text),
    ("mustToJson", json_text),
    ("toPrettyJson", |it| Ok(format!("{:#}", to_json(value(it, 0)?, for_json)).into())),
    ("fromJson", |it| Ok(parse_json(it)?.unwrap_or(Value::Nil))),
];

pub(super) fn has_key(arguments: &[Value]) -> Result {
    Ok(lookup(value(arguments, 0)?, &text(arguments, 1)?).is_some().into())
}

pub(super) fn dictionary(arguments: &[Value]) -> Value {
    let entry = |pair: &[Value]| {
        (printed(&pair[0]).into_owned(), pair.get(1).cloned().unwrap_or_else(|| "".into()))
    };
    Value::Map(arguments.chunks(2).map(entry).collect())
}

/// The first argument with only, or without, the keys that follow it.
pub(super) fn with_keys(arguments: &[Value], only: bool) -> Result {
    let mut entries = map(value(arguments, 0)?)?.into_owned();
    let named = HashSet::<String>::from_iter(
        arguments[1..].iter().map(|key| unmask(&printed(key)).into_owned()),
    );
    entries.retain(|key, _| named.contains(&*unmask(key)) == only);
    Ok(Value::Map(entries))
}

/// Later maps win.
pub(super) fn merged(arguments: &[Value]) -> Result<HashMap<String, Value>> {
    let mut all = HashMap::new();
    for argument in arguments {
        all.extend(map(argument)?.into_owned());
    }
    Ok(all)
}

pub(super) fn json_text(arguments: &[Value]) -> Result {
    Ok(to_json(value(arguments, 0)?, for_json).to_string().into())
}

/// Its strings are masked whatever the argument was, since an escape can stand for any character.
pub(super) fn parse_json(arguments: &[Value]) -> Result<Option<Value>> {
    Ok(serde_json::from_str(&plain(arguments, 0)?).ok().map(|json| from_json(&json, mask)))
}

fn kept(arguments: &[Value], mut keeps: impl FnMut(&Value) -> bool) -> Result {
    Ok(Value::Array(list(arguments, 0)?.iter().filter(|item| keeps(item)).cloned().collect()))
}

fn sorted(words: impl Iterator<Item = String>) -> Value {
    let mut words = Vec::from_iter(words);
    words.sort_by_cached_key(|word| unmask(word).into_owned());
    words.into()
}

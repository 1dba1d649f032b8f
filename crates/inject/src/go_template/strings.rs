//! Sprig's functions for text.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use gtmpl_ng::Value;

use super::arguments::{
    Functions, Result, afford, derived, fail, list, number, pattern, plain, printed, text, value,
};
use super::masking::{for_json, mask};

pub(super) const FUNCTIONS: Functions = &[
    ("toString", |it| Ok(value(it, 0)?.to_string().into())),
    ("lower", |it| Ok(text(it, 0)?.to_lowercase().into())),
    ("upper", |it| Ok(text(it, 0)?.to_uppercase().into())),
    ("title", title),
    ("quote", |it| Ok(spaced(it, |word| serde_json::Value::from(for_json(&word)).to_string()))),
    ("squote", |it| Ok(spaced(it, |word| format!("'{word}'")))),
    ("cat", |it| Ok(spaced(it, |word| word.into_owned()))),
    ("nindent", |it| indented(it, true)),
    ("repeat", |it| {
        let word = text(it, 1)?;
        Ok(word.repeat(afford(number(it, 0)?.max(0) as usize, word.len())?).into())
    }),
    ("nospace", |it| Ok(derived(it, &plain(it, 0)?.replace(char::is_whitespace, "")))),
    ("hasPrefix", |it| Ok(plain(it, 1)?.starts_with(&plain(it, 0)?).into())),
    ("hasSuffix", |it| Ok(plain(it, 1)?.ends_with(&plain(it, 0)?).into())),
    ("trim", |it| match text(it, 0)? {
        // In a block of YAML, a masked space is the end of a value.
        block if block.contains('\n') => Ok(block.trim().into()),
        _ => part(it, 0, |whole, _| whole.trim()),
    }),
    ("trimAll", |it| {
        part(it, 1, |whole, set| whole.trim_matches(|found: char| set.contains(found)))
    }),
    ("trimPrefix", |it| part(it, 1, |whole, start| whole.strip_prefix(start).unwrap_or(whole))),
    ("trimSuffix", |it| part(it, 1, |whole, end| whole.strip_suffix(end).unwrap_or(whole))),
    ("base", |it| {
        part(it, 0, |path, _| path.trim_end_matches('/').rsplit('/').next().unwrap_or(path))
    }),
    ("dir", |it| {
        let path = text(it, 0)?;
        Ok(path.rfind('/').map_or(".", |slash| &path[..slash.max(1)]).into())
    }),
    ("trunc", |it| match (number(it, 0)?, text(it, 1)?) {
        (count @ 0.., whole) => Ok(characters(&whole, 0, count)),
        (count, whole) => {
            Ok(characters(&whole, count.saturating_add(whole.chars().count() as i64), -1))
        }
    }),
    ("substr", |it| Ok(characters(&text(it, 2)?, number(it, 0)?, number(it, 1)?))),
    ("replace", |it| {
        let (old, new, whole) = (plain(it, 0)?, plain(it, 1)?, plain(it, 2)?);
        afford(whole.matches(&old).count(), new.len())?;
        Ok(derived(it, &whole.replace(&old, &new)))
    }),
    ("splitList", |it| split(it).map(Value::Array)),
    ("split", |it| {
        let numbered = split(it)?.into_iter().enumerate();
        Ok(Value::Map(numbered.map(|(place, piece)| (format!("_{place}"), piece)).collect()))
    }),
    ("join", |it| {
        let Ok(items) = list(it, 1) else { return Ok(text(it, 1)?.into()) };
        let separator = text(it, 0)?;
        afford(items.len(), separator.len())?;
        Ok(Vec::from_iter(items.iter().map(printed)).join(&*separator).into())
    }),
    ("b64enc", |it| Ok(BASE64_STANDARD.encode(plain(it, 0)?).into())),
    ("b64dec", |it| {
        let bytes = BASE64_STANDARD.decode(plain(it, 0)?).or_else(fail)?;
        Ok(mask(&String::from_utf8_lossy(&bytes)).into())
    }),
    ("sha256sum", |it| {
        let sum = digest(&SHA256, plain(it, 0)?.as_bytes());
        Ok(String::from_iter(sum.as_ref().iter().map(|byte| format!("{byte:02x}"))).into())
    }),
    ("regexMatch", |it| Ok(pattern(&plain(it, 0)?)?.is_match(plain(it, 1)?.as_bytes()).into())),
    ("regexFind", |it| {
        let whole = plain(it, 1)?;
        let found = pattern(&plain(it, 0)?)?.find(whole.as_bytes());
        Ok(derived(it, &String::from_utf8_lossy(found.map_or(&[], |found| found.as_bytes()))))
    }),
    ("regexReplaceAll", |it| {
        let (pattern, whole, new) = (pattern(&plain(it, 0)?)?, plain(it, 1)?, plain(it, 2)?);
        afford(pattern.find_iter(whole.as_bytes()).count(), new.len())?;
        afford(new.matches('$').count(), whole.len())?;
        Ok(derived(
            it,
            &String::from_utf8_lossy(&pattern.replace_all(whole.as_bytes(), new.as_bytes())),
        ))
    }),
];

/// Pads every line but the first, or with `on_new_line` every one.
pub(super) fn indented(arguments: &[Value], on_new_line: bool) -> Result {
    let (width, lines) = (number(arguments, 0)?.max(0) as usize, text(arguments, 1)?);
    let line_break = "\n".to_owned() + &" ".repeat(afford(width, lines.lines().count() + 1)?);
    let start = if on_new_line { line_break.as_str() } else { "" };
    Ok(format!("{start}{}", lines.replace('\n', &line_break)).into())
}

fn spaced(arguments: &[Value], write: fn(Cow<'_, str>) -> String) -> Value {
    let given = arguments.iter().filter(|given| !matches!(given, Value::Nil | Value::NoValue));
    Vec::from_iter(given.map(|given| write(printed(given)))).join(" ").into()
}

fn title(arguments: &[Value]) -> Result {
    let plain = plain(arguments, 0)?;
    let before = [' '].into_iter().chain(plain.chars());
    let cased = plain.chars().zip(before).map(|(character, before)| {
        if before.is_alphanumeric() || before == '_' {
            character
        } else {
            character.to_ascii_uppercase()
        }
    });
    Ok(derived(arguments, &String::from_iter(cased)))
}

/// The part of the argument at `place` that `choose` picks, given the first argument too. Each
/// character stays as masked as it was, so this can be used on the output of `toYaml`.
fn part(arguments: &[Value], place: usize, choose: for<'a> fn(&'a str, &str) -> &'a str) -> Result {
    let whole = plain(arguments, place)?;
    let chosen = choose(&whole, &plain(arguments, 0)?);
    let start = whole[..chosen.as_ptr().addr() - whole.as_ptr().addr()].chars().count();
    let end = start + chosen.chars().count();
    Ok(characters(&text(arguments, place)?, start as i64, end as i64))
}

/// A negative `end` is the end of the text.
fn characters(whole: &str, start: i64, end: i64) -> Value {
    let end = usize::try_from(end).unwrap_or(usize::MAX);
    String::from_iter(whole.chars().take(end).skip(start.max(0) as usize)).into()
}

fn split(arguments: &[Value]) -> Result<Vec<Value>> {
    let (separator, whole) = (plain(arguments, 0)?, plain(arguments, 1)?);
    let is_masked = whole != text(arguments, 1)?;
    let piece = |piece: &str| if is_masked { mask(piece).into() } else { piece.into() };
    Ok(whole.split(&separator).map(piece).collect())
}

//! Keeping a pod's text from being read as YAML.
//!
//! A template pastes annotations into its output, where a quote or a line break would start a new
//! field. So each character that means something to YAML is swapped for one of Unicode's
//! noncharacters on the way in, and swapped back once the output has been parsed.

use std::borrow::Cow;

use serde_json::Value;

/// `$` starts the directives of the merge.
const MEANINGFUL: [char; 29] = [
    '\n', '\r', '\t', '"', '\\', '\'', ' ', '#', ':', ',', '[', ']', '{', '}', '&', '*', '!', '|',
    '>', '<', '%', '@', '`', '?', '$', '\u{85}', '\u{2028}', '\u{2029}', '\u{feff}',
];
/// The first ones above.
const ESCAPED_IN_JSON: usize = 5;
const FIRST_MASK: u32 = 0xfdd0;

fn mask_of(character: char) -> Option<char> {
    if character.is_ascii_alphanumeric() || matches!(character, '-' | '.' | '/') {
        return None;
    }
    let place = MEANINGFUL.iter().position(|meaningful| *meaningful == character)?;
    char::from_u32(FIRST_MASK + place as u32)
}

fn behind(mask: char, among: &[char]) -> Option<char> {
    among.get(u32::from(mask).checked_sub(FIRST_MASK)? as usize).copied()
}

fn swap(text: &str, other: impl Fn(char) -> Option<char>) -> Cow<'_, str> {
    match text.chars().any(|character| other(character).is_some()) {
        true => text.chars().map(|character| other(character).unwrap_or(character)).collect(),
        false => text.into(),
    }
}

pub(super) fn mask(text: &str) -> Cow<'_, str> {
    swap(text, mask_of)
}

pub(super) fn unmask(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { swap(text, |mask| behind(mask, &MEANINGFUL)) }
}

/// Uncovers only what JSON is about to escape.
pub(super) fn for_json(text: &str) -> Cow<'_, str> {
    swap(text, |mask| behind(mask, &MEANINGFUL[..ESCAPED_IN_JSON]))
}

pub(super) fn is_masked(text: &str) -> bool {
    matches!(unmask(text), Cow::Owned(_))
}

pub(super) fn unmask_all(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(plain) = unmask(text) {
                *text = plain;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(unmask_all),
        Value::Object(map) => {
            map.values_mut().for_each(unmask_all);
            for masked in Vec::from_iter(map.keys().filter(|key| is_masked(key)).cloned()) {
                let (key, value) = (unmask(&masked), map.remove(&masked));
                map.extend(
                    value.filter(|_| !key.starts_with('$')).map(|it| (key.into_owned(), it)),
                );
            }
        }
        _ => {}
    }
}

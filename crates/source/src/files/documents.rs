//! Cutting a file into documents, so that a broken one does not cost the others.

use std::borrow::Cow;

use mizzen_api::yaml::{self, SyntaxError};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::lists;

/// A stretch of text that holds one value.
pub(super) struct Document<'a> {
    pub(super) text: Cow<'a, str>,
    /// The byte of the file that `text` starts at.
    pub(super) start: usize,
    /// The line of the file that `text` starts on, counted from one.
    pub(super) line: usize,
    /// Whether it is known to be JSON, which parses many times faster than YAML.
    pub(super) is_json: bool,
    /// Whether it follows another object with no `---` between them.
    pub(super) lacks_separator: bool,
}

impl Document<'_> {
    pub(super) fn parse(&self) -> Result<Value, SyntaxError> {
        let parse = if self.is_json { yaml::parse_json } else { yaml::parse };
        let mut value = parse(&self.text)?;
        make_whole_numbers_integers(&mut value);
        Ok(value)
    }

    /// The first line that is not blank, a comment or a separator.
    pub(super) fn content_line(&self) -> usize {
        let is_content = |line: &str| {
            !matches!(line.trim_start().as_bytes(), [] | [b'#', ..] | [b'-', b'-', b'-', ..])
        };
        self.line + self.text.lines().position(is_content).unwrap_or(0)
    }
}

/// Helm writes a million as `1e+06`, and kubectl sends that as an integer.
fn make_whole_numbers_integers(value: &mut Value) {
    const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Object(map) => map.values_mut().for_each(make_whole_numbers_integers),
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() <= LARGEST_EXACT;
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

pub(super) const NOT_TEXT: &str = "not UTF-8, or UTF-16 with a byte order mark";

/// The text of a file, and whether some of it was not text.
pub(super) fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (mut text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // YAML also takes a lone carriage return for the end of a line.
    if text.contains('\r') && !text.contains('\n') {
        text = text.replace('\r', "\n").into();
    }
    // Files that were joined have a byte order mark each.
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n").into();
    }
    (text, is_malformed)
}

/// Gives `visit` the items of a list of either sort, or else the value itself.
pub(super) fn for_each_item(mut value: Value, visit: &mut impl FnMut(Value)) {
    if let Value::Array(items) = value {
        return items.into_iter().for_each(|item| for_each_item(item, visit));
    }
    let (version, kind) = (value["apiVersion"].clone(), value["kind"].clone());
    let item_kind = kind.as_str().and_then(|kind| kind.strip_suffix("List"));
    let Some((item_kind, items)) =
        item_kind.zip(value.get_mut("items").and_then(Value::as_array_mut))
    else {
        return visit(value);
    };
    for mut item in items.drain(..) {
        // The API server leaves the kind out of the items of a typed list.
        if item.is_object() && item["kind"].is_null() && !item_kind.is_empty() {
            (item["kind"], item["apiVersion"]) = (item_kind.into(), version.clone());
        }
        for_each_item(item, visit);
    }
}

pub(super) fn split(text: &str) -> Vec<Document<'_>> {
    split_json(text).unwrap_or_else(|| split_yaml(text))
}

/// The same, but the items of a YAML `List` are documents of their own where they can be.
pub(super) fn split_with_lists(text: &str) -> Vec<Document<'_>> {
    split(text).into_iter().flat_map(|it| lists::items(&it).unwrap_or_else(|| vec![it])).collect()
}

/// A file of JSON values one after another, as kubectl accepts. The items of a `List` are documents
/// of their own, so that a dump of a whole cluster is never one value in memory.
fn split_json(text: &str) -> Option<Vec<Document<'_>>> {
    #[derive(Deserialize)]
    struct List<'a> {
        kind: &'a str,
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }

    fn next<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        Some((values.next()?.ok()?, &text[values.byte_offset()..]))
    }

    let (mut values, mut rest) = (Vec::new(), text);
    while !rest.trim_start_matches([' ', '\t', '\r', '\n']).is_empty() {
        let list = next::<List>(rest).filter(|(list, _)| list.kind == "List");
        let list = list.map(|(list, after)| (list.items, after));
        let (items, after) = list.or_else(|| next(rest).map(|(one, after)| (vec![one], after)))?;
        values.extend(items);
        rest = after;
    }
    let (mut counted, mut line) = (0, 1);
    let locate = |value: &'_ RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let text = text[start..start + value.get().len()].into();
        Document { text, start, line, is_json: true, lacks_separator: false }
    };
    Some(values.into_iter().map(locate).collect())
}

/// YAML forbids a marker at the start of a line anywhere but between documents.
fn split_yaml(text: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let from = |start, line, lacks_separator| Document {
        text: text[start..].into(),
        start,
        line,
        is_json: false,
        lacks_separator,
    };
    let mut current = from(0, 1, false);
    let (mut length, mut has_directive, mut keys_seen) = (0, false, [false; 2]);
    let mut has_ended = false;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        let follows_end = std::mem::replace(&mut has_ended, line.trim_end() == "...");
        // A directive belongs with the document after it.
        let is_separator = (is_marker || line.starts_with("%YAML"))
            && !std::mem::replace(&mut has_directive, !is_marker);
        // Read as one document, two objects would silently become the later one.
        let key = ["apiVersion:", "kind:"].iter().position(|key| line.starts_with(key));
        let lacks_separator = !follows_end && key.is_some_and(|key| keys_seen[key]);
        if is_separator || follows_end || lacks_separator {
            documents.push(Document { text: text[current.start..length].into(), ..current });
            current = from(length, index + 1, lacks_separator);
            keys_seen = [false; 2];
        }
        if let Some(key) = key {
            keys_seen[key] = true;
        }
        length += line.len();
    }
    documents.push(current);
    documents
}

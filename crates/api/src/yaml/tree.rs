//! The parser's events as a value, without the cost of going through serde.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, Tag};

use super::SyntaxError;

const NO_KEY: &str = "a key must be a string";
const MOST_DEPTH: usize = 64;
/// What the anchors and aliases of a document may copy.
const MOST_COPIED: Size = Size { nodes: 1_000_000, bytes: 64 << 20 };

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) nodes: usize,
    /// Of scalars.
    pub(super) bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// With aliases expanded.
    pub(super) most: Size,
    /// Whether of a key that is written twice the first value counts, and not the last.
    pub(super) keeps_first: bool,
}

struct Anchored {
    value: Value,
    size: Size,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    rules: Rules,
    anchors: HashMap<usize, Anchored>,
    size: Size,
    copied: Size,
    /// The greatest depth within the node that is being read.
    deepest: usize,
    /// That of the last event.
    line: usize,
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub(super) fn read(text: &str, rules: Rules) -> Result<Value> {
    let options = granit_parser::options! { emit_comments: false };
    let parser = Parser::new_from_str_with_options(text, options);
    let (anchors, size, copied) = Default::default();
    let mut builder = Builder { parser, rules, anchors, size, copied, deepest: 0, line: 1 };
    let mut found = Value::Null;
    loop {
        match builder.next()? {
            Event::StreamEnd { .. } => return Ok(found),
            Event::DocumentStart { .. } => {
                let (line, first) = (builder.line, builder.next()?);
                match builder.node(first, 0)? {
                    // A spare `---` makes an empty document.
                    Value::Null => {}
                    value if found.is_null() => found = value,
                    _ => {
                        let message = "expected one document, not several".into();
                        return Err(SyntaxError { line: Some(line), message });
                    }
                }
            }
            _ => {}
        }
    }
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                Err(SyntaxError { line: Some(error.marker().line()), message: error.info() })
            }
            None => Err(self.error("the document ends too soon")),
        }
    }

    fn error(&self, message: &str) -> SyntaxError {
        SyntaxError { line: Some(self.line), message: message.into() }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value> {
        let (before, outer) = (self.size, std::mem::replace(&mut self.deepest, depth));
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.grow(Size { nodes: 1, bytes: value.len() }, depth)?;
                let value = scalar(value.into_owned(), style, tag.as_deref());
                (value.map_err(|message| self.error(&message))?, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
            Event::Alias { anchor_id, .. } => {
                let known = self.anchors.get(&anchor_id).map(|it| (it.size, it.height));
                let (size, height) =
                    known.ok_or_else(|| self.error("an alias is inside its own anchor"))?;
                self.grow(size, depth + height)?;
                self.copy(size)?;
                (self.anchors[&anchor_id].value.clone(), 0)
            }
            _ => return Err(self.error("expected a value")),
        };
        if anchor != 0 {
            let size = Size {
                nodes: self.size.nodes - before.nodes,
                bytes: self.size.bytes - before.bytes,
            };
            self.copy(size)?;
            self.anchors.insert(
                anchor,
                Anchored { value: value.clone(), size, height: self.deepest - depth },
            );
        }
        self.deepest = self.deepest.max(outer);
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        self.grow(Size { nodes: 1, bytes: 0 }, depth)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        self.grow(Size { nodes: 1, bytes: 0 }, depth)?;
        let mut map = Map::new();
        let mut merged = Map::new();
        loop {
            let (key, is_merge) = match self.next()? {
                Event::MappingEnd { .. } => break,
                // A key is text, whatever it looks like.
                Event::Scalar { value, style, anchor_id: 0, tag, .. } => {
                    if style.is_plain()
                        && (matches!(&*value, "" | "~") || value.eq_ignore_ascii_case("null"))
                    {
                        return Err(self.error(NO_KEY));
                    }
                    self.grow(Size { nodes: 1, bytes: value.len() }, depth)?;
                    let is_merge = value == "<<"
                        && style.is_plain()
                        && tag.is_none_or(|it| it.suffix() == "merge");
                    (value.into_owned(), is_merge)
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                    return Err(self.error(NO_KEY));
                }
                event => match self.node(event, depth)? {
                    Value::String(key) => (key, false),
                    Value::Null | Value::Array(_) | Value::Object(_) => {
                        return Err(self.error(NO_KEY));
                    }
                    key => (key.to_string(), false),
                },
            };
            let event = self.next()?;
            let value = self.node(event, depth)?;
            if is_merge {
                self.merge(&mut merged, value)?;
            } else if !(self.rules.keeps_first && map.contains_key(&key)) {
                map.insert(key, value);
            }
        }
        merged.into_iter().for_each(|(key, value)| _ = map.entry(key).or_insert(value));
        Ok(map.into())
    }

    fn merge(&self, merged: &mut Map<String, Value>, from: Value) -> Result<()> {
        match from {
            Value::Object(map) => {
                map.into_iter().for_each(|(key, it)| _ = merged.entry(key).or_insert(it))
            }
            Value::Array(maps) => maps.into_iter().try_for_each(|map| self.merge(merged, map))?,
            Value::Null => {}
            _ => return Err(self.error("<< takes a map or a list of maps")),
        }
        Ok(())
    }

    fn grow(&mut self, by: Size, depth: usize) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        match (depth > MOST_DEPTH, self.size.add(by, self.rules.most)) {
            (true, _) => Err(self.error("it is nested too deeply")),
            (_, false) => Err(self.error("the document is too large")),
            _ => Ok(()),
        }
    }

    fn copy(&mut self, size: Size) -> Result<()> {
        self.copied
            .add(size, MOST_COPIED)
            .then_some(())
            .ok_or_else(|| self.error("its aliases expand to too much"))
    }
}

impl Size {
    /// Whether the sum is within `most`.
    fn add(&mut self, other: Self, most: Self) -> bool {
        *self = Self { nodes: self.nodes + other.nodes, bytes: self.bytes + other.bytes };
        self.nodes <= most.nodes && self.bytes <= most.bytes
    }
}

/// The common forms are settled here, and serde-saphyr has the say on the rest.
fn scalar(
    text: String,
    style: ScalarStyle,
    tag: Option<&Tag>,
) -> std::result::Result<Value, String> {
    let is_plain = style.is_plain();
    let written = match tag {
        None if !is_plain || !may_be_typed(&text) => return Ok(text.into()),
        None => match text.as_str() {
            "" => return Ok(Value::Null),
            "true" | "false" => return Ok((text == "true").into()),
            _ => match text.parse::<u64>() {
                Ok(number) if number == 0 || !text.starts_with(['0', '+']) => {
                    return Ok(number.into());
                }
                _ => text,
            },
        },
        Some(tag) => {
            let quoted =
                if is_plain && may_be_typed(&text) { text } else { Value::from(text).to_string() };
            match tag.core_suffix() {
                Some(name) => format!("!!{name} {quoted}"),
                None => format!("{}{} {quoted}", tag.original_handle(), tag.suffix()),
            }
        }
    };
    serde_saphyr::from_str_with_options(&written, super::options())
        .map_err(|error| SyntaxError::new(None, &error).message)
}

/// Whether a plain scalar could be a null, a boolean or a number.
fn may_be_typed(text: &str) -> bool {
    const WORDS: [&str; 12] =
        ["", "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off", ".nan"];
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_numeric = unsigned
        .starts_with(|first: char| first.is_ascii_digit() || first == '.' || first == '_')
        && unsigned.bytes().all(|byte| byte.is_ascii_hexdigit() || b"xXoO_.+-".contains(&byte))
        && unsigned.bytes().filter(|&byte| byte == b'.').count() < 2;
    is_numeric
        || unsigned.eq_ignore_ascii_case(".inf")
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::yaml::{options, parse_keeping_nulls};

    #[test]
    fn values_and_failures_are_those_of_serde_saphyr() {
        let scalars = "0 007 08 +1 -1 1_000 0x1F 0o7 0b11 1e3 1. -.5 . + ... 1.2.3 1:30 .inf -.nan nan 1e999 \
                       18446744073709551616 True y Off NULL ~ 2001-01-01 5f3a -a aGk= '1' \"true\" <<";
        let tags = ["", "!!str ", "!!int ", "!!float ", "!!bool ", "!!binary ", "!own "];
        let simple =
            tags.iter().flat_map(|tag| scalars.split(' ').map(move |it| format!("a: {tag}{it}")));
        let others = [
            "",
            "\u{feff}a: 1\n...\n",
            "a: 1\n---\nb: 2",
            ": 1",
            "? [a]\n: b",
            "1: a\ny: b\n1: c",
            "a: &a [*a]",
            "a: &k 1\n*k : 2",
            "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b]}",
            "<<: 1",
            "'<<': {a: 1}",
        ];
        let nested = [64, 65].map(|depth| "[".repeat(depth) + &"]".repeat(depth));
        for text in simple.chain(others.map(String::from)).chain(nested) {
            let expected = serde_saphyr::from_str_with_options::<Value>(&text, options());
            assert_eq!(parse_keeping_nulls(&text).ok(), expected.ok(), "{text}");
        }
    }
}

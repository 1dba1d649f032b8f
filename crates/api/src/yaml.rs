//! One YAML or JSON document, read as kubectl reads it.

mod tree;

use std::fmt;

use serde::de::{self, DeserializeSeed};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use self::tree::{Rules, Size};

/// Enough for a `kubectl get -o yaml` list of 100,000 pods. Aliases have much lower limits.
const MAX_NODES: usize = 100_000_000;
const MAX_BYTES: usize = 1 << 30;
const RULES: Rules =
    Rules { most: Size { nodes: MAX_NODES, bytes: MAX_BYTES }, keeps_first: false };

#[derive(Debug)]
pub struct SyntaxError {
    /// Counted from one, within the document.
    pub line: Option<usize>,
    pub message: String,
}

impl SyntaxError {
    /// The parser's own position is left out, since it counts from the document and not the file.
    fn new(line: Option<usize>, error: &dyn fmt::Display) -> Self {
        let message = error.to_string();
        Self {
            line,
            message: message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause)
                .to_owned(),
        }
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "line {line}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
        },
    }
}

/// Parses a document. Keys whose value is null are dropped, as the API server drops them.
pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    parse_with(text, RULES)
}

/// The same, for text from a pod's author, whose aliases must not expand to much.
pub fn parse_small(text: &str) -> Result<Value, SyntaxError> {
    parse_with(text, Rules { most: Size { nodes: 50_000, bytes: 1 << 20 }, ..RULES })
}

/// As [`parse`], but of a key that is written twice the first value counts, and not the last.
pub fn parse_keeping_first(text: &str) -> Result<Value, SyntaxError> {
    parse_with(text, Rules { keeps_first: true, ..RULES })
}

/// For a patch, in which a null removes a key.
pub fn parse_keeping_nulls(text: &str) -> Result<Value, SyntaxError> {
    tree::read(text, RULES)
}

fn parse_with(text: &str, rules: Rules) -> Result<Value, SyntaxError> {
    let mut value = tree::read(text, rules)?;
    drop_nulls(&mut value);
    Ok(value)
}

/// As [`parse`], for a document that is known to be JSON.
pub fn parse_json(text: &str) -> Result<Value, SyntaxError> {
    let mut value =
        serde_json::from_str(text).map_err(|error| SyntaxError::new(Some(error.line()), &error))?;
    drop_nulls(&mut value);
    Ok(value)
}

/// Removes every key whose value is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The key that [`parse_fragment`] adds to each map that the error cut short.
pub const CUT_SHORT: &str = "(cut short)";

/// The maps, lists and strings of a broken document that come before its error.
pub fn parse_fragment(text: &str) -> Value {
    let mut fragment = Value::Null;
    let options = options();
    drop(serde_saphyr::with_deserializer_from_str_with_options(text, options, |deserializer| {
        Fragment(&mut fragment).deserialize(deserializer)
    }));
    fragment
}

/// Builds a value in place, so that what was read outlives an error.
struct Fragment<'a>(&'a mut Value);

impl<'de> DeserializeSeed<'de> for Fragment<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! skip {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> de::Visitor<'de> for Fragment<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    skip!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_unit(),
        visit_none()
    );

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        // Bad indentation folds the next line into a value. No name or label has a space in it.
        if !text.contains(char::is_whitespace) {
            *self.0 = text.into();
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        let mut items = Vec::new();
        let outcome = loop {
            let mut item = Value::Null;
            let next = sequence.next_element_seed(Fragment(&mut item));
            items.extend((!item.is_null()).then_some(item));
            if !matches!(next, Ok(Some(()))) {
                break next.map(drop);
            }
        };
        *self.0 = items.into();
        outcome
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.0[CUT_SHORT] = true.into();
        let mut next = map.next_key::<String>()?;
        while let Some(key) = next {
            self.0[&key] = Value::Null;
            map.next_value_seed(Fragment(&mut self.0[&key]))?;
            next = map.next_key().inspect_err(|_| {
                // A string that ends at the error may be only the start of what was meant.
                if self.0[&key].is_string() {
                    self.0[&key] = Value::Null;
                }
            })?;
        }
        self.0.as_object_mut().and_then(|map| map.remove(CUT_SHORT));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Parse = fn(&str) -> Result<Value, SyntaxError>;

    fn refusal(parse: Parse, text: &str) -> Option<String> {
        parse(text).err().map(|error| error.message)
    }

    /// A list that holds `value` so many times, all but the first by an alias.
    fn copies(value: &str, count: usize) -> String {
        format!("- &a {value}\n{}", "- *a\n".repeat(count - 1))
    }

    fn thousand_values() -> String {
        format!("[{}]", ["1"; 999].join(", "))
    }

    #[test]
    fn nesting_is_64_deep_in_yaml_and_127_in_json() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(refusal(parse, &nested(64)), None);
        assert_eq!(refusal(parse, &nested(65)).unwrap(), "it is nested too deeply");
        assert_eq!(refusal(parse_json, &nested(127)), None);
        assert_eq!(refusal(parse_json, &nested(128)).unwrap(), "recursion limit exceeded");
    }

    #[test]
    fn aliases_copy_a_million_values_or_64_mebibytes() {
        for (value, most) in [(thousand_values(), 1000), ("x".repeat(64 << 10), 1024)] {
            assert_eq!(refusal(parse, &copies(&value, most)), None);
            let over = refusal(parse, &copies(&value, most + 1));
            assert_eq!(over.unwrap(), "its aliases expand to too much");
        }
    }

    #[test]
    fn a_small_document_expands_to_50_000_values_or_one_mebibyte() {
        // The list itself is a value too.
        for (value, most) in [(thousand_values(), 49), ("x".repeat(64 << 10), 16)] {
            assert_eq!(refusal(parse_small, &copies(&value, most)), None);
            let over = refusal(parse_small, &copies(&value, most + 1));
            assert_eq!(over.unwrap(), "the document is too large");
        }
    }
}

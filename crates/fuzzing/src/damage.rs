//! Small changes to bytes, text and JSON.

use serde_json::{Value, json};

use crate::choices::Choices;

/// What has a meaning in some name, address, pattern or format.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", "*", "*.", "/", "//", ".", "..", "~", "|", ":", "::", ",", "-", "_", " ", "\t", "\n", "\r",
    "\0", "%", "%%", "[", "]", "{", "}", "{*}", "{**}", "(", ")", "\\", "\"", "'", "$", "#", "=",
    "?", "@", "+", "é", "İ", "😀", "\u{feff}", "0", "-1", "65536", "4294967296", "1e999", "0s",
    "-1s", "1ns", "9999999999999h", "0.0.0.0", "/0", "/33", "::1", "[::]", "unix://", "http://",
    "spiffe://", "%REQ(", ")%", "mesh", "shop", "null", "true",
];
const NUMBERS: [i64; 10] =
    [0, 1, -1, 15_006, 65_535, 65_536, i32::MAX as i64, u32::MAX as i64, i64::MAX, i64::MIN];

impl Choices<'_> {
    pub(crate) fn damage_bytes(&mut self, bytes: &mut Vec<u8>, pieces: &[&str]) {
        let start = match self.below(4) {
            0 => bytes.len(),
            1 => 0,
            _ => self.below(bytes.len() + 1),
        };
        let end = start + self.below(bytes.len() - start + 1);
        let (end, new) = match self.below(8) {
            0..3 => (start, self.pick(pieces).as_bytes().to_vec()),
            3 => (end, self.pick(pieces).as_bytes().to_vec()),
            4 => (end, Vec::new()),
            5 => (start, bytes[start..end].to_vec()),
            6 => (start, self.pick(pieces).repeat(self.below(300)).into()),
            _ => (start, self.bytes().to_vec()),
        };
        bytes.splice(start..end, new);
    }

    pub(crate) fn damaged_text(&mut self, text: &str) -> String {
        let mut bytes = if self.one_in(5) { Vec::new() } else { text.as_bytes().to_vec() };
        for _ in 0..=self.below(2) {
            self.damage_bytes(&mut bytes, PIECES);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Most changes keep a value's type, so that what is damaged can still be read.
    pub(crate) fn damage_json(&mut self, whole: &mut Value) {
        let mut position = self.below(count(whole));
        let Some(value) = nth(whole, &mut position) else { return };
        let keeps_type = !self.one_in(10);
        match value {
            Value::String(text) if keeps_type => *text = self.damaged_text(text),
            Value::Number(_) if keeps_type && self.one_in(6) => {
                *value = json!(self.pick(&[0.5, -0.5, 1e-9, 1e300]));
            }
            Value::Number(_) if keeps_type => *value = json!(self.pick(&NUMBERS)),
            Value::Bool(flag) if keeps_type => *flag = !*flag,
            Value::Array(items) if keeps_type && !items.is_empty() => match self.below(3) {
                0 => items.extend_from_within(..),
                1 => drop(items.remove(self.below(items.len()))),
                _ => items.clear(),
            },
            Value::Object(map) if keeps_type && !map.is_empty() => {
                let key = self.pick(&Vec::from_iter(map.keys().cloned())).clone();
                let moved = map.remove(&key).filter(|_| self.one_in(4));
                map.extend(moved.map(|moved| (self.damaged_text(&key), moved)));
            }
            _ => {
                let others = [json!(null), json!({}), json!([]), json!([{}]), json!(""), json!(0)];
                *value = self.pick(&others).clone();
            }
        }
    }
}

fn count(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    1 + items
        .chain(value.as_object().into_iter().flat_map(|map| map.values()))
        .map(count)
        .sum::<usize>()
}

/// The value itself is the first, and its parts follow.
fn nth<'a>(value: &'a mut Value, position: &mut usize) -> Option<&'a mut Value> {
    let Some(next) = position.checked_sub(1) else { return Some(value) };
    *position = next;
    match value {
        Value::Array(items) => items.iter_mut().find_map(|item| nth(item, position)),
        Value::Object(map) => map.values_mut().find_map(|item| nth(item, position)),
        _ => None,
    }
}

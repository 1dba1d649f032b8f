//! Cutting a file into documents, so that a broken one does not cost the others.

use serde::Deserialize;
use serde_json::value::RawValue;

/// A stretch of text that holds one value.
pub(super) struct Document<'a> {
    pub(super) text: &'a str,
    /// The line of the file that `text` starts on, counted from one.
    pub(super) line: usize,
    /// Whether it is known to be JSON, which parses many times faster than YAML.
    pub(super) is_json: bool,
}

impl Document<'_> {
    /// The first line that is not blank, a comment or a separator.
    pub(super) fn content_line(&self) -> usize {
        let is_content = |line: &str| {
            !matches!(line.trim_start().as_bytes(), [] | [b'#', ..] | [b'-', b'-', b'-', ..])
        };
        self.line + self.text.lines().position(is_content).unwrap_or(0)
    }
}

pub(super) fn split(text: &str) -> Vec<Document<'_>> {
    split_json(text).unwrap_or_else(|| split_yaml(text))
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

    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.ok()?;
        match serde_json::from_str(value.get()) {
            Ok(List { kind: "List", items }) => values.extend(items),
            _ => values.push(value),
        }
    }
    let (mut counted, mut line) = (0, 1);
    let locate = |value: &'_ RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count();
        counted = start;
        Document { text: &text[start..start + value.get().len()], line, is_json: true }
    };
    Some(values.into_iter().map(locate).collect())
}

/// YAML forbids a marker at the start of a line anywhere but between documents.
fn split_yaml(text: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let (mut start, mut start_line, mut offset) = (0, 1, 0);
    let mut has_directive = false;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        // A directive belongs with the document after it.
        if (is_marker || line.starts_with("%YAML"))
            && !std::mem::replace(&mut has_directive, !is_marker)
        {
            documents.push(Document {
                text: &text[start..offset],
                line: start_line,
                is_json: false,
            });
            (start, start_line) = (offset, index + 1);
        }
        offset += line.len();
    }
    documents.push(Document { text: &text[start..], line: start_line, is_json: false });
    documents
}

//! The file and line of an object or of one of its fields. Nothing is worked out until it is asked for.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use mizzen_api::{ObjectRef, Position};
use mizzen_collections::Text;

use super::documents::{self, Document};
use super::manifest::Start;
use super::outline::Node;
use super::{FileId, Files, display};

/// In bytes. A longer line is not quoted.
const LONGEST_LINE: usize = 1000;

/// Where an object of any kind is written. Of two for one object, the greater counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub(super) file: FileId,
    pub(super) start: Start,
}

/// The content of a file.
pub(super) struct Source {
    bytes: Vec<u8>,
    index: OnceLock<Index>,
}

struct Index {
    text: String,
    documents: Vec<Entry>,
}

struct Entry {
    bytes: Range<usize>,
    line: usize,
    /// Its text, where that is not a plain stretch of the file.
    edited: Option<String>,
    items: OnceLock<Vec<Node>>,
    may_hold_secret: OnceLock<bool>,
}

impl Files {
    /// Where `field` is written, or else the nearest field above it. An empty one is the object.
    pub fn position(&self, object: &ObjectRef, field: &str) -> Option<Position> {
        let file = self.definers.get(object)?.last()?;
        let (_, start) = self.files.get(file)?.manifest.objects.get(object)?;
        Some(self.position_in(&Origin { file: file.clone(), start: *start }, field))
    }

    /// The same for an object that was [observed](Self::load_observing).
    pub fn position_in(&self, Origin { file, start }: &Origin, field: &str) -> Position {
        let name = display(&file.1);
        let found = self.index(file).and_then(|index| {
            let entry = index.documents.get(start.document)?;
            let item = start.item?;
            let items = entry.items.get_or_init(|| {
                Node::outline(index.text_of(entry)).iter().flat_map(Node::items).cloned().collect()
            });
            let mark = items.get(item)?.find(field);
            let [from, to] =
                [mark.bytes.start, mark.bytes.end].map(|it| entry.bytes.start.saturating_add(it));
            Some(index.quote(name.clone(), entry, entry.line + mark.line - 1, from..to))
        });
        found.unwrap_or_else(|| Position::of_line(name, start.line))
    }

    /// The place that the subject of a diagnostic about a file names: `FILE:LINE`.
    pub fn position_named(&self, subject: &str) -> Option<Position> {
        let (name, line) = subject.rsplit_once(':')?;
        let line: usize = line.parse().ok()?;
        let mut under_each_root = (0..self.roots.len()).map(|root| (root, Path::new(name).into()));
        let file = under_each_root.find(|file| self.files.contains_key(file))?;
        let found = self.index(&file).and_then(|index| {
            let after = index.documents.partition_point(|entry| entry.line <= line);
            let entry = &index.documents[after.checked_sub(1)?];
            let lines = index.text[entry.bytes.start..].split_inclusive('\n');
            let skipped: usize = lines.take(line - entry.line).map(str::len).sum();
            Some(index.quote(name.into(), entry, line, entry.bytes.start + skipped..usize::MAX))
        });
        found.or_else(|| Some(Position::of_line(name.into(), line)))
    }

    fn index(&self, file: &FileId) -> Option<&Index> {
        let source = self.files.get(file)?.source.as_ref()?;
        Some(source.index.get_or_init(|| Index::new(&source.bytes)))
    }
}

impl Source {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, index: OnceLock::new() }
    }
}

impl Index {
    fn new(bytes: &[u8]) -> Self {
        let text = documents::decode(bytes).0.into_owned();
        let entry = |Document { text, start, line, .. }: Document<'_>| Entry {
            bytes: start..start + text.len(),
            line,
            edited: matches!(text, std::borrow::Cow::Owned(_)).then(|| text.into_owned()),
            items: OnceLock::new(),
            may_hold_secret: OnceLock::new(),
        };
        let documents = documents::split_with_lists(&text).into_iter().map(entry).collect();
        Self { text, documents }
    }

    fn text_of<'a>(&'a self, entry: &'a Entry) -> &'a str {
        entry.edited.as_deref().unwrap_or(&self.text[entry.bytes.clone()])
    }

    fn quote(&self, file: Text, entry: &Entry, line: usize, bytes: Range<usize>) -> Position {
        let quoted = self.text.split_at_checked(bytes.start).and_then(|(before, after)| {
            let before = &before[before.len() - line_length(before.bytes().rev())?..];
            let after = after[..line_length(after.bytes())?].trim_end();
            let text = format!("{before}{after}");
            let meant = after.get(..bytes.len()).unwrap_or(after);
            let is_secret =
                *entry.may_hold_secret.get_or_init(|| may_hold_secret(self.text_of(entry)));
            (!is_secret && !may_hold_secret(&text)).then(|| Position {
                file: file.clone(),
                line,
                column: before.chars().count() + 1,
                width: meant.chars().count(),
                text,
            })
        });
        quoted.unwrap_or_else(|| Position::of_line(file, line))
    }
}

fn line_length(bytes: impl Iterator<Item = u8>) -> Option<usize> {
    let length = bytes.take(LONGEST_LINE).take_while(|&byte| byte != b'\n').count();
    (length < LONGEST_LINE).then_some(length)
}

/// It goes by words, since the text may not parse. Quoted lines end up in the logs of CI.
fn may_hold_secret(text: &str) -> bool {
    let has = |wanted: &[&str]| {
        text.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| wanted.contains(&word))
    };
    has(&["Secret", "SecretList"]) && has(&["data", "stringData"])
}

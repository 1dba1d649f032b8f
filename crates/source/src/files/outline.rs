//! Where each key and item of one YAML or JSON document is written.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde_saphyr::granit_parser::{Event, Parser, Span};

const MERGE_KEY: &str = "<<";

#[derive(Clone)]
pub(super) struct Mark {
    /// Counted from one, within the document.
    pub(super) line: usize,
    /// It may reach past the end of that line.
    pub(super) bytes: Range<usize>,
}

/// A value, marked at its key if it has one.
#[derive(Clone)]
pub(super) struct Node {
    mark: Mark,
    /// An alias shares that of its anchor.
    content: Arc<Content>,
}

enum Content {
    Scalar(String),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    /// For a document that has been parsed before, which bounds its depth and its aliases.
    pub(super) fn outline(text: &str) -> Option<Self> {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        Reader { events, anchors: HashMap::new() }.node()
    }

    /// The objects of the document, as `documents::for_each_item` visits them.
    pub(super) fn items(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        let is_list =
            |kind: &Self| matches!(&*kind.content, Content::Scalar(it) if it.ends_with("List"));
        let items = match &*self.content {
            Content::Map(map) if map.get("kind").is_some_and(is_list) => map.get("items"),
            _ => None,
        };
        match &*items.unwrap_or(self).content {
            Content::List(items) => Box::new(items.iter().flat_map(Self::items)),
            _ => Box::new(std::iter::once(self)),
        }
    }

    /// The mark of a path such as `spec.http[0].name`, or of as much of it as is written.
    pub(super) fn find(&self, path: &str) -> &Mark {
        self.step(path).map_or(&self.mark, |(child, rest)| child.find(rest))
    }

    fn step<'a>(&self, path: &'a str) -> Option<(&Self, &'a str)> {
        let bracketed = path.strip_prefix('[').and_then(|path| path.split_once(']'));
        match (&*self.content, bracketed) {
            (Content::List(items), Some((index, rest))) => {
                Some((items.get(index.parse::<usize>().ok()?)?, rest))
            }
            (Content::Map(map), Some((key, rest))) => Some((map.get(key)?, rest)),
            (Content::Map(map), None) if !path.is_empty() => {
                // A key may have dots in it, so the longest that fits is taken.
                let path = path.strip_prefix('.').unwrap_or(path);
                let shorter = path.rmatch_indices(['.', '[']).map(|(end, _)| end);
                let mut ends = std::iter::once(path.len()).chain(shorter);
                ends.find_map(|end| Some((map.get(&path[..end])?, &path[end..])))
            }
            _ => None,
        }
    }
}

struct Reader<I> {
    events: I,
    anchors: HashMap<usize, Arc<Content>>,
}

impl<'a, I: Iterator<Item = (Event<'a>, Span)>> Reader<I> {
    /// Gives nothing at the end of a list or a map.
    fn node(&mut self) -> Option<Node> {
        loop {
            let (event, span) = self.events.next()?;
            let bytes = span.start.byte_offset()?..span.end.byte_offset()?;
            let mut mark = Mark { line: span.start.line(), bytes };
            let (content, anchor) = match event {
                Event::Scalar { value, anchor_id, .. } => {
                    (Content::Scalar(value.into()), anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    (Content::List(std::iter::from_fn(|| self.node()).collect()), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => (Content::Map(self.entries()), anchor_id),
                Event::Alias { anchor_id, .. } => {
                    return Some(Node { mark, content: self.anchors.get(&anchor_id)?.clone() });
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
                _ => continue,
            };
            if !matches!(content, Content::Scalar(_)) {
                mark.bytes.end = usize::MAX;
            }
            let content = Arc::new(content);
            self.anchors.insert(anchor, content.clone());
            return Some(Node { mark, content });
        }
    }

    fn entries(&mut self) -> BTreeMap<String, Node> {
        let mut entries = BTreeMap::new();
        while let Some((key, value)) = self.node().and_then(|key| Some((key, self.node()?))) {
            match &*key.content {
                Content::Scalar(name) if name == MERGE_KEY => merge(&mut entries, &value),
                Content::Scalar(name) => {
                    let mut mark = key.mark;
                    if value.mark.line == mark.line {
                        mark.bytes.end = mark.bytes.end.max(value.mark.bytes.end);
                    }
                    entries.insert(name.clone(), Node { mark, content: value.content });
                }
                _ => {}
            }
        }
        entries
    }
}

fn merge(entries: &mut BTreeMap<String, Node>, from: &Node) {
    match &*from.content {
        Content::Map(map) => map.iter().for_each(|(key, node)| {
            entries.entry(key.clone()).or_insert_with(|| node.clone());
        }),
        Content::List(maps) => maps.iter().for_each(|map| merge(entries, map)),
        Content::Scalar(_) => {}
    }
}

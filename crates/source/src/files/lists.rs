//! Cutting a YAML `List` into its items, so that a dump of a whole cluster is parsed on every core
//! and is never one value in memory.

use mizzen_api::yaml;

use super::documents::Document;

/// Gives nothing unless it is sure that each item reads alone as it would in the list.
pub(super) fn items<'a>(list: &Document<'_>) -> Option<Vec<Document<'a>>> {
    let text = &*list.text;
    if list.is_json || list.lacks_separator || !text.contains("items:") || may_have_alias(text) {
        return None;
    }
    let mut length = 0;
    let mut lines = text.split_inclusive('\n').enumerate().map(|(index, line)| {
        length += line.len();
        (index, length - line.len(), line.trim_end())
    });
    let (_, head, _) = lines.find(|(_, _, line)| *line == "items:")?;
    let (mut starts, mut depth, mut tail) = (Vec::new(), None, text.len());
    for (index, offset, line) in lines {
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        let is_item = content == "-" || content.starts_with("- ");
        match depth {
            _ if content.is_empty() || content.starts_with('#') => {}
            Some(depth) if indent > depth => {}
            _ if is_item && depth.is_none_or(|depth| depth == indent) => {
                depth = Some(indent);
                starts.push((index, offset));
            }
            _ if indent == 0 => {
                tail = offset;
                break;
            }
            _ => return None,
        }
    }
    let rest = yaml::parse_keeping_nulls(&format!("{}{}", &text[..head], &text[tail..])).ok()?;
    let is_known = |key: &String| ["apiVersion", "kind", "metadata"].contains(&key.as_str());
    if rest["kind"] != "List" || !rest.as_object()?.keys().all(is_known) {
        return None;
    }
    let ends = starts.get(1..)?.iter().map(|(_, offset)| *offset).chain([tail]);
    // With a space for its dash an item is a document, and every column stays where it is.
    let item = |(&(index, start), end): (&(usize, usize), usize)| Document {
        text: text[start..end].replacen('-', " ", 1).into(),
        start: list.start + start,
        line: list.line + index,
        is_json: false,
        lacks_separator: false,
    };
    Some(starts.iter().zip(ends).map(item).collect())
}

/// One item may refer to an anchor in another.
fn may_have_alias(text: &str) -> bool {
    let starts_word = |sign: char| {
        text.match_indices(sign).any(|(at, _)| {
            text[..at].ends_with([' ', '\t', '\n', '[', '{', ','])
                && text[at + 1..].starts_with(|next: char| !next.is_whitespace() && next != sign)
        })
    };
    starts_word('&') && starts_word('*')
}

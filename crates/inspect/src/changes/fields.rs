//! How two versions of a resource differ.

use foldhash::HashSet;
use mizzen_wire::type_url::{LISTENER, NAME_TABLE, ROUTE};
use mizzen_wire::{Resource, json};
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::{Drain, Edit};
use crate::compare::for_each_edit;

const FILTER_CHAINS: u32 = 3;
/// The field of each type that can have thousands of items, in no order.
const LONG_LISTS: [(&str, u32); 3] = [(ROUTE, 2), (LISTENER, FILTER_CHAINS), (NAME_TABLE, 1)];

pub(super) fn between(
    type_url: &str,
    versions: [&Resource; 2],
) -> Result<(Vec<Edit>, Option<Drain>), json::Error> {
    let bodies = versions.map(Resource::body);
    let fields = bodies.each_ref().map(|body| split(body));
    // Decoding the items that both have would take nearly all of the time.
    let [old, new] = fields.each_ref().map(HashSet::from_iter);
    let is_common = |field: &&(u32, &[u8])| {
        LONG_LISTS.contains(&(type_url, field.0)) && old.contains(field) && new.contains(field)
    };
    let [before, after] = fields.each_ref().map(|fields| {
        let kept = fields.iter().filter(|field| !is_common(field)).map(|(_, bytes)| *bytes);
        json::from_encoded(type_url, &Vec::from_iter(kept).concat())
    });
    let (before, after, mut edits) = (before?, after?, Vec::new());
    for_each_edit([&before, &after], |field, before, after| {
        edits.push(Edit {
            field: field.to_owned(),
            before: before.cloned(),
            after: after.cloned(),
        });
    });
    let has_chains = fields[1].iter().any(|(tag, _)| *tag == FILTER_CHAINS);
    let drain = (type_url == LISTENER).then(|| Drain::of_update(before, after, has_chains));
    Ok((edits, drain.flatten()))
}

/// A message's fields, each with its tag. What cannot be split is the last, for decoding to report.
fn split(mut rest: &[u8]) -> Vec<(u32, &[u8])> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let tag = decode_key(&mut rest).and_then(|(tag, wire_type)| {
            skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map(|()| tag)
        });
        rest = if tag.is_ok() { rest } else { &[] };
        fields.push((tag.unwrap_or(0), &start[..start.len() - rest.len()]));
    }
    fields
}

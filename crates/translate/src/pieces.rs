//! Storing what similar resources have in common once, however deep in them it lies.
//!
//! An encoding is cut wherever its last few bytes have a certain hash, so a run of bytes is cut alike
//! in every resource that has it, whatever comes before.

use bytes::Bytes;
use mizzen_collections::Text;
use mizzen_wire::Resource;

use crate::memo::Memo;

/// A piece costs about this much to keep, apart from its bytes.
const SHORTEST_PIECE: usize = 128;
/// After the shortest length, a cut comes at one byte in two to this power.
const CUT_BITS: u32 = 8;
const MIXER: u32 = 0x9e37_79b1;

#[derive(Clone)]
pub(crate) struct Pieces(Memo<Bytes, Resource>);

impl Pieces {
    pub(crate) fn new() -> Self {
        Self(Memo::new(|bytes| Resource::new(Text::default(), bytes.clone(), Box::default())))
    }

    /// The same name, bytes and dependencies, held in pieces.
    pub(crate) fn share(&self, whole: &Resource) -> Resource {
        let body = whole.body();
        let pieces = cut(&body).map(|piece| self.0.get(Bytes::copy_from_slice(piece)));
        let dependencies = whole.dependencies().cloned().collect();
        let last = Resource::new(Text::default(), Bytes::new(), dependencies);
        Resource::assemble(whole.name().clone(), &(), pieces.chain([last]).collect())
    }
}

fn cut(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut window = 0_u32;
    std::iter::from_fn(move || {
        let last = rest.iter().enumerate().position(|(position, &byte)| {
            window = (window << 2).wrapping_add(u32::from(byte).wrapping_mul(MIXER));
            position >= SHORTEST_PIECE && window.leading_zeros() >= CUT_BITS
        });
        rest.split_off(..last.map_or(rest.len(), |last| last + 1)).filter(|it| !it.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_keep_their_content_and_share_all_but_where_they_differ() {
        let common = String::from_iter((0..3000).map(|number: u32| number.pow(2).to_string()));
        let pieces = Pieces::new();
        let [first, second] = ["web", "a-longer-name"].map(|name| {
            let body = Bytes::from([&common[..5000], name, &common[5000..]].concat());
            let whole = Resource::new(name.into(), body, ["cluster".into()].into());
            let shared = pieces.share(&whole);
            assert_eq!((shared.name(), shared.body()), (whole.name(), whole.body()));
            assert!(shared.dependencies().eq(whole.dependencies()));
            shared
        });
        let addresses = Vec::from_iter(first.chunks().map(|chunk| chunk.bytes().as_ptr()));
        let own = second.chunks().filter(|chunk| !addresses.contains(&chunk.bytes().as_ptr()));
        let own: usize = own.map(|chunk| chunk.len()).sum();
        assert!(own < common.len() / 10, "{own} bytes are not shared");
    }
}

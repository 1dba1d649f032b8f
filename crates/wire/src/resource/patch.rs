//! Keeping a resource as its differences from a similar one.
//!
//! A mesh's thousands of clusters and virtual hosts differ in little but a name, which each repeats.
//! A patch is LZ77 over a window that begins with a sample and the resource's own names. Each step is
//! some literal bytes, then a run to copy from earlier in the window. No run leaves the sample or name
//! that it starts in, so expanding needs no window: it reads each where it lies.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{decode_varint, encode_varint};

use super::{Encoded, Resource, Rest};

const SHORTEST_RUN: usize = 6;
/// Places in a window take two bytes.
const LONGEST_WINDOW: usize = NOWHERE as usize;
const NOWHERE: u16 = u16::MAX;
const BUCKET_BITS: u32 = 10;
const MOST_CANDIDATES: usize = 8;
const MOST_SAMPLES: usize = 4;
const LONGEST_SAMPLE: usize = 8 << 10;

/// Resources that later ones are likely to resemble. They affect how those are kept, never their bytes.
#[derive(Default)]
pub struct Samples {
    /// The last to be of use comes first.
    recent: Vec<(Arc<Bytes>, Window)>,
}

impl Samples {
    pub const fn new() -> Self {
        Self { recent: Vec::new() }
    }

    /// The same resource in at most half the memory. Framing it then takes several short copies in
    /// place of one. One that resembles no sample stays as it is, and becomes one.
    pub fn condense(&mut self, whole: Resource) -> Resource {
        let Encoded { version, name, head, rest, dependencies } = &*whole.0;
        let length =
            LONGEST_SAMPLE + whole.0.names().map(<[u8]>::len).iter().sum::<usize>() + head.len();
        if !matches!(rest, Rest::Nothing) || length > LONGEST_WINDOW {
            return whole;
        }
        for position in 0..self.recent.len() {
            let patch = self.recent[position].1.clone().patch(&whole.0);
            if patch.len() * 2 <= head.len() {
                self.recent[..=position].rotate_right(1);
                return Resource(Arc::new(Encoded {
                    version: *version,
                    name: name.clone(),
                    head: Bytes::copy_from_slice(&patch),
                    rest: Rest::Sample(self.recent[0].0.clone(), head.len() as u32),
                    dependencies: dependencies.clone(),
                }));
            }
        }
        if head.len() <= LONGEST_SAMPLE {
            let mut window = Window::new();
            window.extend(head);
            self.recent.truncate(MOST_SAMPLES - 1);
            self.recent.insert(0, (Arc::new(head.clone()), window));
        }
        whole
    }
}

impl Encoded {
    /// What follows the sample in its window.
    pub(super) fn names(&self) -> [&[u8]; 2] {
        [self.name.as_bytes(), self.dependencies().first().map_or(&[], |name| name.as_bytes())]
    }
}

pub(super) fn expand(patched: &Encoded, sample: &[u8], output: &mut Vec<u8>) {
    let (mut patch, [name, dependency], start) = (&patched.head[..], patched.names(), output.len());
    'steps: while !patch.is_empty() {
        let count = number(&mut patch);
        output.extend_from_slice(&patch[..count]);
        patch.advance(count);
        if patch.is_empty() {
            break;
        }
        let (mut from, count) = (usize::from(patch.get_u16()), number(&mut patch));
        for source in [sample, name, dependency] {
            if from < source.len() {
                output.extend_from_slice(&source[from..from + count]);
                continue 'steps;
            }
            from -= source.len();
        }
        output.extend_from_within(start + from..start + from + count);
    }
}

#[inline]
fn number(patch: &mut &[u8]) -> usize {
    decode_varint(patch).expect("patches are made only here") as usize
}

#[derive(Clone)]
struct Window {
    bytes: Vec<u8>,
    /// By the hash of the bytes there, the last place that a run may be copied from.
    latest: Vec<u16>,
    /// By place, the one before it with the same hash.
    earlier: Vec<u16>,
    /// Where the sample and each name end.
    ends: Vec<usize>,
}

fn bucket(bytes: &[u8]) -> Option<usize> {
    let hash = u32::from_le_bytes(*bytes.first_chunk()?).wrapping_mul(0x9e37_79b1);
    Some((hash >> (u32::BITS - BUCKET_BITS)) as usize)
}

fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks().0);
    let whole = words.take_while(|(left, right)| left == right).count() * 8;
    let bytes = left[whole..].iter().zip(&right[whole..]);
    whole + bytes.take_while(|(left, right)| left == right).count()
}

impl Window {
    fn new() -> Self {
        let (bytes, earlier, ends) = Default::default();
        Self { bytes, latest: vec![NOWHERE; 1 << BUCKET_BITS], earlier, ends }
    }

    fn extend(&mut self, bytes: &[u8]) {
        (0..bytes.len()).for_each(|start| self.advance(&bytes[start..], 1));
        self.ends.push(self.bytes.len());
    }

    /// Takes in the first `count` of `coming`, as a run that later ones may copy from its start.
    fn advance(&mut self, coming: &[u8], count: usize) {
        let place = self.bytes.len() as u16;
        let earlier = bucket(coming).map(|it| std::mem::replace(&mut self.latest[it], place));
        self.bytes.extend_from_slice(&coming[..count]);
        self.earlier.push(earlier.unwrap_or(NOWHERE));
        self.earlier.resize(self.bytes.len(), NOWHERE);
    }

    /// The length and place of the longest run that `coming` begins with.
    fn longest_run(&self, coming: &[u8]) -> Option<(usize, u16)> {
        let known = |place: u16| (place != NOWHERE).then_some(place);
        let first = known(self.latest[bucket(coming)?]);
        let places = std::iter::successors(first, |&it| known(self.earlier[usize::from(it)]));
        let run = |place: u16| {
            let start = usize::from(place);
            let end = self.ends.iter().copied().find(|&end| end > start);
            (common_prefix(&self.bytes[start..end.unwrap_or(self.bytes.len())], coming), place)
        };
        places.take(MOST_CANDIDATES).map(run).max().filter(|&(length, _)| length >= SHORTEST_RUN)
    }

    fn patch(mut self, whole: &Encoded) -> Vec<u8> {
        whole.names().into_iter().for_each(|name| self.extend(name));
        let (body, mut patch) = (&whole.head[..], Vec::new());
        let put_literals = |patch: &mut Vec<u8>, literals: &[u8]| {
            encode_varint(literals.len() as u64, patch);
            patch.extend_from_slice(literals);
        };
        let (mut written, mut position) = (0, 0);
        while position < body.len() {
            let run = self.longest_run(&body[position..]);
            if let Some((length, place)) = run {
                put_literals(&mut patch, &body[written..position]);
                patch.put_u16(place);
                encode_varint(length as u64, &mut patch);
                written = position + length;
            }
            let count = run.map_or(1, |(length, _)| length);
            self.advance(&body[position..], count);
            position += count;
        }
        put_literals(&mut patch, &body[written..]);
        patch
    }
}

#[cfg(test)]
mod tests {
    use mizzen_collections::Text;

    use super::*;

    fn squares(count: u32) -> String {
        String::from_iter((0..count).map(|number| number.pow(2).to_string()))
    }

    fn condensed(samples: &mut Samples, name: &str, body: String) -> Resource {
        let whole = Resource::new(name.into(), body.into(), ["outbound|80||web".into()].into());
        let kept = samples.condense(whole.clone());
        assert_eq!((&kept, kept.body()), (&whole, whole.body()));
        assert_eq!(kept.size(), whole.body().len());
        assert!(kept.dependencies().eq(whole.dependencies()));
        kept
    }

    #[test]
    fn similar_resources_keep_little_more_than_their_names() {
        let (mut samples, common) = (Samples::new(), squares(300));
        let [_, second] = ["web.shop.svc", "ledger.billing.svc"].map(|name| {
            let body = [name, &common[..400], name, &common[400..], "outbound|80||web"].concat();
            condensed(&mut samples, name, body)
        });
        assert!(second.0.head.len() < 40, "{} bytes are kept", second.0.head.len());
        let table = Resource::assemble(Text::default(), &(), [second.clone()].into());
        assert_eq!((table.body(), table.size()), (second.body(), second.size()));
    }

    #[test]
    fn any_bytes_come_back_whatever_the_samples() {
        let (mut samples, source) = (Samples::new(), squares(12_000));
        for seed in 0..400_usize {
            let piece = |salt: usize| {
                let start = (seed * salt) % 3000;
                &source[start..start + (seed * salt * salt) % [1, 9, 700, 9000][seed % 4]]
            };
            let body = [piece(7), &"a".repeat(seed % 50), piece(13), piece(7)].concat();
            condensed(&mut samples, piece(3), body);
        }
        condensed(&mut samples, "too long", source);
    }
}

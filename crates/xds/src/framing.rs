//! Responses as bytes.
//!
//! Repeated protobuf fields concatenate, so a response is a small head followed by chunks that many
//! connections share, or by frames that are filled as they leave. Nothing here is as large as a
//! whole response.

use std::collections::VecDeque;
use std::io::Write;

use bytes::{BufMut, Bytes, BytesMut};
use mizzen_collections::Text;
use mizzen_wire::{Chunk, Resource};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use crate::Protocol;
use crate::outbox::Response;

pub(crate) const GRPC_PREFIX_BYTES: usize = 5;

const FRAME_BYTES: usize = 32 << 10;
/// A frame may run over by what precedes one resource's body.
const FRAME_SLACK_BYTES: usize = 512;
/// Enough for a head, apart from its type URL.
pub(crate) const HEAD_BYTES: usize = 56;
const VERSION_BYTES: usize = 16;
/// A table's virtual hosts lie all over the heap.
const PREFETCHED_CHUNKS: usize = 64;

/// The responses of both protocols number these alike.
mod field {
    pub(super) const RESPONSE_VERSION: u32 = 1;
    pub(super) const RESPONSE_RESOURCES: u32 = 2;
    pub(super) const RESPONSE_TYPE_URL: u32 = 4;
    pub(super) const RESPONSE_NONCE: u32 = 5;
    pub(super) const RESPONSE_REMOVED: u32 = 6;
    pub(super) const RESOURCE_VERSION: u32 = 1;
    pub(super) const RESOURCE_ANY: u32 = 2;
    pub(super) const RESOURCE_NAME: u32 = 3;
    pub(super) const RESOURCE_ALIASES: u32 = 4;
    pub(super) const ANY_TYPE_URL: u32 = 1;
    pub(super) const ANY_VALUE: u32 = 2;
}

/// Some entries of one repeated field of a response, already encoded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    pub(crate) chunks: Vec<Bytes>,
    pub(crate) count: usize,
}

/// What a client lacks of one type.
#[derive(Debug, Default)]
pub(crate) struct News {
    pub(crate) updated: Entries,
    pub(crate) removed: Entries,
}

impl News {
    pub(crate) fn is_empty(&self) -> bool {
        self.updated.count == 0 && self.removed.count == 0
    }
}

impl Entries {
    pub(crate) fn updating<'a>(
        type_url: &str,
        resources: impl Iterator<Item = (&'a Resource, &'a [Text])>,
    ) -> Self {
        Self::one_chunk(resources, |buffer, (resource, aliases)| {
            Envelope::new(Protocol::Delta, type_url, resource, aliases).put(buffer);
            resource.chunks().for_each(|chunk| chunk.append_to(buffer));
        })
    }

    /// All that follows the head of `response`.
    pub(crate) fn of(protocol: Protocol, type_url: &'static str, response: &Response<'_>) -> Self {
        let mut frames = Frames::new(protocol, type_url, response, |_| Vec::new());
        let mut chunks = Vec::new();
        while !frames.is_empty() {
            chunks.push(frames.next_frame(Vec::new()).into());
        }
        Self { chunks, count: response.count() }
    }

    pub(crate) fn removing(names: impl Iterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::one_chunk(names, |buffer, name| {
            put_field(buffer, field::RESPONSE_REMOVED, name.as_ref())
        })
    }

    pub(crate) fn append(&mut self, more: &Entries) {
        self.chunks.extend_from_slice(&more.chunks);
        self.count += more.count;
    }

    fn one_chunk<T>(items: impl Iterator<Item = T>, put: impl Fn(&mut Vec<u8>, T)) -> Self {
        let mut buffer = Vec::new();
        let count = items.map(|item| put(&mut buffer, item)).count();
        Self {
            chunks: Vec::from_iter((count > 0).then(|| buffer.into_boxed_slice().into())),
            count,
        }
    }
}

/// Writes the start of a gRPC message that `following` bytes complete. `head` is empty.
pub(crate) fn put_head(
    head: &mut BytesMut,
    type_url: &str,
    nonce: u64,
    version: Option<u64>,
    following: usize,
) {
    head.put_bytes(0, GRPC_PREFIX_BYTES);
    if let Some(version) = version {
        put_version(head, field::RESPONSE_VERSION, format_args!("{version:016x}"));
    }
    put_field(head, field::RESPONSE_TYPE_URL, type_url.as_bytes());
    put_header(head, field::RESPONSE_NONCE, nonce.max(1).ilog10() as usize + 1);
    write!(head.writer(), "{nonce}").expect("writing to memory cannot fail");
    let size = head.len() - GRPC_PREFIX_BYTES + following;
    head[1..GRPC_PREFIX_BYTES].copy_from_slice(&(size as u32).to_be_bytes());
}

/// One response, whose resources are copied out a frame at a time.
pub(crate) struct Frames {
    protocol: Protocol,
    type_url: &'static str,
    /// Begins the first frame.
    head: Vec<u8>,
    resources: VecDeque<Resource>,
    /// The chunk and the byte at which the first resource goes on, if it has been begun.
    resumes_at: Option<(usize, usize)>,
    remaining: usize,
}

impl Frames {
    /// `head` is told how many bytes follow it.
    pub(crate) fn new(
        protocol: Protocol,
        type_url: &'static str,
        response: &Response<'_>,
        head: impl FnOnce(usize) -> Vec<u8>,
    ) -> Self {
        let resources = response.resources.iter().copied();
        let entry_size = |resource| Envelope::new(protocol, type_url, resource, &[]).entry_size();
        let entries: usize = resources.clone().map(entry_size).sum();
        let removed = if protocol == Protocol::Delta { &response.removed[..] } else { &[] };
        let following = entries + removed.iter().map(|name| field_size(name.len())).sum::<usize>();
        let mut head = head(following);
        removed
            .iter()
            .for_each(|name| put_field(&mut head, field::RESPONSE_REMOVED, name.as_bytes()));
        let (remaining, resources) = (head.len() + entries, resources.cloned().collect());
        Self { protocol, type_url, head, resources, resumes_at: None, remaining }
    }

    /// How many bytes are left.
    pub(crate) fn len(&self) -> usize {
        self.remaining
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.remaining == 0
    }

    /// Fills `frame`, which is empty.
    pub(crate) fn next_frame(&mut self, mut frame: Vec<u8>) -> Vec<u8> {
        frame.reserve_exact(self.remaining.min(FRAME_BYTES + FRAME_SLACK_BYTES));
        frame.extend(std::mem::take(&mut self.head));
        while frame.len() < FRAME_BYTES
            && let Some(resource) = self.resources.front()
        {
            if self.resumes_at.is_none() {
                Envelope::new(self.protocol, self.type_url, resource, &[]).put(&mut frame);
            }
            self.resumes_at = fill(&mut frame, resource, self.resumes_at.unwrap_or_default());
            if self.resumes_at.is_none() {
                self.resources.pop_front();
            }
        }
        self.remaining -= frame.len();
        frame
    }
}

/// Copies from a chunk and byte of `resource` on. If the frame fills first, gives where it stopped.
fn fill(
    frame: &mut Vec<u8>,
    resource: &Resource,
    (first, mut start): (usize, usize),
) -> Option<(usize, usize)> {
    for (position, chunk) in (first..).zip(resource.chunks_from(first)) {
        if position % PREFETCHED_CHUNKS == 1 {
            resource.chunks_from(position).take(PREFETCHED_CHUNKS).for_each(Chunk::prefetch);
        }
        let end = chunk.len().min(start + FRAME_BYTES.saturating_sub(frame.len()));
        match end - start == chunk.len() {
            true => chunk.append_to(frame),
            false => frame.extend_from_slice(&chunk.bytes()[start..end]),
        }
        if end < chunk.len() {
            return Some((position, end));
        }
        start = 0;
    }
    None
}

/// What precedes a resource's body in a response.
struct Envelope<'a> {
    protocol: Protocol,
    type_url: &'a str,
    resource: &'a Resource,
    aliases: &'a [Text],
    body_size: usize,
}

impl<'a> Envelope<'a> {
    fn new(
        protocol: Protocol,
        type_url: &'a str,
        resource: &'a Resource,
        aliases: &'a [Text],
    ) -> Self {
        let body_size = resource.size();
        Self { protocol, type_url, resource, aliases, body_size }
    }

    fn any_size(&self) -> usize {
        field_size(self.type_url.len()) + field_size(self.body_size)
    }

    fn content_size(&self) -> usize {
        if self.protocol == Protocol::StateOfTheWorld {
            return self.any_size();
        }
        let names = self.aliases.iter().chain([self.resource.name()]);
        let names: usize = names.map(|name| field_size(name.len())).sum();
        field_size(VERSION_BYTES) + names + field_size(self.any_size())
    }

    /// With the body.
    fn entry_size(&self) -> usize {
        field_size(self.content_size())
    }

    fn put(&self, buffer: &mut Vec<u8>) {
        put_header(buffer, field::RESPONSE_RESOURCES, self.content_size());
        if self.protocol == Protocol::Delta {
            put_version(buffer, field::RESOURCE_VERSION, self.resource.version());
            put_field(buffer, field::RESOURCE_NAME, self.resource.name().as_bytes());
            for alias in self.aliases {
                put_field(buffer, field::RESOURCE_ALIASES, alias.as_bytes());
            }
            put_header(buffer, field::RESOURCE_ANY, self.any_size());
        }
        put_field(buffer, field::ANY_TYPE_URL, self.type_url.as_bytes());
        put_header(buffer, field::ANY_VALUE, self.body_size);
    }
}

fn put_version(buffer: &mut impl BufMut, number: u32, version: impl std::fmt::Display) {
    put_header(buffer, number, VERSION_BYTES);
    write!(buffer.writer(), "{version}").expect("writing to memory cannot fail");
}

/// Every field number here fits in a key of one byte.
fn field_size(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn put_header(buffer: &mut impl BufMut, number: u32, size: usize) {
    encode_key(number, WireType::LengthDelimited, buffer);
    encode_varint(size as u64, buffer);
}

fn put_field(buffer: &mut impl BufMut, number: u32, content: &[u8]) {
    put_header(buffer, number, content.len());
    buffer.put_slice(content);
}

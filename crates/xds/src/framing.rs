//! Delta responses as bytes.
//!
//! Repeated protobuf fields concatenate, so a response is a small head followed by chunks that many
//! connections share. Nothing here is as large as a whole response.

use std::collections::VecDeque;
use std::io::Write;

use bytes::{BufMut, Bytes};
use mizzen_collections::Text;
use mizzen_wire::Resource;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

pub(crate) const GRPC_PREFIX_BYTES: usize = 5;

/// A response this small is copied behind its head, so that it leaves in one write.
const INLINE_BYTES: usize = 4096;
const VERSION_BYTES: usize = 16;

mod field {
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
            put_resource(buffer, type_url, resource, aliases)
        })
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

/// Queues one gRPC message, and gives its size.
pub(crate) fn queue_response(
    outbox: &mut VecDeque<Bytes>,
    type_url: &str,
    nonce: u64,
    parts: &[&Entries],
) -> usize {
    let chunks = || parts.iter().flat_map(|part| &part.chunks);
    let shared_bytes: usize = chunks().map(Bytes::len).sum();
    let is_inline = shared_bytes <= INLINE_BYTES;

    let mut head =
        Vec::with_capacity(type_url.len() + 32 + if is_inline { shared_bytes } else { 0 });
    head.put_bytes(0, GRPC_PREFIX_BYTES);
    put_field(&mut head, field::RESPONSE_TYPE_URL, type_url.as_bytes());
    put_field(&mut head, field::RESPONSE_NONCE, nonce.to_string().as_bytes());
    let size = head.len() - GRPC_PREFIX_BYTES + shared_bytes;
    head[1..GRPC_PREFIX_BYTES].copy_from_slice(&(size as u32).to_be_bytes());
    if is_inline {
        chunks().for_each(|chunk| head.extend_from_slice(chunk));
    }
    outbox.push_back(head.into());
    outbox.extend(chunks().filter(|_| !is_inline).cloned());
    size
}

fn put_resource(buffer: &mut Vec<u8>, type_url: &str, resource: &Resource, aliases: &[Text]) {
    let any_size = field_size(type_url.len()) + field_size(resource.body().len());
    let names = aliases.iter().chain([resource.name()]).map(|name| field_size(name.len()));
    let size = field_size(VERSION_BYTES) + field_size(any_size) + names.sum::<usize>();

    put_header(buffer, field::RESPONSE_RESOURCES, size);
    put_header(buffer, field::RESOURCE_VERSION, VERSION_BYTES);
    write!(buffer, "{}", resource.version()).expect("writing to memory cannot fail");
    put_header(buffer, field::RESOURCE_ANY, any_size);
    put_field(buffer, field::ANY_TYPE_URL, type_url.as_bytes());
    put_field(buffer, field::ANY_VALUE, &resource.body());
    put_field(buffer, field::RESOURCE_NAME, resource.name().as_bytes());
    aliases.iter().for_each(|alias| put_field(buffer, field::RESOURCE_ALIASES, alias.as_bytes()));
}

/// Every field number here fits in a key of one byte.
fn field_size(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn put_header(buffer: &mut Vec<u8>, number: u32, size: usize) {
    encode_key(number, WireType::LengthDelimited, buffer);
    encode_varint(size as u64, buffer);
}

fn put_field(buffer: &mut Vec<u8>, number: u32, content: &[u8]) {
    put_header(buffer, number, content.len());
    buffer.extend_from_slice(content);
}

//! Encoding a message whose innermost field ends in bytes that are stored elsewhere.
//!
//! Protobuf lets fields come in any order, so what many listeners have in common can be the end of
//! each, however deep it is nested. Only the lengths before it must count it in.

use bytes::Bytes;
use mizzen_collections::Text;
use mizzen_wire::Resource;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

pub(super) const LISTENER_FILTER_CHAINS: u32 = 3;
pub(super) const LISTENER_DEFAULT_FILTER_CHAIN: u32 = 25;
pub(super) const CHAIN_FILTERS: u32 = 3;
pub(super) const FILTER_TYPED_CONFIG: u32 = 4;
pub(super) const ANY_VALUE: u32 = 2;

/// The start of an encoding, to be followed by a tail of known length.
#[derive(Default)]
pub(super) struct Opening {
    bytes: Vec<u8>,
    tail_length: usize,
}

impl Opening {
    /// `fields` are those of the innermost message that are not in the tail.
    pub(super) fn new(fields: &impl Message, tail_length: usize) -> Self {
        Self { bytes: fields.encode_to_vec(), tail_length }
    }

    /// Makes the message so far the field `number` of `outer`, after its other fields.
    pub(super) fn inside(self, number: u32, outer: &impl Message) -> Self {
        let mut bytes = outer.encode_to_vec();
        encode_key(number, WireType::LengthDelimited, &mut bytes);
        encode_varint((self.bytes.len() + self.tail_length) as u64, &mut bytes);
        bytes.extend(self.bytes);
        Self { bytes, ..self }
    }

    pub(super) fn into_part(self) -> Resource {
        Resource::new(Text::default(), Bytes::copy_from_slice(&self.bytes), Box::default())
    }
}

pub(super) fn length(part: &Resource) -> usize {
    part.size()
}

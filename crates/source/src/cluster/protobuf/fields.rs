//! The fields of an encoded message, which are found without copying or decoding them.

use prost::encoding::{WireType, decode_key, decode_varint};
use serde::de::Error as _;
pub(super) use serde::de::value::Error;

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl Payload<'_> {
    pub(super) fn is_empty(self) -> bool {
        matches!(self, Self::Number(0) | Self::Bytes([]))
    }
}

/// Those that have yet to be read.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn next(&mut self) -> Result<Option<(u32, Payload<'a>)>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (number, wire_type) = decode_key(&mut self.0).map_err(Error::custom)?;
        let length = match wire_type {
            WireType::Varint => return Ok(Some((number, Payload::Number(self.varint()?)))),
            WireType::LengthDelimited => self.varint()? as usize,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => {
                return Err(Error::custom("a field is a group"));
            }
        };
        let bytes = self.0.split_off(..length).ok_or_else(|| Error::custom("a field is cut short"));
        Ok(Some((number, Payload::Bytes(bytes?))))
    }

    pub(super) fn next_numbered(&mut self, wanted: u32) -> Result<Option<Payload<'a>>, Error> {
        while let Some((number, payload)) = self.next()? {
            if number == wanted {
                return Ok(Some(payload));
            }
        }
        Ok(None)
    }

    /// A field that is a message, a string or bytes. It is empty if it is absent.
    pub(super) fn inner(mut self, number: u32) -> Result<Self, Error> {
        match self.next_numbered(number)? {
            Some(Payload::Bytes(bytes)) => Ok(Self(bytes)),
            Some(Payload::Number(_)) => Err(Error::custom("a number stands in place of bytes")),
            None => Ok(Self(&[])),
        }
    }

    pub(super) fn number(mut self, number: u32) -> Result<u64, Error> {
        match self.next_numbered(number)? {
            Some(Payload::Number(value)) => Ok(value),
            Some(Payload::Bytes(_)) => Err(Error::custom("bytes stand in place of a number")),
            None => Ok(0),
        }
    }

    pub(super) fn text(self, number: u32) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(self.inner(number)?.0).into_owned())
    }

    fn varint(&mut self) -> Result<u64, Error> {
        decode_varint(&mut self.0).map_err(Error::custom)
    }
}

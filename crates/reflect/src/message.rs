//! A message with only its own fields told apart.

use bytes::{Buf, Bytes};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// Its fields are in order of number, so equal edits give equal bytes. The messages within stay
/// encoded until they are asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Message(Vec<(u32, Value)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Value {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Bytes(Bytes),
}

/// Bytes are not the encoding of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl Message {
    pub fn decode(mut rest: Bytes) -> Result<Self, Malformed> {
        let mut fields = Vec::new();
        while rest.has_remaining() {
            let (number, wire_type) = decode_key(&mut rest).or(Err(Malformed))?;
            fields.push((number, Value::decode(wire_type, &mut rest).ok_or(Malformed)?));
        }
        fields.sort_by_key(|&(number, _)| number);
        Ok(Self(fields))
    }

    pub fn encode(&self) -> Vec<u8> {
        let longest = self.0.iter().map(|(_, value)| value.bytes().len() + 12).sum();
        let mut bytes = Vec::with_capacity(longest);
        for (number, value) in &self.0 {
            encode_key(*number, value.wire_type(), &mut bytes);
            value.encode(&mut bytes);
        }
        bytes
    }

    /// The numbers of the fields that are set, once for each item of a list.
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(number, _)| number)
    }

    pub fn has(&self, number: u32) -> bool {
        self.last(number).is_some()
    }

    /// Empty if it is not set.
    pub fn text(&self, number: u32) -> &str {
        self.texts(number).last().unwrap_or_default()
    }

    pub fn texts(&self, number: u32) -> impl Iterator<Item = &str> {
        self.values(number).filter_map(|value| str::from_utf8(value.bytes()).ok())
    }

    /// Zero if it is not set.
    pub fn integer(&self, number: u32) -> u64 {
        match self.last(number) {
            Some(Value::Varint(integer)) => *integer,
            _ => 0,
        }
    }

    /// Still encoded, if it is a message.
    pub fn bytes(&self, number: u32) -> Bytes {
        self.last(number).map(Value::to_bytes).unwrap_or_default()
    }

    /// Empty if it is not set.
    pub fn child(&self, number: u32) -> Result<Self, Malformed> {
        Self::decode(self.bytes(number))
    }

    pub fn children(&self, number: u32) -> Result<Vec<Self>, Malformed> {
        self.values(number).map(|value| Self::decode(value.to_bytes())).collect()
    }

    pub fn set_text(&mut self, number: u32, text: &str) {
        self.set(number, (!text.is_empty()).then(|| Value::from(text)));
    }

    pub fn set_child(&mut self, number: u32, child: &Self) {
        self.set_children(number, [child]);
    }

    pub fn set_children<'a>(&mut self, number: u32, children: impl IntoIterator<Item = &'a Self>) {
        self.set(number, children.into_iter().map(Value::from));
    }

    pub fn clear(&mut self, number: u32) {
        self.set(number, []);
    }

    pub(crate) fn values(&self, number: u32) -> impl ExactSizeIterator<Item = &Value> {
        self.0[self.range(number)].iter().map(|(_, value)| value)
    }

    pub(crate) fn last(&self, number: u32) -> Option<&Value> {
        self.0[self.range(number)].last().map(|(_, value)| value)
    }

    pub(crate) fn set(&mut self, number: u32, values: impl IntoIterator<Item = Value>) {
        let range = self.range(number);
        self.0.splice(range, values.into_iter().map(|value| (number, value)));
    }

    fn range(&self, number: u32) -> std::ops::Range<usize> {
        self.0.partition_point(|(own, _)| *own < number)
            ..self.0.partition_point(|(own, _)| *own <= number)
    }
}

impl Value {
    pub(crate) fn decode(wire_type: WireType, rest: &mut Bytes) -> Option<Self> {
        Some(match wire_type {
            WireType::Varint => Self::Varint(decode_varint(rest).ok()?),
            WireType::ThirtyTwoBit => Self::Fixed32(rest.try_get_u32_le().ok()?),
            WireType::SixtyFourBit => Self::Fixed64(rest.try_get_u64_le().ok()?),
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
                Self::Bytes((length <= rest.len()).then(|| rest.split_to(length))?)
            }
            WireType::StartGroup | WireType::EndGroup => return None,
        })
    }

    /// Without its key.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Varint(number) => encode_varint(*number, out),
            Self::Fixed32(number) => out.extend(number.to_le_bytes()),
            Self::Fixed64(number) => out.extend(number.to_le_bytes()),
            Self::Bytes(bytes) => {
                encode_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
        }
    }

    fn wire_type(&self) -> WireType {
        match self {
            Self::Varint(_) => WireType::Varint,
            Self::Fixed32(_) => WireType::ThirtyTwoBit,
            Self::Fixed64(_) => WireType::SixtyFourBit,
            Self::Bytes(_) => WireType::LengthDelimited,
        }
    }

    pub(crate) fn is_default(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.is_empty(),
            _ => matches!(self, Self::Varint(0) | Self::Fixed32(0) | Self::Fixed64(0)),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        if let Self::Bytes(bytes) = self { bytes.clone() } else { Bytes::new() }
    }
}

impl From<&Message> for Value {
    fn from(message: &Message) -> Self {
        Self::Bytes(message.encode().into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(Bytes::copy_from_slice(text.as_bytes()))
    }
}

/// A message with these values as its first fields, except those that are defaults.
pub(crate) fn tuple<const N: usize>(values: [Value; N]) -> Message {
    Message((1..).zip(values).filter(|(_, value)| !value.is_default()).collect())
}

/// The entries of a map in order of key, each key with the last value that it was given.
pub(crate) fn map_entries(entries: impl IntoIterator<Item = Message>) -> Vec<Value> {
    let by_key = entries
        .into_iter()
        .map(|entry| (entry.last(1).filter(|key| !key.is_default()).cloned(), Value::from(&entry)));
    std::collections::BTreeMap::from_iter(by_key).into_values().collect()
}

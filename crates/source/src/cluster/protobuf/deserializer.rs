//! Shows serde an encoded message as the JSON that the API server would have sent for it.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::fields::{Error, Fields, Payload};
use super::schema::{Field, Presence, Schema, Shape};

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    One(Shape, Payload<'a>),
    /// All its occurrences among those fields.
    Repeated(&'static Field, Fields<'a>),
}

impl<'a> Value<'a> {
    pub(super) fn message(schema: Schema, bytes: &'a [u8]) -> Self {
        Self::One(Shape::Message(schema), Payload::Bytes(bytes))
    }

    fn text(Fields(bytes): Fields<'a>) -> Self {
        Self::One(Shape::Text, Payload::Bytes(bytes))
    }
}

impl<'a> Deserializer<'a> for Value<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        use Payload::{Bytes, Number};
        match self {
            Self::Repeated(field, fields) => {
                let occurrences = Occurrences { field, fields, entry: Fields(&[]) };
                match field.shape {
                    Shape::Map => visitor.visit_map(occurrences),
                    _ => visitor.visit_seq(occurrences),
                }
            }
            Self::One(Shape::Message(schema), Bytes(bytes)) => {
                visitor.visit_map(Members { schema, fields: Fields(bytes), seen: 0, value: self })
            }
            Self::One(Shape::Text, Bytes(bytes)) => match str::from_utf8(bytes) {
                Ok(text) => visitor.visit_borrowed_str(text),
                // A client that writes protobuf can store any bytes. JSON shows them so too.
                Err(_) => visitor.visit_str(&String::from_utf8_lossy(bytes)),
            },
            Self::One(Shape::Number, Number(number)) => visitor.visit_i64(number as i64),
            Self::One(Shape::Flag, Number(number)) => visitor.visit_bool(number != 0),
            Self::One(Shape::Time, Bytes(bytes)) => {
                let time = jiff::Timestamp::from_second(Fields(bytes).number(1)? as i64);
                visitor.visit_string(time.map_err(Error::custom)?.to_string())
            }
            Self::One(Shape::NumberOrText, Bytes(bytes)) => match Fields(bytes).number(1)? {
                0 => visitor.visit_i64(Fields(bytes).number(2)? as i64),
                _ => visitor.visit_string(Fields(bytes).text(3)?),
            },
            Self::One(..) => Err(Error::custom("a field is not of the type that its number says")),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        wanted: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Self::One(Shape::Message(schema), _) = self {
            let is_listed = |wanted: &&str| schema.iter().any(|field| field.name == *wanted);
            debug_assert!(wanted.iter().all(is_listed), "{name} needs numbers for {wanted:?}");
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(serde::Deserialize::deserialize(self)?))
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier
    }
}

/// The fields of one message that its schema lists.
struct Members<'a> {
    schema: Schema,
    fields: Fields<'a>,
    /// A bit for each field of the schema that has been given.
    seen: u64,
    value: Value<'a>,
}

impl<'a> Members<'a> {
    fn advance(&mut self) -> Result<Option<&'static str>, Error> {
        loop {
            let from_here = self.fields;
            let Some((number, payload)) = self.fields.next()? else { return Ok(None) };
            let position = self.schema.iter().position(|field| field.number == number);
            let Some(position) = position.filter(|it| self.seen & (1 << it) == 0) else { continue };
            let field = &self.schema[position];
            self.value = match field.presence {
                Presence::UnlessEmpty if payload.is_empty() => continue,
                Presence::UnlessEmpty | Presence::AsSent => Value::One(field.shape, payload),
                Presence::Repeated => Value::Repeated(field, from_here),
            };
            self.seen |= 1 << position;
            return Ok(Some(field.name));
        }
    }
}

impl<'a> MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.advance()?.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.value)
    }
}

/// The items of a list, or the entries of a map.
struct Occurrences<'a> {
    field: &'static Field,
    fields: Fields<'a>,
    entry: Fields<'a>,
}

impl<'a> SeqAccess<'a> for Occurrences<'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let item = self.fields.next_numbered(self.field.number)?;
        item.map(|item| seed.deserialize(Value::One(self.field.shape, item))).transpose()
    }
}

impl<'a> MapAccess<'a> for Occurrences<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(Payload::Bytes(entry)) = self.fields.next_numbered(self.field.number)? else {
            return Ok(None);
        };
        self.entry = Fields(entry);
        seed.deserialize(Value::text(self.entry.inner(1)?)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(Value::text(self.entry.inner(2)?))
    }
}

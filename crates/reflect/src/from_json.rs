//! Reading the JSON of a patch. It takes what Istio takes: either name of a field, numbers in
//! quotes, durations as in Go, and fields that it does not know.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mizzen_api::Duration;
use serde_json::{Map, Value as Json};

use crate::message::{Value, map_entries, tuple};
use crate::{Fault, Field, Form, Kind, Message, Type, structs};

pub struct Reading {
    pub message: Message,
    /// What was left out, or may not mean what was meant.
    pub doubts: Vec<Fault>,
}

pub fn from_json(of: &Type, json: &Json) -> Result<Reading, Fault> {
    let mut reader = Reader { doubts: Vec::new() };
    let message = reader.message(of, json, "")?;
    Ok(Reading { message, doubts: reader.doubts })
}

struct Reader {
    doubts: Vec<Fault>,
}

impl Reader {
    fn message(&mut self, of: &Type, json: &Json, path: &str) -> Result<Message, Fault> {
        if let Some(wrapped) = of.wrapped() {
            return Ok(tuple([self.single(wrapped, json, path)?]));
        }
        let time = |parts: Option<(i64, i32)>, expected: &str| {
            let (seconds, nanos) = parts.ok_or_else(|| Fault::new(path, expected))?;
            Ok(tuple([seconds, nanos.into()].map(|part| Value::Varint(part as u64))))
        };
        let text = json.as_str().unwrap_or_default();
        match (of.well_known(), json) {
            (Some("Value"), _) => Ok(structs::value(json)),
            (_, Json::Null) => Ok(Message::default()),
            (Some("Duration"), _) => {
                let parts = Duration::parse(text).map(|it| (it.seconds(), it.subsecond_nanos()));
                time(parts, "must be a duration such as 1.5s")
            }
            (Some("Timestamp"), _) => {
                let parsed = text.parse::<jiff::Timestamp>().ok();
                time(parsed.map(|it| (it.as_second(), it.subsec_nanosecond())), "must be a time")
            }
            (Some("ListValue"), Json::Array(_)) => Ok(structs::list(json)),
            (Some("ListValue"), _) => Err(Fault::new(path, "must be a list")),
            (Some("Struct"), Json::Object(_)) => Ok(structs::structure(json)),
            (Some("Any"), Json::Object(entries)) => self.any(entries, path),
            (_, Json::Object(entries)) => self.fields(of, entries, path),
            _ => Err(Fault::new(path, "must be a map")),
        }
    }

    fn any(&mut self, entries: &Map<String, Json>, path: &str) -> Result<Message, Fault> {
        let type_path = format!("{path}.@type");
        let Some(type_url) = entries.get("@type").and_then(Json::as_str) else {
            return Err(Fault::new(&type_path, "must name the type of the config"));
        };
        let mut rest = entries.clone();
        rest.remove("@type");
        let Some(of) = Type::find(type_url).filter(|of| of.values.is_empty()) else {
            if !structs::is_foreign(type_url) {
                let advice = "is not a known type; one that only the proxy has needs a TypedStruct";
                return Err(Fault::new(&type_path, format!("{type_url} {advice}")));
            }
            return Ok(structs::typed_struct(type_url, &rest.into()));
        };
        let held = match (of.well_known(), rest.get("value")) {
            (None | Some("Empty"), _) => self.fields(of, &rest, path)?,
            (_, Some(value)) => self.message(of, value, &format!("{path}.value"))?,
            (_, None) => return Err(Fault::new(path, "must have a value")),
        };
        if structs::is_typed_struct(of)
            && let Some((inner, value)) = Type::find(held.text(1)).zip(rest.get("value"))
            && let Err(fault) = self.message(inner, value, &format!("{path}.value"))
        {
            // The proxy reads this by rules of its own.
            self.doubts.push(fault);
        }
        Ok(tuple([type_url.into(), Value::from(&held)]))
    }

    fn fields(
        &mut self,
        of: &Type,
        entries: &Map<String, Json>,
        path: &str,
    ) -> Result<Message, Fault> {
        for key in entries.keys().filter(|key| of.field(key).is_none()) {
            let message = format!("is not a known field of Envoy's {}", of.short_name());
            self.doubts.push(Fault::new(&format!("{path}.{key}"), message));
        }
        let mut own = Message::default();
        for field in &of.fields {
            let names = [&field.json_name, &field.name];
            let Some((key, json)) = names.iter().find_map(|name| entries.get_key_value(*name))
            else {
                continue;
            };
            let takes_null = field.form() == Form::Optional
                && field.kind() == Kind::Message
                && field.of_type().well_known() == Some("Value");
            if takes_null || !json.is_null() {
                let values = self.field(field, json, &format!("{path}.{key}"))?;
                of.rivals(field).for_each(|rival| own.clear(rival.number));
                own.set(field.number, values);
            }
        }
        Ok(own)
    }

    fn field(&mut self, field: &Field, json: &Json, path: &str) -> Result<Vec<Value>, Fault> {
        match (field.form(), json) {
            (form @ (Form::Implicit | Form::Optional), _) => {
                let value = Some(self.single(field, json, path)?);
                Ok(Vec::from_iter(value.filter(|it| form == Form::Optional || !it.is_default())))
            }
            (Form::Map, Json::Object(entries)) => {
                let parts = &field.of_type().fields;
                let entry = |(key, item): (&String, &Json)| {
                    let path = format!("{path}.{key}");
                    let key = self.single(&parts[0], &key.as_str().into(), &path)?;
                    Ok(tuple([key, self.single(&parts[1], item, &path)?]))
                };
                Ok(map_entries(entries.iter().map(entry).collect::<Result<Vec<_>, Fault>>()?))
            }
            (Form::Map, _) => Err(Fault::new(path, "must be a map")),
            (form, Json::Array(items)) => {
                let item = |(place, item)| self.single(field, item, &format!("{path}[{place}]"));
                let items = items.iter().enumerate().map(item).collect::<Result<Vec<_>, _>>()?;
                if form == Form::List || items.is_empty() {
                    return Ok(items);
                }
                let mut packed = Vec::new();
                items.iter().for_each(|item| item.encode(&mut packed));
                Ok(vec![Value::Bytes(packed.into())])
            }
            _ => Err(Fault::new(path, "must be a list")),
        }
    }

    fn single(&mut self, field: &Field, json: &Json, path: &str) -> Result<Value, Fault> {
        let expected = |what: &str| Fault::new(path, format!("must be {what}"));
        match (field.kind(), json) {
            (Kind::Message, _) => Ok(Value::from(&self.message(field.of_type(), json, path)?)),
            (Kind::String | Kind::Bytes, Json::Null) => Ok("".into()),
            (Kind::String, _) => json.as_str().map(Value::from).ok_or_else(|| expected("a string")),
            (Kind::Bytes, _) => {
                let text = json.as_str().map(|text| text.replace(['\r', '\n'], ""));
                let bytes = text.and_then(|text| BASE64_STANDARD.decode(text).ok());
                bytes.map(|it| Value::Bytes(it.into())).ok_or_else(|| expected("in base64"))
            }
            (Kind::Bool, Json::Null | Json::Bool(_)) => Ok(Value::Varint((*json == true).into())),
            (Kind::Bool, _) => Err(expected("true or false")),
            (Kind::Enum, Json::String(name)) => match field.of_type().values.get(name) {
                Some(&number) => Ok(Value::Varint(i64::from(number) as u64)),
                None => Err(expected(&format!("a known {}", field.of_type().short_name()))),
            },
            (kind, _) => number(kind, json).ok_or_else(|| expected("a number within its range")),
        }
    }
}

fn number(kind: Kind, json: &Json) -> Option<Value> {
    let (real, exact) = match json {
        Json::Null => (0.0, None),
        Json::Number(number) => (number.as_f64()?, number.as_i128()),
        Json::String(text) => (text.trim().parse().ok()?, text.trim().parse().ok()),
        _ => return None,
    };
    let whole = exact.or((real.fract() == 0.0).then_some(real as i128));
    Some(match kind {
        Kind::Float => Value::Fixed32((real as f32).to_bits()),
        Kind::Double => Value::Fixed64(real.to_bits()),
        Kind::Uint32 => Value::Varint(u32::try_from(whole?).ok()?.into()),
        Kind::Uint64 => Value::Varint(whole?.try_into().ok()?),
        Kind::Fixed32 => Value::Fixed32(whole?.try_into().ok()?),
        Kind::Fixed64 => Value::Fixed64(whole?.try_into().ok()?),
        Kind::Int64 => Value::Varint(i64::try_from(whole?).ok()? as u64),
        Kind::Sint64 => {
            let signed = i64::try_from(whole?).ok()?;
            Value::Varint(((signed << 1) ^ (signed >> 63)) as u64)
        }
        _ => Value::Varint(i64::from(i32::try_from(whole?).ok()?) as u64),
    })
}

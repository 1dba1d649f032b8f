//! Checks the value of an EnvoyFilter's patch against Envoy's API.
//!
//! A proxy may know more types, fields and enum values than Mizzen does, so only a value of the
//! wrong form is an error.

use mizzen_api::networking::envoy_filter::ApplyTo;
use mizzen_reflect::{Form, Kind, Type};

use crate::field::Field;
use crate::formats;

pub(super) fn check(value: Field<'_>, apply_to: Field<'_>) {
    let apply_to: Option<ApplyTo> = serde_json::from_value(apply_to.value.clone()).ok();
    if let Some(message) = apply_to.and_then(ApplyTo::type_name).and_then(Type::find) {
        fields(value, message);
    }
}

fn fields(value: Field<'_>, message: &Type) {
    for (key, entry) in value.entries().filter(|(key, _)| *key != "@type") {
        match message.field(key) {
            Some(known) => field(entry, known),
            None => {
                entry.warn(format_args!("is not a known field of Envoy's {}", message.short_name()))
            }
        }
    }
}

fn field(value: Field<'_>, known: &mizzen_reflect::Field) {
    match known.form() {
        Form::Map => {
            value.require(value.value.is_object(), "must be a map");
            value.entries().for_each(|(_, value)| single(value, &known.of_type().fields[1]));
        }
        Form::List | Form::Packed => {
            value.require(value.value.is_array(), "must be a list");
            value.items().filter(|item| item.is_set()).for_each(|item| single(item, known));
        }
        Form::Implicit | Form::Optional => single(value, known),
    }
}

fn single(value: Field<'_>, known: &mizzen_reflect::Field) {
    match known.kind() {
        Kind::Message => nested(value, known.of_type()),
        Kind::Bool => value.require(value.value.is_boolean(), "must be true or false"),
        Kind::String | Kind::Bytes => value.require(value.value.is_string(), "must be a string"),
        Kind::Enum => {
            let names = known.of_type();
            value.require(value.value.is_string() || value.value.is_number(), "must be a name");
            let is_unknown = value.value.is_string() && !names.values.contains_key(value.text());
            value.warn_if(is_unknown, format_args!("is not a known {}", names.short_name()));
        }
        _ => {
            let is_number = value.value.is_number() || value.text().trim().parse::<f64>().is_ok();
            value.require(is_number, "must be a number");
        }
    }
}

fn nested(value: Field<'_>, message: &Type) {
    match (message.well_known(), message.wrapped()) {
        (Some("Duration"), _) => _ = formats::duration(value),
        (None | Some("Any" | "Struct"), _) if !value.value.is_object() => {
            value.refuse("must be a map");
        }
        (None, _) => fields(value, message),
        (Some("Any"), _) => {
            let name = value.get("@type");
            name.require(!name.text().is_empty(), "must name the type of the config");
            match Type::find(name.text()) {
                Some(held) if held.well_known().is_none() => fields(value, held),
                Some(_) => {}
                None => name.warn_if(
                    name.is_filled() && !mizzen_reflect::is_foreign(name.text()),
                    "is not a known type, so the patch will not be applied",
                ),
            }
        }
        (_, Some(wrapped)) => single(value, wrapped),
        _ => {}
    }
}

//! The description of a value, and the check of a value against it.
//!
//! Forms, bounds and what is required go into the CRDs. They are no stricter than Istio's, so that
//! whatever one cluster stores can be restored in another. Anything more is a rule.

use mizzen_api::Concern;
use serde_json::Value;

use crate::field::{Field, distinct};
use crate::spelling;

pub(crate) type Rule = fn(Field<'_>);

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Bool,
    Integer,
    Int32,
    Number,
    Text,
    Choice(&'static [&'static str]),
    List(&'static Schema),
    /// A list of messages that this field tells apart. Server-side apply merges it by that field.
    KeyedList(&'static str, &'static Schema),
    Map(&'static Schema),
    Message(&'static [(&'static str, Schema)]),
    /// A map that holds anything.
    Open,
}

#[derive(Clone, Copy)]
pub(crate) struct Schema {
    pub(crate) form: Form,
    /// The bounds of a number, or of the length of anything else.
    pub(crate) least: Option<u32>,
    pub(crate) most: Option<u32>,
    pub(crate) is_required: bool,
    /// Whether the API server stores a null, which it otherwise drops.
    pub(crate) is_nullable: bool,
    rule: Option<Rule>,
}

pub(crate) const BOOL: Schema = Schema::of(Form::Bool);
pub(crate) const INTEGER: Schema = Schema::of(Form::Integer);
pub(crate) const INT32: Schema = Schema::of(Form::Int32);
pub(crate) const UINT32: Schema = INTEGER.within(0, u32::MAX);
pub(crate) const NUMBER: Schema = Schema::of(Form::Number);
pub(crate) const TEXT: Schema = Schema::of(Form::Text);
pub(crate) const FILLED_TEXT: Schema = TEXT.at_least(1);
pub(crate) const TEXTS: Schema = list(&TEXT);
pub(crate) const OPEN: Schema = Schema::of(Form::Open);

pub(crate) const fn choice(names: &'static [&'static str]) -> Schema {
    Schema::of(Form::Choice(names))
}

pub(crate) const fn list(item: &'static Schema) -> Schema {
    Schema::of(Form::List(item))
}

pub(crate) const fn keyed_list(key: &'static str, item: &'static Schema) -> Schema {
    Schema::of(Form::KeyedList(key, item))
}

pub(crate) const fn map(value: &'static Schema) -> Schema {
    Schema::of(Form::Map(value))
}

pub(crate) const fn message(fields: &'static [(&'static str, Schema)]) -> Schema {
    Schema::of(Form::Message(fields))
}

impl Schema {
    const fn of(form: Form) -> Self {
        Self { form, least: None, most: None, is_required: false, is_nullable: false, rule: None }
    }

    pub(crate) const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub(crate) const fn nullable(self) -> Self {
        Self { is_nullable: true, ..self }
    }

    pub(crate) const fn at_least(self, least: u32) -> Self {
        Self { least: Some(least), ..self }
    }

    pub(crate) const fn at_most(self, most: u32) -> Self {
        Self { most: Some(most), ..self }
    }

    pub(crate) const fn within(self, least: u32, most: u32) -> Self {
        self.at_least(least).at_most(most)
    }

    /// It runs on a value that is set and of the right form, after the checks of its parts.
    pub(crate) const fn rule(self, rule: Rule) -> Self {
        assert!(self.rule.is_none(), "a second rule would replace the first");
        Self { rule: Some(rule), ..self }
    }

    pub(crate) fn check(&self, field: Field<'_>) {
        if let Err(expected) = self.form.admits(field.value) {
            return field.refuse(format_args!("must be {expected}"));
        }
        self.check_bounds(field);
        match self.form {
            Form::Choice(names) if !names.contains(&field.text()) => {
                field.refuse(format_args!("must be one of {}", names.join(", ")));
            }
            Form::List(item) => field.items().for_each(|field| item.check(field)),
            Form::KeyedList(key, item) => {
                field.items().for_each(|field| item.check(field));
                distinct(field.items().map(|item| item.get(key)), |key| key.value.to_string());
            }
            Form::Map(value) => field.entries().for_each(|(_, field)| value.check(field)),
            Form::Message(fields) => check_fields(fields, field),
            _ => {}
        }
        if let Some(rule) = self.rule {
            rule(field);
        }
    }

    fn check_bounds(&self, field: Field<'_>) {
        if self.least.is_none() && self.most.is_none() {
            return;
        }
        let (size, verb, unit) = match field.value {
            Value::Number(_) => (field.number(), "be", ""),
            Value::String(text) => (text.chars().count() as f64, "have", " characters"),
            _ => (field.count() as f64, "have", " entries"),
        };
        match (self.least, self.most) {
            (Some(1), _) if size == 0.0 && !unit.is_empty() => field.refuse("must not be empty"),
            (Some(least), _) if size < least.into() => {
                field.refuse(format_args!("must {verb} at least {least}{unit}"));
            }
            (_, Some(most)) if size > most.into() => {
                field.refuse(format_args!("must {verb} at most {most}{unit}"));
            }
            _ => {}
        }
    }
}

fn check_fields(fields: &[(&'static str, Schema)], message: Field<'_>) {
    for (key, field) in message.entries() {
        match fields.iter().find(|(name, _)| *name == key) {
            Some((_, schema)) => schema.check(field),
            None => {
                let advice = spelling::advice(key, fields.iter().map(|(name, _)| *name));
                let message = format_args!("unknown field, which has no effect{advice}");
                field.warn_of(Concern::UnknownField, message);
            }
        }
    }
    for (name, _) in fields.iter().filter(|(_, schema)| schema.is_required) {
        let field = message.get(name);
        field.require(field.is_set(), "is required");
    }
}

impl Form {
    /// Fails with what was expected.
    fn admits(self, value: &Value) -> Result<(), &'static str> {
        let whole = || value.as_f64().filter(|number| number.fract() == 0.0);
        let (fits, expected) = match self {
            Self::Bool => (value.is_boolean(), "true or false"),
            Self::Integer => (whole().is_some(), "a whole number"),
            Self::Int32 => (
                whole().is_some_and(|number| f64::from(number as i32) == number),
                "a whole number of 32 bits",
            ),
            Self::Number => (value.is_number(), "a number"),
            Self::Text | Self::Choice(_) => (value.is_string(), "a string"),
            Self::List(_) | Self::KeyedList(..) => (value.is_array(), "a list"),
            Self::Map(_) | Self::Message(_) | Self::Open => (value.is_object(), "a map"),
        };
        if fits { Ok(()) } else { Err(expected) }
    }
}

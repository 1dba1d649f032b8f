//! The types, each decoded when it is first asked for.

mod records;

use std::sync::OnceLock;

use prost::Message as _;

pub(crate) use self::records::{Alphabet, Rules};
pub use self::records::{Field, Form, Kind, Type};

// For each type in order of name: where in `RECORDS` its name starts, where its record starts, and
// where that ends. Pointers would be relocated at start, and so take memory in every mesh.
include!(concat!(env!("OUT_DIR"), "/offsets.rs"));
static RECORDS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/records.bin"));
static LOADED: [OnceLock<Box<Type>>; COUNT] = [const { OnceLock::new() }; COUNT];

fn between(start: u32, end: u32) -> &'static [u8] {
    &RECORDS[start as usize..end as usize]
}

impl Type {
    /// By type URL or full name.
    pub fn find(type_url: &str) -> Option<&'static Self> {
        let name = type_url.rsplit('/').next()?.as_bytes();
        OFFSETS
            .binary_search_by(|&[start, end, _]| between(start, end).cmp(name))
            .ok()
            .map(Self::at)
    }

    fn at(index: usize) -> &'static Self {
        LOADED[index].get_or_init(|| {
            let [start, middle, end] = OFFSETS[index];
            let mut own = Self::decode(between(middle, end)).expect("the build script wrote it");
            own.name = String::from_utf8_lossy(between(start, middle)).into();
            own.fields.shrink_to_fit();
            Box::new(own)
        })
    }

    /// Without its package.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Its short name, if it is one of protobuf's own.
    pub fn well_known(&self) -> Option<&str> {
        self.name.strip_prefix("google.protobuf.")
    }

    /// The scalar that it holds, if it is there only to make one optional.
    pub fn wrapped(&self) -> Option<&Field> {
        self.well_known().filter(|name| name.ends_with("Value"))?;
        self.fields.first().filter(|field| field.name == "value")
    }

    /// By either of its names.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name || field.json_name == name)
    }

    pub fn numbered(&self, number: u32) -> Option<&Field> {
        self.fields.iter().find(|field| field.number == number)
    }

    /// The fields that setting `field` clears.
    pub(crate) fn rivals<'a>(&'a self, field: &'a Field) -> impl Iterator<Item = &'a Field> {
        let all = if field.choice.is_some() { &self.fields[..] } else { &[] };
        all.iter().filter(|other| other.choice == field.choice && other.number != field.number)
    }
}

impl Field {
    /// That of a message, a map's entries or an enum.
    pub fn of_type(&self) -> &'static Type {
        Type::at(self.type_index as usize)
    }
}

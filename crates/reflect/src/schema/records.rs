//! What is kept of a descriptor. The build script writes these, and the library reads them.

/// A message or an enum.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Type {
    /// With its package.
    #[prost(string, tag = "1")]
    pub name: String,
    /// In order of declaration.
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
    /// The `oneof`s of which one field must be set.
    #[prost(uint32, repeated, tag = "3")]
    pub required_choices: Vec<u32>,
    /// Those of an enum.
    #[prost(btree_map = "string, int32", tag = "4")]
    pub values: std::collections::BTreeMap<String, i32>,
}

/// A field of a message.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Field {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub json_name: String,
    #[prost(uint32, tag = "3")]
    pub number: u32,
    #[prost(enumeration = "Kind", tag = "4")]
    pub kind: i32,
    #[prost(enumeration = "Form", tag = "5")]
    pub form: i32,
    /// The place of its message, map entry or enum among all types.
    #[prost(uint32, tag = "6")]
    pub type_index: u32,
    /// The place of its `oneof` in its message.
    #[prost(uint32, optional, tag = "7")]
    pub choice: Option<u32>,
    #[prost(message, optional, boxed, tag = "8")]
    pub rules: Option<Box<Rules>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Kind {
    Message = 0,
    Enum = 1,
    String = 2,
    Bytes = 3,
    Bool = 4,
    Int32 = 5,
    Int64 = 6,
    Uint32 = 7,
    Uint64 = 8,
    Sint64 = 9,
    Fixed32 = 10,
    Fixed64 = 11,
    Float = 12,
    Double = 13,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Form {
    /// A scalar whose default is not encoded.
    Implicit = 0,
    Optional = 1,
    List = 2,
    /// A list of numbers in one run of bytes.
    Packed = 3,
    Map = 4,
}

/// The constraints that Envoy declares for a field.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Rules {
    #[prost(bool, tag = "1")]
    pub required: bool,
    /// Whether nothing within the message is checked.
    #[prost(bool, tag = "2")]
    pub skip: bool,
    #[prost(bool, tag = "3")]
    pub ignore_empty: bool,
    /// Each bound is on a number, a duration's seconds, a text's length or a count of items.
    #[prost(double, optional, tag = "4")]
    pub at_least: Option<f64>,
    #[prost(double, optional, tag = "5")]
    pub at_most: Option<f64>,
    #[prost(double, optional, tag = "6")]
    pub above: Option<f64>,
    #[prost(double, optional, tag = "7")]
    pub below: Option<f64>,
    #[prost(bool, tag = "8")]
    pub defined_only: bool,
    #[prost(string, tag = "9")]
    pub pattern: String,
    #[prost(string, tag = "10")]
    pub prefix: String,
    #[prost(string, repeated, tag = "11")]
    pub among: Vec<String>,
    #[prost(enumeration = "Alphabet", tag = "12")]
    pub alphabet: i32,
    #[prost(bool, tag = "13")]
    pub unique: bool,
    /// For a list's items, or a map's values.
    #[prost(message, optional, boxed, tag = "14")]
    pub items: Option<Box<Rules>>,
    #[prost(message, optional, boxed, tag = "15")]
    pub keys: Option<Box<Rules>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Alphabet {
    Any = 0,
    HeaderName = 1,
    HeaderValue = 2,
    OneLine = 3,
}

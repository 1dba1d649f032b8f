//! Any message of Envoy's API, handled by its descriptor: read from JSON, merged by Istio's rules
//! and checked against the constraints that Envoy declares.
//!
//! A pool of all the descriptors would take more memory than a mesh of a thousand sidecars has to
//! spare. Here they stay in the executable, and each [`Type`] is decoded when it is first used. A
//! [`Message`] is likewise opened one level at a time, so what is not edited is not decoded.

mod constraints;
mod from_json;
mod merge;
mod message;
mod schema;
mod structs;

pub use self::constraints::{check, check_fields};
pub use self::from_json::{Reading, from_json};
pub use self::merge::{merge, merge_packed};
pub use self::message::{Malformed, Message};
pub use self::schema::{Field, Form, Kind, Type};
pub use self::structs::is_foreign;

/// Something wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// A path such as `.routes[0].match`, to follow that of the message. Empty for the message itself.
    pub field: String,
    pub message: String,
}

impl Fault {
    fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    fn under(mut self, step: std::fmt::Arguments<'_>) -> Self {
        self.field.insert_str(0, &step.to_string());
        self
    }
}

impl From<Malformed> for Fault {
    fn from(Malformed: Malformed) -> Self {
        Self::new("", "holds a message of another type than it names")
    }
}

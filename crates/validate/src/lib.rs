//! Which Istio objects are valid, and the CustomResourceDefinitions of their kinds.
//!
//! `mizzen-api` reads whatever is stored and keeps what proxies need. This crate judges an object
//! as it was written. Each kind is a constant of fields, limits and rules, which gives both the
//! verdict and the definition. It does no I/O.

mod crds;
mod envelope;
mod field;
mod formats;
mod kinds;
mod records;
mod schema;
pub mod spelling;
mod verdict;

pub use crds::definitions;
pub use envelope::stray_field;
pub use kinds::IstioKind;
pub use records::{read_json, read_value};
pub use verdict::{Finding, Verdict};

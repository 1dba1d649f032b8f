//! The bodies of the fuzz targets. libFuzzer runs them from `fuzz/`, and this crate's tests run them
//! on seeded bytes.
//!
//! Each takes any bytes as a series of choices: of something valid to start from, and of ways to
//! damage it. It panics if it finds a fault.

mod annotations;
mod choices;
mod damage;
mod files;
mod names;
mod nodes;
mod objects;
mod requests;
mod scene;

pub use self::annotations::annotations;
pub use self::files::files;
pub use self::names::names;
pub use self::nodes::nodes;
pub use self::objects::objects;
pub use self::requests::requests;

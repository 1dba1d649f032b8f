//! The objects that Mizzen reads, cut down to the fields it uses, and how they are parsed.
//! This crate does no I/O and knows nothing of xDS.

pub mod address;
pub mod capture;
mod diagnostic;
pub mod expression;
pub mod extensions;
pub mod gateway;
pub mod host;
mod injector_config;
mod installation;
mod kind;
pub mod kubernetes;
mod label_selector;
pub mod mesh_config;
mod metadata;
pub mod names;
pub mod networking;
mod position;
mod protocol;
mod quantity;
pub mod re2;
mod record;
pub mod secret;
pub mod security;
pub mod status;
pub mod substitution;
mod succession;
pub mod telemetry;
mod update;
pub mod url;
pub mod yaml;

pub use diagnostic::{Casualty, Concern, Diagnostic, Proxies, Severity, Subject};
pub use injector_config::InjectorConfigMap;
pub use installation::Installation;
pub use kind::{Kind, KindInfo, Object};
pub use label_selector::LabelSelector;
pub use metadata::{Age, Metadata, ObjectKey, ObjectRef};
pub use position::Position;
pub use protocol::Protocol;
pub use quantity::{Duration, Percent};
pub use record::{Faults, Record};
pub use update::Update;

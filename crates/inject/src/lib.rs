//! Pod in, pod out. This crate knows nothing of HTTP or of the cluster.
//!
//! An [`Injector`] follows the sources' updates. For each pod it runs the chosen templates, built-in
//! or Go, each of which gives a partial pod. One merge lays those over the pod, and the steps that
//! no template can do come after it. The same settings make the objects that run a Gateway.

mod annotations;
mod assemble;
mod built_in;
mod config;
mod decision;
mod deployment;
mod derived;
mod error;
mod go_json;
mod go_template;
mod injector;
mod input;
mod merge;
mod mesh_settings;
mod overrides;
mod patch;
mod path;
mod pod;
mod probes;
mod prometheus;
mod proxy_settings;
mod spelling;
mod status;
mod submitted;
mod surroundings;
mod values;
mod workloads;

pub use self::annotations::malformed_annotations;
pub use self::config::unsupported;
pub use self::decision::Skip;
pub use self::deployment::{Order, Parameters, Part, Port};
pub use self::error::Error;
pub use self::injector::{Injector, Options, Outcome};
pub use self::submitted::Submitted;
pub use self::workloads::place_of_pod;

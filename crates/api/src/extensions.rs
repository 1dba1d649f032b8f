//! The kinds of `extensions.istio.io`. A WasmPlugin is read as the TrafficExtension that it equals.

mod denial;
mod module;
mod written;

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

pub use self::denial::Denial;
pub use self::module::{FailStrategy, Layer, Location, Module, PullPolicy, ValueSource, Variable};
use crate::record::{Shape, Unreadable};
use crate::security::{PolicySelector, TargetRef};
use crate::{Faults, Metadata};

const MOST_SCRIPT_BYTES: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "written::Object<written::Plugin>")]
pub struct WasmPlugin {
    pub metadata: Metadata,
    pub spec: ExtensionSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "written::Object<ExtensionSpec>")]
pub struct TrafficExtension {
    pub metadata: Metadata,
    pub spec: ExtensionSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtensionSpec {
    pub selector: Option<PolicySelector>,
    pub target_refs: Vec<TargetRef>,
    pub phase: Phase,
    /// The highest runs first within a phase, and one that has none runs last.
    pub priority: Option<i32>,
    /// Any of them. With none it takes all traffic.
    #[serde(rename = "match")]
    pub traffic: Vec<Traffic>,
    /// Once the object is read, it has exactly one of `wasm`, `lua` and `denial`.
    pub wasm: Option<Module>,
    pub lua: Option<Script>,
    #[serde(skip)]
    pub denial: Option<Denial>,
}

/// In the order in which they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Phase {
    Authn,
    Authz,
    Stats,
    #[default]
    #[serde(alias = "UNSPECIFIED_PHASE")]
    Unspecified,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Traffic {
    mode: Mode,
    ports: Vec<PortNumber>,
}

/// The part that a proxy plays in a connection. A gateway is a client, and a waypoint a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Mode {
    Client,
    Server,
    #[default]
    #[serde(alias = "UNDEFINED")]
    ClientAndServer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
struct PortNumber {
    number: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Script {
    pub inline_code: Text,
}

impl Traffic {
    pub fn takes_mode(&self, mode: Mode) -> bool {
        [mode, Mode::ClientAndServer].contains(&self.mode)
    }

    /// Zero stands for traffic of no particular port, which no list of ports takes.
    pub fn takes_port(&self, port: u16) -> bool {
        let is_listed = || self.ports.iter().any(|listed| listed.number == u32::from(port));
        self.ports.is_empty() || (port != 0 && is_listed())
    }
}

impl Shape for WasmPlugin {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        self.spec.check_module("spec", faults)
    }

    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        Some(Self { metadata, spec: ExtensionSpec::denying(spec, spec)? })
    }
}

impl Shape for TrafficExtension {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        match (&self.spec.wasm, &self.spec.lua) {
            (Some(_), None) => self.spec.check_module("spec.wasm", faults),
            (None, Some(script)) if (1..=MOST_SCRIPT_BYTES).contains(&script.inline_code.len()) => {
                Ok(())
            }
            (None, Some(_)) => Err(faults.fatal(
                "spec.lua.inlineCode",
                format!("it must have 1 to {MOST_SCRIPT_BYTES} bytes; the script is not run"),
            )),
            _ => Err(faults.fatal("spec", "it must have one of wasm and lua; nothing is loaded")),
        }
    }

    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        let module = spec.get("wasm").filter(|module| !module.is_null())?;
        Some(Self { metadata, spec: ExtensionSpec::denying(spec, module)? })
    }
}

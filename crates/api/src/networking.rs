//! The kinds of `networking.istio.io`.

mod service_entry;
mod workload_entry;

use mizzen_collections::Labels;
use serde::Deserialize;

pub use self::service_entry::{EntryPort, Location, Resolution, ServiceEntry, ServiceEntrySpec};
pub use self::workload_entry::{WorkloadEntry, WorkloadEntrySpec};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WorkloadSelector {
    pub labels: Labels,
}

//! A WorkloadEntry: an endpoint that is not a pod.

use std::collections::BTreeMap;

use mizzen_collections::{Labels, Text};
use serde::Deserialize;

use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct WorkloadEntry {
    pub metadata: Metadata,
    pub spec: WorkloadEntrySpec,
}

/// Also the form of a ServiceEntry's endpoints.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadEntrySpec {
    /// An IP address, a host name or a `unix://` path.
    pub address: Text,
    pub ports: BTreeMap<Text, u16>,
    pub labels: Labels,
    pub network: Text,
    /// As `region/zone/subzone`.
    pub locality: Text,
    pub weight: u32,
    pub service_account: Text,
}

impl WorkloadEntry {
    pub fn labels(&self) -> Labels {
        self.spec.labels.overlaid(&self.metadata.labels)
    }
}

impl WorkloadEntrySpec {
    pub(super) fn check(&self, path: &str, faults: &mut Faults) {
        if self.address.is_empty() && self.network.is_empty() {
            faults
                .error(format!("{path}.address"), "an address is required unless a network is set");
        }
    }
}

impl Shape for WorkloadEntry {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        self.spec.check("spec", faults);
        Ok(())
    }
}

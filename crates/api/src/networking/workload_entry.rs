//! A WorkloadEntry: an endpoint that is not a pod.

use std::collections::BTreeMap;

use mizzen_collections::{Labels, Text};
use serde::Deserialize;

use crate::names::{annotation, parse_bool};
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct WorkloadEntry {
    pub metadata: Metadata,
    pub spec: WorkloadEntrySpec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Text,
    status: Text,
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
    pub(crate) fn succeed(&mut self, stored: &Self) {
        self.status = stored.status.clone();
    }

    /// One that asks for health checks is not, until they have passed.
    pub fn is_healthy(&self) -> bool {
        let checks = self.metadata.annotations.get(annotation::HEALTH_CHECKS);
        let verdict = self.status.conditions.iter().find(|it| it.r#type == "Healthy");
        checks.and_then(|value| parse_bool(value)) != Some(true)
            || verdict.is_some_and(|condition| condition.status == "True")
    }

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

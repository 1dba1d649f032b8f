//! An EndpointSlice.

use std::net::IpAddr;

use mizzen_collections::{Shared, Text};
use serde::Deserialize;
use smallvec::SmallVec;

use super::Transport;
use crate::metadata::or_default;
use crate::names::label;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndpointSlice {
    #[serde(deserialize_with = "crate::metadata::slim")]
    pub metadata: Metadata,
    pub address_type: AddressType,
    #[serde(default, deserialize_with = "or_default")]
    pub endpoints: Box<[Endpoint]>,
    #[serde(default, deserialize_with = "or_default")]
    pub ports: Shared<Box<[EndpointPort]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum AddressType {
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
    #[serde(rename = "FQDN")]
    Hostname,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub addresses: SmallVec<[Text; 1]>,
    conditions: Conditions,
    target_ref: Option<TargetRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TargetRef {
    kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct EndpointPort {
    pub name: Text,
    pub port: Option<u16>,
    pub protocol: Transport,
}

impl Endpoint {
    pub fn is_ready(&self) -> bool {
        self.conditions.ready.unwrap_or(true)
    }

    pub fn is_serving(&self) -> bool {
        self.conditions.serving.unwrap_or(true)
    }

    /// Whether it is terminating, or does not say.
    pub fn may_be_terminating(&self) -> bool {
        self.conditions.terminating.unwrap_or(true)
    }

    /// The Pod that this endpoint stands for, if any.
    pub fn pod(&self) -> Option<&TargetRef> {
        self.target_ref.as_ref().filter(|target| target.kind == "Pod")
    }

    /// Its addresses, if it has some and all are IP addresses.
    pub fn ip_addresses(&self) -> Option<SmallVec<[IpAddr; 1]>> {
        let addresses: SmallVec<_> =
            self.addresses.iter().map(|address| address.parse().ok()).collect::<Option<_>>()?;
        (!addresses.is_empty()).then_some(addresses)
    }
}

impl Shape for EndpointSlice {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        // No other label is read.
        let labels = self.metadata.labels.pairs().iter();
        let names = [label::SERVICE_NAME, label::IMPORTED_SERVICE_NAME];
        self.metadata.labels =
            labels.filter(|(key, _)| names.contains(&key.as_str())).cloned().collect();
        for (position, endpoint) in self.endpoints.iter().enumerate() {
            if self.address_type != AddressType::Hostname && endpoint.ip_addresses().is_none() {
                let message = format!(
                    "{:?} is not a list of IP addresses; the endpoint is left out",
                    endpoint.addresses
                );
                faults.error(format!("endpoints[{position}].addresses"), message);
            }
        }
        Ok(())
    }
}

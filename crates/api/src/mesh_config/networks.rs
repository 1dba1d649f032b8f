//! `meshNetworks`: which endpoints are on which network, and the gateways into each.

use std::collections::BTreeMap;

use ipnet::IpNet;
use mizzen_collections::Text;
use serde::Deserialize;

use crate::address::parse_range;
use crate::diagnostic::NOT_HONOURED;
use crate::record::{Unreadable, deserialize};
use crate::{Faults, Severity, yaml};

const FIELD: &str = "data.meshNetworks";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MeshNetworks {
    pub networks: BTreeMap<Text, Network>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Network {
    endpoints: Vec<Membership>,
    pub gateways: Vec<NetworkGateway>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Membership {
    #[serde(rename = "fromCidr", alias = "from_cidr")]
    range: Text,
    #[serde(rename = "fromRegistry", alias = "from_registry")]
    cluster: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NetworkGateway {
    /// An IP address or a host name.
    pub address: Text,
    /// In place of an address: the host name of a Service in one of the network's clusters.
    #[serde(rename = "registryServiceName", alias = "registry_service_name")]
    pub service: Text,
    pub port: u16,
    /// istiod does not read it either.
    locality: Text,
}

impl Network {
    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        self.endpoints.iter().filter_map(|it| parse_range(&it.range))
    }

    /// Those whose endpoints are all on it.
    pub fn clusters(&self) -> impl Iterator<Item = &Text> {
        self.endpoints.iter().map(|it| &it.cluster).filter(|cluster| !cluster.is_empty())
    }
}

impl MeshNetworks {
    /// Text that cannot be read is fatal, so that the networks in force stay. Without them, traffic
    /// would go to addresses that mean something else on the client's network.
    pub(super) fn read(written: &str, faults: &mut Faults) -> Result<Self, Unreadable> {
        let value = yaml::parse(written).map_err(|error| faults.fatal(FIELD, error.to_string()))?;
        if value.is_null() {
            return Ok(Self::default());
        }
        let within = |field: &str| format!("{FIELD}.{field}").trim_end_matches('.').to_owned();
        let (mut all, unknown) = deserialize::<Self>(&value)
            .map_err(|(field, message)| faults.fatal(within(&field), message))?;
        for field in unknown {
            faults.add(Severity::Warning, within(&field), NOT_HONOURED);
        }
        for (name, network) in &mut all.networks {
            network.check(&within(&format!("networks.{name}")), faults);
        }
        Ok(all)
    }
}

impl Network {
    fn check(&mut self, path: &str, faults: &mut Faults) {
        for (position, Membership { range, .. }) in self.endpoints.iter().enumerate() {
            if !range.is_empty() && parse_range(range).is_none() {
                let message = format!("{range:?} is not a CIDR range, so it is left out");
                faults.error(format!("{path}.endpoints[{position}].fromCidr"), message);
            }
        }
        let has_clusters = self.clusters().next().is_some();
        for (position, gateway) in std::mem::take(&mut self.gateways).into_iter().enumerate() {
            let field = format!("{path}.gateways[{position}]");
            if gateway.port == 0 {
                faults.error(field, "it needs a port, so it is left out");
            } else if gateway.address.is_empty() == gateway.service.is_empty() {
                let message = "it needs one of address and registryServiceName, so it is left out";
                faults.error(field, message);
            } else if gateway.address.is_empty() && !has_clusters {
                let message = "a Service is sought only in the clusters that fromRegistry names";
                faults.add(Severity::Warning, field, message);
            } else {
                self.gateways.push(gateway);
            }
        }
    }
}

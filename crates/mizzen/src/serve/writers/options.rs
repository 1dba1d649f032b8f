//! Which writers run and how, under istiod's variables.

use std::time::Duration;

use anyhow::{Result, ensure};
use ipnet::IpNet;
use mizzen_control::root_config_maps::Publication;
use mizzen_mesh::Settings;

use crate::environment;
use crate::serve::Arguments;

const LOCK_DURATION: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(10);
const MOST_ENTRIES: usize = 1000;

pub(in crate::serve) struct Options {
    /// Absent if there are no elections.
    pub(super) lock_duration: Option<Duration>,
    /// Absent if machines are neither registered nor checked.
    pub(super) registration: Option<Registration>,
    /// Absent where something else is the mesh's CA.
    pub(super) publications: Option<Vec<Publication>>,
    /// For IPv4 and IPv6. Absent if no addresses are allocated.
    pub(super) address_ranges: Option<[IpNet; 2]>,
    pub(super) writes_in_remotes: bool,
    pub(super) writes_ambient_statuses: bool,
    pub(super) writes_gateway_statuses: bool,
    pub(super) creates_gateway_classes: bool,
    pub(super) deploys_gateways: bool,
    pub(super) copies_gateway_metadata: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Registration {
    pub(super) registers: bool,
    pub(super) grace: Duration,
    pub(super) max_connection_age: Option<Duration>,
    pub(super) most_entries: usize,
}

impl Options {
    pub(in crate::serve) fn read(
        arguments: &Arguments,
        settings: &Settings,
        is_ca: bool,
    ) -> Result<Self> {
        let deploys_gateways =
            writes_gateway_api("PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER")?;
        Ok(Self {
            lock_duration: lock_duration()?,
            registration: registration(arguments, settings)?,
            publications: is_ca.then(publications).transpose()?,
            address_ranges: settings.allocated_addresses.then(address_ranges).transpose()?,
            writes_in_remotes: environment::flag("EXTERNAL_ISTIOD", false)?,
            writes_ambient_statuses: settings.ambient
                && environment::flag("AMBIENT_ENABLE_STATUS", true)?,
            writes_gateway_statuses: writes_gateway_api("PILOT_ENABLE_GATEWAY_API_STATUS")?,
            creates_gateway_classes: writes_gateway_api(
                "PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER",
            )?,
            deploys_gateways,
            copies_gateway_metadata: deploys_gateways
                && environment::flag("PILOT_ENABLE_GATEWAY_API_COPY_LABELS_ANNOTATIONS", true)?,
        })
    }
}

fn lock_duration() -> Result<Option<Duration>> {
    if !environment::flag("ENABLE_LEADER_ELECTION", true)? {
        return Ok(None);
    }
    let duration = environment::duration("MIZZEN_LOCK_DURATION", LOCK_DURATION)?;
    // An istiod takes a lock that has been silent for that long, whatever its record says.
    let is_usable = (Duration::from_secs(2)..=LOCK_DURATION).contains(&duration);
    ensure!(is_usable, "MIZZEN_LOCK_DURATION must be from 2s to 30s");
    Ok(Some(duration))
}

fn registration(arguments: &Arguments, settings: &Settings) -> Result<Option<Registration>> {
    let registers = environment::flag("PILOT_ENABLE_WORKLOAD_ENTRY_AUTOREGISTRATION", true)?;
    if !registers && !settings.workload_health_checks {
        return Ok(None);
    }
    let grace = environment::duration("PILOT_WORKLOAD_ENTRY_GRACE_PERIOD", GRACE)?;
    let most_entries = environment::parsed("MIZZEN_MAX_REGISTERED_WORKLOADS", MOST_ENTRIES)?;
    ensure!(!grace.is_zero(), "PILOT_WORKLOAD_ENTRY_GRACE_PERIOD must not be zero");
    let max_connection_age = arguments.max_connection_age();
    Ok(Some(Registration { registers, grace, max_connection_age, most_entries }))
}

fn address_ranges() -> Result<[IpNet; 2]> {
    Ok([
        environment::parsed("PILOT_IP_AUTOALLOCATE_IPV4_PREFIX", "240.240.0.0/16".parse()?)?,
        environment::parsed("PILOT_IP_AUTOALLOCATE_IPV6_PREFIX", "2001:2::/48".parse()?)?,
    ])
}

fn publications() -> Result<Vec<Publication>> {
    let roots = Publication::roots(environment::text("PILOT_CA_CERT_CONFIGMAP").as_deref());
    let crl = Publication::revocations(environment::text("PILOT_CRL_CONFIGMAP").as_deref());
    let has_crl = environment::flag("PILOT_ENABLE_CA_CRL", true)?;
    Ok([roots].into_iter().chain(has_crl.then_some(crl)).collect())
}

/// Whether the writer that `switch` names is on. `PILOT_ENABLE_GATEWAY_API` turns them all off.
fn writes_gateway_api(switch: &'static str) -> Result<bool> {
    Ok(environment::flag("PILOT_ENABLE_GATEWAY_API", true)? && environment::flag(switch, true)?)
}

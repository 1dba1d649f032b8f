//! The addresses that listeners have.

use std::net::IpAddr;

use mizzen_api::Protocol;
use mizzen_collections::Text;
use mizzen_mesh::proxies::IpMode;
use mizzen_mesh::registry::Port;
use mizzen_wire::envoy::config::listener::v3::listener::ConnectionBalanceConfig;
use mizzen_wire::envoy::config::listener::v3::listener::connection_balance_config::BalanceType;
use mizzen_wire::envoy::config::listener::v3::{AdditionalAddress, Listener};

use crate::envoy::values::address;

const UNIX: &str = "unix://";

pub(super) fn wildcards(mode: IpMode) -> Vec<Text> {
    of_families(mode, "0.0.0.0", "::")
}

pub(super) fn loopbacks(mode: IpMode) -> Vec<Text> {
    of_families(mode, "127.0.0.1", "::1")
}

fn of_families(mode: IpMode, ipv4: &str, ipv6: &str) -> Vec<Text> {
    let candidates = [mode.has_ipv4().then_some(ipv4), mode.has_ipv6().then_some(ipv6)];
    candidates.into_iter().flatten().map(Text::from).collect()
}

/// A port that is no service's.
pub(super) fn port(number: u16, name: Text, protocol: Protocol) -> Port {
    Port { number, name, protocol, passthrough_target: None }
}

pub(super) fn is_unix(address: &str) -> bool {
    address.starts_with(UNIX)
}

/// Whether Envoy can listen there.
pub(super) fn is_valid(address: &str, port: u16) -> bool {
    match address.strip_prefix(UNIX) {
        // The length of `sun_path`.
        Some(path) => port == 0 && (1..108).contains(&path.len()),
        None => port != 0 && address.parse::<IpAddr>().is_ok(),
    }
}

/// A listener with nothing but a name and addresses.
pub(crate) fn listener(name: &str, addresses: &[Text], port: u16) -> Listener {
    let mut addresses = addresses.iter().map(|host| address(host, port));
    Listener {
        name: name.into(),
        address: addresses.next(),
        additional_addresses: addresses
            .map(|address| AdditionalAddress { address: Some(address), ..Default::default() })
            .collect(),
        ..Default::default()
    }
}

/// Spreads connections evenly over Envoy's workers, at the price of a lock.
pub(super) fn exact_balance() -> ConnectionBalanceConfig {
    ConnectionBalanceConfig { balance_type: Some(BalanceType::ExactBalance(Default::default())) }
}

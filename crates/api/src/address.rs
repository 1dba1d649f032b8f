//! Addresses as users write them.

use std::net::IpAddr;

use ipnet::IpNet;

/// Reads a CIDR range, or an IP address as the range that holds only it. Host bits are kept.
pub fn parse_range(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

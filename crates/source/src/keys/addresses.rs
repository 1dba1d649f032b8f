//! Which addresses keys may be fetched from.
//!
//! Whoever can write a RequestAuthentication chooses where the control plane connects. That must not
//! reach what trusts callers for being near: its own ports, or a cloud's metadata service.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// Metadata services that are not link-local: Alibaba's, and those of AWS and Google over IPv6.
const METADATA_SERVICES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Clone, Debug, Default)]
pub struct AddressFilter {
    /// Exceptions to what is refused by default.
    pub allowed: Vec<IpNet>,
    /// Refused as well, even if allowed.
    pub blocked: Vec<IpNet>,
}

impl AddressFilter {
    pub fn admits(&self, address: IpAddr) -> bool {
        let forms = [address, embedded(address).map_or(address, IpAddr::V4)];
        let among = |ranges: &[IpNet]| {
            ranges.iter().any(|range| forms.iter().any(|form| range.contains(form)))
        };
        !among(&self.blocked) && (among(&self.allowed) || !forms.into_iter().any(is_near))
    }
}

/// The IPv4 address that a mapped, compatible or NAT64 address leads to.
fn embedded(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Some(Ipv4Addr::from_bits(address.to_bits() as u32)),
        _ => address.to_ipv4(),
    }
}

fn is_near(address: IpAddr) -> bool {
    let is_on_link = match address {
        // Connecting to 0.0.0.0 reaches this host.
        IpAddr::V4(address) => address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_on_link || address.is_loopback() || METADATA_SERVICES.contains(&address)
}

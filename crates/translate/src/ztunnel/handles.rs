//! How addresses are found on demand. This is read back from the encoded resource, so that a mesh
//! with no such client keeps none of it.

use std::net::IpAddr;

use mizzen_collections::{Text, text};
use mizzen_wire::istio::workload::{Address, Workload, address};
use mizzen_wire::{Handles, Resource};

pub fn address_handles(resource: &Resource) -> Handles {
    match resource.decode::<Address>().ok().and_then(|address| address.r#type) {
        Some(address::Type::Workload(workload)) => of_workload(workload),
        Some(address::Type::Service(service)) => {
            let aliases = service
                .addresses
                .iter()
                .filter_map(|found| alias(&found.network, &found.address, found.length));
            Handles { aliases: aliases.collect(), ..Handles::default() }
        }
        None => Handles::default(),
    }
}

pub fn workload_handles(resource: &Resource) -> Handles {
    resource.decode().map(of_workload).unwrap_or_default()
}

fn of_workload(workload: Workload) -> Handles {
    Handles {
        aliases: workload
            .addresses
            .iter()
            .filter_map(|address| alias(&workload.network, address, None))
            .collect(),
        parents: workload.services.into_keys().map(Text::from).collect(),
        node: (!workload.node.is_empty()).then(|| workload.node.into()),
    }
}

fn alias(network: &str, octets: &[u8], length: Option<u32>) -> Option<Text> {
    let address = <[u8; 4]>::try_from(octets)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(octets).map(IpAddr::from))
        .ok()?;
    Some(match length {
        Some(length) => text!("{network}/{address}/{length}"),
        None => text!("{network}/{address}"),
    })
}

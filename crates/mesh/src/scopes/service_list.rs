//! Services gathered into one for each host name.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use mizzen_collections::{Shared, Text};

use crate::registry::{Port, Service};

#[derive(Default)]
pub(super) struct ServiceList {
    pub(super) services: Vec<Shared<Service>>,
    pub(super) positions: HashMap<Text, usize>,
}

/// The first for a host is kept, unless a later one is Kubernetes' own. Later ones that are alike add
/// their ports.
impl Extend<Shared<Service>> for ServiceList {
    fn extend<I: IntoIterator<Item = Shared<Service>>>(&mut self, services: I) {
        for service in services {
            let kept = match self.positions.entry(service.hostname.clone()) {
                Entry::Occupied(position) => &mut self.services[*position.get()],
                Entry::Vacant(position) => {
                    position.insert(self.services.len());
                    self.services.push(service);
                    continue;
                }
            };
            if service.is_kubernetes() && !kept.is_kubernetes() {
                *kept = service;
            } else if kept.ports != service.ports && are_alike(kept, &service) {
                let mut merged = Service::clone(kept);
                for port in &service.ports {
                    if merged.port(port.number).is_none() {
                        // Only the first entry's target ports count.
                        let passthrough_target =
                            port.passthrough_target.filter(|_| service.origin == kept.origin);
                        merged.ports.push(Port { passthrough_target, ..port.clone() });
                    }
                }
                *kept = Shared::new(merged);
            }
        }
    }
}

fn are_alike(left: &Service, right: &Service) -> bool {
    left.namespace == right.namespace
        && left.resolution == right.resolution
        && left.is_kubernetes() == right.is_kubernetes()
        && left.labels == right.labels
        && left.selector == right.selector
        && left.visibility == right.visibility
}

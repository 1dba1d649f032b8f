//! What a workload needs to know of a service that it backs, and the ports that come of it.

use std::sync::Arc;

use mizzen_api::kubernetes::{EndpointSlice, Pod, TargetPort, Transport};
use mizzen_api::networking::WorkloadEntrySpec;
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Labels, Text};
use smallvec::SmallVec;

use super::{Port, Service, ServiceKey};

/// Kept apart from [`Service`], so that an edit to its addresses or balancing reruns no workload.
#[derive(Debug, PartialEq)]
pub struct Backing {
    pub key: ServiceKey,
    pub origin: ObjectRef,
    pub selector: Labels,
    pub waypoint: Option<ObjectKey>,
    ports: Arc<[Port]>,
}

/// Says that a workload backs a service, and on which ports.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub service: ServiceKey,
    pub ports: SmallVec<[PortMapping; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PortMapping {
    pub service_port: u16,
    pub target_port: u16,
}

impl Backing {
    pub(super) fn new(key: &ServiceKey, service: &Service) -> Self {
        Self {
            key: key.clone(),
            origin: service.origin.clone(),
            selector: service.selector.clone(),
            waypoint: service.routing.waypoint.as_ref().map(|waypoint| waypoint.key.clone()),
            ports: service.ports.clone(),
        }
    }

    pub fn is_entry(&self) -> bool {
        self.origin.kind == Kind::ServiceEntry
    }

    pub(crate) fn for_pod(&self, pod: &Pod) -> Membership {
        self.membership(self.is_entry(), |name| pod.port_named(name).filter(|_| !name.is_empty()))
    }

    pub(crate) fn for_entry(&self, entry: &WorkloadEntrySpec) -> Membership {
        self.membership(true, |name| entry.ports.get(name).copied())
    }

    pub(crate) fn for_slice(&self, slice: &EndpointSlice) -> Membership {
        let ports = slice.ports.iter().filter(|port| port.protocol == Transport::Tcp).filter_map(
            |slice_port| {
                let port =
                    self.ports.iter().find(|port| self.naming(port).name == slice_port.name)?;
                Some(PortMapping { service_port: port.number, target_port: slice_port.port? })
            },
        );
        Membership { service: self.key.clone(), ports: ports.collect() }
    }

    /// A named target that the workload lacks leaves the port out. With `by_port_name`, a workload's
    /// port that is named like the service's beats a numbered target.
    fn membership(&self, by_port_name: bool, find: impl Fn(&Text) -> Option<u16>) -> Membership {
        let ports = self.ports.iter().filter_map(|port| {
            let naming = self.naming(port);
            let target_port = match &naming.target {
                TargetPort::Name(name) => find(name)?,
                TargetPort::Number(_) => {
                    find(&naming.name).filter(|_| by_port_name).unwrap_or(port.target_number())
                }
            };
            Some(PortMapping { service_port: port.number, target_port })
        });
        Membership { service: self.key.clone(), ports: ports.collect() }
    }

    /// Of a TCP and a UDP port with one number, istiod takes the names of the later for both.
    fn naming<'a>(&'a self, port: &'a Port) -> &'a Port {
        self.ports.iter().rfind(|other| other.number == port.number).unwrap_or(port)
    }
}

impl Port {
    /// Zero for a named target, which each workload resolves for itself.
    pub fn target_number(&self) -> u16 {
        match self.target {
            TargetPort::Number(number) => number,
            TargetPort::Name(_) => 0,
        }
    }
}

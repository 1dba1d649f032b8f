//! Resources are decoded when a request first needs them, and once for all proxies that share them.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::net::SocketAddr;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use mizzen_wire::envoy::config::core::v3::{Address, TrafficDirection, address, socket_address};
use mizzen_wire::envoy::config::endpoint::v3::ClusterLoadAssignment;
use mizzen_wire::envoy::config::listener::v3::{Listener, filter};
use mizzen_wire::envoy::config::route::v3::RouteConfiguration;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::{ProxyResources, Resource, ResourceSet, Version, pack};
use prost::{Message, Name};

use super::chains::Listening;
use super::clusters::Upstream;
use super::routing::{Host, Table};

type Sockets = HashMap<SocketAddr, Rc<Listening>>;

/// A set is known by its address, which stays its own since a copy of it is kept.
#[derive(Default)]
pub(crate) struct Decoded {
    listeners: Cache<Version, Listening>,
    sockets: Cache<usize, Sockets>,
    tables: Cache<Version, Table>,
    hosts: Cache<Version, Vec<Rc<Host>>>,
    clusters: Cache<Version, Upstream>,
    assignments: Cache<Version, ClusterLoadAssignment>,
    essences: Cache<Version, Option<Version>>,
    digests: Cache<usize, u64>,
    kept: RefCell<Vec<ResourceSet>>,
}

struct Cache<K, V>(RefCell<HashMap<K, Rc<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    fn get(&self, key: K, make: impl FnOnce() -> V) -> Rc<V> {
        self.0.borrow_mut().entry(key).or_insert_with(|| Rc::new(make())).clone()
    }
}

/// The pipeline encoded it, so it can be read.
fn decode<M: Message + Default>(resource: &Resource) -> M {
    resource.decode().unwrap_or_default()
}

/// Absent if it holds another type.
pub(super) fn unpack<M: Message + Name + Default>(any: &Any) -> Option<M> {
    let name = any.type_url.rsplit('/').next()?.strip_suffix(M::NAME)?.strip_suffix('.')?;
    (name == M::PACKAGE).then(|| M::decode(any.value.clone()).ok())?
}

/// A host name or an IP address, and a port.
pub(super) fn host_and_port(address: &Address) -> Option<(&str, u16)> {
    let address::Address::SocketAddress(socket) = address.address.as_ref()? else { return None };
    let socket_address::PortSpecifier::PortValue(port) = socket.port_specifier.as_ref()? else {
        return None;
    };
    Some((&socket.address, u16::try_from(*port).ok()?))
}

impl Decoded {
    pub(super) fn listener(&self, resource: &Resource) -> Rc<Listening> {
        self.listeners.get(resource.version(), || Listening::new(decode(resource)))
    }

    pub(super) fn sockets(&self, listeners: &ResourceSet) -> Rc<Sockets> {
        self.sockets.get(listeners.as_ptr().addr(), || {
            self.kept.borrow_mut().push(listeners.clone());
            let mut sockets = Sockets::default();
            for own in listeners.iter().map(|resource| self.listener(resource)) {
                let more = own.listener.additional_addresses.iter().flat_map(|it| &it.address);
                for (host, port) in own.listener.address.iter().chain(more).flat_map(host_and_port)
                {
                    sockets.extend(host.parse().map(|ip| (SocketAddr::new(ip, port), own.clone())));
                }
            }
            sockets
        })
    }

    /// Each of its parts is some virtual hosts, which other tables may have too.
    pub(super) fn table(&self, resource: &Resource) -> Rc<Table> {
        self.tables.get(resource.version(), || {
            let head = RouteConfiguration::decode(&*resource.head()).unwrap_or_default();
            let of_part = |part: &Resource| {
                self.hosts.get(part.version(), || {
                    let hosts = decode::<RouteConfiguration>(part).virtual_hosts;
                    hosts.into_iter().map(Host::new).collect()
                })
            };
            Table::new(head, resource.parts().iter().flat_map(|part| of_part(part).to_vec()))
        })
    }

    pub(super) fn cluster(&self, resource: &Resource) -> Rc<Upstream> {
        self.clusters.get(resource.version(), || Upstream::new(decode(resource)))
    }

    pub(super) fn assignment(&self, resource: &Resource) -> Rc<ClusterLoadAssignment> {
        self.assignments.get(resource.version(), || decode(resource))
    }

    /// Of all that a sidecar's outbound traffic depends on.
    pub(super) fn fingerprint(&self, resources: &ProxyResources) -> u64 {
        let hasher = FixedState::default();
        let sum = |sets: &[ResourceSet], essence: &dyn Fn(&Resource) -> Option<Version>| {
            let digest = |set: &ResourceSet| {
                *self.digests.get(set.as_ptr().addr(), || {
                    self.kept.borrow_mut().push(set.clone());
                    set.iter()
                        .filter_map(essence)
                        .map(|it| hasher.hash_one(it))
                        .fold(0, u64::wrapping_add)
                })
            };
            sets.iter().map(digest).fold(0, u64::wrapping_add)
        };
        hasher.hash_one((
            sum(&resources.listeners, &|it| {
                *self.essences.get(it.version(), || outbound_essence(it))
            }),
            sum(&resources.routes, &|it| Some(it.version())),
            sum(&resources.clusters, &|it| {
                (!it.name().starts_with("inbound|")).then(|| it.version())
            }),
            Vec::from_iter(resources.assignments.iter().map(|table| table.as_ptr().addr())),
            &resources.omitted_listeners,
        ))
    }
}

/// The version that a listener would have without its tracing, which names its workload.
fn outbound_essence(resource: &Resource) -> Option<Version> {
    if ["virtualInbound", "main_internal", "connect_terminate"].contains(&resource.name().as_str())
    {
        return None;
    }
    let mut listener: Listener = decode(resource);
    let chains = listener.filter_chains.iter_mut().chain(&mut listener.default_filter_chain);
    for filter in chains.flat_map(|chain| &mut chain.filters) {
        if let Some(filter::ConfigType::TypedConfig(config)) = &mut filter.config_type
            && let Some(manager) = unpack::<HttpConnectionManager>(config)
        {
            *config = pack(&HttpConnectionManager { tracing: None, ..manager });
        }
    }
    (listener.traffic_direction() != TrafficDirection::Inbound)
        .then(|| Version::of(&listener.encode_to_vec()))
}

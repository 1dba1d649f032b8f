//! Random meshes of Envoy sidecars.
//!
//! Istio's CRDs accept every object. Its webhook would refuse a few of them, as in a cluster where
//! it was down. Built-in kinds are as an API server stores them, with their defaults filled in.

mod authentication;
mod authorization;
mod clusters;
mod destination_rule;
mod entries;
mod extensions;
mod gateway_api;
mod mesh_config;
mod pods;
mod providers;
mod proxies;
mod routers;
mod scope;
mod services;
mod universe;
mod virtual_service;
mod waypoints;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::clusters::{Layout, REMOTE, in_remote, is_remote};
pub use self::gateway_api::router_node;
pub use self::proxies::node_of;
use crate::{Generator, identity, timestamp, without_nulls};

const PROXIES: usize = 3;

/// Each kind that is drawn on its own, and the most that a mesh has of it.
const MAKERS: &[(crate::Maker, usize)] = &[
    (entries::service_entry, 4),
    (entries::workload_entry, 3),
    (virtual_service::virtual_service, 4),
    (virtual_service::delegate, 2),
    (destination_rule::destination_rule, 5),
    (scope::sidecar, 2),
    (authentication::peer_authentication, 3),
    (authentication::request_authentication, 2),
    (authorization::authorization_policy, 3),
];

#[derive(Clone, Debug, Default)]
pub struct SidecarMesh {
    /// No two are of one age.
    pub objects: Vec<Value>,
    /// The xDS Nodes of its proxies, in proto-JSON.
    pub proxies: Vec<Value>,
}

impl Generator {
    pub fn sidecar_mesh(&mut self) -> SidecarMesh {
        let mut objects = universe::namespaces(self);
        objects.extend(universe::nodes(self));
        objects.push(mesh_config::config_map(self));
        let pods = distinct((0..6).map(|_| pods::pod(self)));
        let services = distinct((0..self.random.usize(2..=6)).map(|_| services::service(self)));
        for service in &services {
            objects.extend(services::slices(self, service, &pods));
        }
        objects.extend(pods.into_iter().chain(services));
        for &(make, most) in MAKERS {
            objects.extend((0..self.random.usize(..=most)).map(|_| make(self)));
        }
        let mut objects = distinct(objects);

        let mut ages = Vec::from_iter(0..objects.len());
        self.random.shuffle(&mut ages);
        for (object, seconds) in objects.iter_mut().zip(ages) {
            object["metadata"]["creationTimestamp"] = timestamp(seconds);
        }
        let proxies = proxies::choose(self, &objects, PROXIES);
        SidecarMesh { objects, proxies }
    }

    /// The same, but some token rules name a `jwksUri`. Use it only where proxies fetch the keys.
    pub fn sidecar_mesh_with_key_servers(&mut self) -> SidecarMesh {
        let mut mesh = self.sidecar_mesh();
        let lists = mesh.objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/jwtRules"));
        for rule in lists.filter_map(Value::as_array_mut).flatten() {
            if self.one_in(3) {
                *rule = without_nulls(authentication::with_key_server(self, rule.take()));
            }
        }
        mesh
    }

    /// One of `valid`, or seldom one of `refused`, which only the webhook would object to.
    fn or_refused<T: Clone>(&mut self, valid: &[T], refused: &[T]) -> T {
        if self.breaks_a_rule() { self.pick(refused) } else { self.pick(valid) }
    }

    fn breaks_a_rule(&mut self) -> bool {
        self.one_in(50)
    }

    /// One or two of `choices` once in so many times.
    fn maybe_few<T: Clone + Into<Value>>(&mut self, times: u8, choices: &[T]) -> Value {
        self.sometimes(times, |this| this.few(choices).into())
    }

    fn maybe_list(&mut self, times: u8, make: impl FnMut(&mut Self) -> Value) -> Value {
        self.sometimes(times, |this| this.list(make))
    }

    fn maybe_flag(&mut self, times: u8) -> Value {
        self.maybe(times, &[true, true, false])
    }

    fn maybe_duration(&mut self, times: u8) -> Value {
        self.maybe(times, &["250ms", "1.5s", "7s", "120s"])
    }
}

/// The first object of each name.
fn distinct(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    objects.into_iter().filter(|object| seen.insert(identity(object))).map(without_nulls).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

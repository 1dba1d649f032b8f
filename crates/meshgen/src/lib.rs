//! Seeded random objects, for tests.
//!
//! Names, labels, hosts and addresses come from sets so small that objects keep selecting, naming
//! and contesting one another. An API server with Istio's CRDs accepts every object, unless it has
//! been through [`Generator::spoil`].

mod gateway;
mod kubernetes;
mod networking;
mod security;
mod sidecar;
mod spanning;
mod spoil;
mod universe;

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

pub use self::sidecar::{Layout, REMOTE, SidecarMesh, in_remote, is_remote, node_of, router_node};
pub use self::spanning::SpanningMesh;
use self::universe::NAMESPACES;

type Maker = fn(&mut Generator) -> Value;

/// Each kind, and how many of it are drawn for a mesh.
const MAKERS: &[(Maker, usize)] = &[
    (Generator::namespace, 1),
    (Generator::mesh_config, 1),
    (Generator::node, 2),
    (Generator::gateway_class, 1),
    (Generator::gateway, 4),
    (Generator::pod, 8),
    (Generator::service, 4),
    (Generator::endpoint_slice, 3),
    (Generator::service_entry, 4),
    (Generator::workload_entry, 3),
    (Generator::authorization_policy, 4),
    (Generator::peer_authentication, 4),
];

pub struct Generator {
    random: Rng,
}

/// An object's kind, namespace and name.
pub fn identity(object: &Value) -> [String; 3] {
    let metadata = &object["metadata"];
    [&object["kind"], &metadata["namespace"], &metadata["name"]]
        .map(|part| part.as_str().unwrap_or_default().to_owned())
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed) }
    }

    /// An object of any kind. It often has the name or the age of an earlier one.
    pub fn object(&mut self) -> Value {
        let makers = Vec::from_iter(makers());
        let make = self.pick(&makers);
        without_nulls(make(self))
    }

    /// A whole mesh, in an order in which it can be created. No two objects are of one age.
    pub fn mesh(&mut self) -> Vec<Value> {
        let mut objects = Vec::from(NAMESPACES.map(|name| self.namespace_named(name)));
        objects.extend(makers().map(|make| make(self)));
        let mut seen = BTreeSet::new();
        objects.retain(|object| seen.insert(identity(object)));

        let mut ages = Vec::from_iter(0..objects.len());
        self.random.shuffle(&mut ages);
        for (object, seconds) in objects.iter_mut().zip(ages) {
            object["metadata"]["creationTimestamp"] = timestamp(seconds);
        }
        objects.into_iter().map(without_nulls).collect()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    /// One of `choices` once in so many times. Otherwise null, which leaves its field out.
    fn maybe<T: Clone + Into<Value>>(&mut self, times: u8, choices: &[T]) -> Value {
        self.sometimes(times, |this| this.pick(choices).into())
    }

    fn sometimes(&mut self, times: u8, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.one_in(times) { make(self) } else { Value::Null }
    }

    /// One or two of `choices`, none twice.
    fn few<T: Clone>(&mut self, choices: &[T]) -> Vec<T> {
        let mut chosen = choices.to_vec();
        self.random.shuffle(&mut chosen);
        chosen.truncate(self.random.usize(1..=2));
        chosen
    }

    /// One or two of what `make` gives.
    fn list(&mut self, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.random.usize(1..=2)).map(|_| make(self)).collect()
    }

    fn envelope(
        &mut self,
        version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Value {
        let created = timestamp(self.random.usize(..3));
        let metadata = json!({"name": name, "namespace": namespace, "creationTimestamp": created});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata})
    }
}

fn makers() -> impl Iterator<Item = Maker> {
    MAKERS.iter().flat_map(|&(make, count)| std::iter::repeat_n(make, count))
}

fn timestamp(seconds: usize) -> Value {
    format!("2026-01-01T00:{:02}:{:02}Z", seconds / 60, seconds % 60).into()
}

/// `base` with the entries of `more`, at any depth.
fn merged(mut base: Value, more: Value) -> Value {
    let Value::Object(entries) = more else { return more };
    for (key, value) in entries {
        base[&key] = merged(base[&key].take(), value);
    }
    if base.is_null() { json!({}) } else { base }
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            let set = map.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

//! The hosts, ports and places that all kinds of a sidecar mesh draw from.

use serde_json::{Value, json};

use crate::universe::{NAMES, NAMESPACES};
use crate::{Generator, merged};

pub(super) const NETWORKING: &str = "networking.istio.io/v1";
pub(super) const SECURITY: &str = "security.istio.io/v1";
pub(super) const PORTS: [u16; 7] = [80, 80, 80, 443, 8080, 9090, 3306];
pub(super) const OUTSIDE_HOSTS: [&str; 3] = ["one.example.com", "two.example.com", "example.org"];
pub(super) const SUBSETS: [&str; 2] = ["v1", "v2"];
pub(super) const SUBNETS: [&str; 4] = ["10.96.0.0/16", "192.0.2.1", "198.51.100.0/24", "fd00::/64"];
pub(super) const DISTRIBUTIONS: [&str; 4] =
    ["PreferClose", "PreferSameZone", "PreferSameNode", "Anywhere"];

/// Each node's name, region, zone and subzone. They are the same in every mesh, since istiod does
/// not revisit endpoints when a node changes.
pub(super) const NODES: [[&str; 4]; 4] = [
    ["node-a", "north", "one", "rack"],
    ["node-b", "north", "two", ""],
    ["node-c", "south", "one", ""],
    ["node-d", "", "", ""],
];

pub(super) fn nodes(dice: &mut Generator) -> [Value; 4] {
    NODES.map(|[name, region, zone, subzone]| {
        let known = |part: &'static str| (!part.is_empty()).then_some(part);
        let labels = json!({
            "topology.kubernetes.io/region": known(region),
            "topology.kubernetes.io/zone": known(zone),
            "topology.istio.io/subzone": known(subzone),
        });
        merged(dice.envelope("v1", "Node", None, name), json!({"metadata": {"labels": labels}}))
    })
}

pub(super) fn namespaces(dice: &mut Generator) -> Vec<Value> {
    let namespace = |name| {
        let metadata = json!({
            "labels": {"kubernetes.io/metadata.name": name},
            "annotations": {
                "networking.istio.io/traffic-distribution": dice.maybe(12, &DISTRIBUTIONS),
            },
        });
        merged(dice.envelope("v1", "Namespace", None, name), json!({"metadata": metadata}))
    };
    NAMESPACES.map(namespace).into()
}

/// Now and then one that a sidecar uses itself, or whose protocol is taken for granted.
pub(super) fn port_number(dice: &mut Generator) -> u16 {
    let special = [25, 53, 15001, 15006, 15008, 15020, 15021, 15090, 27017];
    if dice.one_in(15) { dice.pick(&special) } else { dice.pick(&PORTS) }
}

pub(super) fn service_host(dice: &mut Generator) -> String {
    format!("{}.{}.svc.cluster.local", dice.pick(&NAMES), dice.some_namespace())
}

/// A host that traffic can be sent to, in full or by its short name.
pub(super) fn destination_host(dice: &mut Generator) -> String {
    match dice.random.u8(..4) {
        0 => dice.pick(&NAMES).into(),
        1 => dice.pick(&OUTSIDE_HOSTS).into(),
        _ => service_host(dice),
    }
}

/// A host that a rule can be about.
pub(super) fn host_or_wildcard(dice: &mut Generator) -> String {
    if dice.one_in(4) {
        dice.pick(&["*.example.com", "*.com", "*.shop.svc.cluster.local", "*.local", "*"]).into()
    } else {
        destination_host(dice)
    }
}

pub(super) fn destination(dice: &mut Generator) -> Value {
    json!({
        "host": destination_host(dice),
        "subset": dice.maybe(3, &SUBSETS),
        "port": dice.sometimes(2, |dice| json!({"number": dice.pick(&PORTS)})),
    })
}

pub(super) fn export_to(dice: &mut Generator) -> Value {
    let valid: [&[&str]; 6] =
        [&["."], &["*"], &["shop"], &["bank"], &[".", "bank"], &["shop", "istio-system"]];
    dice.or_refused(&valid, &[&["~"], &["*", "."], &["~", "shop"], &[".", "shop"]]).into()
}

pub(super) fn locality(dice: &mut Generator) -> &'static str {
    dice.pick(&["north", "north/one", "north/one/rack", "north/two", "south/one", "west/one/shelf"])
}

pub(super) fn subject_alt_names(dice: &mut Generator) -> Value {
    dice.few(&["spiffe://cluster.local/ns/shop/sa/clerk", "one.example.com", "*.example.com"])
        .into()
}

/// A number that no other object of the kind has, for addresses.
pub(super) fn serial(object: &Value) -> usize {
    let [_, namespace, name] = crate::identity(object);
    let position = NAMESPACES.iter().position(|known| *known == namespace).unwrap_or_default();
    position * 10 + usize::from(name.bytes().last().unwrap_or(b'a') - b'a') + 1
}

//! ServiceEntries in every resolution, and WorkloadEntries.

use serde_json::{Value, json};

use super::universe::{
    DISTRIBUTIONS, NETWORKING, OUTSIDE_HOSTS, export_to, locality, port_number, serial,
    service_host, subject_alt_names,
};
use super::{items, pods, text};
use crate::universe::{ACCOUNTS, NETWORKS, TARGET_PORTS};
use crate::{Generator, merged};

const PORT_NAMES: [&str; 4] = ["http", "grpc-api", "db", "tls"];
const PROTOCOLS: &[&str] =
    &["HTTP", "HTTP", "HTTP2", "GRPC", "HTTPS", "TLS", "TCP", "TCP", "MONGO"];
const NAMES: [&str; 2] = ["vm-1.example.com", "vm-2.example.com"];

pub(super) fn service_entry(dice: &mut Generator) -> Value {
    let resolution = dice.pick(&[
        "NONE",
        "NONE",
        "STATIC",
        "STATIC",
        "STATIC",
        "DNS",
        "DNS",
        "DNS_ROUND_ROBIN",
        "DYNAMIC_DNS",
    ]);
    let resolves = resolution.contains("DNS");
    let mut addresses = vec!["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1"];
    addresses.extend((!resolves).then_some("198.51.100.0/24"));
    let mut spec = json!({
        "hosts": hosts(dice, resolution),
        "addresses": dice.sometimes(2, |dice| {
            if dice.one_in(4) { dice.few(&addresses).into() } else { json!([dice.pick(&addresses)]) }
        }),
        "ports": (!dice.breaks_a_rule()).then(|| ports(dice)),
        "resolution": (resolution != "NONE" || dice.one_in(2)).then_some(resolution),
        "location": dice.maybe(2, &["MESH_INTERNAL", "MESH_INTERNAL", "MESH_EXTERNAL"]),
        "exportTo": dice.sometimes(4, export_to),
        "subjectAltNames": dice.sometimes(6, subject_alt_names),
    });
    let has_backends = resolution != "DYNAMIC_DNS" || dice.breaks_a_rule();
    if has_backends && dice.one_in(4) {
        spec["workloadSelector"] = json!({"labels": dice.selector()});
    } else if has_backends && resolution != "NONE" && !dice.one_in(4) {
        let most = if resolution == "DNS_ROUND_ROBIN" { 1 } else { 3 };
        let numbers = 1..=dice.random.usize(1..=most);
        spec["endpoints"] = numbers.map(|number| endpoint(dice, resolves, 100 + number)).collect();
    }
    let metadata = json!({
        "labels": {
            "networking.istio.io/enable-autoallocate-ip": dice.maybe(10, &["false"]),
            "service.istio.io/canonical-name": dice.maybe(10, &["outside"]),
            "istio.io/persistent-session": dice.maybe(15, &["visit"]),
        },
        "annotations": {
            "networking.istio.io/traffic-distribution": dice.maybe(10, &DISTRIBUTIONS),
            "istio.io/connect-strategy": dice.maybe(10, &["RACE_FIRST_TCP_CONNECT"]),
        },
    });
    let mut entry =
        dice.namespaced(NETWORKING, "ServiceEntry", json!({"metadata": metadata, "spec": spec}));
    if resolution != "NONE" && entry["spec"]["addresses"].is_null() && !dice.one_in(4) {
        entry["status"] = json!({"addresses": allocated(&entry)});
    }
    entry
}

fn hosts(dice: &mut Generator, resolution: &str) -> Vec<String> {
    let mut host = || match resolution {
        "DYNAMIC_DNS" => {
            dice.or_refused(&["*.example.com", "*.example.org"], &OUTSIDE_HOSTS).into()
        }
        "NONE" | "STATIC" if dice.one_in(4) => "*.example.com".into(),
        _ if dice.one_in(6) => service_host(dice),
        _ => dice.or_refused(&OUTSIDE_HOSTS, &["*.example.com", "One.Example.com"]).into(),
    };
    let mut hosts = vec![host(), host()];
    hosts.dedup();
    hosts.truncate(dice.pick(&[1, 1, 2]));
    hosts
}

fn ports(dice: &mut Generator) -> Value {
    let candidates = [port_number(dice), port_number(dice)];
    let mut numbers = dice.few(&candidates);
    numbers.dedup();
    let named = numbers.into_iter().zip(dice.few(&PORT_NAMES));
    Value::from_iter(named.map(|(number, name)| {
        json!({
            "name": name,
            "number": number,
            "protocol": (!dice.one_in(10)).then(|| dice.or_refused(PROTOCOLS, &["UDP", "SMTP"])),
            "targetPort": dice.maybe(3, &TARGET_PORTS),
        })
    }))
}

/// The addresses that the allocator would have written.
fn allocated(entry: &Value) -> Vec<Value> {
    let (serial, spec) = (serial(entry), &entry["spec"]);
    let hosts = items(&spec["hosts"]).iter().map(text);
    let hosts = hosts.filter(|host| !host.starts_with('*') || spec["resolution"] == "DYNAMIC_DNS");
    let addresses = hosts.zip(1..).flat_map(|(host, number)| {
        [format!("240.240.{serial}.{number}"), format!("2001:2::{serial}:{number}")]
            .map(|value| json!({"host": host, "value": value}))
    });
    addresses.collect()
}

pub(super) fn workload_entry(dice: &mut Generator) -> Value {
    let metadata = json!({
        "labels": dice.sometimes(4, pods::labels),
        "annotations": {"proxy.istio.io/health-checks-enabled": dice.maybe(6, &["true"])},
    });
    let status = dice.sometimes(4, |dice| {
        json!({"conditions": [{"type": "Healthy", "status": dice.pick(&["True", "False"])}]})
    });
    let fields = json!({"metadata": metadata, "status": status});
    let mut entry = dice.namespaced(NETWORKING, "WorkloadEntry", fields);
    let may_be_named = dice.one_in(4);
    entry["spec"] = endpoint(dice, may_be_named, serial(&entry));
    entry
}

fn endpoint(dice: &mut Generator, may_be_named: bool, serial: usize) -> Value {
    let mode = json!({"security.istio.io/tlsMode": dice.maybe(6, &["istio", "disabled"])});
    let address = match dice.random.u8(..30) {
        0 => "unix:///var/run/app.sock".into(),
        1 | 2 => format!("fd01::{serial}"),
        3..20 if may_be_named => dice.pick(&NAMES).into(),
        _ => format!("10.0.1.{serial}"),
    };
    let has_ports = !address.starts_with("unix") && dice.one_in(3);
    json!({
        "address": address,
        "labels": (!dice.one_in(5)).then(|| merged(pods::labels(dice), mode)),
        "ports": has_ports.then(|| json!({dice.pick(&PORT_NAMES): dice.pick(&[7000, 8080])})),
        "network": dice.maybe(12, &NETWORKS),
        "locality": dice.sometimes(2, |dice| locality(dice).into()),
        "weight": dice.maybe(4, &[3, 10]),
        "serviceAccount": dice.maybe(2, &ACCOUNTS),
    })
}

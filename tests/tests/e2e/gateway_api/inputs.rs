//! Istio's Gateway API test inputs, each with the cluster that it takes for granted.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use mizzen_testbed::{locate, parse_yaml};
use serde_json::{Value, json};

pub(crate) const GATEWAY_SERVICE: &str = "istio-ingressgateway";

/// By namespace.
const SERVICES: [(&str, &str); 10] = [
    (
        "default",
        "echo echo-1 echo-2 echo-port example foo-svc httpbin httpbin-alt httpbin-bad httpbin-foo \
         httpbin-mirror httpbin-other httpbin-second httpbin-wildcard httpbin-zero not-found svc4",
    ),
    ("istio-system", "echo httpbin istiod"),
    ("allowed-1", "a-example b-example svc1 svc2"),
    ("allowed-2", "a-example svc2 svc3"),
    ("apple", "httpbin-apple"),
    ("banana", "httpbin-banana"),
    ("cert", "httpbin"),
    ("group-namespace1", "httpbin"),
    ("group-namespace2", "httpbin"),
    ("service", "my-svc"),
];
const SECRETS: [(&str, &str); 6] = [
    ("istio-system", "my-cert my-cert-http my-cert-http2"),
    ("bookinfo", "another-secret bookinfo-secret"),
    ("cert", "cert"),
    ("ns2", "ns2-cert"),
    ("ns3", "ns3-cert"),
    ("ns4", "ns4-cert"),
];

pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) objects: Vec<Value>,
    /// The objects that get a status, with that alone.
    pub(crate) statuses: Vec<Value>,
}

pub(crate) fn all() -> Result<Vec<Input>> {
    let folder = locate::shared("corpus/gateway-api")?;
    let (key_pair, mut inputs) = (key_pair()?, Vec::new());
    for entry in fs::read_dir(&folder)? {
        let file = entry?.file_name().display().to_string();
        let Some(name) = file.strip_suffix(".status.yaml.golden") else { continue };
        let read = |file: &str| parse_yaml(&fs::read_to_string(folder.join(file))?);
        let mut objects = read(&format!("{name}.yaml")).context(name.to_owned())?;
        objects.extend(services().chain(certificates(&key_pair)));
        let namespaces = objects.iter().filter_map(|it| it["metadata"]["namespace"].as_str());
        objects.extend(Vec::from_iter(BTreeSet::from_iter(namespaces).into_iter().map(namespace)));
        inputs.push(Input { name: name.into(), objects, statuses: read(&file)? });
    }
    inputs.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(inputs)
}

/// A certificate and its key, as PEM.
pub(crate) fn key_pair() -> Result<[String; 2]> {
    let made = rcgen::generate_simple_self_signed(["example.com".into()])?;
    Ok([made.cert.pem(), made.signing_key.serialize_pem()])
}

fn object(version: &str, kind: &str, (namespace, name): (&str, &str), mut fields: Value) -> Value {
    fields["apiVersion"] = version.into();
    fields["kind"] = kind.into();
    fields["metadata"]["namespace"] = namespace.into();
    fields["metadata"]["name"] = name.into();
    fields
}

fn namespace(name: &str) -> Value {
    let first_word = name.split('-').next();
    let labels =
        json!({"istio.io/test-name-part": first_word, "kubernetes.io/metadata.name": name});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn listed(table: &'static [(&str, &str)]) -> impl Iterator<Item = (&'static str, &'static str)> {
    table.iter().flat_map(|&(namespace, names)| names.split(' ').map(move |name| (namespace, name)))
}

/// A Service and its slice. Each port is a name, a number and the number that the endpoint has.
pub(crate) fn service(
    path: (&str, &str),
    [address, endpoint]: [&str; 2],
    ports: &[(&str, u16, u16)],
) -> [Value; 2] {
    let own =
        ports.iter().map(|(name, port, to)| json!({"name": name, "port": port, "targetPort": to}));
    let served = ports.iter().map(|(name, _, to)| json!({"name": name, "port": to}));
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": path.1}},
        "addressType": "IPv4",
        "ports": Value::from_iter(served),
        "endpoints": [{"addresses": [endpoint]}],
    });
    let spec = json!({"spec": {"clusterIP": address, "ports": Value::from_iter(own)}});
    [
        object("v1", "Service", path, spec),
        object("discovery.k8s.io/v1", "EndpointSlice", path, slice),
    ]
}

fn services() -> impl Iterator<Item = Value> {
    let ports = [("http", 80, 8080), ("tcp", 34000, 34000), ("tcp-other", 34001, 34001)];
    let plain = listed(&SERVICES).zip(1..).flat_map(move |(path, number): (_, u8)| {
        service(path, [&format!("10.96.2.{number}"), &format!("10.2.0.{number}")], &ports)
    });
    let ports = [&ports[..], &[("https", 443, 8443)]].concat();
    let mut gateway = service(("istio-system", GATEWAY_SERVICE), ["10.96.1.1", "10.1.0.1"], &ports);
    gateway[0]["spec"]["externalIPs"] = json!(["1.2.3.4"]);
    let entries =
        [("istio-system", "example.com"), ("default", "google.com")].map(|(namespace, host)| {
            let spec = json!({
                "hosts": [host],
                "ports": [{"name": "http", "number": 80, "protocol": "HTTP"}],
                "resolution": "STATIC",
                "endpoints": [{"address": "10.3.0.1"}],
            });
            object(
                "networking.istio.io/v1",
                "ServiceEntry",
                (namespace, "outside"),
                json!({"spec": spec}),
            )
        });
    plain.chain(gateway).chain(entries)
}

fn certificates([certificate, key]: &[String; 2]) -> impl Iterator<Item = Value> {
    let secret = |path, certificate: &str, key: &str| {
        let [certificate, key] = [certificate, key].map(|it| BASE64_STANDARD.encode(it));
        let data = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": certificate});
        object("v1", "Secret", path, json!({"data": data}))
    };
    let mut all = Vec::from_iter(listed(&SECRETS).map(|path| secret(path, certificate, key)));
    all.push(secret(("istio-system", "malformed"), "no PEM", "no PEM"));
    let maps = [
        (("istio-system", "malformed"), json!({"other": "entry"})),
        (("default", "malformed"), json!({"other": "entry"})),
        (("istio-system", "malformed-trustbundle"), json!({"ca.crt": "no PEM"})),
        (("istio-system", "my-cert-http"), json!({"ca.crt": certificate})),
        (("default", "auth-cert"), json!({"ca.crt": certificate})),
    ];
    all.extend(maps.map(|(path, data)| object("v1", "ConfigMap", path, json!({"data": data}))));
    all.into_iter()
}

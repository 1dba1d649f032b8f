//! One proxy's settings: mesh config's `defaultConfig`, under ProxyConfig objects and the pod's
//! annotation.

mod proto_json;
pub(crate) mod schema;

use std::borrow::Cow;
use std::sync::LazyLock;

use mizzen_api::names::annotation::PROXY_CONFIG;
use mizzen_api::networking::ProxyConfigSpec;
use mizzen_api::{Duration, yaml};
use serde_json::{Map, Value, json};

use self::proto_json::{InOrder, read_message};
use self::schema::Type;
use crate::error::{Error, Result};
use crate::pod::{entries, field, fields, object, text};

/// What the agent assumes, so it need not be told.
static BUILT_IN: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "configPath": "./etc/istio/proxy",
        "binaryPath": "/usr/local/bin/envoy",
        "serviceCluster": "istio-proxy",
        "drainDuration": "45s",
        "terminationDrainDuration": "5s",
        "discoveryAddress": "istiod.istio-system.svc:15012",
        "controlPlaneAuthPolicy": "MUTUAL_TLS",
        "proxyAdminPort": 15000,
        "statusPort": 15020,
        "statNameLength": 189,
    })
});

/// The parts of `proxyHeaders` that outlast a layer which sets others.
const INHERITED_HEADERS: [&str; 5] =
    ["forwardedClientCert", "requestId", "attemptCount", "server", "envoyDebugHeaders"];

/// Those that differ from the built-in ones.
#[derive(Clone)]
pub(crate) struct ProxySettings(Value);

impl ProxySettings {
    /// Also gives what is wrong with each setting that had to be left out.
    pub(crate) fn of_mesh(written: &Value) -> (Self, Vec<String>) {
        let (mut settings, mut faults) = (Self(object([])), Vec::new());
        for (key, value) in entries(written) {
            match read_message(schema::PROXY_CONFIG, &object([(key, value.clone())])) {
                Ok(layer) => settings.overlay(layer),
                Err(fault) => faults.push(format!("defaultConfig{fault}; the setting is ignored")),
            }
        }
        (settings, faults)
    }

    pub(crate) fn overlay_object(&mut self, spec: &ProxyConfigSpec) {
        let mut layer = Map::new();
        if let Some(threads) = spec.concurrency {
            layer.insert("concurrency".into(), threads.into());
        }
        if !spec.environment_variables.is_empty() {
            layer.insert("proxyMetadata".into(), json!(spec.environment_variables));
        }
        if let Some(kind) = spec.image.as_ref().map(|image| &image.image_type) {
            let image = if kind.is_empty() { json!({}) } else { json!({ "imageType": kind }) };
            layer.insert("image".into(), image);
        }
        self.overlay(layer);
    }

    pub(crate) fn overlay_annotation(&mut self, written: &str) -> Result<()> {
        let wrong = |message: &str| Error::annotation(PROXY_CONFIG, message);
        let value = yaml::parse_small(written).map_err(|error| wrong(&error.to_string()))?;
        if !value.is_null() {
            let layer = read_message(schema::PROXY_CONFIG, &value)
                .map_err(|fault| wrong(fault.trim_start_matches(['.', ':', ' '])))?;
            check(&layer.clone().into()).map_err(|message| wrong(&message))?;
            self.overlay(layer);
        }
        Ok(())
    }

    fn overlay(&mut self, layer: Map<String, Value>) {
        for (name, mut value) in layer {
            match name.as_str() {
                "proxyMetadata" => {
                    fields(field(&mut self.0, &name)).append(fields(&mut value));
                    continue;
                }
                "proxyHeaders" => {
                    for key in INHERITED_HEADERS {
                        if let Some(below) = self.0[&name].get(key) {
                            fields(&mut value).entry(key).or_insert_with(|| below.clone());
                        }
                    }
                }
                "serviceCluster" => drop(fields(&mut self.0).remove("tracingServiceName")),
                "tracingServiceName" => drop(fields(&mut self.0).remove("serviceCluster")),
                _ => {}
            }
            if BUILT_IN[&name] == value {
                fields(&mut self.0).remove(&name);
            } else {
                fields(&mut self.0).insert(name, value);
            }
        }
    }

    pub(crate) fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&BUILT_IN[name])
    }

    /// For the `PROXY_CONFIG` variable.
    pub(crate) fn json(&self) -> String {
        serde_json::to_string(&InOrder(&Type::Message(schema::PROXY_CONFIG), &self.0))
            .expect("JSON values can be written")
    }

    pub(crate) fn interception_mode(&self) -> &str {
        self.get("interceptionMode").as_str().unwrap_or("REDIRECT")
    }

    pub(crate) fn status_port(&self) -> i64 {
        self.get("statusPort").as_i64().unwrap_or_default()
    }

    pub(crate) fn is_on(&self, variable: &str) -> bool {
        self.get("proxyMetadata")[variable] == "true"
    }

    /// Istio's templates put each value between double quotes, so people escape the quotes in theirs.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        entries(self.get("proxyMetadata")).map(|(name, value)| {
            let value = text(value);
            let escaped = value.contains('\\').then(|| format!("\"{value}\""));
            let unescaped = escaped.and_then(|quoted| serde_json::from_str::<String>(&quoted).ok());
            (name.as_str(), unescaped.map_or(Cow::Borrowed(value), Cow::Owned))
        })
    }
}

/// Refuses what the agent would not start with.
fn check(layer: &Value) -> std::result::Result<(), String> {
    let is_port = |port: i64| (1..=65_535).contains(&port);
    for name in ["proxyAdminPort", "statusPort"] {
        if layer[name].as_i64().is_some_and(|port| !is_port(port)) {
            return Err(format!("{name}: expected a port"));
        }
    }
    for path in [
        "/discoveryAddress",
        "/statsdUdpAddress",
        "/envoyMetricsServiceAddress",
        "/envoyMetricsService/address",
        "/envoyAccessLogService/address",
    ] {
        let Some(address) = layer.pointer(path) else { continue };
        let parts = text(address).rsplit_once(':');
        if !parts.is_some_and(|(host, port)| !host.is_empty() && port.parse().is_ok_and(is_port)) {
            return Err(format!("{}: expected HOST:PORT", path[1..].replace('/', ".")));
        }
    }
    match Duration::parse(text(&layer["drainDuration"])) {
        Some(time) if !time.is_positive() || time.subsecond_nanos() != 0 => {
            Err("drainDuration: expected a whole number of seconds above zero".into())
        }
        _ => Ok(()),
    }
}

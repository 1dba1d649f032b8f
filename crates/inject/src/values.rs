//! The chart's values, from the injector's ConfigMap.

use std::fmt;
use std::ops::Deref;

use mizzen_api::{Installation, yaml};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::Options;

/// Written values over the defaults.
pub(crate) fn with_defaults(written: &Value, options: &Options) -> Value {
    let Installation { cluster, namespace, revision, .. } = &options.installation;
    let mut values =
        yaml::parse(include_str!("default_values.yaml")).expect("the default values are YAML");
    let is_named = *cluster != Installation::default().cluster;
    let own = json!({
        "revision": revision.as_deref().filter(|revision| *revision != "default").unwrap_or_default(),
        "global": {
            "istioNamespace": namespace,
            "multiCluster": { "clusterName": if is_named { cluster.as_str() } else { "" } },
            "proxy": { "clusterDomain": options.domain_suffix },
        },
    });
    overlay(&mut values, &own);
    overlay(&mut values, written);
    values
}

fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                match base.get_mut(key) {
                    // A limit that was left out must not come back.
                    _ if key == "resources" => drop(base.insert(key.clone(), value.clone())),
                    Some(stored) => overlay(stored, value),
                    None => drop(base.insert(key.clone(), value.clone())),
                }
            }
        }
        (_, Value::Null) => {}
        (base, top) => base.clone_from(top),
    }
}

/// Those that Mizzen's own code reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Values {
    pub revision: Word,
    pub global: Global,
    pub pilot: Pilot,
    pub gateways: Gateways,
    pub sidecar_injector_webhook: Webhook,
}

impl Values {
    pub(crate) fn read(mut values: Value) -> Result<Self, String> {
        yaml::drop_nulls(&mut values);
        serde_path_to_error::deserialize(values).map_err(|error| error.to_string())
    }

    /// The host name of its Service.
    pub(crate) fn control_plane(&self) -> String {
        let dash = if self.revision.is_empty() { "" } else { "-" };
        format!("istiod{dash}{}.{}.svc", self.revision, self.global.istio_namespace)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Global {
    pub hub: Word,
    pub tag: Word,
    pub variant: Word,
    pub image_pull_policy: Word,
    pub image_pull_secrets: Vec<PullSecret>,
    pub grpc_bootstrap_image: Word,
    pub istio_namespace: Word,
    pub ca_address: Word,
    pub ca_name: Word,
    pub pilot_cert_provider: Word,
    pub trust_bundle_name: Word,
    pub mount_mtls_certs: bool,
    #[serde(rename = "meshID")]
    pub mesh_id: Word,
    pub network: Word,
    pub multi_cluster: MultiCluster,
    pub log_as_json: bool,
    pub logging: Logging,
    pub native_nftables: bool,
    pub sds: Sds,
    pub sts: Sts,
    pub platform: Word,
    pub waypoint: Value,
    pub proxy: Proxy,
    #[serde(rename = "proxy_init")]
    pub proxy_init: ProxyInit,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Proxy {
    pub image: Word,
    pub digest: Word,
    pub cluster_domain: Word,
    pub log_level: Word,
    pub component_log_level: Word,
    pub outlier_log_path: Word,
    pub tracer: Word,
    #[serde(rename = "includeIPRanges")]
    pub include_ip_ranges: Word,
    #[serde(rename = "excludeIPRanges")]
    pub exclude_ip_ranges: Word,
    pub include_inbound_ports: Word,
    pub exclude_inbound_ports: Word,
    pub include_outbound_ports: Word,
    pub exclude_outbound_ports: Word,
    pub status_port: Word,
    pub privileged: bool,
    pub cap_net_bind_service: Word,
    pub seccomp_profile: Value,
    pub lifecycle: Value,
    pub resources: Value,
    pub hold_application_until_proxy_starts: bool,
    pub startup_probe: StartupProbe,
    pub readiness_initial_delay_seconds: Word,
    pub readiness_period_seconds: Word,
    pub readiness_failure_threshold: Word,
}

macro_rules! sections {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* })*) => {
        $(#[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub $field: $type),* })*
    };
}

sections! {
    ProxyInit { image: Word, force_apply_iptables: bool }
    StartupProbe { enabled: bool, failure_threshold: Word }
    MultiCluster { cluster_name: Word }
    Logging { level: Word }
    Sds { token: Token }
    Token { aud: Word }
    Sts { service_port: Word }
    Pilot { cni: Cni, crl_config_map_name: Word, env: Value }
    Cni { enabled: bool, provider: Word }
    Gateways { security_context: Value, seccomp_profile: Value }
    Webhook { #[serde(rename = "rewriteAppHTTPProbe")] rewrites_probes: bool }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a Secret's name")]
pub(crate) enum PullSecret {
    Name(Word),
    Reference { name: Word },
}

/// A string, or a number or a boolean as it would be printed: Helm's `--set` makes those of a tag
/// or a lone port.
#[derive(Default)]
pub(crate) struct Word(String);

impl Word {
    pub(crate) fn or<'a>(&'a self, fallback: &'a str) -> &'a str {
        if self.is_empty() { fallback } else { self }
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for Word {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for Word {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}

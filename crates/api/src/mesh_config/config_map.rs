//! The ConfigMap that holds mesh config, and the checks on what it says.

use serde::Deserialize;
use serde_json::Value;

use super::{
    CustomTag, ExtensionProvider, LogEncoding, LogFormat, MeshConfig, MeshNetworks, proxy_config,
    tolerant,
};
use crate::diagnostic::{IDLE, NOT_HONOURED};
use crate::record::{Shape, Unreadable};
use crate::{Duration, Faults, Metadata, Severity, substitution, yaml};

/// Only the injector acts on it.
const READ_ELSEWHERE: &str = "enablePrometheusMerge";

/// Settings that would change nothing under istiod either.
const WITHOUT_EFFECT: [&str; 2] = ["certificates", "verifyCertificateAtClient"];

/// The tracers that the agent writes into Envoy's bootstrap.
const BOOTSTRAP_TRACERS: [&str; 6] =
    ["datadog", "lightstep", "openCensusAgent", "stackdriver", "tlsSettings", "zipkin"];

/// Settings whose absence changes what proxies are sent or trust.
const UNSUPPORTED: [&str; 4] = ["caCertificates", "ca", "configSources", "extensionProviders"];

/// Settings whose default may be more open than what was meant.
const GUARDS: [&str; 14] = [
    "defaultDestinationRuleExportTo",
    "defaultServiceExportTo",
    "defaultVirtualServiceExportTo",
    "discoverySelectors",
    "enableAutoMtls",
    "inboundTrafficPolicy",
    "meshMTLS",
    "outboundTrafficPolicy",
    "pathNormalization",
    "rootNamespace",
    "serviceSettings",
    "tlsDefaults",
    "trustDomain",
    "trustDomainAliases",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct MeshConfigMap {
    pub metadata: Metadata,
    #[serde(default)]
    data: Data,
    #[serde(skip)]
    pub mesh: MeshConfig,
    /// With the settings that only the agent and the injector read.
    #[serde(skip)]
    pub written: Value,
    /// Absent if the ConfigMap lacks the key.
    #[serde(skip)]
    pub networks: Option<MeshNetworks>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    mesh: String,
    mesh_networks: Option<String>,
}

impl Shape for MeshConfigMap {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let Data { mesh, mesh_networks } = std::mem::take(&mut self.data);
        let value =
            yaml::parse(&mesh).map_err(|error| faults.fatal("data.mesh", error.to_string()))?;
        if !value.is_null() {
            self.written = value.clone();
            if value["outboundTrafficPolicy"]["mode"] == "ALLOW_ANY_DYNAMIC_DNS" {
                let message = "as with istiod, this mode has the effect of REGISTRY_ONLY";
                faults.add(Severity::Warning, within("outboundTrafficPolicy.mode"), message);
            }
            let read = tolerant::read(value, expendable)
                .map_err(|(field, message)| faults.fatal(within(&field), message))?;
            for (field, message) in read.dropped {
                faults.error(within(&field), format!("{message}; the setting is ignored"));
            }
            for field in read.unknown {
                if WITHOUT_EFFECT.contains(&field.as_str()) {
                    faults.add(Severity::Note, within(&field), IDLE);
                } else if let Some(severity) = severity_of_unread(&field) {
                    faults.add(severity, within(&field), NOT_HONOURED);
                }
            }
            self.mesh = read.value;
            self.mesh.complete(faults);
        }
        self.networks = mesh_networks.map(|text| MeshNetworks::read(&text, faults)).transpose()?;
        Ok(())
    }
}

/// istiod reads no further, so a format may end in the `\n` of the text format that it was made from.
fn first_json_value(written: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(written).into_iter::<Value>();
    values.next().and_then(Result::ok).map_or(written, |_| &written[..values.byte_offset()])
}

/// Envoy rejects every listener that logs in a format which it cannot parse.
fn check_json_format(written: &str) -> Result<(), String> {
    let object = serde_json::from_str(written).ok().filter(Value::is_object);
    let mut pending = vec![object.ok_or("is not a JSON object")?];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => substitution::check(&text)?,
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            _ => {}
        }
    }
    Ok(())
}

fn within(field: &str) -> String {
    format!("data.mesh.{field}").trim_end_matches('.').to_owned()
}

fn expendable(setting: &str) -> Option<usize> {
    match setting {
        // A policy that names a missing authorizer denies, so a provider can be dropped safely.
        "defaultConfig" | "defaultProviders" | "extensionProviders" => Some(2),
        _ => (!GUARDS.contains(&setting)).then_some(1),
    }
}

fn severity_of_unread(field: &str) -> Option<Severity> {
    match field.split(['.', '[']).collect::<Vec<_>>()[..] {
        [READ_ELSEWHERE] => None,
        ["defaultConfig", setting] if proxy_config::READ_ELSEWHERE.contains(&setting) => None,
        ["defaultConfig", "tracing", tracer] if BOOTSTRAP_TRACERS.contains(&tracer) => None,
        [setting, ..] if UNSUPPORTED.contains(&setting) => Some(Severity::Warning),
        _ => Some(Severity::Note),
    }
}

impl MeshConfig {
    /// Puts defaults in place of what is blank or would be rejected by a proxy.
    fn complete(&mut self, faults: &mut Faults) {
        let defaults = Self::default();
        macro_rules! require {
            ($setting:ident, $field:literal, $valid:expr, $message:literal) => {
                if !$valid {
                    faults.error(within($field), concat!($message, "; the setting is ignored"));
                    self.$setting = defaults.$setting;
                }
            };
        }
        require!(
            proxy_listen_port,
            "proxyListenPort",
            self.proxy_listen_port != 0,
            "a port is required"
        );
        require!(
            proxy_inbound_listen_port,
            "proxyInboundListenPort",
            self.proxy_inbound_listen_port != 0,
            "a port is required"
        );
        require!(
            connect_timeout,
            "connectTimeout",
            self.connect_timeout.is_positive(),
            "it must be above zero"
        );
        require!(
            dns_refresh_rate,
            "dnsRefreshRate",
            self.dns_refresh_rate > Duration::from_millis(1),
            "it must be above a millisecond"
        );
        require!(
            protocol_detection_timeout,
            "protocolDetectionTimeout",
            !self.protocol_detection_timeout.is_negative(),
            "it cannot be negative"
        );
        require!(
            hbone_idle_timeout,
            "hboneIdleTimeout",
            !self.hbone_idle_timeout.is_some_and(Duration::is_negative),
            "it cannot be negative"
        );
        require!(
            default_http_retry_policy,
            "defaultHttpRetryPolicy",
            self.default_http_retry_policy.as_ref().is_none_or(|retries| retries.check().is_ok()),
            "its backoff must be above zero, and its perTryTimeout cannot be negative"
        );
        let check_format = match self.access_log_encoding {
            LogEncoding::Json if !self.access_log_format.is_empty() => {
                self.access_log_format = first_json_value(&self.access_log_format).into();
                check_json_format
            }
            _ => substitution::check,
        };
        if let Err(flaw) = check_format(&self.access_log_format) {
            faults.error(
                within("accessLogFormat"),
                format!("it {flaw}; the standard format is used"),
            );
            self.access_log_format = defaults.access_log_format;
        }
        for (value, default) in [
            (&mut self.root_namespace, defaults.root_namespace),
            (&mut self.trust_domain, defaults.trust_domain),
        ] {
            if value.is_empty() {
                *value = default;
            }
        }
        if let Some(tracing) = &self.default_config.tracing {
            CustomTag::check_all(&tracing.custom_tags, &within("defaultConfig.tracing"), faults);
        }
        self.trust_domain_aliases.sort();
        self.trust_domain_aliases.dedup();
        self.merge_providers(faults);
    }

    /// A provider replaces an earlier or built-in one of its name.
    fn merge_providers(&mut self, faults: &mut Faults) {
        let written =
            std::mem::replace(&mut self.extension_providers, ExtensionProvider::built_in());
        for (position, mut provider) in written.into_iter().enumerate() {
            if provider.name.is_empty() {
                continue;
            }
            let of_file =
                provider.envoy_file_access_log.iter_mut().flat_map(|log| &mut log.log_format);
            for format in
                of_file.chain(provider.envoy_otel_als.iter_mut().map(|log| &mut log.log_format))
            {
                let of_text = format.text.as_deref().map_or(Ok(()), substitution::check);
                if let Err(flaw) =
                    of_text.and(format.labels.as_deref().map_or(Ok(()), check_json_format))
                {
                    let field = within(&format!("extensionProviders[{position}]"));
                    faults
                        .error(field, format!("its logFormat {flaw}; the standard format is used"));
                    *format = LogFormat::default();
                }
            }
            match self.extension_providers.iter_mut().find(|known| known.name == provider.name) {
                Some(known) => *known = provider,
                None => self.extension_providers.push(provider),
            }
        }
        let chosen = &self.default_providers;
        for (field, names) in [
            ("defaultProviders.tracing", &chosen.tracing),
            ("defaultProviders.metrics", &chosen.metrics),
            ("defaultProviders.accessLogging", &chosen.access_logging),
        ] {
            for name in names.iter().filter(|name| self.provider(name).is_none()) {
                faults.add(
                    Severity::Warning,
                    within(field),
                    format!("no provider is named {name:?}"),
                );
            }
        }
    }
}

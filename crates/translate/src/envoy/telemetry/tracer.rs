//! A tracing provider, with all that it refers to looked up.

use mizzen_api::Protocol;
use mizzen_api::mesh_config::{ExtensionProvider, Naming, ProviderHeader};
use mizzen_api::security::is_header_name;
use mizzen_collections::Text;
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::registry::{Resolution, Service};
use mizzen_mesh::{Context, Mesh};

use super::{Collector, locate};

/// The annotation by which a pod names its service to OpenTelemetry.
pub(in crate::envoy) const SERVICE_NAME: &str = "resource.opentelemetry.io/service.name";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Tracer {
    /// Its headers have their values.
    pub collector: Collector,
    /// The host and the cluster that a Dynatrace sampler asks how much to sample.
    pub sampler: Option<(Text, Text)>,
}

impl Tracer {
    /// Gives nothing unless the provider takes spans and its services exist.
    pub(super) fn locate(
        context: &Context<'_>,
        mesh: &Mesh,
        provider: &ExtensionProvider,
    ) -> Option<Self> {
        let takes_spans = provider.zipkin.is_some()
            || provider.datadog.is_some()
            || provider.skywalking.is_some()
            || provider.opentelemetry.is_some();
        let collector = takes_spans.then(|| Collector::locate(context, mesh, provider))??;
        let settings = provider.opentelemetry.as_ref();
        let sampler = match settings.and_then(|it| Some((it.dynatrace_sampler.as_ref()?, &it.http)))
        {
            None => None,
            Some((sampler, export)) => Some(match &sampler.http_service {
                Some(own) => locate(context, mesh, &own.service, own.port)?,
                None if export.is_some() => (collector.hostname.clone(), collector.cluster.clone()),
                None => return None,
            }),
        };
        Some(Self { collector, sampler })
    }

    /// Whether Envoy checks for its cluster while it loads a listener.
    pub(super) fn demands_cluster(&self) -> bool {
        self.collector.provider.zipkin.is_some() || self.collector.provider.datadog.is_some()
    }

    /// `service` is what a proxy has for its host.
    pub(super) fn has_cluster_in(&self, service: Option<&Service>) -> bool {
        let number = self.collector.provider.service().and_then(|(_, port)| port.try_into().ok());
        let service = service.filter(|service| service.resolution != Resolution::Alias);
        service.and_then(|it| it.port(number?)).is_some_and(|port| port.protocol != Protocol::Udp)
    }

    /// Reads the variables that its headers name, and drops the headers that Envoy would reject.
    /// Returns what is wrong.
    pub(super) fn fill_headers(&mut self, variable: fn(&str) -> Option<String>) -> Vec<String> {
        let mut complaints = Vec::new();
        for headers in self.collector.provider.header_lists() {
            headers.retain_mut(|ProviderHeader { name, value, env_name }| {
                if !env_name.is_empty() {
                    *value = variable(env_name.as_str()).unwrap_or_default().into();
                    complaints.extend(value.is_empty().then(|| {
                        format!("the header {name:?} is empty, since the control plane has no {env_name}")
                    }));
                }
                let is_sound = is_header_name(name) && !value.contains(['\0', '\r', '\n']);
                complaints.extend((!is_sound).then(|| {
                    format!("the header {name:?} has no name or has a line break, and is left out")
                }));
                is_sound
            });
        }
        complaints
    }

    /// What the spans of `proxy` give as their service. Empty unless the tracer reads it.
    pub(super) fn service_name(&self, proxy: &Proxy) -> Text {
        let (provider, claims) = (&self.collector.provider, &proxy.claims);
        match provider.opentelemetry.as_ref().map(|it| it.service_attribute_enrichment) {
            Some(Naming::OpenTelemetry) => {
                let pod = claims.name.split_once('.').map(|(pod, _)| Text::from(pod));
                let candidates = [
                    claims.annotations.get(SERVICE_NAME),
                    proxy.labels.get("app.kubernetes.io/instance"),
                    proxy.labels.get("app.kubernetes.io/name"),
                    Some(&claims.workload_name),
                    pod.as_ref(),
                ];
                let known = candidates.into_iter().flatten().find(|name| !name.is_empty());
                known.cloned().unwrap_or_else(|| "unknown_service".into())
            }
            None if provider.datadog.is_none() => Text::default(),
            _ => claims.service_cluster.clone(),
        }
    }
}

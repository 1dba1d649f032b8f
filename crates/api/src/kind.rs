//! The kinds of object that Mizzen reads. Adding a row to [`for_each_kind`] makes a kind parsed,
//! watched and an input of the graph.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::record::{self, Faults, Parsed};

/// Calls a macro with a row for each kind: its variant, its input's name, its type, and its
/// name, API group, versions (the preferred first), plural and whether it has a namespace.
#[macro_export]
macro_rules! for_each_kind {
    ($apply:ident) => {
        $apply! {
            Namespace, namespaces, $crate::kubernetes::Namespace, ("Namespace", "", ["v1"], "namespaces", false);
            Node, nodes, $crate::kubernetes::Node, ("Node", "", ["v1"], "nodes", false);
            MeshConfig, mesh_configs, $crate::mesh_config::MeshConfigMap, ("ConfigMap", "", ["v1"], "configmaps", true);
            InjectorConfig, injector_configs, $crate::InjectorConfigMap, ("ConfigMap", "", ["v1"], "configmaps", true);
            ConfigMap, config_maps, $crate::secret::ConfigMap, ("ConfigMap", "", ["v1"], "configmaps", true);
            Secret, secrets, $crate::secret::Secret, ("Secret", "", ["v1"], "secrets", true);
            Pod, pods, $crate::kubernetes::Pod, ("Pod", "", ["v1"], "pods", true);
            Service, services, $crate::kubernetes::Service, ("Service", "", ["v1"], "services", true);
            EndpointSlice, endpoint_slices, $crate::kubernetes::EndpointSlice, ("EndpointSlice", "discovery.k8s.io", ["v1"], "endpointslices", true);
            Ingress, ingresses, $crate::kubernetes::Ingress, ("Ingress", "networking.k8s.io", ["v1"], "ingresses", true);
            IngressClass, ingress_classes, $crate::kubernetes::IngressClass, ("IngressClass", "networking.k8s.io", ["v1"], "ingressclasses", false);
            ServiceEntry, service_entries, $crate::networking::ServiceEntry, ("ServiceEntry", "networking.istio.io", ["v1", "v1beta1"], "serviceentries", true);
            Sidecar, sidecars, $crate::networking::Sidecar, ("Sidecar", "networking.istio.io", ["v1", "v1beta1"], "sidecars", true);
            WorkloadEntry, workload_entries, $crate::networking::WorkloadEntry, ("WorkloadEntry", "networking.istio.io", ["v1", "v1beta1"], "workloadentries", true);
            DestinationRule, destination_rules, $crate::networking::DestinationRule, ("DestinationRule", "networking.istio.io", ["v1", "v1beta1"], "destinationrules", true);
            VirtualService, virtual_services, $crate::networking::VirtualService, ("VirtualService", "networking.istio.io", ["v1", "v1beta1"], "virtualservices", true);
            IstioGateway, istio_gateways, $crate::networking::Gateway, ("Gateway", "networking.istio.io", ["v1", "v1beta1"], "gateways", true);
            EnvoyFilter, envoy_filters, $crate::networking::envoy_filter::EnvoyFilter, ("EnvoyFilter", "networking.istio.io", ["v1alpha3"], "envoyfilters", true);
            ProxyConfig, proxy_configs, $crate::networking::ProxyConfig, ("ProxyConfig", "networking.istio.io", ["v1beta1"], "proxyconfigs", true);
            AuthorizationPolicy, authorization_policies, $crate::security::AuthorizationPolicy, ("AuthorizationPolicy", "security.istio.io", ["v1", "v1beta1"], "authorizationpolicies", true);
            PeerAuthentication, peer_authentications, $crate::security::PeerAuthentication, ("PeerAuthentication", "security.istio.io", ["v1", "v1beta1"], "peerauthentications", true);
            RequestAuthentication, request_authentications, $crate::security::RequestAuthentication, ("RequestAuthentication", "security.istio.io", ["v1", "v1beta1"], "requestauthentications", true);
            Telemetry, telemetries, $crate::telemetry::Telemetry, ("Telemetry", "telemetry.istio.io", ["v1", "v1alpha1"], "telemetries", true);
            WasmPlugin, wasm_plugins, $crate::extensions::WasmPlugin, ("WasmPlugin", "extensions.istio.io", ["v1alpha1"], "wasmplugins", true);
            TrafficExtension, traffic_extensions, $crate::extensions::TrafficExtension, ("TrafficExtension", "extensions.istio.io", ["v1alpha1"], "trafficextensions", true);
            Gateway, gateways, $crate::gateway::Gateway, ("Gateway", "gateway.networking.k8s.io", ["v1", "v1beta1"], "gateways", true);
            GatewayClass, gateway_classes, $crate::gateway::GatewayClass, ("GatewayClass", "gateway.networking.k8s.io", ["v1", "v1beta1"], "gatewayclasses", false);
            ListenerSet, listener_sets, $crate::gateway::ListenerSet, ("ListenerSet", "gateway.networking.k8s.io", ["v1"], "listenersets", true);
            HttpRoute, http_routes, $crate::gateway::HttpRoute, ("HTTPRoute", "gateway.networking.k8s.io", ["v1", "v1beta1"], "httproutes", true);
            GrpcRoute, grpc_routes, $crate::gateway::GrpcRoute, ("GRPCRoute", "gateway.networking.k8s.io", ["v1", "v1alpha2"], "grpcroutes", true);
            TlsRoute, tls_routes, $crate::gateway::TlsRoute, ("TLSRoute", "gateway.networking.k8s.io", ["v1", "v1alpha3", "v1alpha2"], "tlsroutes", true);
            TcpRoute, tcp_routes, $crate::gateway::TcpRoute, ("TCPRoute", "gateway.networking.k8s.io", ["v1alpha2", "v1"], "tcproutes", true);
            ReferenceGrant, reference_grants, $crate::gateway::ReferenceGrant, ("ReferenceGrant", "gateway.networking.k8s.io", ["v1beta1", "v1"], "referencegrants", true);
            BackendTlsPolicy, backend_tls_policies, $crate::gateway::BackendTlsPolicy, ("BackendTLSPolicy", "gateway.networking.k8s.io", ["v1", "v1alpha3"], "backendtlspolicies", true);
        }
    };
}

/// How the API server names a kind.
pub struct KindInfo {
    pub name: &'static str,
    pub group: &'static str,
    pub versions: &'static [&'static str],
    pub plural: &'static str,
    pub namespaced: bool,
}

macro_rules! declare_kinds {
    ($($variant:ident, $input:ident, $type:ty, ($name:expr, $group:expr, $versions:expr, $plural:expr, $namespaced:expr);)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind { $($variant),* }

        /// An object of any kind.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object { $($variant(Arc<$type>)),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Self::$variant),*];

            pub fn info(self) -> &'static KindInfo {
                match self {
                    $(Self::$variant => &KindInfo {
                        name: $name, group: $group, versions: &$versions, plural: $plural, namespaced: $namespaced,
                    }),*
                }
            }

            pub(crate) fn parse_text(self, json: &RawValue, faults: &mut Faults) -> Option<Parsed> {
                match self {
                    $(Self::$variant => Parsed::read(json, Object::$variant, faults),)*
                }
            }

            pub(crate) fn parse_value(self, value: &Value, faults: &mut Faults) -> Option<Parsed> {
                match self {
                    $(Self::$variant => Some(Parsed::new(record::read::<$type>(self, value, faults)?, Object::$variant))),*
                }
            }
        }

        $(impl record::HasMetadata for $type {
            fn metadata(&self) -> &$crate::Metadata {
                &self.metadata
            }
        })*
    };
}

for_each_kind!(declare_kinds);

impl Kind {
    /// Those that say where workloads are, and so change all the time.
    pub const ENDPOINTS: [Self; 4] =
        [Self::Pod, Self::EndpointSlice, Self::WorkloadEntry, Self::Node];

    /// Those that are listed in a remote cluster. Its Secrets are read by name, and nothing else is.
    pub const REMOTE: [Self; 8] = [
        Self::Namespace,
        Self::Node,
        Self::MeshConfig,
        Self::Pod,
        Self::Service,
        Self::EndpointSlice,
        Self::WorkloadEntry,
        Self::Gateway,
    ];

    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| kind.info().name == name && kind.info().group == group)
    }

    pub fn is_istio(self) -> bool {
        self.info().group.ends_with(".istio.io")
    }

    pub fn is_gateway_api(self) -> bool {
        self.info().group == crate::gateway::GROUP
    }

    /// Whether objects of this kind restrict access, so that losing one would widen it.
    pub fn is_security_policy(self) -> bool {
        self.info().group == "security.istio.io"
    }

    /// Whether a cluster's objects of this kind are never listed, and read only once they are named.
    pub fn is_read_by_name(self) -> bool {
        matches!(self, Self::Secret | Self::ConfigMap)
    }

    /// The name of its CustomResourceDefinition, unless Kubernetes has the kind built in.
    pub fn definition_name(self) -> Option<String> {
        let KindInfo { group, plural, .. } = self.info();
        let is_built_in = matches!(*group, "" | "discovery.k8s.io" | "networking.k8s.io");
        (!is_built_in).then(|| format!("{plural}.{group}"))
    }
}

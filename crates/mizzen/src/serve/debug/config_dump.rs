//! What one proxy is to have, in the shape of Envoy's own config dump.

use mizzen_wire::envoy::admin::v3::clusters_config_dump::DynamicCluster;
use mizzen_wire::envoy::admin::v3::ecds_config_dump::EcdsFilterConfig;
use mizzen_wire::envoy::admin::v3::endpoints_config_dump::DynamicEndpointConfig;
use mizzen_wire::envoy::admin::v3::listeners_config_dump::{DynamicListener, DynamicListenerState};
use mizzen_wire::envoy::admin::v3::routes_config_dump::DynamicRouteConfig;
use mizzen_wire::envoy::admin::v3::{
    ClustersConfigDump, EcdsConfigDump, EndpointsConfigDump, ListenersConfigDump, RoutesConfigDump,
};
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::type_url::{self, ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE};
use mizzen_wire::{Resource, json, pack};
use mizzen_xds::{Connection, Hub};
use prost::{Message, Name};
use serde::ser::{Error, SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};

/// With `types`, a list such as `cds,lds`, those resources bare. So it is for any ztunnel.
/// The hub does not hold a proxy's `extensions`.
pub(super) fn of(
    hub: &Hub,
    proxy: &Connection,
    extensions: &[Resource],
    types: Option<&str>,
    has_endpoints: bool,
) -> Vec<Any> {
    let types = types.filter(|list| !list.is_empty());
    let Some(list) = types.or((proxy.profile.kind == "ztunnel").then_some("wds")) else {
        let mut configs = as_envoy_has_it(hub, proxy, has_endpoints);
        configs.extend((!extensions.is_empty()).then(|| extension_dump(extensions)));
        return configs;
    };
    let is_listed = |url: &&str| {
        list.split(',')
            .any(|name| name == *url || name.eq_ignore_ascii_case(type_url::abbreviation(url)))
    };
    let resources = |url| hub.intended_for(proxy, url).into_iter().map(move |it| any(url, &it));
    let extensions = extensions.iter().filter(|_| is_listed(&EXTENSION_CONFIG));
    let shared = type_url::ALL.into_iter().filter(is_listed).flat_map(resources);
    shared.chain(extensions.map(|config| any(EXTENSION_CONFIG, config))).collect()
}

fn extension_dump(extensions: &[Resource]) -> Any {
    let filters = extensions.iter().map(|config| EcdsFilterConfig {
        version_info: config.version().to_string(),
        ecds_filter: Some(any(EXTENSION_CONFIG, config)),
        ..Default::default()
    });
    pack(&EcdsConfigDump { ecds_filters: filters.collect() })
}

fn any(type_url: &str, resource: &Resource) -> Any {
    Any { type_url: type_url.to_owned(), value: resource.body() }
}

fn as_envoy_has_it(hub: &Hub, proxy: &Connection, has_endpoints: bool) -> Vec<Any> {
    let each = |url| {
        let resources = hub.intended_for(proxy, url).into_iter();
        resources
            .map(move |it| (it.name().to_string(), it.version().to_string(), Some(any(url, &it))))
    };
    let clusters = each(CLUSTER).map(|(_, version_info, cluster)| DynamicCluster {
        version_info,
        cluster,
        ..Default::default()
    });
    let listeners = each(LISTENER).map(|(name, version_info, listener)| DynamicListener {
        name,
        active_state: Some(DynamicListenerState { version_info, listener, ..Default::default() }),
        ..Default::default()
    });
    let routes = each(ROUTE).map(|(_, version_info, route_config)| DynamicRouteConfig {
        version_info,
        route_config,
        ..Default::default()
    });
    let mut configs = vec![
        pack(&ClustersConfigDump {
            dynamic_active_clusters: clusters.collect(),
            ..Default::default()
        }),
        pack(&ListenersConfigDump { dynamic_listeners: listeners.collect(), ..Default::default() }),
        pack(&RoutesConfigDump { dynamic_route_configs: routes.collect(), ..Default::default() }),
    ];
    if has_endpoints {
        let endpoints = each(ASSIGNMENT).map(|(_, version_info, endpoint_config)| {
            DynamicEndpointConfig { version_info, endpoint_config, ..Default::default() }
        });
        let dump = EndpointsConfigDump {
            dynamic_endpoint_configs: endpoints.collect(),
            ..Default::default()
        };
        configs.insert(1, pack(&dump));
    }
    configs
}

/// Serializes as the proto-JSON of a `ConfigDump`.
pub(super) struct Page(pub(super) Vec<Any>);

struct Configs<'a>(&'a [Any]);

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut page = serializer.serialize_map(Some(1))?;
        page.serialize_entry("configs", &Configs(&self.0))?;
        page.end()
    }
}

impl Serialize for Configs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        for config in self.0 {
            // A module with no settings has an empty `Any`, which only the slower way can write.
            if [EXTENSION_CONFIG, &EcdsConfigDump::type_url()].contains(&&*config.type_url) {
                let whole = json::from_encoded(&Any::type_url(), &config.encode_to_vec());
                list.serialize_element(&whole.map_err(S::Error::custom)?)?;
                continue;
            }
            list.serialize_element(&json::serializable(config).map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}

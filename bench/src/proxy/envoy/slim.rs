//! Clusters and route tables with only the fields that are checked. Decoding a gateway's whole table
//! would take longer than a control plane does to send it, and count towards the delay.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::cluster::v3::cluster::EdsClusterConfig;
use mizzen_wire::google::protobuf::UInt32Value;
use prost::Message;

/// By virtual host, its clusters with their weights. A lone cluster has none.
type Hosts = BTreeMap<String, Vec<(String, Option<u32>)>>;

#[derive(Message)]
pub(super) struct Cluster {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub eds_cluster_config: Option<EdsClusterConfig>,
}

#[derive(Message)]
struct RouteConfiguration {
    #[prost(message, repeated, tag = "2")]
    virtual_hosts: Vec<VirtualHost>,
}

#[derive(Message)]
struct VirtualHost {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "3")]
    routes: Vec<Route>,
}

#[derive(Message)]
struct Route {
    #[prost(message, optional, tag = "2")]
    route: Option<RouteAction>,
}

#[derive(Message)]
struct RouteAction {
    #[prost(string, optional, tag = "1")]
    cluster: Option<String>,
    #[prost(message, optional, tag = "3")]
    weighted_clusters: Option<WeightedCluster>,
}

#[derive(Message)]
struct WeightedCluster {
    #[prost(message, repeated, tag = "1")]
    clusters: Vec<ClusterWeight>,
}

#[derive(Message)]
struct ClusterWeight {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    weight: Option<UInt32Value>,
}

pub(super) fn route_table(hosts: Hosts) -> Bytes {
    let virtual_hosts = hosts.into_iter().map(|(name, destinations)| {
        let clusters = destinations.into_iter().map(|(name, weight)| ClusterWeight {
            name,
            weight: weight.map(|value| UInt32Value { value }),
        });
        let weighted_clusters = Some(WeightedCluster { clusters: clusters.collect() });
        let route = Some(RouteAction { cluster: None, weighted_clusters });
        VirtualHost { name, routes: vec![Route { route }] }
    });
    RouteConfiguration { virtual_hosts: virtual_hosts.collect() }.encode_to_vec().into()
}

pub(super) fn read_route_table(body: Bytes) -> Result<Hosts> {
    let destinations = |RouteAction { cluster, weighted_clusters }: RouteAction| {
        let weighted = weighted_clusters.into_iter().flat_map(|it| it.clusters);
        let weighted = weighted.map(|it| (it.name, it.weight.map(|weight| weight.value)));
        cluster.map(|name| (name, None)).into_iter().chain(weighted)
    };
    let hosts = RouteConfiguration::decode(&body[..])?.virtual_hosts.into_iter();
    let hosts =
        hosts.filter(|host| host.name != "allow_any").map(|VirtualHost { name, routes }| {
            (name, routes.into_iter().filter_map(|it| it.route).flat_map(destinations).collect())
        });
    Ok(hosts.collect())
}

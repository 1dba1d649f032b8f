//! Clients and objects that the tests share.

pub(crate) mod ads;
pub(crate) mod agent;
pub(crate) mod ca;
pub(crate) mod dial;
pub(crate) mod follower;
pub(crate) mod forwards;
pub(crate) mod objects;
mod pattern;
pub(crate) mod source;
pub(crate) mod stored;
pub(crate) mod tls;

use anyhow::Result;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, control_plane::Launch, controllers::Pod, locate,
};

/// A cluster with the chart's CRDs and the namespace `shop`.
pub(crate) async fn shop_cluster(bed: &Bed) -> Result<Cluster> {
    shop_cluster_with(bed, Crds::Chart).await
}

pub(crate) async fn shop_cluster_with(bed: &Bed, crds: Crds) -> Result<Cluster> {
    let cluster = Cluster::start(bed).await?;
    cluster.install_crds(crds).await?;
    cluster.create_namespace("shop").await?;
    Ok(cluster)
}

/// Runs a pod in `shop` at 10.0.0.`number`.
pub(crate) async fn shop_pod(cluster: &Cluster, name: &str, number: u8) -> Result<Pod> {
    let pod = Pod::new("shop", name, [10, 0, 0, number]);
    cluster.apply_object(pod.object()).await?;
    Ok(pod)
}

pub(crate) fn mizzen(cluster: &Cluster) -> Result<Launch> {
    Ok(ControlPlane::discovery(locate::mizzen()?, cluster))
}

pub(crate) fn number_from(variable: &str, default: u64) -> Result<u64> {
    Ok(std::env::var(variable).map_or(Ok(default), |value| value.parse())?)
}

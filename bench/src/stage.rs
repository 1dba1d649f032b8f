//! What all trials of a run share: the clusters with the mesh in them, and the proxies' credentials.

use std::time::Instant;

use anyhow::Result;
use futures::stream::{self, StreamExt, TryStreamExt};
use mizzen_testbed::{Bed, Cluster, Crds};

use crate::authority::Authority;
use crate::manifest;
use crate::mesh::{Mesh, cluster_id};
use crate::options::RunOptions;
use crate::proxy::Client;
use crate::store::{Store, Write};

const TOKENS_AT_ONCE: usize = 8;

pub(crate) struct Stage<'a> {
    pub bed: &'a Bed,
    pub options: &'a RunOptions,
    /// The control plane's own comes first.
    pub clusters: Vec<Cluster>,
    pub authority: Authority,
    /// As every trial finds it.
    pub mesh: Mesh,
    pub clients: Vec<Client>,
}

impl<'a> Stage<'a> {
    pub(crate) async fn prepare(bed: &'a Bed, options: &'a RunOptions, mesh: Mesh) -> Result<Self> {
        let mut clusters = Vec::new();
        for number in 0..mesh.clusters {
            clusters.push(load(bed, &mesh, number).await?);
        }
        let authority = Authority::generate()?;
        clusters[0].apply_object(authority.secret()).await?;
        for (number, remote) in clusters.iter().enumerate().skip(1) {
            clusters[0].apply_object(remote.remote_secret(&cluster_id(number)).await?).await?;
        }

        let kind = options.mesh.workload.proxy_kind();
        let tls = authority.client_config()?;
        let clients = kind.pods(&mesh).into_iter().enumerate().map(async |(index, pod)| {
            let app = &mesh.apps[pod.app];
            let home = mesh.cluster_of(pod);
            let token = clusters[home].token(&app.namespace, &app.name, Some(&pod.name)).await?;
            let node = kind.node(&mesh, pod);
            anyhow::Ok(Client {
                index,
                kind,
                node,
                cluster: cluster_id(home),
                token,
                tls: tls.clone().into(),
            })
        });
        let clients = stream::iter(clients).buffered(TOKENS_AT_ONCE).try_collect().await?;
        Ok(Self { bed, options, clusters, authority, mesh, clients })
    }

    /// The control plane's own.
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.clusters[0]
    }

    /// The variable without which ambient mode reads no remote cluster.
    pub(crate) fn multi_network(&self) -> (&'static str, String) {
        ("AMBIENT_ENABLE_MULTI_NETWORK", self.mesh.spans_clusters().to_string())
    }
}

async fn load(bed: &Bed, mesh: &Mesh, number: usize) -> Result<Cluster> {
    eprintln!("starting etcd and the API server of {}", cluster_id(number));
    let cluster = match number {
        0 => Cluster::start(bed).await?,
        _ => Cluster::start_remote(bed, number.try_into()?).await?,
    };
    cluster.install_crds(Crds::best()).await?;

    let began = Instant::now();
    let mut store = Store::connect(&cluster).await?;
    store.write(manifest::objects(mesh, number).map(|object| Write::put(&object))).await?;
    store.until_cached().await?;
    eprintln!("loaded in {:.1?}", began.elapsed());
    Ok(cluster)
}

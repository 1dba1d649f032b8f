//! What all trials of a run share: the cluster with the mesh in it, and the proxies' credentials.

use std::time::Instant;

use anyhow::Result;
use futures::stream::{self, StreamExt, TryStreamExt};
use mizzen_testbed::{Bed, Cluster, Crds};

use crate::authority::Authority;
use crate::manifest;
use crate::mesh::Mesh;
use crate::options::RunOptions;
use crate::proxy::Client;
use crate::store::{Store, Write};

const TOKENS_AT_ONCE: usize = 8;

pub(crate) struct Stage<'a> {
    pub bed: &'a Bed,
    pub options: &'a RunOptions,
    pub cluster: Cluster,
    pub authority: Authority,
    /// As every trial finds it.
    pub mesh: Mesh,
    pub clients: Vec<Client>,
}

impl<'a> Stage<'a> {
    pub(crate) async fn prepare(bed: &'a Bed, options: &'a RunOptions, mesh: Mesh) -> Result<Self> {
        eprintln!("starting etcd and the API server");
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        let authority = Authority::generate()?;
        cluster.apply_object(authority.secret()).await?;

        eprintln!("loading {} objects", mesh.subjects().count());
        let began = Instant::now();
        let mut store = Store::connect().await?;
        store.write(manifest::objects(&mesh).map(|object| Write::put(&object))).await?;
        store.until_cached(cluster.client()).await?;
        eprintln!("loaded in {:.1?}", began.elapsed());

        let kind = options.mesh.workload.proxy_kind();
        let tls = authority.client_config()?;
        let clients = kind.pods(&mesh).into_iter().enumerate().map(async |(index, pod)| {
            let app = &mesh.apps[pod.app];
            let token = cluster.token(&app.namespace, &app.name, Some(&pod.name)).await?;
            let node = kind.node(&mesh, pod);
            anyhow::Ok(Client { index, kind, node, token, tls: tls.clone().into() })
        });
        let clients = stream::iter(clients).buffered(TOKENS_AT_ONCE).try_collect().await?;
        Ok(Self { bed, options, cluster, authority, mesh, clients })
    }
}

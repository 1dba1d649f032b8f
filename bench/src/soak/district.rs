//! One of the soak's two meshes, with its proxies.

use std::collections::HashMap;

use anyhow::Result;
use mizzen_testbed::Cluster;
use serde_json::{Value, json};
use tokio_rustls::TlsConnector;

use crate::manifest;
use crate::mesh::{Mesh, Pod, Subject, Turnover, cluster_id};
use crate::proxy::{Client, Keeper, ProxyKind};
use crate::store::{Store, Write};

pub(super) struct District<'a> {
    cluster: &'a Cluster,
    store: Store,
    mesh: Mesh,
    kind: &'static dyn ProxyKind,
    tls: TlsConnector,
    /// What each subject is stored as, less its content.
    stored: HashMap<Subject, Value>,
    /// In the order of their pods.
    pub keepers: Vec<Keeper>,
}

impl<'a> District<'a> {
    pub(super) async fn load(
        cluster: &'a Cluster,
        mesh: Mesh,
        kind: &'static dyn ProxyKind,
        tls: TlsConnector,
    ) -> Result<Self> {
        let (mut store, mut stored) = (Store::connect(cluster).await?, HashMap::new());
        let writes = mesh.subjects().map(|subject| {
            let object = manifest::object(&mesh, subject, 0);
            stored.insert(subject, identity(&object));
            Write::put(&object)
        });
        store.write(writes).await?;
        store.until_cached().await?;
        Ok(Self { cluster, store, mesh, kind, tls, stored, keepers: Vec::new() })
    }

    pub(super) async fn until_cached(&self) -> Result<()> {
        self.store.until_cached().await
    }

    pub(super) async fn connect(&mut self) -> Result<()> {
        for (index, pod) in self.kind.pods(&self.mesh).into_iter().enumerate() {
            self.keepers.push(Keeper::connect(self.client(index, pod).await?));
        }
        Ok(())
    }

    /// A pod's proxy goes with it, and its successor's connects.
    pub(super) async fn turn_over(&mut self, what: Turnover, serial: u32) -> Result<()> {
        let subjects = self.mesh.turn_over(what, serial)?;
        for &subject in &subjects {
            self.rewrite(subject).await?;
        }
        if let Subject::Pod(id) = subjects[0] {
            let pod = &self.mesh.pods[id];
            if let Some(index) = self.kind.pods(&self.mesh).iter().position(|it| it.ip == pod.ip) {
                self.keepers[index] = Keeper::connect(self.client(index, pod).await?);
            }
        }
        Ok(())
    }

    async fn client(&self, index: usize, pod: &Pod) -> Result<Client> {
        let (app, kind) = (&self.mesh.apps[pod.app], self.kind);
        let token = self.cluster.token(&app.namespace, &app.name, Some(&pod.name)).await?;
        let (node, tls) = (kind.node(&self.mesh, pod), self.tls.clone());
        Ok(Client { index, kind, node, cluster: cluster_id(0), token, tls })
    }

    /// Deletes whatever it was stored as under another name. Each write gets a revision of its own, as
    /// through the API server, or a watch that resumed after one would miss the other.
    async fn rewrite(&mut self, subject: Subject) -> Result<()> {
        let object = manifest::object(&self.mesh, subject, 0);
        let former = self.stored.insert(subject, identity(&object));
        if let Some(former) = former.filter(|former| *former != self.stored[&subject]) {
            self.store.write([Write::delete(&former)]).await?;
        }
        self.store.write([Write::put(&object)]).await
    }
}

fn identity(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"],
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
    })
}

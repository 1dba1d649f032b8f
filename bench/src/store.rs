//! Writes objects straight into etcd. That loads a mesh in seconds, statuses included, and the API
//! server announces each write to its watchers like any other.

mod etcd;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use kube::api::{ApiResource, DynamicObject, GetParams};
use kube::core::{GroupVersionKind, TypeMeta};
use kube::{Api, Client};
use mizzen_testbed::{Cluster, etcd_key, wait};
use serde::Deserialize;
use serde_json::Value;

use self::etcd::{Etcd, Operation};
use crate::manifest;
use crate::mesh::{Mesh, Subject};

/// Keeps a transaction under etcd's limits of 128 operations and 1.5 MB.
const WRITES_PER_TRANSACTION: usize = 40;

/// A write made ready beforehand, so that encoding it is no part of any delay.
pub(crate) struct Write {
    resource: ApiResource,
    operation: Operation,
}

impl Write {
    /// For each cluster, what brings `subjects` to their state in `mesh`. `known_to` is a mesh that
    /// has heard of them.
    pub(crate) fn by_cluster(
        subjects: &[Subject],
        mesh: &Mesh,
        known_to: &Mesh,
    ) -> Vec<Vec<Result<Self>>> {
        let of_cluster = |cluster| {
            let held = subjects.iter().filter(|&&it| known_to.edited_in(it) == cluster);
            held.map(|&subject| Self::of(subject, cluster, mesh, known_to)).collect()
        };
        (0..mesh.clusters).map(of_cluster).collect()
    }

    fn of(subject: Subject, cluster: usize, mesh: &Mesh, known_to: &Mesh) -> Result<Self> {
        if mesh.has(subject) {
            return Self::put(&manifest::object(mesh, subject, cluster));
        }
        Self::delete(&manifest::object(known_to, subject, cluster))
    }

    pub(crate) fn delete(object: &Value) -> Result<Self> {
        let (resource, key) = locate(object)?;
        Ok(Self { resource, operation: Operation::delete(key) })
    }

    pub(crate) fn put(object: &Value) -> Result<Self> {
        let (resource, key) = locate(object)?;
        Ok(Self { resource, operation: Operation::put(key, object.to_string()) })
    }
}

fn locate(object: &Value) -> Result<(ApiResource, String)> {
    let kind = GroupVersionKind::try_from(TypeMeta::deserialize(object)?)?;
    Ok((ApiResource::from_gvk(&kind), etcd_key(object)?))
}

pub(crate) struct Store {
    etcd: Etcd,
    client: Client,
    /// By plural name, the last revision that wrote to each kind.
    revisions: BTreeMap<String, (ApiResource, i64)>,
}

impl Store {
    pub(crate) async fn connect(cluster: &Cluster) -> Result<Self> {
        let etcd = Etcd::connect(cluster.etcd_url()).await?;
        Ok(Self { etcd, client: cluster.client(), revisions: BTreeMap::new() })
    }

    pub(crate) async fn write(
        &mut self,
        writes: impl IntoIterator<Item = Result<Write>>,
    ) -> Result<()> {
        let mut writes = writes.into_iter().peekable();
        while writes.peek().is_some() {
            let batch = writes.by_ref().take(WRITES_PER_TRANSACTION);
            let (resources, operations): (Vec<_>, _) = batch
                .map(|write| write.map(|write| (write.resource, write.operation)))
                .collect::<Result<_>>()?;
            let revision = self.etcd.commit(operations).await.context("writing to etcd")?;
            for resource in resources {
                self.revisions.insert(resource.plural.clone(), (resource, revision));
            }
        }
        Ok(())
    }

    /// Waits until the API server's caches hold every write, so that no control plane waits for them.
    pub(crate) async fn until_cached(&self) -> Result<()> {
        for (plural, (resource, revision)) in &self.revisions {
            let api: Api<DynamicObject> = match plural.as_str() {
                "nodes" | "namespaces" => Api::all_with(self.client.clone(), resource),
                _ => Api::default_namespaced_with(self.client.clone(), resource),
            };
            // A cache says that an object is missing only once it has reached the revision.
            let at_revision = GetParams::at(&revision.to_string());
            let probe = async || match api.get_with("absent", &at_revision).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                other => bail!("{other:?}"),
            };
            wait::until_within(wait::START_UP, &format!("the cache of {plural}"), probe).await?;
        }
        Ok(())
    }
}

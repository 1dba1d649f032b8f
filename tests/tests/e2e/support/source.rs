//! The two places that a mesh's objects and credentials can come from.

use std::{fs, path::PathBuf};

use anyhow::Result;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Program, SYSTEM_NAMESPACE, control_plane::Launch, controllers::Pod,
    locate,
};
use serde_json::Value;

use super::{mizzen, shop_cluster};

pub(crate) enum Source {
    Cluster(Box<Cluster>),
    Files,
}

impl Source {
    pub(crate) async fn cluster(bed: &Bed) -> Result<Self> {
        Ok(Self::Cluster(Box::new(shop_cluster(bed).await?)))
    }

    pub(crate) async fn put(&self, bed: &Bed, object: &Value) -> Result<()> {
        match self {
            Self::Cluster(cluster) => cluster.apply_object(object.clone()).await.map(drop),
            Self::Files => bed.write(file_of(object), object.to_string()).map(drop),
        }
    }

    pub(crate) async fn remove(&self, bed: &Bed, object: &Value) -> Result<()> {
        match self {
            Self::Cluster(cluster) => cluster.delete(object).await,
            Self::Files => Ok(fs::remove_file(bed.path(file_of(object)))?),
        }
    }

    pub(crate) fn launch(&self, bed: &Bed) -> Result<Launch> {
        Ok(match self {
            Self::Cluster(cluster) => mizzen(cluster)?,
            Self::Files => {
                ControlPlane::on_files(locate::mizzen()?, &bed.path("config"), &bed.path("state"))
            }
        })
    }

    pub(crate) async fn root_certificate(&self, bed: &Bed) -> Result<String> {
        match self {
            Self::Cluster(cluster) => cluster.root_certificate(SYSTEM_NAMESPACE).await,
            Self::Files => Ok(fs::read_to_string(bed.path("state/root-cert.pem"))?),
        }
    }

    /// The content of a proxy's token file.
    pub(crate) async fn token(&self, bed: &Bed, pod: &Pod) -> Result<String> {
        let Pod { namespace, name, account, .. } = pod;
        match self {
            Self::Cluster(cluster) => cluster.token(namespace, account, Some(name)).await,
            // Untrimmed, as a user's `mizzen token > FILE` leaves it.
            Self::Files => Program::new(locate::mizzen()?)
                .args(["token", &format!("{namespace}/{account}")])
                .flag("--state-dir", bed.path("state"))
                .stdout(),
        }
    }
}

fn file_of(object: &Value) -> PathBuf {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    format!("config/{}.json", parts.map(|part| part.as_str().unwrap_or_default()).join("-")).into()
}

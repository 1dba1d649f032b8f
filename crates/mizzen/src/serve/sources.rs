//! Starting what feeds the engine: a cluster or files, and the remote clusters of either.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::future::OptionFuture;
use mizzen_api::{Installation, Update};
use mizzen_identity::StateFolder;
use mizzen_source::cluster;
use mizzen_source::files::{self, Files};
use mizzen_source::remotes::Remotes;
use parking_lot::Mutex;

use super::debug::Store;
use super::engine::Engine;
use super::tasks::{Tasks, spawn_endless, spawn_thread};
use super::{Arguments, injector_files, remotes};

pub(super) struct Sources {
    pub(super) installation: Installation,
    pub(super) keys: Keys,
    /// Absent in a cluster.
    pub(super) files: Option<Arc<Mutex<Files>>>,
    pub(super) remotes: Remotes,
    paths: Vec<PathBuf>,
}

/// Where the root is kept, which also decides who vouches for tokens.
pub(super) enum Keys {
    Cluster(kube::Client),
    Folder(StateFolder),
}

/// Files are read before the engine starts, since it asks them where a faulty object is.
pub(super) struct LoadedFiles {
    installation: Installation,
    local: Option<(Arc<Mutex<Files>>, Vec<Update>)>,
    remote: Vec<crate::remotes::Loaded>,
}

impl LoadedFiles {
    pub(super) fn load(arguments: &Arguments, installation: &Installation) -> Result<Self> {
        let load = || Files::load_sparing(installation.clone(), arguments.config.clone());
        let local = arguments.serves_files().then(load).transpose()?;
        Ok(Self {
            installation: installation.clone(),
            local: local.map(|(files, initial)| (Arc::new(Mutex::new(files)), initial)),
            remote: arguments.remote_files.load(installation, !arguments.serves_files())?,
        })
    }

    pub(super) fn local(&self) -> Option<Arc<Mutex<Files>>> {
        self.local.as_ref().map(|(files, _)| files.clone())
    }
}

/// The future ends once the engine has the first lists of every cluster.
pub(super) async fn start(
    arguments: &Arguments,
    loaded: LoadedFiles,
    engine: &Engine,
    tasks: &mut Tasks,
) -> Result<(Sources, impl Future<Output = ()> + use<>)> {
    let files = loaded.local();
    let LoadedFiles { installation, local, remote } = loaded;
    remotes::watch_files(remote, engine, tasks)?;
    let (remotes, mut remotes_synced) = (Remotes::default(), None);
    let keys = match local {
        Some((files, initial)) => {
            let sink = engine.sink();
            spawn_thread(tasks, "files", move || Ok(files::watch(&files, initial, sink)?))?;
            Keys::Folder(arguments.state.open()?)
        }
        None => {
            let client = arguments.mesh.client("--config").await?;
            let watching = cluster::watch(client.clone(), installation.clone(), engine.sink());
            spawn_endless(tasks, "a watch", watching);
            injector_files::follow(engine.injector.clone(), tasks)?;
            if !arguments.single_cluster {
                let holder = remotes::holder_of_secrets(&client)?;
                let synced = remotes::follow(&remotes, holder, &installation, engine, tasks)?;
                remotes_synced = Some(synced);
            }
            Keys::Cluster(client)
        }
    };
    let engine = engine.clone();
    let synced = async move {
        engine.synced().await;
        OptionFuture::from(remotes_synced).await;
        // The remote clusters' lists may be behind the local one's.
        engine.caught_up().await;
    };
    Ok((Sources { installation, keys, files, remotes, paths: arguments.config.clone() }, synced))
}

impl Sources {
    pub(super) fn client(&self) -> Option<&kube::Client> {
        match &self.keys {
            Keys::Cluster(client) => Some(client),
            Keys::Folder(_) => None,
        }
    }

    pub(super) fn state_folder(&self) -> Option<&StateFolder> {
        match &self.keys {
            Keys::Cluster(_) => None,
            Keys::Folder(folder) => Some(folder),
        }
    }

    pub(super) fn reader(&self) -> Option<cluster::Reader> {
        let client = self.client()?.clone();
        Some(cluster::Reader { client, installation: self.installation.clone() })
    }

    pub(super) fn store(&self) -> Store {
        self.reader().map_or_else(|| Store::Files(self.paths.clone()), Store::Cluster)
    }
}

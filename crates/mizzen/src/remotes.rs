//! What `serve` and the offline commands have in common about remote clusters.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use mizzen_api::{Installation, Update};
use mizzen_source::files::{self, Files};
use mizzen_source::remotes::Options;

use crate::environment;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct RemoteFiles {
    /// The objects of a remote cluster, in a manifest or a folder of them. Repeat it for more
    #[arg(long = "remote", value_name = "ID=PATH", value_parser = assignment, conflicts_with = "kubeconfig")]
    paths: Vec<(String, String)>,
}

/// One remote cluster's files.
pub(crate) struct Loaded {
    pub(crate) id: String,
    pub(crate) files: Files,
    pub(crate) updates: Vec<Update>,
}

impl RemoteFiles {
    /// `is_live` says that the local cluster is a real one, whose secrets name its remotes.
    pub(crate) fn load(&self, installation: &Installation, is_live: bool) -> Result<Vec<Loaded>> {
        let mut by_cluster = BTreeMap::<&str, Vec<PathBuf>>::new();
        for (id, path) in &self.paths {
            ensure!(!is_live, "--remote needs files for the local cluster too");
            ensure!(installation.cluster != id.as_str(), "--remote: {id} is the local cluster");
            by_cluster.entry(id).or_default().push(path.into());
        }
        let load = |(id, roots): (&str, _)| {
            let (files, updates) = Files::load_sparing(installation.in_cluster(id), roots)?;
            Ok(Loaded { id: id.to_owned(), files, updates: files::of_remote(id, updates) })
        };
        by_cluster.into_iter().map(load).collect()
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("it needs a = between two parts")
}

/// `client` is that of the cluster which holds the remote secrets.
pub(crate) fn options(client: kube::Client, installation: &Installation) -> Result<Options> {
    let timeout = environment::duration("PILOT_REMOTE_CLUSTER_TIMEOUT", DEFAULT_TIMEOUT)?;
    // To istiod, zero is no limit.
    let timeout = if timeout.is_zero() { Duration::MAX } else { timeout };
    Ok(Options { client, installation: installation.clone(), timeout })
}

//! Remote clusters as sources of the engine, and which cluster a proxy is taken to be in.

mod metrics;

use anyhow::{Context, Result};
use mizzen_api::Installation;
use mizzen_collections::{Shared, Text};
use mizzen_identity::{Aliases, Caller};
use mizzen_mesh::proxies::{ProxyClaims, ProxyTraits};
use mizzen_source::files;
use mizzen_source::remotes::Remotes;
use parking_lot::Mutex;

pub(super) use self::metrics::register_metrics;
use super::engine::Engine;
use super::tasks::{Tasks, spawn_endless, spawn_thread};
use crate::environment::flag;
use crate::remotes::{Loaded, options};

/// An external control plane can keep remote secrets out of the cluster that it serves.
pub(super) fn holder_of_secrets(config_cluster: &kube::Client) -> Result<kube::Client> {
    const AT_HOME: &str = "LOCAL_CLUSTER_SECRET_WATCHER";
    if !(flag("EXTERNAL_ISTIOD", false)? && flag(AT_HOME, false)?) {
        return Ok(config_cluster.clone());
    }
    Ok(kube::Config::incluster().with_context(|| format!("{AT_HOME} needs a pod"))?.try_into()?)
}

/// Follows the remote secrets in the cluster of `client`. Gives what start-up must wait for.
pub(super) fn follow(
    remotes: &Remotes,
    client: kube::Client,
    installation: &Installation,
    engine: &Engine,
    tasks: &mut Tasks,
) -> Result<impl Future<Output = ()> + use<>> {
    let options = options(client, installation)?;
    let (timeout, remotes) = (options.timeout, remotes.clone());
    let following = remotes.clone().follow(options, engine.wanted_secrets.clone(), engine.sink());
    spawn_endless(tasks, "the reading of remote clusters", following);
    Ok(async move { remotes.synced(timeout).await })
}

pub(super) fn watch_files(all: Vec<Loaded>, engine: &Engine, tasks: &mut Tasks) -> Result<()> {
    for Loaded { id, files, updates } in all {
        let sink = engine.sink();
        sink(updates);
        let sink = move |updates| sink(files::of_remote(&id, updates));
        let watching = move || Ok(files::watch(&Mutex::new(files), Vec::new(), sink)?);
        spawn_thread(tasks, "remote files", watching)?;
    }
    Ok(())
}

/// Decides which cluster each proxy is in.
pub(super) struct Residence {
    pub(super) local: Text,
    pub(super) aliases: Aliases,
}

impl Residence {
    /// A token places a proxy in the cluster that reviewed it, whatever its node says. Without one
    /// the claim stands, and chooses only among endpoints and addresses.
    pub(super) fn settle(&self, mut claims: ProxyClaims, caller: Option<&Caller>) -> ProxyClaims {
        let claimed = self.aliases.resolve(&claims.traits.cluster);
        let cluster = match caller.and_then(|caller| caller.cluster.as_ref()) {
            Some(verified) if claimed.is_empty() && *verified == self.local => claimed,
            Some(verified) => {
                if *verified != claimed && !claimed.is_empty() {
                    let (proxy, verified) = (claims.name.as_str(), verified.as_str());
                    tracing::warn!(proxy, claimed, verified, "a CLUSTER_ID is not its token's");
                }
                verified.as_str()
            }
            None => claimed,
        };
        if claims.traits.cluster != cluster {
            let traits = ProxyTraits { cluster: cluster.into(), ..(*claims.traits).clone() };
            claims.traits = Shared::new(traits);
        }
        claims
    }

    /// The cluster that vouched for the caller, unless that is the local one or none did.
    pub(super) fn remote_of(&self, caller: Option<&Caller>) -> Option<Text> {
        caller?.cluster.clone().filter(|cluster| *cluster != self.local)
    }
}

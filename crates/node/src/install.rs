//! Puts the plugin on the node, keeps it there, and takes it away.

mod config;

use std::cell::RefCell;
use std::convert::Infallible;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{RecursiveMode, Watcher};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::Settings;
use crate::cluster::Cluster;
use crate::plugin::{self, Entry};

/// In the state folder.
pub(crate) const KUBECONFIG: &str = "kubeconfig";
const ROOTS: &str = "ca.crt";

/// How long pods outside the mesh can start without an agent, if the API server grants it.
const TOKEN_SECONDS: u64 = 7 * 24 * 3600;
const TOKEN_RENEWAL: Duration = Duration::from_secs(1800);
const RETRY: Duration = Duration::from_secs(2);
/// Writing the config raises events too, and another agent may answer each write with its own.
const PAUSE: Duration = Duration::from_millis(100);
/// Catches what raises no event.
const RECHECK: Duration = Duration::from_secs(10);

pub(crate) struct Installer<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) cluster: &'a Cluster,
    /// Why the plugin is not installed.
    pub(crate) obstacle: &'a RefCell<Option<String>>,
}

impl Installer<'_> {
    pub(crate) async fn run(&self) -> Result<Infallible> {
        self.copy_binary()?;
        // After a reboot the plugin must be back at once, whether or not the API server answers.
        let had_credentials = self.settings.state_dir.join(KUBECONFIG).exists();
        while !had_credentials && let Err(error) = self.write_credentials().await {
            self.report(Err(error));
            sleep(RETRY).await;
        }
        let renewal = if had_credentials { Duration::ZERO } else { TOKEN_RENEWAL };
        tokio::select! {
            failure = self.keep_config() => failure,
            never = self.renew_credentials(renewal) => Ok(never),
            never = self.remove_taint() => Ok(never),
        }
    }

    /// Whether no agent will take this one's place.
    pub(crate) async fn is_last(&self) -> Result<bool> {
        let Settings { namespace, daemon_set, node, state_dir, .. } = self.settings;
        if let Some(selector) = self.cluster.node_selector(namespace, daemon_set).await? {
            return Ok(!self.cluster.node_matches(node, &selector).await?);
        }
        // The agent's own token is also refused once its pod is deleted, as it may be in an upgrade.
        let as_plugin = Cluster::connect(Some(&state_dir.join(KUBECONFIG))).await?;
        Ok(as_plugin.node_selector(namespace, daemon_set).await?.is_none())
    }

    /// The binary stays, since CRI-O deletes a pod by the config that it was created with.
    pub(crate) fn uninstall(&self) -> Result<()> {
        config::remove(&self.settings.cni_conf_dir)?;
        let state = |name| self.settings.state_dir.join(name);
        for path in [state(KUBECONFIG), state(ROOTS)] {
            remove_if_present(&path)?;
        }
        Ok(())
    }

    fn binary(&self) -> PathBuf {
        self.settings.cni_bin_dir.join(plugin::NAME)
    }

    fn copy_binary(&self) -> Result<()> {
        let copy = |file: &mut File| io::copy(&mut File::open("/proc/self/exe")?, file).map(drop);
        replace(&self.binary(), 0o755, copy)
    }

    async fn write_credentials(&self) -> Result<()> {
        let Settings { namespace, plugin_account, state_dir, .. } = self.settings;
        let token = (self.cluster.token(namespace, plugin_account, TOKEN_SECONDS).await)
            .with_context(|| format!("cannot get a token for {namespace}/{plugin_account}"))?;
        let ours = &self.cluster.config;
        let roots = match &ours.root_cert_file {
            Some(rotating) => fs::read_to_string(rotating)?,
            None => (ours.root_cert.iter().flatten())
                .map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.as_slice())))
                .collect(),
        };
        let server = json!({
            "server": ours.cluster_url.to_string(),
            "tls-server-name": ours.tls_server_name,
            "certificate-authority": ROOTS,
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "plugin", "user": {"token": token}}],
            "contexts": [{"name": "plugin", "context": {"cluster": "local", "user": "plugin"}}],
            "current-context": "plugin",
        });
        for (name, text) in [(ROOTS, roots), (KUBECONFIG, kubeconfig.to_string())] {
            replace(&state_dir.join(name), 0o600, |file| file.write_all(text.as_bytes()))?;
        }
        Ok(())
    }

    async fn renew_credentials(&self, mut delay: Duration) -> Infallible {
        loop {
            sleep(delay).await;
            delay = TOKEN_RENEWAL;
            if let Err(error) = self.write_credentials().await {
                tracing::warn!("{error:#}");
                delay = RECHECK;
            }
        }
    }

    /// The network's own agent writes its config anew when it restarts.
    async fn keep_config(&self) -> Result<Infallible> {
        let Settings { cni_conf_dir, state_dir, exclude_namespaces, .. } = self.settings;
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                notifier.notify_one();
            }
        });
        // A crowded node may have no inotify instance left, and its pods still need the agent.
        let watcher = watcher
            .and_then(|mut it| it.watch(cni_conf_dir, RecursiveMode::NonRecursive).map(|()| it))
            .inspect_err(|error| tracing::warn!(%error, "cannot watch {}", cni_conf_dir.display()));
        let recheck = if watcher.is_ok() { RECHECK } else { PAUSE };
        let binaries = self.settings.check_bin_dir.then_some(&*self.settings.cni_bin_dir);

        let entry = Entry {
            state_dir: std::path::absolute(state_dir)?,
            exclude_namespaces: exclude_namespaces.clone(),
        };
        // Only once, since an istio-cni that still runs would put itself back for ever.
        let mut replaced = Some("istio-cni");
        let mut install = || {
            if !self.binary().exists() {
                self.copy_binary()?;
            }
            if let Some(path) = config::add(cni_conf_dir, binaries, &entry, replaced)? {
                tracing::info!("added the plugin to {}", path.display());
            }
            replaced = None;
            Ok(())
        };
        loop {
            self.report(install());
            sleep(PAUSE).await;
            let _ = timeout(recheck, changed.notified()).await;
        }
    }

    async fn remove_taint(&self) -> Infallible {
        let mut is_due = self.settings.remove_taint;
        while is_due {
            if self.obstacle.borrow().is_none() {
                match self.cluster.remove_taint(&self.settings.node).await {
                    Ok(was_tainted) => {
                        tracing::info!(was_tainted, "the node is open to pods");
                        is_due = false;
                    }
                    Err(error) => tracing::warn!("cannot remove the node's taint: {error:#}"),
                }
            }
            sleep(RETRY).await;
        }
        std::future::pending().await
    }

    fn report(&self, outcome: Result<()>) {
        let obstacle = outcome.err().map(|error| format!("{error:#}"));
        if self.obstacle.replace(obstacle.clone()) != obstacle {
            match obstacle {
                Some(obstacle) => tracing::error!("the plugin is not installed: {obstacle}"),
                None => tracing::info!("the plugin is installed"),
            }
        }
    }
}

/// No reader sees a part of the file, even after a crash.
fn replace(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        fill(draft.as_file_mut())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        // It is closed first, since a program that is open for writing cannot be run.
        io::Result::Ok(draft.into_temp_path().persist(path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

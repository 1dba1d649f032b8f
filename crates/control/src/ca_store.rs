//! Where a cluster keeps its CA, and following that as it changes.

mod form;
mod secrets;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use mizzen_collections::Text;
use mizzen_identity::{RootPolicy, Signer, material};
use tokio::sync::watch;
use tokio::time::{Instant, interval_at, timeout};

use self::secrets::{PLUGGED_IN, SELF_SIGNED, Secrets};
use crate::mounts::{self, Entries, Mounts};
use crate::request::{BACKOFF, describe, has_code, is_transient};

#[derive(Clone)]
pub struct Settings {
    pub namespace: Text,
    /// It only names a new root.
    pub trust_domain: Text,
    /// Where the Secret `cacerts` is mounted.
    pub folder: PathBuf,
    pub policy: RootPolicy,
    /// How often to see whether a self-signed root needs renewing. With none it never is.
    pub check_interval: Option<Duration>,
    /// Whether a new root goes in `cacerts`, and one that is marked as generated is renewed there.
    pub generates_in_cacerts: bool,
    pub reads_crl: bool,
    pub is_read_only: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] mounts::Error),
    #[error("cannot {action} Secret {secret}: {}", describe(error))]
    Api { action: &'static str, secret: String, error: Box<kube::Error> },
    #[error("cannot use the CA in {place}: {problem}; it is left as it is, so mend or restore it")]
    Unusable { place: String, problem: form::Problem },
    #[error("cannot make a root: {0}")]
    Generate(material::Error),
}

enum Place {
    Folder(Mounts),
    /// A plugged-in CA that is not mounted.
    PluggedInSecret,
    SelfSigned(&'static str),
}

pub struct CaStore {
    settings: Settings,
    secrets: Secrets,
    place: Place,
    signer: watch::Sender<Arc<Signer>>,
}

impl CaStore {
    /// Finds the CA, or creates one. It waits for as long as the API server is out of reach. Only a
    /// read-only store can come back empty: there is no CA, or it may not be read.
    pub async fn open(client: kube::Client, settings: Settings) -> Result<Option<Self>, Error> {
        let secrets = Secrets::new(client, settings.namespace.clone());
        // A replica that loses the race to create gets a conflict, and then reads the winner's root.
        let found = (|| find(&secrets, &settings))
            .retry(BACKOFF)
            .when(|error| matches!(error, Error::Api { error, .. } if is_transient(error)))
            .notify(|error, delay| tracing::warn!(%error, ?delay, "will try again to load the CA"))
            .await;
        let found = match found {
            Err(Error::Api { error, .. }) if settings.is_read_only && has_code(&error, 403) => None,
            found => found?,
        };
        let Some((place, entries)) = found else { return Ok(None) };
        let signer = place.read(&entries, &settings)?;
        if !matches!(place, Place::SelfSigned(_))
            && (signer.has_expired() || signer.starts_in().is_some())
        {
            tracing::error!(
                "a certificate of the CA is out of its dates, so peers refuse what it signs"
            );
        }
        let signer = watch::Sender::new(Arc::new(signer));
        tracing::info!("using the CA in {}", place.name(&settings));
        let store = Self { settings, secrets, place, signer };
        store.renew_if_due().await;
        Ok(Some(store))
    }

    pub fn signer(&self) -> watch::Receiver<Arc<Signer>> {
        self.signer.subscribe()
    }

    /// Takes up changes and renews a self-signed root, until the future is dropped.
    pub async fn follow(mut self) {
        let mut due = None;
        let until = |due: Option<Instant>| due.map_or(Duration::MAX, |it| it - Instant::now());
        while let Place::Folder(mounts) = &mut self.place {
            _ = timeout(until(due), mounts.changed()).await;
            let entries = mounts.entries().clone();
            due = self.take_up(&entries);
        }
        let name = if let Place::SelfSigned(name) = self.place { name } else { PLUGGED_IN };
        let mut mirror = self.secrets.mirror(name);
        let period = self.settings.check_interval.unwrap_or(Duration::from_hours(24));
        let mut checks = interval_at(Instant::now() + period, period);
        loop {
            tokio::select! {
                _ = timeout(until(due), mirror.changed()) => {
                    let entries = mirror.read(|secrets| secrets.values().next().cloned());
                    due = self.take_up(&entries.flatten().unwrap_or_default());
                }
                _ = checks.tick() => self.renew_if_due().await,
            }
        }
    }

    /// Gives when to try again, if the CA is not yet in force.
    fn take_up(&self, entries: &Entries) -> Option<Instant> {
        let (current, place) = (self.signer.borrow().clone(), self.place.name(&self.settings));
        // A new self-signed root is followed, since the replica that made it is already using it.
        let may_cut_off = matches!(self.place, Place::SelfSigned(_));
        let objection = match self.place.read(entries, &self.settings) {
            Ok(next) if next == *current => return None,
            // Once the present one has expired, a new root must still be able to join it.
            Ok(next) if next.has_expired() && !current.has_expired() => {
                format!("the one in {place}, or a certificate above it, has expired")
            }
            Ok(next) if !may_cut_off && !next.is_trusted_by(current.trust()) => format!(
                "no proxy trusts the one in {place} yet; add its root to the present roots first"
            ),
            Ok(next) => {
                if let Some(wait) = next.starts_in().filter(|_| !may_cut_off) {
                    let seconds = wait.as_secs();
                    tracing::warn!(
                        seconds,
                        "keeping the present CA until the one in {place} is in force"
                    );
                    return Some(Instant::now() + wait);
                }
                self.signer.send_replace(Arc::new(next));
                tracing::info!("reloaded the CA from {place}");
                return None;
            }
            Err(error) => error.to_string(),
        };
        tracing::error!("keeping the present CA: {objection}");
        None
    }

    /// Any replica may do this, since only one write to the version that was read can succeed.
    async fn renew_if_due(&self) {
        let Place::SelfSigned(name) = self.place else { return };
        if self.settings.is_read_only || self.settings.check_interval.is_none() {
            return;
        }
        let renewed = (|| self.secrets.renew(name, self.settings.policy))
            .retry(BACKOFF.with_max_times(3))
            .when(|error| matches!(error, Error::Api { error, .. } if is_transient(error)))
            .await;
        match renewed {
            Ok(entries) => _ = self.take_up(&entries),
            Err(error) => tracing::error!(%error, "cannot renew the root"),
        }
    }
}

impl Place {
    fn name(&self, settings: &Settings) -> String {
        match self {
            Self::Folder(_) => settings.folder.display().to_string(),
            Self::PluggedInSecret => format!("Secret {}/{PLUGGED_IN}", settings.namespace),
            Self::SelfSigned(name) => format!("Secret {}/{name}", settings.namespace),
        }
    }

    fn read(&self, entries: &Entries, settings: &Settings) -> Result<Signer, Error> {
        let signer = match self {
            Self::SelfSigned(_) => form::self_signed(entries),
            _ => form::plugged_in(entries, settings.reads_crl),
        };
        signer.map_err(|problem| Error::Unusable { place: self.name(settings), problem })
    }
}

async fn find(secrets: &Secrets, settings: &Settings) -> Result<Option<(Place, Entries)>, Error> {
    let is_plugged_in = |entries: &Entries| {
        form::has_any_part(entries)
            && !(settings.generates_in_cacerts && form::is_generated(entries))
    };
    let mounts = Mounts::read(form::names().map(|name| (name, settings.folder.join(name))))?;
    if is_plugged_in(mounts.entries()) {
        let entries = mounts.entries().clone();
        return Ok(Some((Place::Folder(mounts), entries)));
    }
    // Without this, a replica that lacks the mount would start a second root and split the mesh.
    let cacerts = secrets.get(PLUGGED_IN).await?;
    if let Some(entries) = cacerts.clone().filter(is_plugged_in) {
        return Ok(Some((Place::PluggedInSecret, entries)));
    }
    if let Some(entries) = secrets.get(SELF_SIGNED).await? {
        return Ok(Some((Place::SelfSigned(SELF_SIGNED), entries)));
    }
    let name = if settings.generates_in_cacerts { PLUGGED_IN } else { SELF_SIGNED };
    let entries = match cacerts.filter(|_| settings.generates_in_cacerts) {
        Some(entries) => entries,
        None if settings.is_read_only => return Ok(None),
        None => {
            // This blocks, but only once in the life of a mesh and before anything is served.
            let root = settings.policy.generate(&settings.trust_domain).map_err(Error::Generate)?;
            secrets.create(name, root).await?
        }
    };
    Ok(Some((Place::SelfSigned(name), entries)))
}

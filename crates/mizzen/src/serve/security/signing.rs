//! Opening the CA, under istiod's variables.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use mizzen_api::Installation;
use mizzen_collections::Text;
use mizzen_control::ca_store::{self, CaStore};
use mizzen_identity::{Lifetimes, RootPolicy, Signer};
use tokio::sync::watch;

use crate::environment;
use crate::serve::Arguments;
use crate::serve::sources::Keys;
use crate::serve::tasks::{Tasks, spawn_endless};

pub(super) type Signers = watch::Receiver<Arc<Signer>>;

pub(super) struct Options {
    pub(super) is_enabled: bool,
    pub(super) lifetimes: Lifetimes,
    /// For a CA in a cluster. It lacks the trust domain, which comes with mesh config.
    store: Option<ca_store::Settings>,
}

impl Options {
    pub(super) fn read(arguments: &Arguments, installation: &Installation) -> Result<Self> {
        let (lifetimes, is_enabled) = (lifetimes()?, environment::flag("ENABLE_CA_SERVER", true)?);
        let is_in_cluster = is_enabled && !arguments.serves_files();
        let store = is_in_cluster.then(|| store_settings(installation, arguments.read_only));
        Ok(Self { is_enabled, lifetimes, store: store.transpose()? })
    }
}

/// Gives nothing if this control plane is not to issue certificates, or cannot without writing.
pub(super) async fn open(
    options: &Options,
    keys: &Keys,
    trust_domain: &Text,
    tasks: &mut Tasks,
) -> Result<Option<Signers>> {
    let (client, settings) = match (keys, &options.store) {
        (Keys::Folder(folder), _) if options.is_enabled => {
            return Ok(Some(fixed(folder.root(trust_domain)?)));
        }
        (Keys::Cluster(client), Some(settings)) => (client.clone(), settings),
        _ => return Ok(None),
    };
    let settings = ca_store::Settings { trust_domain: trust_domain.clone(), ..settings.clone() };
    Ok(CaStore::open(client, settings).await?.map(|store| {
        let signers = store.signer();
        spawn_endless(tasks, "following the CA", store.follow());
        signers
    }))
}

pub(super) fn fixed(signer: Signer) -> Signers {
    watch::channel(Arc::new(signer)).1
}

fn store_settings(installation: &Installation, is_read_only: bool) -> Result<ca_store::Settings> {
    let check_interval = "CITADEL_SELF_SIGNED_ROOT_CERT_CHECK_INTERVAL";
    // To istiod, zero or less is never.
    let check_interval = match environment::text(check_interval) {
        Some(written) if written.starts_with('-') => Duration::ZERO,
        _ => environment::duration(check_interval, Duration::from_hours(1))?,
    };
    Ok(ca_store::Settings {
        namespace: installation.namespace.clone(),
        trust_domain: Text::default(),
        folder: environment::text("ROOT_CA_DIR").as_deref().unwrap_or("./etc/cacerts").into(),
        policy: root_policy()?,
        check_interval: Some(check_interval).filter(|interval| !interval.is_zero()),
        generates_in_cacerts: environment::flag("USE_CACERTS_FOR_SELF_SIGNED_CA", false)?,
        reads_crl: environment::flag("PILOT_ENABLE_CA_CRL", true)?,
        is_read_only,
    })
}

fn lifetimes() -> Result<Lifetimes> {
    let defaults = Lifetimes::default();
    Ok(Lifetimes {
        default: environment::duration("DEFAULT_WORKLOAD_CERT_TTL", defaults.default)?,
        max: environment::duration("MAX_WORKLOAD_CERT_TTL", defaults.max)?,
    })
}

fn root_policy() -> Result<RootPolicy> {
    let defaults = RootPolicy::default();
    let grace = "CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE";
    let grace_percent = environment::parsed(grace, defaults.grace_percent)?;
    Ok(RootPolicy {
        lifetime: environment::duration("CITADEL_SELF_SIGNED_CA_CERT_TTL", defaults.lifetime)?,
        key_bits: environment::parsed("CITADEL_SELF_SIGNED_CA_RSA_KEY_SIZE", defaults.key_bits)?,
        grace_percent: Some(grace_percent)
            .filter(|&percent| percent <= 100)
            .with_context(|| format!("{grace}: {grace_percent} is not from 0 to 100"))?,
    })
}

/// What our own serving certificate must cover.
pub(super) fn server_names(installation: &Installation, discovery_address: &str) -> Vec<String> {
    let services = [
        "istiod".into(),
        "istiod-remote".into(),
        "istio-pilot".into(),
        installation.revisioned("istiod"),
    ];
    let mut names = Vec::from(
        services.map(|service: Text| format!("{service}.{}.svc", installation.namespace)),
    );
    names.extend(
        discovery_address
            .rsplit_once(':')
            .map(|(host, _)| host.trim_matches(['[', ']']).to_owned())
            .filter(|host| !host.is_empty()),
    );
    names.extend(environment::list("ISTIOD_CUSTOM_HOST"));
    names.sort();
    names.dedup();
    names
}

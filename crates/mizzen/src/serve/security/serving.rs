//! Keeping the TLS ports in step with the certificate and roots in force.

use std::sync::Arc;

use anyhow::{Context, Result};
use mizzen_identity::Trust;
use mizzen_identity::tls::{self, Certificate, Mounted};
use rustls::ServerConfig;
use tokio::sync::watch;

use super::signing::Signers;
use crate::serve::tasks::{Tasks, spawn_endless};

/// Checks clients against the roots that are in force when they connect.
pub(in crate::serve) struct ProxyTls(watch::Receiver<Arc<ServerConfig>>);

impl ProxyTls {
    pub(in crate::serve) fn config(&self) -> Arc<ServerConfig> {
        self.0.borrow().clone()
    }
}

/// At least one must be there.
pub(super) struct TrustSources {
    pub(super) mounted: Option<watch::Receiver<Mounted>>,
    pub(super) signers: Option<Signers>,
}

impl TrustSources {
    pub(super) fn follow(
        mut self,
        certificate: Certificate,
        tasks: &mut Tasks,
    ) -> Result<(ProxyTls, watch::Receiver<Arc<Trust>>)> {
        let build = move |sources: &mut Self| {
            let trust = sources.current().context("there are no roots")?;
            let config = tls::for_proxies(certificate.clone(), &trust)?;
            anyhow::Ok((Arc::new(config), Arc::new(trust)))
        };
        let (config, trust) = build(&mut self)?;
        let (configs, trusts) = (watch::Sender::new(config), watch::Sender::new(trust));
        let followers = (ProxyTls(configs.subscribe()), trusts.subscribe());
        spawn_endless(tasks, "following the roots", async move {
            loop {
                tokio::select! {
                    () = changed(&mut self.mounted) => {}
                    () = changed(&mut self.signers) => {}
                }
                match build(&mut self) {
                    Ok((config, trust)) => {
                        configs.send_replace(config);
                        trusts.send_replace(trust);
                    }
                    Err(error) => tracing::error!("keeping the present roots: {error:#}"),
                }
            }
        });
        Ok(followers)
    }

    /// As with istiod, these are the roots of the serving certificate, wherever that is from.
    fn current(&mut self) -> Option<Trust> {
        let own = self.signers.as_mut().map(|signer| signer.borrow_and_update().trust().clone());
        let mounted = self.mounted.as_mut().map(|files| files.borrow_and_update().trust.clone());
        match (mounted, own) {
            (Some(mounted), Some(own)) => Some(mounted.with_revocations_of(&own)),
            (mounted, own) => mounted.or(own),
        }
    }
}

pub(super) async fn changed<T>(source: &mut Option<watch::Receiver<T>>) {
    if let Some(source) = source
        && source.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}

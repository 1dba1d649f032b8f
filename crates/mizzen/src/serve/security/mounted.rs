//! A serving certificate that an outside CA puts in files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use mizzen_control::mounts::Mounts;
use mizzen_identity::tls::Mounted;
use tokio::sync::watch;

use crate::serve::tasks::{Tasks, spawn_endless};

/// Where Istio's chart mounts what cert-manager's istio-csr writes.
pub(super) const FOLDER: &str = "./var/run/secrets/istiod";
const NAMES: [&str; 3] = ["certificate", "key", "roots"];

#[derive(Args)]
pub(in crate::serve) struct CertificateFiles {
    /// Serve TLS under this certificate and chain, in place of one from the mesh's CA
    #[arg(long = "tlsCertFile", value_name = "FILE", requires_all = ["key_file", "roots_file"])]
    certificate_file: Option<PathBuf>,
    /// The key of --tlsCertFile
    #[arg(long = "tlsKeyFile", value_name = "FILE", requires = "certificate_file")]
    key_file: Option<PathBuf>,
    /// The roots of --tlsCertFile, and of clients' certificates
    #[arg(long = "caCertFile", value_name = "FILE", requires = "certificate_file")]
    roots_file: Option<PathBuf>,
}

impl CertificateFiles {
    /// The files that the flags name, or else those in istiod's usual places, as they change.
    pub(super) fn follow(&self, tasks: &mut Tasks) -> Result<Option<watch::Receiver<Mounted>>> {
        let Some(paths) = self.paths() else { return Ok(None) };
        let mut mounts = Mounts::read(NAMES.into_iter().zip(paths.clone()))?;
        let (sender, receiver) = watch::channel(load(&mounts, &paths)?);
        tracing::info!("serving under the certificate in {}", paths[0].display());
        spawn_endless(tasks, "following the serving certificate", async move {
            loop {
                mounts.changed().await;
                match load(&mounts, &paths) {
                    Ok(mounted) => {
                        sender.send_replace(mounted);
                        tracing::info!("reloaded the serving certificate");
                    }
                    Err(error) => tracing::error!("keeping the serving certificate: {error:#}"),
                }
            }
        });
        Ok(Some(receiver))
    }

    fn paths(&self) -> Option<[PathBuf; 3]> {
        if let (Some(certificate), Some(key), Some(roots)) =
            (&self.certificate_file, &self.key_file, &self.roots_file)
        {
            return Some([certificate, key, roots].map(PathBuf::clone));
        }
        let usual = |name| Some(Path::new(FOLDER).join(name)).filter(|path| path.is_file());
        let roots = usual("ca/root-cert.pem").or_else(|| usual("tls/ca.crt"));
        Some([usual("tls/tls.crt")?, usual("tls/tls.key")?, roots?])
    }
}

fn load(mounts: &Mounts, paths: &[PathBuf; 3]) -> Result<Mounted> {
    let part = |position: usize| {
        let content = mounts.entries().get(NAMES[position]);
        content.with_context(|| format!("{} does not exist", paths[position].display()))
    };
    Mounted::from_pem(part(0)?, part(1)?, part(2)?).with_context(|| {
        let [certificate, key, roots] = paths.each_ref().map(|path| path.display());
        format!("cannot serve with {certificate}, {key} and {roots}")
    })
}

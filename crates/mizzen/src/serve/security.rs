//! Setting up the CA, TLS and the authentication of callers.

mod extra_roots;
mod mounted;
mod placement;
mod remote_reviews;
mod serving;
mod signing;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use mizzen_api::Installation;
use mizzen_identity::{
    Authenticator, Authority, CertificateService, Clusters, NodeProxies, RootPem, RootPolicy,
    ServiceAccount, Signer, TokenReviews, Tokens, Trust, tls,
};
use mizzen_wire::istio::v1::auth::istio_certificate_service_server::IstioCertificateServiceServer;
use rustls::ServerConfig;
use tokio::sync::watch;

pub(super) use self::mounted::CertificateFiles;
use self::placement::PodPlacement;
use self::remote_reviews::ReviewsByCluster;
use self::serving::{ProxyTls, TrustSources};
use super::Arguments;
use super::engine::Engine;
use super::health::Health;
use super::sources::{Keys, Sources};
use super::tasks::Tasks;
use crate::environment;

pub(super) struct Options {
    signing: signing::Options,
    node_accounts: Vec<ServiceAccount>,
}

impl Options {
    pub(super) fn read(arguments: &Arguments, installation: &Installation) -> Result<Self> {
        let signing = signing::Options::read(arguments, installation)?;
        let accounts = environment::list("CA_TRUSTED_NODE_ACCOUNTS");
        let accounts = accounts.iter().map(|account| account.parse::<ServiceAccount>());
        let node_accounts =
            accounts.collect::<Result<_, _>>().context("CA_TRUSTED_NODE_ACCOUNTS")?;
        Ok(Self { signing, node_accounts })
    }

    pub(super) fn is_ca(&self) -> bool {
        self.signing.is_enabled
    }
}

pub(super) struct Security {
    pub(super) tls: ProxyTls,
    pub(super) webhook_tls: Arc<ServerConfig>,
    /// What clients of our TLS ports must trust.
    pub(super) trust: watch::Receiver<Arc<Trust>>,
    pub(super) authenticator: Arc<Authenticator>,
    /// Absent where something else is the mesh's CA.
    pub(super) certificates: Option<IstioCertificateServiceServer<CertificateService>>,
}

impl Security {
    pub(super) async fn start(
        arguments: &Arguments,
        options: Options,
        sources: &Sources,
        engine: &Engine,
        health: &Health,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let Sources { installation, keys, remotes, .. } = sources;
        let mesh_config = engine
            .query(|pipeline| pipeline.graph.view().one(pipeline.mesh.config.whole).clone())
            .await;
        let mesh_config = mesh_config.context("the engine stopped")?;
        let (trust_domain, lifetimes) = (&mesh_config.trust_domain, options.signing.lifetimes);
        let placement = PodPlacement { engine: engine.clone(), installation: installation.clone() };
        let node_proxies =
            NodeProxies { accounts: options.node_accounts, placement: Arc::new(placement) };
        let clusters = Clusters {
            local: installation.cluster.clone(),
            aliases: arguments.aliases(),
            remote: Some(Box::new(ReviewsByCluster::new(remotes.clone(), audiences()))),
        };
        let authenticator =
            Arc::new(Authenticator::new(tokens(keys)?, clusters, engine.trust_domain.clone()));

        let mounted = arguments.certificate_files.follow(tasks)?;
        let mut signers = signing::open(&options.signing, keys, trust_domain, tasks).await?;
        let certificates = signers.clone().map(|signers| {
            let authority = Arc::new(Authority::new(signers, lifetimes));
            let service = CertificateService::new(authority, authenticator.clone(), node_proxies);
            service.register_metrics(&mut health.istiod_registry.lock());
            service.into_server()
        });

        if engine.sends_roots {
            extra_roots::publish(engine, signers.clone(), tasks);
        } else if mesh_config.ca_certificates.iter().any(|extra| !extra.pem.is_empty()) {
            tracing::warn!("the roots in caCertificates need ISTIO_MULTIROOT_MESH=true");
        }

        let certificate = match &mounted {
            Some(mounted) => tls::mounted(mounted.clone()),
            None => {
                let issuer = match signers.take() {
                    Some(signers) => signers,
                    None if arguments.read_only => signing::fixed(throwaway_root(trust_domain)?),
                    None => bail!(
                        "with ENABLE_CA_SERVER=false a serving certificate must be mounted under \
                         {}, or named by --tlsCertFile, --tlsKeyFile and --caCertFile",
                        mounted::FOLDER
                    ),
                };
                signers = Some(issuer.clone());
                let address = &mesh_config.default_config.discovery_address;
                let mut names = signing::server_names(installation, address);
                if matches!(keys, Keys::Folder(_)) {
                    names.extend(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
                }
                tls::issued(Arc::new(Authority::new(issuer, lifetimes)), &names)?
            }
        };
        let webhook_tls = Arc::new(tls::for_webhooks(certificate.clone())?);
        let (tls, trust) = TrustSources { mounted, signers }.follow(certificate, tasks)?;
        Ok(Self { tls, webhook_tls, trust, authenticator, certificates })
    }
}

fn tokens(keys: &Keys) -> Result<Tokens> {
    Ok(match keys {
        Keys::Folder(folder) => Tokens::Local(folder.tokens()?),
        Keys::Cluster(client) => Tokens::Cluster(TokenReviews::new(client.clone(), audiences())),
    })
}

fn audiences() -> Vec<String> {
    let mut audiences = environment::list("TOKEN_AUDIENCES");
    if audiences.is_empty() {
        audiences.push(TokenReviews::DEFAULT_AUDIENCE.to_owned());
    }
    audiences
}

fn throwaway_root(trust_domain: &str) -> Result<Signer> {
    tracing::warn!(
        "there is no CA to read, so none is served and no proxy will trust the TLS port"
    );
    let RootPem { certificate, key } = RootPolicy::default().generate(trust_domain)?;
    Ok(Signer::from_root(certificate.as_bytes(), key.as_bytes())?)
}

//! Setting up the CA and the authentication of the TLS port.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use mizzen_api::Installation;
use mizzen_collections::Text;
use mizzen_control::{ROOT_CONFIG_MAP, load_or_create_root, publish_root, root_secret};
use mizzen_identity::{
    Authenticator, Authority, CertificateService, Lifetimes, NodeProxies, Placement, Pod,
    ServiceAccount, StateFolder, TokenReviews, Tokens, tls,
};
use mizzen_wire::istio::v1::auth::istio_certificate_service_server::IstioCertificateServiceServer;
use tokio_rustls::TlsAcceptor;

use super::Tasks;
use super::engine::Engine;
use super::health::Health;
use crate::environment;

/// Where the root is kept, which also decides who vouches for tokens.
pub(super) enum Keys {
    Cluster(kube::Client),
    Folder(StateFolder),
}

pub(super) struct Security {
    pub(super) tls: TlsAcceptor,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) certificates: IstioCertificateServiceServer<CertificateService>,
}

impl Security {
    pub(super) async fn start(
        installation: &Installation,
        keys: &Keys,
        engine: &Engine,
        health: &Health,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let mesh_config = engine
            .query(|pipeline| pipeline.graph.view().one(pipeline.mesh.config.whole).clone())
            .await;
        let mesh_config = mesh_config.context("the engine stopped")?;
        let accounts = environment::list("CA_TRUSTED_NODE_ACCOUNTS")
            .iter()
            .map(|account| account.parse())
            .collect::<Result<Vec<ServiceAccount>, _>>();
        let accounts = accounts.context("CA_TRUSTED_NODE_ACCOUNTS")?;
        let mut names = server_names(installation, &mesh_config.default_config.discovery_address);

        let (root, tokens) = match keys {
            Keys::Folder(folder) => {
                names.extend(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
                (folder.root(&mesh_config.trust_domain)?, Tokens::Local(folder.tokens()?))
            }
            Keys::Cluster(client) => {
                let plugged_in = environment::text("ROOT_CA_DIR")
                    .unwrap_or_else(|| root_secret::PLUGGED_IN_FOLDER.to_owned());
                let root = load_or_create_root(
                    client.clone(),
                    &installation.namespace,
                    &mesh_config.trust_domain,
                    plugged_in.as_ref(),
                )
                .await?;
                let mut audiences = environment::list("TOKEN_AUDIENCES");
                if audiences.is_empty() {
                    audiences.push(TokenReviews::DEFAULT_AUDIENCE.to_owned());
                }
                (root, Tokens::Cluster(TokenReviews::new(client.clone(), audiences)))
            }
        };
        let defaults = Lifetimes::default();
        let lifetimes = Lifetimes {
            default: environment::duration("DEFAULT_WORKLOAD_CERT_TTL", defaults.default)?,
            max: environment::duration("MAX_WORKLOAD_CERT_TTL", defaults.max)?,
        };
        let authority = Arc::new(Authority::new(root, lifetimes));

        if let Keys::Cluster(client) = keys {
            let name = environment::text("PILOT_CA_CERT_CONFIGMAP")
                .unwrap_or_else(|| ROOT_CONFIG_MAP.to_owned());
            let namespaces = Vec::from_iter(
                accounts
                    .iter()
                    .map(|account| account.namespace().clone())
                    .chain([installation.namespace.clone()]),
            );
            let (client, authority) = (client.clone(), authority.clone());
            tasks.spawn(async move {
                publish_root(client, authority.root(), &name, namespaces).await;
                anyhow!("publishing the root stopped")
            });
        }

        let authenticator = Arc::new(Authenticator::new(
            tokens,
            vec![installation.cluster.clone()],
            engine.trust_domain.clone(),
        ));
        let placement =
            Arc::new(PodPlacement { engine: engine.clone(), installation: installation.clone() });
        let certificates = CertificateService::new(
            authority.clone(),
            authenticator.clone(),
            NodeProxies { accounts, placement },
        );
        certificates.register_metrics(&mut health.registry.lock());
        let tls = Arc::new(tls::server_config(authority, &names)?).into();
        Ok(Self { tls, authenticator, certificates: certificates.into_server() })
    }
}

fn server_names(installation: &Installation, discovery_address: &str) -> Vec<String> {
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

struct PodPlacement {
    engine: Engine,
    installation: Installation,
}

#[tonic::async_trait]
impl Placement for PodPlacement {
    async fn shares_node(
        &self,
        proxy: &ServiceAccount,
        pod: &Pod,
        workload: &ServiceAccount,
    ) -> bool {
        let proxy_pod = self.installation.key(proxy.namespace().clone(), pod.name.clone());
        let account = self.installation.key(workload.namespace().clone(), workload.name().clone());
        let (proxy_account, uid) = (proxy.name().clone(), pod.uid.clone());
        let answer = self.engine.query(move |pipeline| {
            pipeline.mesh.node_residents.shares_node(
                &pipeline.graph.view(),
                &proxy_pod,
                &proxy_account,
                uid.as_ref(),
                &account,
            )
        });
        answer.await == Some(true)
    }
}

//! The SDS server that stands in for pilot-agent.

use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, stream, stream::BoxStream};
use hyper::server::conn::http2;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use mizzen_testbed::{Bed, controllers::Pod};
use mizzen_wire::{
    envoy::{
        extensions::transport_sockets::tls::v3::Secret,
        service::{
            discovery::v3::{
                DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
            },
            secret::v3::secret_discovery_service_server::{
                SecretDiscoveryService, SecretDiscoveryServiceServer,
            },
        },
    },
    json, pack,
};
use serde_json::json;
use tokio::{net::UnixListener, sync::watch};
use tonic::{Request, Response, Status, Streaming};

use crate::support::{ca, dial::Dial, source::Source};

#[derive(Clone)]
pub(super) struct Secrets {
    certificate: Secret,
    roots: Secret,
}

/// Sends whatever it is given to every stream again.
#[derive(Clone)]
pub(super) struct Server(pub(super) watch::Sender<Secrets>);

impl Secrets {
    /// Has Mizzen's CA certify the pod.
    pub(super) async fn issued_to(bed: &Bed, source: &Source, pod: &Pod) -> Result<Self> {
        let root = source.root_certificate(bed).await?;
        let dial = Dial::trusting(&root).with_token(source.token(bed, pod).await?.trim().into());
        Self::issued_over(&dial, &root).await
    }

    pub(super) async fn issued_over(dial: &Dial, root: &str) -> Result<Self> {
        let issued = ca::request(dial, ca::HOUR, None).await?;
        let inline = |text: &str| json!({"inlineString": text});
        Ok(Self {
            certificate: json::parse(&json!({"tlsCertificate": {
                "certificateChain": inline(&issued.chain[..issued.chain.len() - 1].concat()),
                "privateKey": inline(&issued.key.serialize_pem()),
            }}))?,
            roots: json::parse(&json!({"validationContext": {"trustedCa": inline(root)}}))?,
        })
    }

    /// Serves in the background for as long as the bed lasts.
    pub(super) fn serve(self, socket: &Path) -> Result<Server> {
        let (listener, server) = (UnixListener::bind(socket)?, Server(watch::Sender::new(self)));
        let service = TowerToHyperService::new(SecretDiscoveryServiceServer::new(server.clone()));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Ok(server)
    }

    /// The pod's own secrets also stand for any files and credentials that a rule names.
    fn answer(&self, request: DiscoveryRequest) -> DiscoveryResponse {
        let resources = request.resource_names.into_iter().map(|name| {
            let is_root =
                name == "ROOTCA" || name.starts_with("file-root:") || name.ends_with("-cacert");
            let secret = if is_root { &self.roots } else { &self.certificate };
            pack(&Secret { name, ..secret.clone() })
        });
        DiscoveryResponse {
            resources: resources.collect(),
            type_url: request.type_url,
            version_info: "1".into(),
            nonce: "1".into(),
            ..Default::default()
        }
    }
}

#[tonic::async_trait]
impl SecretDiscoveryService for Server {
    type StreamSecretsStream = BoxStream<'static, Result<DiscoveryResponse, Status>>;
    type DeltaSecretsStream = BoxStream<'static, Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_secrets(
        &self,
        requests: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamSecretsStream>, Status> {
        let start = (requests.into_inner(), self.0.subscribe(), None);
        let answers = stream::unfold(start, |(mut requests, mut secrets, mut asked)| async move {
            loop {
                tokio::select! {
                    request = requests.next() => match request?.ok()? {
                        request if request.response_nonce.is_empty() => asked = Some(request),
                        _ => continue,
                    },
                    changed = secrets.changed() => changed.ok()?,
                }
                let answer = asked.clone().map(|it| secrets.borrow_and_update().answer(it));
                if let Some(answer) = answer {
                    return Some((Ok(answer), (requests, secrets, asked)));
                }
            }
        });
        Ok(Response::new(answers.boxed()))
    }

    async fn delta_secrets(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaSecretsStream>, Status> {
        Err(Status::unimplemented("sidecars stream their secrets"))
    }

    async fn fetch_secrets(
        &self,
        _: Request<DiscoveryRequest>,
    ) -> Result<Response<DiscoveryResponse>, Status> {
        Err(Status::unimplemented("sidecars stream their secrets"))
    }
}

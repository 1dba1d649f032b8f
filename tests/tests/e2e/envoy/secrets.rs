//! The SDS server that stands in for pilot-agent.

use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future, stream::BoxStream};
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
use tokio::net::UnixListener;
use tonic::{Request, Response, Status, Streaming};

use crate::support::{ca, dial::Dial, source::Source};

#[derive(Clone)]
pub(super) struct Secrets {
    certificate: Secret,
    roots: Secret,
}

impl Secrets {
    /// Has Mizzen's CA certify the pod.
    pub(super) async fn issued_to(bed: &Bed, source: &Source, pod: &Pod) -> Result<Self> {
        let root = source.root_certificate(bed).await?;
        let dial = Dial::trusting(&root).with_token(source.token(bed, pod).await?.trim().into());
        let issued = ca::request(&dial, ca::HOUR, None).await?;
        let inline = |text: &str| json!({"inlineString": text});
        Ok(Self {
            certificate: json::parse(&json!({"tlsCertificate": {
                "certificateChain": inline(issued.leaf()?),
                "privateKey": inline(&issued.key.serialize_pem()),
            }}))?,
            roots: json::parse(&json!({"validationContext": {"trustedCa": inline(&root)}}))?,
        })
    }

    /// Serves in the background for as long as the bed lasts.
    pub(super) fn serve(self, socket: &Path) -> Result<()> {
        let listener = UnixListener::bind(socket)?;
        let service = TowerToHyperService::new(SecretDiscoveryServiceServer::new(self));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Ok(())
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
impl SecretDiscoveryService for Secrets {
    type StreamSecretsStream = BoxStream<'static, Result<DiscoveryResponse, Status>>;
    type DeltaSecretsStream = BoxStream<'static, Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_secrets(
        &self,
        requests: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamSecretsStream>, Status> {
        let secrets = self.clone();
        let unanswered = (requests.into_inner())
            .try_filter(|request| future::ready(request.response_nonce.is_empty()));
        Ok(Response::new(unanswered.map_ok(move |request| secrets.answer(request)).boxed()))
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

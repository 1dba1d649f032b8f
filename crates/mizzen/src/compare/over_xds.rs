//! Asking another control plane for what it sends a proxy.

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, stream};
use mizzen_api::Installation;
use mizzen_inspect::Dump;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use mizzen_wire::json;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use super::Peer;

pub(super) async fn fetch(
    peer: &Peer,
    installation: &Installation,
    node: Node,
    type_urls: impl Iterator<Item = &String>,
) -> Result<Dump> {
    let mut node = Some(node);
    let subscribe = |type_url: &String| DeltaDiscoveryRequest {
        node: node.take(),
        type_url: type_url.clone(),
        ..Default::default()
    };
    let requests = Vec::from_iter(type_urls.map(subscribe));
    let expected = requests.len();
    let mut request = Request::new(stream::iter(requests).chain(stream::pending()));
    if let Some(authorization) = peer.authorization()? {
        ensure!(peer.is_secure(), "a token is sent to an xDS port only over https://");
        *request.metadata_mut() = MetadataMap::from_headers(
            [(http::header::AUTHORIZATION, authorization)].into_iter().collect(),
        );
    }

    let mut client = AggregatedDiscoveryServiceClient::new(connect(peer, installation).await?)
        .max_decoding_message_size(usize::MAX);
    let describe = |status: Status| anyhow!("{:?}: {}", status.code(), status.message());
    let mut responses =
        client.delta_aggregated_resources(request).await.map_err(describe)?.into_inner();
    let mut dump = Dump::default();
    while dump.0.len() < expected {
        let response = responses
            .message()
            .await
            .map_err(describe)?
            .context("the stream ended before every type was answered")?;
        let named = dump.0.entry(response.type_url).or_default();
        for resource in response.resources {
            let any = resource.resource.unwrap_or_default();
            named.insert(resource.name, json::from_encoded(&any.type_url, &any.value)?);
        }
        response.removed_resources.iter().for_each(|name| drop(named.remove(name)));
    }
    Ok(dump)
}

async fn connect(peer: &Peer, installation: &Installation) -> Result<Channel> {
    let mut endpoint = Endpoint::from(peer.against.clone());
    if peer.is_secure() {
        let path = peer.root_cert.as_ref().context("https:// needs --root-cert")?;
        let root = std::fs::read(path).with_context(|| path.display().to_string())?;
        let name = peer.server_name.clone().unwrap_or_else(|| {
            format!("{}.{}.svc", installation.revisioned("istiod"), installation.namespace)
        });
        endpoint = endpoint.tls_config(
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(root)).domain_name(name),
        )?;
    }
    Ok(endpoint.connect().await?)
}

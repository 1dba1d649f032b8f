//! Asking another control plane for what it sends a proxy.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use mizzen_api::Installation;
use mizzen_inspect::Dump;
use mizzen_mesh::proxies::{ProxyKind, ProxyTraits};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use mizzen_wire::json;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, NAME_TABLE, ROUTE};
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status, Streaming};

use super::Peer;

/// Asks as a proxy with these traits does. A gRPC client asks for the names in `ours`, as well as for
/// those that the answers give.
pub(super) async fn fetch(
    peer: &Peer,
    channel: Channel,
    node: Node,
    traits: &ProxyTraits,
    ours: &Dump,
) -> Result<Dump> {
    let order = match traits.kind {
        ProxyKind::Ztunnel => Vec::from_iter(ours.0.keys().map(String::as_str)),
        _ if traits.is_grpc => vec![LISTENER, ROUTE, CLUSTER, ASSIGNMENT],
        _ if ours.0.contains_key(NAME_TABLE) => {
            vec![CLUSTER, ASSIGNMENT, LISTENER, ROUTE, EXTENSION_CONFIG, NAME_TABLE]
        }
        _ => vec![CLUSTER, ASSIGNMENT, LISTENER, ROUTE, EXTENSION_CONFIG],
    };
    let (requests, outgoing) = unbounded();
    let mut request = Request::new(outgoing);
    if let Some(authorization) = peer.authorization()? {
        ensure!(peer.is_secure(), "a token is sent to an xDS port only over https://");
        *request.metadata_mut() = MetadataMap::from_headers(
            [(http::header::AUTHORIZATION, authorization)].into_iter().collect(),
        );
    }
    let mut client =
        AggregatedDiscoveryServiceClient::new(channel).max_decoding_message_size(usize::MAX);
    let mut conversation = Conversation { requests, node: Some(node), dump: Dump::default() };
    // The stream opens with the first request, since a server may send no headers before its answer.
    let mut opening = Some(client.delta_aggregated_resources(request));
    let mut responses = None;
    for type_url in order {
        let is_named = traits.is_grpc || [ASSIGNMENT, ROUTE, EXTENSION_CONFIG].contains(&type_url);
        let mut names =
            if is_named { conversation.dump.references_to(type_url) } else { BTreeSet::new() };
        if traits.is_grpc && type_url != ASSIGNMENT {
            names.extend(ours.0.get(type_url).into_iter().flat_map(|named| named.keys().cloned()));
        }
        if is_named && names.is_empty() {
            continue;
        }
        conversation.subscribe(type_url, names);
        if let Some(opening) = opening.take() {
            responses = Some(opening.await.map_err(describe)?.into_inner());
        }
        if let Some(responses) = &mut responses {
            conversation.read_until(type_url, responses).await?;
        }
    }
    conversation.dump.hide_pull_secrets();
    Ok(conversation.dump)
}

fn describe(status: Status) -> anyhow::Error {
    anyhow!("{:?}: {}", status.code(), status.message())
}

struct Conversation {
    requests: UnboundedSender<DeltaDiscoveryRequest>,
    /// Until it has been sent.
    node: Option<Node>,
    dump: Dump,
}

impl Conversation {
    fn subscribe(&mut self, type_url: &str, names: BTreeSet<String>) {
        let request = DeltaDiscoveryRequest {
            node: self.node.take(),
            type_url: type_url.to_owned(),
            resource_names_subscribe: names.into_iter().collect(),
            ..Default::default()
        };
        // If the stream has ended, reading from it says why.
        drop(self.requests.unbounded_send(request));
    }

    /// Applies and acknowledges responses until one of this type has come.
    async fn read_until(
        &mut self,
        awaited: &str,
        responses: &mut Streaming<DeltaDiscoveryResponse>,
    ) -> Result<()> {
        while !self.dump.0.contains_key(awaited) {
            let response = responses.message().await.map_err(describe)?;
            let response = response.context("the stream ended before every type was answered")?;
            let named = self.dump.0.entry(response.type_url.clone()).or_default();
            for resource in response.resources {
                let any = resource.resource.unwrap_or_default();
                named.insert(resource.name, json::from_encoded(&any.type_url, &any.value)?);
            }
            response.removed_resources.iter().for_each(|name| drop(named.remove(name)));
            let (type_url, response_nonce) = (response.type_url, response.nonce);
            let ack = DeltaDiscoveryRequest { type_url, response_nonce, ..Default::default() };
            drop(self.requests.unbounded_send(ack));
        }
        Ok(())
    }
}

pub(super) async fn connect(peer: &Peer, installation: &Installation) -> Result<Channel> {
    let mut endpoint = Endpoint::from(peer.against.clone());
    if peer.is_secure() {
        let path = peer.root_cert.as_ref().context("https:// needs --root-cert")?;
        let root = mizzen_source::files::read_text(path)?;
        let name = peer.server_name.clone().unwrap_or_else(|| {
            format!("{}.{}.svc", installation.revisioned("istiod"), installation.namespace)
        });
        endpoint = endpoint.tls_config(
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(root)).domain_name(name),
        )?;
    }
    Ok(endpoint.connect().await?)
}

//! Asking istiod for all that it sends a sidecar, in the order in which Envoy and its agent ask.

use anyhow::{Context, Result};
use futures::channel::mpsc;
use mizzen_wire::{
    envoy::service::discovery::v3::{
        DeltaDiscoveryRequest,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
    json,
    type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, NAME_TABLE, ROUTE},
};
use serde_json::Value;
use tonic::transport::Channel;

use super::{reference::debug, sent::Sent};

/// With `after_a_push`, the answer is the one to a full push that follows the connection.
pub(super) async fn fetch(channel: Channel, node: &Value, after_a_push: bool) -> Result<Sent> {
    let (requests, outgoing) = mpsc::unbounded();
    let mut client = AggregatedDiscoveryServiceClient::new(channel);
    let first = DeltaDiscoveryRequest {
        node: Some(json::parse(node)?),
        type_url: CLUSTER.into(),
        ..Default::default()
    };
    requests.unbounded_send(first)?;
    let mut responses = client.delta_aggregated_resources(outgoing).await?.into_inner();

    if after_a_push {
        responses.message().await?;
        debug("debug/adsz?push=true").await?;
    }

    let mut sent = Sent::default();
    for type_url in [CLUSTER, ASSIGNMENT, LISTENER, ROUTE, EXTENSION_CONFIG, NAME_TABLE] {
        let names = sent.references_to(type_url)?;
        let is_wanted = match type_url {
            ASSIGNMENT | ROUTE | EXTENSION_CONFIG => !names.is_empty(),
            NAME_TABLE => node["metadata"]["DNS_CAPTURE"] == "true",
            _ => true,
        };
        if !is_wanted {
            continue;
        }
        if type_url != CLUSTER {
            requests.unbounded_send(DeltaDiscoveryRequest {
                type_url: type_url.into(),
                resource_names_subscribe: names,
                ..Default::default()
            })?;
        }
        let response = loop {
            let response = responses.message().await?.context("the stream ended")?;
            if response.type_url == type_url {
                break response;
            }
        };
        for resource in response.resources {
            sent.add(type_url, resource.name, resource.resource.unwrap_or_default().value);
        }
    }
    Ok(sent)
}

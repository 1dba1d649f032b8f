//! Asking istiod for all that it sends a sidecar, in the order in which Envoy and its agent ask.

use anyhow::{Context, Result};
use futures::channel::mpsc;
use mizzen_inspect::Dump;
use mizzen_wire::{
    envoy::service::discovery::v3::{
        DeltaDiscoveryRequest,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
    json,
    type_url::{ASSIGNMENT, CLUSTER, LISTENER, NAME_TABLE, ROUTE},
};
use serde_json::{Value, json};
use tonic::transport::Channel;

use super::reference::debug;

/// With `after_a_push`, the answer is the one to a full push that follows the connection.
pub(super) async fn fetch(channel: Channel, node: &Value, after_a_push: bool) -> Result<Dump> {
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

    let mut dump = Dump::default();
    for type_url in [CLUSTER, ASSIGNMENT, LISTENER, ROUTE, NAME_TABLE] {
        let names = Vec::from_iter(dump.references_to(type_url));
        let is_wanted = match type_url {
            ASSIGNMENT | ROUTE => !names.is_empty(),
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
        let named = dump.0.entry(response.type_url).or_default();
        for resource in response.resources {
            let body = resource.resource.unwrap_or_default().value;
            let decoded = json::from_encoded(type_url, &body)
                .unwrap_or_else(|error| json!({"undecodable": error.to_string()}));
            named.insert(resource.name, decoded);
        }
    }
    Ok(dump)
}

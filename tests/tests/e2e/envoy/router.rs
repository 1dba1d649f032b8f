//! A stock Envoy as a gateway's pod. It shows the pod's token on the TLS port, as pilot-agent would.

use std::net::Ipv4Addr;

use anyhow::Result;
use mizzen_meshgen::node_of;
use mizzen_testbed::{Bed, Host, controllers::Pod, wait};
use serde_json::{Value, json};

use super::{
    proxy::{Credentials, Envoy, Protocol},
    secrets::Secrets,
};
use crate::support::source::Source;

pub(super) struct Router {
    pub(super) address: Ipv4Addr,
    pub(super) envoy: Envoy,
    _host: Host,
}

impl Router {
    /// Creates the Pod, which must have the host's address, and waits until its Envoy serves.
    pub(super) async fn start(
        bed: &Bed,
        source: &Source,
        host: Host,
        (pod, labels): (&Pod, Value),
        protocol: Protocol,
    ) -> Result<Self> {
        let mut object = pod.object();
        object["metadata"]["annotations"] = json!({});
        object["metadata"]["labels"] = labels;
        source.put(bed, &object).await?;

        let mut node = node_of(&object);
        node["id"] =
            json!(node["id"].as_str().unwrap_or_default().replacen("sidecar", "router", 1));
        let issue = async || Secrets::issued_to(bed, source, pod).await;
        let secrets = wait::until("a certificate", issue).await?;
        let credentials = Credentials {
            root: source.root_certificate(bed).await?,
            token: source.token(bed, pod).await?.trim().to_owned(),
        };
        let mut envoy = Envoy::spawn_as(bed, &host, node, protocol, secrets, Some(&credentials))?;
        envoy.until_configured().await?;
        Ok(Self { address: host.address, envoy, _host: host })
    }
}

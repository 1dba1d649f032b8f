//! A request crosses from one network to another through an east-west gateway.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{BED_ADDRESS, Bed, Host, Network, controllers::Pod, wait};
use serde_json::{Value, json};

use super::{
    application::{self, Application, CALLER_HEADER},
    mesh::{always, call, capture, request, server_service},
    proxy::{Envoy, Protocol, had_nothing_rejected},
    secrets::Secrets,
};
use crate::support::{
    objects::{authorization_policy, peer_authentication, sidecar_pod, yaml},
    source::Source,
};

const RELAY_PORT: u16 = 15443;
/// The gateway's connections to the server, by the name that the client's TLS asks for.
const RELAYED: &str = "outbound_.80_._.server.shop.*upstream_cx_total";

/// As Istio's `expose-services.yaml` has it.
const EXPOSURE: &str = "
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: cross-network, namespace: shop},
 spec: {selector: {app: eastwest}, servers: [{port: {number: 15443, name: tls, protocol: TLS},
   tls: {mode: AUTO_PASSTHROUGH}, hosts: ['*.local']}]}}";

#[test]
fn a_request_crosses_a_gateway_with_its_mutual_tls_intact() -> Result<()> {
    Bed::run(async |bed| {
        let (source, mut bridge) = (Source::Files, Network::new(bed)?);
        let [client, gateway, server] =
            [bridge.add_host()?, bridge.add_host()?, bridge.add_host()?];
        // The server's network is closed to all but its gateway, and to the bed, which reads statistics.
        server.load_rules(&format!(
            "table ip border {{
                chain input {{
                    type filter hook input priority 0;
                    iifname eth0 ip saddr != {{ {BED_ADDRESS}, {} }} meta l4proto tcp reject with tcp reset
                }}
            }}",
            gateway.address
        ))?;
        let _application = Application::start(&server, "west")?;
        let direct = client.connect((server.address, application::PORT).into()).await;
        ensure!(direct.is_err(), "the networks are not apart");
        [&client, &server].into_iter().try_for_each(capture)?;

        let pods = [("alice", &client), ("eastwest", &gateway), ("server", &server)]
            .map(|(app, host)| sidecar_pod(app, "v1", host.address));
        let [alice, relay, backend] = &pods;
        let strict = peer_authentication("istio-system", "default", "{mtls: {mode: STRICT}}")?;
        for object in
            [&alice.1, &server_service()?, &system_namespace("east"), &strict, &yaml(EXPOSURE)?]
        {
            source.put(bed, object).await?;
        }
        let mut twin = server_service()?;
        twin["spec"]["clusterIP"] = json!("10.97.0.10");
        let remote =
            [&relay.1, &backend.1, &twin, &system_namespace("west"), &entrance(gateway.address)];
        let list = json!({"apiVersion": "v1", "kind": "List", "items": remote});
        let file = bed.write("far/objects.json", list.to_string())?;
        let launch = source.launch(bed)?.args([format!("--remote=far={}", file.display())]);
        let plane = launch.start(bed).await?;

        let (far, view) =
            (json!({"CLUSTER_ID": "far", "NETWORK": "west"}), "REQUESTED_NETWORK_VIEW");
        let mut relaying = far.clone();
        relaying[view] = json!("west");
        let mut envoys = [
            start(bed, &client, alice, "sidecar", json!({"NETWORK": "east"})).await?,
            start(bed, &gateway, relay, "router", relaying).await?,
            start(bed, &server, backend, "sidecar", far).await?,
        ];
        for envoy in &mut envoys {
            envoy.until_configured().await?;
        }

        let reply = wait::until("an answer from the other network", async || {
            let reply = call(&client, "/", &[]).await?;
            ensure!(reply.status == 200 && reply.body == "west", "{reply:?}");
            Ok(reply)
        })
        .await?;
        let caller = reply.headers.get(CALLER_HEADER).map(|it| it.to_str()).transpose()?;
        let expected = format!("URI={}", alice.0.spiffe_id());
        ensure!(caller.is_some_and(|it| it.contains(&expected)), "the server saw {caller:?}");
        ensure!(envoys[1].count(RELAYED).await? > 0, "the gateway relayed nothing");

        let outsider = bridge.add_host()?;
        let plain =
            request(&outsider, (gateway.address, RELAY_PORT).into(), "server", "/", &[]).await;
        ensure!(plain.is_err(), "the gateway answered plaintext: {plain:?}");

        let rule = "{from: [{source: {principals: [cluster.local/ns/shop/sa/alice]}}], \
                    to: [{operation: {paths: [/closed]}}]}";
        let spec = format!(
            "{{selector: {{matchLabels: {{app: server}}}}, action: DENY, rules: [{rule}]}}"
        );
        source.put(bed, &authorization_policy("shop", "not-alice", &spec)?).await?;
        wait::until("a denial by identity", async || always(&client, "/closed", &[], 403).await)
            .await?;
        always(&client, "/", &[], 200).await?;

        for envoy in &envoys {
            envoy.rejected_nothing().await?;
        }
        had_nothing_rejected(&plane)
    })
}

async fn start(
    bed: &Bed,
    host: &Host,
    (pod, object): &(Pod, Value),
    kind: &str,
    metadata: Value,
) -> Result<Envoy> {
    let mut node = node_of(object);
    node["id"] = json!(node["id"].as_str().unwrap_or_default().replacen("sidecar", kind, 1));
    for (key, value) in metadata.as_object().into_iter().flatten() {
        node["metadata"][key] = value.clone();
    }
    let issue = async || Secrets::issued_to(bed, &Source::Files, pod).await;
    Envoy::spawn(bed, host, node, Protocol::Delta, wait::until("a certificate", issue).await?)
}

fn system_namespace(network: &str) -> Value {
    let metadata =
        json!({"name": "istio-system", "labels": {"topology.istio.io/network": network}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

/// The gateway's Service, once its load balancer has an address.
fn entrance(address: Ipv4Addr) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "eastwest", "namespace": "shop", "labels": {"topology.istio.io/network": "west"}},
        "spec": {
            "type": "LoadBalancer",
            "clusterIP": "10.97.0.20",
            "selector": {"app": "eastwest"},
            "ports": [{"name": "tls", "port": RELAY_PORT}],
        },
        "status": {"loadBalancer": {"ingress": [{"ip": address}]}},
    })
}

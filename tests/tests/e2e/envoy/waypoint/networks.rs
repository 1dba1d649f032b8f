//! Requests cross from one network to another through a stock Envoy as east-west gateway. Each
//! network is one cluster with its own control plane, and the two share a CA.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Host, Network, Ztunnel,
    control_plane::{PLAINTEXT_PORT, TLS_PORT},
    controllers::Pod,
    locate, parse_yaml, wait,
};
use serde_json::{Value, json};

use super::{DENIED, ON_SERVICE, TO_SERVICE, as_waypoint, get, node_as, until};
use crate::{
    envoy::{
        application::Application,
        proxy::{Envoy, Protocol, had_nothing_rejected},
        secrets::Secrets,
    },
    support::{dial::Dial, objects::authorization_policy, source::Source},
};

/// A cluster, on the network of the same name.
struct Site<'bed> {
    bed: &'bed Bed,
    name: &'static str,
    /// The first three parts of its Services' addresses.
    range: &'static str,
    port_offset: u16,
}

#[test]
fn requests_cross_with_their_identity_and_meet_one_waypoint() -> Result<()> {
    Bed::run(async |bed| {
        let east = Site { bed, name: "east", range: "10.96.0", port_offset: 100 };
        let west = Site { bed, name: "west", range: "10.97.0", port_offset: 0 };
        let mut network = Network::new(bed)?;
        let (alice, near) = (east.add_host(&mut network)?, east.add_host(&mut network)?);
        let (server, far) = (west.add_host(&mut network)?, west.add_host(&mut network)?);
        let bridge = west.add_host(&mut network)?;
        east.lay_out()?;
        west.lay_out()?;
        east.put(&east.service("safe", 11, true, None))?;
        west.put(&west.service("safe", 11, false, None))?;
        east_west_gateway(&bridge).iter().try_for_each(|object| west.put(object))?;

        let planes = [west.serve(&east).await?, east.serve(&west).await?];
        let _ztunnels =
            [east.capture(&alice, "alice").await?, west.capture(&server, "server").await?];
        let mut envoys = vec![
            west.run_envoy(&far, "waypoint", "mesh").await?,
            west.run_envoy(&bridge, "bridge", "eastwest").await?,
        ];
        Application::start(&server, "west")?;

        until(&alice, TO_SERVICE, "/admin", 200, "west").await?;
        let to_safe: SocketAddr = "10.96.0.11:80".parse()?;
        ensure!(get(&alice, to_safe, "/").await.is_err(), "the west's local service was reached");

        west.deny(
            "selector: {matchLabels: {app: server}}",
            "from: [{source: {principals: [cluster.local/ns/shop/sa/alice]}}]",
        )?;
        wait::until("the server's ztunnel to refuse alice", async || {
            ensure!(get(&alice, TO_SERVICE, "/").await.is_err());
            Ok(())
        })
        .await?;

        west.deny(&format!("targetRefs: [{ON_SERVICE}]"), "to: [{operation: {paths: [/admin]}}]")?;
        for site in [&east, &west] {
            site.put(&site.service("shelf", 10, true, Some("waypoint")))?;
        }
        until(&alice, TO_SERVICE, "/admin", 403, DENIED).await?;
        until(&alice, TO_SERVICE, "/books", 200, "west").await?;

        // Once the client's network has a waypoint, it takes the place of the server's.
        east.deny(&format!("targetRefs: [{ON_SERVICE}]"), "to: [{operation: {paths: [/books]}}]")?;
        envoys.push(east.run_envoy(&near, "waypoint", "mesh").await?);
        until(&alice, TO_SERVICE, "/books", 403, DENIED).await?;
        until(&alice, TO_SERVICE, "/admin", 200, "west").await?;

        for envoy in &envoys {
            envoy.rejected_nothing().await?;
        }
        planes.iter().try_for_each(had_nothing_rejected)
    })
}

impl Site<'_> {
    /// Its proxies find this site's control plane at the usual ports.
    fn add_host(&self, network: &mut Network) -> Result<Host> {
        let host = network.add_host()?;
        let rules = [PLAINTEXT_PORT, TLS_PORT].map(|port| {
            let own = port + self.port_offset;
            format!("ip daddr {BED_ADDRESS} tcp dport {port} dnat to {BED_ADDRESS}:{own};")
        });
        let chain = format!("type nat hook output priority -150; {}", rules.concat());
        host.load_rules(&format!("table ip plane {{ chain outbound {{ {chain} }}; }}"))?;
        Ok(host)
    }

    fn put(&self, object: &Value) -> Result<()> {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
        let file =
            format!("{}/{}-{}.json", self.name, kind.unwrap_or_default(), name.unwrap_or_default());
        self.bed.write(file, object.to_string()).map(drop)
    }

    fn lay_out(&self) -> Result<()> {
        let objects = include_str!("network.yaml").replace("$NETWORK", self.name);
        parse_yaml(&objects.replace("$RANGE", self.range))?
            .iter()
            .try_for_each(|it| self.put(it))?;
        self.put(&self.service("shelf", 10, true, None))
    }

    fn service(&self, name: &str, host: u8, is_global: bool, waypoint: Option<&str>) -> Value {
        let labels = json!({
            "istio.io/global": is_global.to_string(),
            "istio.io/use-waypoint": waypoint.unwrap_or("none"),
        });
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": name, "namespace": "shop", "labels": labels},
            "spec": {
                "clusterIP": format!("{}.{host}", self.range),
                "selector": {"app": "server"},
                "ports": [{"name": "http", "port": 80, "targetPort": 8080}],
            },
        })
    }

    /// Replaces the site's one policy.
    fn deny(&self, target: &str, rule: &str) -> Result<()> {
        let spec = format!("{{{target}, action: DENY, rules: [{{{rule}}}]}}");
        self.put(&authorization_policy("shop", "policy", &spec)?)
    }

    async fn serve(&self, other: &Self) -> Result<ControlPlane> {
        let bed = self.bed;
        ControlPlane::on_files(locate::mizzen()?, &bed.path(self.name), &bed.path("state"))
            .args([format!("--remote={}={}", other.name, bed.path(other.name).display())])
            .env("CLUSTER_ID", self.name)
            .env("PILOT_ENABLE_AMBIENT", "true")
            .env("AMBIENT_ENABLE_MULTI_NETWORK", "true")
            .with_port_offset(self.port_offset)
            .start(bed)
            .await
    }

    async fn capture(&self, host: &Host, name: &str) -> Result<Ztunnel> {
        let (bed, pod) = (self.bed, Pod::new("shop", name, host.address));
        self.put(&pod.object())?;
        let root = Source::Files.root_certificate(bed).await?;
        let token = Source::Files.token(bed, &pod).await?;
        Ztunnel::start_in(bed, host, &pod, (self.name, self.name), &root, &token).await
    }

    async fn run_envoy(&self, host: &Host, name: &str, controller: &str) -> Result<Envoy> {
        let pod = Pod::new("shop", name, host.address);
        let mut object = as_waypoint(pod.object());
        let labels = &mut object["metadata"]["labels"];
        labels["gateway.networking.k8s.io/gateway-name"] = name.into();
        labels["gateway.istio.io/managed"] = format!("istio.io-{controller}-controller").into();
        self.put(&object)?;
        let mut node = node_as("waypoint", &object);
        node["metadata"]["CLUSTER_ID"] = self.name.into();
        node["metadata"]["NETWORK"] = self.name.into();
        let root = Source::Files.root_certificate(self.bed).await?;
        let token = Source::Files.token(self.bed, &pod).await?;
        let dial = Dial::trusting(&root).with_token(token.trim().into()).in_cluster(self.name);
        let secrets = Secrets::issued_over(&dial.with_port_offset(self.port_offset), &root).await?;
        let mut envoy = Envoy::spawn(self.bed, host, node, Protocol::Delta, secrets)?;
        envoy.until_configured().await?;
        Ok(envoy)
    }
}

/// ztunnels find it by its Gateway, and Envoys by its Service.
fn east_west_gateway(host: &Host) -> [Value; 2] {
    let labels = json!({"topology.istio.io/network": "west"});
    let metadata = json!({"name": "bridge", "namespace": "shop", "labels": labels});
    let options = json!({"gateway.istio.io/tls-terminate-mode": "ISTIO_MUTUAL"});
    let tls = json!({"mode": "Terminate", "options": options});
    let gateway = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata,
        "spec": {
            "gatewayClassName": "istio-east-west",
            "listeners": [{"name": "mesh", "port": 15008, "protocol": "HBONE", "tls": tls}],
        },
        "status": {"addresses": [{"type": "IPAddress", "value": host.address}]},
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {
            "type": "LoadBalancer", "clusterIP": "10.97.0.8", "selector": {"app": "bridge"},
            "ports": [{"name": "mesh", "port": 15008}],
        },
        "status": {"loadBalancer": {"ingress": [{"ip": host.address}]}},
    });
    [gateway, service]
}

//! Requests go from a stock ztunnel through a stock Envoy waypoint to workloads behind ztunnels.

mod edges;
mod networks;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{Bed, Host, Network, Ztunnel, controllers::Pod, parse_yaml, wait};
use serde_json::{Value, json};

use super::{
    application::{self, Application, CALLER_HEADER},
    issuer::Issuer,
    proxy::{Envoy, Protocol, had_nothing_rejected},
    secrets::Secrets,
    web::{Connection, Reply},
};
use crate::support::source::Source;

const SHELF: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);
const TO_SERVICE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(SHELF), 80);
/// The same pods, through a port that is not read as HTTP.
const TO_TCP_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(SHELF), 81);

const OBJECTS: &str = include_str!("waypoint/objects.yaml");

const ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shelf, namespace: shop}
spec:
  parentRefs: [{group: '', kind: Service, name: shelf, port: 80}]
  rules:
  - {matches: [{path: {type: PathPrefix, value: /new}}], backendRefs: [{name: new, port: 80}]}
  - {backendRefs: [{name: shelf, port: 80}]}";

const ON_SERVICE: &str = "{group: '', kind: Service, name: shelf}";
const ON_WAYPOINT: &str = "{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}";

struct Ambient<'bed> {
    bed: &'bed Bed,
    alice: Host,
    bob: Host,
    /// It uses the waypoint as a workload too.
    old: Host,
    old_application: Application,
}

#[test]
fn routes_and_enforces_policy_between_ztunnels() -> Result<()> {
    Bed::run(async |bed| {
        let mut network = Network::new(bed)?;
        let (alice, bob, old) = (network.add_host()?, network.add_host()?, network.add_host()?);
        let (new, waypoint) = (network.add_host()?, network.add_host()?);
        let captured = [("alice", &alice), ("bob", &bob), ("old", &old), ("new", &new)]
            .map(|(name, host)| (Pod::new("shop", name, host.address).on_node(name), host));
        let waypoint_pod = Pod::new("shop", "waypoint", waypoint.address);
        let mut objects = Vec::from_iter(captured.iter().map(|(pod, _)| pod.object()));
        objects[2]["metadata"]["labels"]["istio.io/use-waypoint"] = "waypoint".into();
        objects.push(as_waypoint(waypoint_pod.object()));
        for object in objects.iter().chain(&parse_yaml(OBJECTS)?) {
            Source::Files.put(bed, object).await?;
        }

        let launch = Source::Files.launch(bed)?.env("PILOT_ENABLE_AMBIENT", "true");
        let plane = launch.start(bed).await?;
        let root = Source::Files.root_certificate(bed).await?;
        let mut ztunnels = Vec::new();
        for (pod, host) in &captured {
            let token = Source::Files.token(bed, pod).await?;
            ztunnels.push(Ztunnel::start(bed, host, pod, &root, &token).await?);
        }
        let secrets = Secrets::issued_to(bed, &Source::Files, &waypoint_pod).await?;
        let mut node = node_as("waypoint", &objects[4]);
        node["metadata"]["ANNOTATIONS"] =
            json!({"ambient.istio.io/xfcc-include-client-identity": "true"});
        let mut envoy = Envoy::spawn(bed, &waypoint, node, Protocol::Delta, secrets)?;
        envoy.until_configured().await?;
        envoy.rejected_nothing().await?;

        Application::start(&new, "new")?;
        let old_application = Application::start(&old, "old")?;
        let ambient = Ambient { bed, alice, bob, old, old_application };
        ambient.follows_routes().await?;
        ambient.denies_by_path().await?;
        ambient.allows_by_identity().await?;
        ambient.judges_by_address().await?;
        ambient.checks_tokens().await?;
        ambient.answers_by_itself().await?;
        ambient.guards_egress(&network.add_host()?).await?;
        ambient.guards_ingress(&network.add_host()?).await?;
        had_nothing_rejected(&plane)?;
        envoy.rejected_nothing().await
    })
}

impl Ambient<'_> {
    async fn follows_routes(&self) -> Result<()> {
        let reply = until(&self.alice, TO_SERVICE, "/new", 200, "old").await?;
        ensure!(reply.header("server") == "istio-envoy", "it passed the waypoint by: {reply:?}");
        ensure!(
            reply.header(CALLER_HEADER).ends_with("URI=spiffe://cluster.local/ns/shop/sa/alice")
        );

        self.put(ROUTE).await?;
        until(&self.alice, TO_SERVICE, "/new/arrivals", 200, "new").await?;
        until(&self.alice, TO_SERVICE, "/newer", 200, "old").await?;
        until(&self.alice, TO_TCP_PORT, "/new", 200, "old").await.map(drop)
    }

    async fn denies_by_path(&self) -> Result<()> {
        let to_pod = (self.old.address, application::PORT).into();
        let rule = "to: [{operation: {paths: [/admin/*], ports: ['80', '8080']}}]";
        self.enforce(ON_SERVICE, "DENY", rule).await?;
        until(&self.alice, TO_SERVICE, "/admin/keys", 403, DENIED).await?;
        for path in ["/admin/secret", "/new/../admin/secret"] {
            ensure!(get(&self.bob, TO_SERVICE, path).await?.status == 403, "{path} was let in");
        }
        ensure!(self.old_application.times_asked("/admin/secret").await == 0);
        until(&self.alice, TO_SERVICE, "/books", 200, "old").await?;
        until(&self.alice, to_pod, "/admin/keys", 200, "old").await?;

        self.enforce(ON_WAYPOINT, "DENY", rule).await?;
        until(&self.alice, to_pod, "/admin/keys", 403, DENIED).await?;
        until(&self.alice, to_pod, "/books", 200, "old").await.map(drop)
    }

    async fn allows_by_identity(&self) -> Result<()> {
        let rule = "from: [{source: {principals: [cluster.local/ns/shop/sa/alice]}}]";
        self.enforce(ON_SERVICE, "ALLOW", rule).await?;
        until(&self.bob, TO_SERVICE, "/books", 403, DENIED).await?;
        for destination in [TO_SERVICE, TO_TCP_PORT] {
            until(&self.alice, destination, "/books", 200, "old").await?;
        }
        ensure!(get(&self.bob, TO_TCP_PORT, "/books").await.is_err(), "TCP was let in");

        Ok(())
    }

    async fn judges_by_address(&self) -> Result<()> {
        let rule = format!("from: [{{source: {{ipBlocks: [{}]}}}}]", self.bob.address);
        self.enforce(ON_SERVICE, "ALLOW", &rule).await?;
        until(&self.bob, TO_SERVICE, "/books", 200, "old").await?;
        until(&self.bob, TO_TCP_PORT, "/books", 200, "old").await?;
        let address = self.bob.address.to_string();
        let claim = [("x-forwarded-for", address.as_str())];
        ensure!(request(&self.alice, TO_SERVICE, "/books", &claim).await?.status == 403);

        self.enforce(ON_SERVICE, "DENY", &rule).await?;
        until(&self.bob, TO_SERVICE, "/books", 403, DENIED).await?;
        until(&self.alice, TO_SERVICE, "/books", 200, "old").await.map(drop)
    }

    async fn checks_tokens(&self) -> Result<()> {
        let (issuer, forger) = (Issuer::new("login")?, Issuer::new("login")?);
        let rule = json!({"issuer": issuer.name, "jwks": issuer.key_set()});
        self.put(&format!(
            "{{apiVersion: security.istio.io/v1, kind: RequestAuthentication,
              metadata: {{name: login, namespace: shop}},
              spec: {{targetRefs: [{ON_SERVICE}], jwtRules: [{rule}]}}}}"
        ))
        .await?;
        self.enforce(ON_SERVICE, "ALLOW", "from: [{source: {requestPrincipals: ['*']}}]").await?;
        until(&self.alice, TO_SERVICE, "/books", 403, DENIED).await?;
        for (token, status) in [(issuer.bearer("staff")?, 200), (forger.bearer("staff")?, 401)] {
            wait::until(&format!("a token to get {status}"), async || {
                let headers = [("authorization", token.as_str())];
                let reply = request(&self.alice, TO_SERVICE, "/books", &headers).await?;
                ensure!(reply.status == status, "{reply:?}");
                Ok(())
            })
            .await?;
        }
        self.enforce(ON_SERVICE, "ALLOW", "").await
    }

    /// With more than Envoy takes by default.
    async fn answers_by_itself(&self) -> Result<()> {
        let body = "x".repeat(5000);
        self.put(&format!(
            "{{apiVersion: networking.istio.io/v1, kind: VirtualService,
              metadata: {{name: notice, namespace: shop}},
              spec: {{hosts: [shelf], http: [{{match: [{{uri: {{exact: /notice}}}}],
                directResponse: {{status: 200, body: {{string: {body}}}}}}}]}}}}"
        ))
        .await?;
        Source::Files.remove(self.bed, &parse_yaml(ROUTE)?[0]).await?;
        until(&self.alice, TO_SERVICE, "/notice", 200, &body).await?;
        self.put(ROUTE).await
    }

    async fn put(&self, documents: &str) -> Result<()> {
        for object in parse_yaml(documents)? {
            Source::Files.put(self.bed, &object).await?;
        }
        Ok(())
    }

    /// Replaces the one policy.
    async fn enforce(&self, target: &str, action: &str, rule: &str) -> Result<()> {
        let spec = format!("{{targetRefs: [{target}], action: {action}, rules: [{{{rule}}}]}}");
        let policy = crate::support::objects::authorization_policy("shop", "policy", &spec)?;
        Source::Files.put(self.bed, &policy).await
    }
}

const DENIED: &str = "RBAC: access denied";

async fn until(from: &Host, to: SocketAddr, path: &str, status: u16, body: &str) -> Result<Reply> {
    wait::until(&format!("{status} {body:?} from {} to {to}{path}", from.address), async || {
        let reply = get(from, to, path).await?;
        ensure!(reply.status == status && reply.body == body, "{reply:?}");
        Ok(reply)
    })
    .await
}

async fn get(from: &Host, to: SocketAddr, path: &str) -> Result<Reply> {
    request(from, to, path, &[]).await
}

async fn request(
    from: &Host,
    to: SocketAddr,
    path: &str,
    headers: &[(&str, &str)],
) -> Result<Reply> {
    let reply = async {
        Connection::over(from.connect(to).await?).await?.get("shelf", path, headers).await
    };
    wait::once("a reply", reply).await?
}

fn as_waypoint(mut pod: Value) -> Value {
    let metadata = &mut pod["metadata"];
    metadata["annotations"] = json!({});
    metadata["labels"]["gateway.networking.k8s.io/gateway-name"] = "waypoint".into();
    metadata["labels"]["gateway.istio.io/managed"] = "istio.io-mesh-controller".into();
    pod
}

fn node_as(kind: &str, pod: &Value) -> Value {
    let mut node = node_of(pod);
    node["id"] = node["id"].as_str().map(|id| id.replacen("sidecar", kind, 1)).into();
    node
}

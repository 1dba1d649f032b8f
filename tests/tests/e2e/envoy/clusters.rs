//! One mesh over two real API servers, the second of which is known only by its remote secret.

mod callers;
mod lifecycle;
mod link;

use anyhow::{Context, Result, ensure};
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    Bed, Cluster, Network, SYSTEM_NAMESPACE,
    control_plane::{Launch, MONITORING_PORT},
    controllers::endpoint_slice_of,
    http, wait,
};
use serde_json::{Value, json};

use self::link::Link;
use super::{
    application::Application,
    mesh::{Mesh, Sidecar, server_service},
    proxy::{Envoy, Protocol},
    secrets::Secrets,
};
use crate::support::{dial::Dial, mizzen, objects::sidecar_pod, shop_cluster, source::Source};

const EAST: &str = "east";

/// `alice` and the server `v1` are in the local cluster, and `v2` is in the east.
struct Clusters<'bed> {
    mesh: Mesh<'bed>,
    launch: Launch,
    east: Cluster,
    link: Link,
    /// The Service and its one pod, in the local cluster and in the east.
    servers: Vec<(Value, Value)>,
}

#[test]
fn span_two_clusters() -> Result<()> {
    Bed::run(async |bed| {
        let mut clusters = Clusters::start(bed).await?;
        clusters.balance_and_fail_over().await?;
        callers::check(&clusters).await?;
        clusters.mesh.rejected_nothing().await?;
        lifecycle::check(&mut clusters).await
    })
}

impl<'bed> Clusters<'bed> {
    async fn start(bed: &'bed Bed) -> Result<Self> {
        let (local, east) = tokio::try_join!(shop_cluster(bed), Cluster::start_remote(bed, 1))?;
        east.create_namespace("shop").await?;
        let launch = mizzen(&local)?
            .args(["--clusterAliases=orient=east", "--log_output_level=default:debug"])
            .env("CA_TRUSTED_NODE_ACCOUNTS", "istio-system/ztunnel");
        let (plane, mut network) = (launch.start(bed).await?, Network::new(bed)?);
        let link = Link::open().await?;
        local.apply_object(link.divert(east.remote_secret(EAST).await?)?).await?;

        let (source, outsider) = (Source::Cluster(Box::new(local)), network.add_host()?);
        let (clients, servers, applications) = Default::default();
        let mut mesh =
            Mesh { bed, source, network, plane, clients, servers, applications, outsider };
        let client = mesh.add_sidecar("alice", "v1", Protocol::Delta).await?;
        mesh.clients.push(client);
        let mut clusters = Self { mesh, launch, east, link, servers: Vec::new() };

        let near = clusters.mesh.add_sidecar("server", "v1", Protocol::Delta).await?;
        let far = clusters.add_eastern_server("v2").await?;
        for (side, (version, server)) in [("v1", near), ("v2", far)].into_iter().enumerate() {
            let mut service = server_service()?;
            service["spec"]["clusterIP"] = json!(format!("10.{}.0.10", 96 + side));
            clusters.side(side).apply_object(service.clone()).await?;
            clusters.servers.push((service, sidecar_pod("server", version, server.host.address).1));
            clusters.run_server(side, true).await?;
            clusters.mesh.applications.push(Application::start(&server.host, version)?);
            clusters.mesh.servers.push(server);
        }
        for sidecar in clusters.mesh.clients.iter_mut().chain(&mut clusters.mesh.servers) {
            sidecar.envoy.until_configured().await?;
        }
        Ok(clusters)
    }

    /// Its certificate is issued for a token that only the east can review.
    async fn add_eastern_server(&mut self, version: &str) -> Result<Sidecar> {
        let host = self.mesh.add_captured_host()?;
        let (pod, object) = sidecar_pod("server", version, host.address);
        self.east.apply_object(object.clone()).await?;
        let root = self.local().root_certificate(SYSTEM_NAMESPACE).await?;
        let token = self.east.token("shop", &pod.account, Some(&pod.name)).await?;
        let dial = Dial::trusting(&root).with_token(token).in_cluster(EAST);
        let issue = async || Secrets::issued_over(&dial, &root).await;
        let (secrets, mut node) = (wait::until("a certificate", issue).await?, node_of(&object));
        node["metadata"]["CLUSTER_ID"] = json!(EAST);
        let envoy = Envoy::spawn(self.mesh.bed, &host, node, Protocol::StateOfTheWorld, secrets)?;
        Ok(Sidecar { host: host.into(), envoy })
    }

    async fn balance_and_fail_over(&self) -> Result<()> {
        self.mesh.until_answered_by("/", &[], &["v1", "v2"]).await?;
        for (side, survivor) in [(0, "v2"), (1, "v1")] {
            self.run_server(side, false).await?;
            self.mesh.until_answered_by("/", &[], &[survivor]).await?;
            self.run_server(side, true).await?;
            self.mesh.until_answered_by("/", &[], &["v1", "v2"]).await?;
        }
        Ok(())
    }

    /// Creates or deletes one side's pod, and writes its slice as Kubernetes would.
    async fn run_server(&self, side: usize, is_running: bool) -> Result<()> {
        let (cluster, (service, pod)) = (self.side(side), &self.servers[side]);
        match is_running {
            true => drop(cluster.apply_object(pod.clone()).await?),
            false => cluster.delete(pod).await?,
        }
        let pods = Vec::from_iter(is_running.then(|| pod.clone()));
        cluster.apply_object(endpoint_slice_of(service, &pods)?).await.map(drop)
    }

    fn side(&self, side: usize) -> &Cluster {
        [self.local(), &self.east][side]
    }

    fn local(&self) -> &Cluster {
        match &self.mesh.source {
            Source::Cluster(cluster) => cluster,
            Source::Files => unreachable!("the mesh was started on a cluster"),
        }
    }
}

/// What `istioctl remote-clusters` would show for a cluster.
async fn standing(id: &str) -> Result<Value> {
    let page = http::get(&format!("http://127.0.0.1:{MONITORING_PORT}/debug/clusterz")).await?;
    let all: Vec<Value> = serde_json::from_str(&page)?;
    all.into_iter().find(|it| it["id"] == id).with_context(|| format!("no {id} in {page}"))
}

async fn until_state(id: &str, state: &str) -> Result<()> {
    wait::until(&format!("{id} to be {state}"), async || {
        let standing = standing(id).await?;
        ensure!(standing["syncStatus"] == state, "{standing}");
        Ok(())
    })
    .await
}

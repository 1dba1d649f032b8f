//! A mesh under steady requests, with retries off, and the promises that hold through any fault:
//!
//! - No request is lost, and none that policy forbids gets through.
//! - Each resource in each view is as a fresh control plane serves it before or after the last edit.
//! - In the end every proxy has exactly what a fresh control plane serves.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use kube::{Config, config::Kubeconfig};
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds,
    control_plane::Launch,
    controllers::{NODE, Pod},
    locate, wait,
};
use mizzen_wire::type_url::{ADDRESS, ASSIGNMENT, AUTHORIZATION, CLUSTER, LISTENER, ROUTE};
use serde_json::{Value, json};

use super::{
    authority::PluggedIn,
    balancer, rights,
    witness::{Role, View, Views, Witness},
};
use crate::{
    envoy::{
        gate::Gate,
        mesh::{Mesh, Sidecar},
        security::{on_server, server_mode},
        steady::Traffic,
    },
    support::{
        objects::{VERSION_SUBSETS, authorization_policy, server_routes, server_rule, sidecar_pod},
        source::Source,
    },
};

/// The offsets of the ports of the two replicas that proxies may reach.
pub(super) const REPLICAS: [u16; 2] = [100, 200];
const FRESH: u16 = 300;
/// Between the requests of one loop. They go on for minutes.
const PAUSE: Duration = Duration::from_millis(40);
const FORBIDDEN: &str = "/admin";
/// So that handshakes go on.
pub(super) const REQUESTS_PER_CONNECTION: usize = 10;

pub(super) struct Trial<'bed> {
    pub(super) mesh: Mesh<'bed>,
    pub(super) gate: Gate,
    pub(super) authority: PluggedIn,
    pub(super) traffic: Traffic,
    /// The build whose fresh start is the standard.
    pub(super) binary: PathBuf,
    /// Of a client, a server and a ztunnel.
    pub(super) roles: [Role; 3],
    pub(super) witnesses: [Witness; 3],
    /// What each had when they last converged.
    pub(super) settled: [Views; 3],
    /// Another state that the cluster has been in since then.
    pub(super) passed_through: Option<[Views; 3]>,
    edits: u8,
}

impl<'bed> Trial<'bed> {
    pub(super) async fn start(bed: &'bed Bed, api_server_flags: &[&str]) -> Result<Self> {
        let cluster = Cluster::start_with(bed, api_server_flags).await?;
        cluster.install_crds(Crds::Chart).await?;
        cluster.create_namespace("shop").await?;
        rights::prepare(&cluster).await?;
        let pool = format!("{{http: {{maxRequestsPerConnection: {REQUESTS_PER_CONNECTION}}}}}");
        for object in [
            server_mode("STRICT")?,
            on_server("DENY", &format!("to: [{{operation: {{paths: [{FORBIDDEN}]}}}}]"))?,
            server_rule(&format!("{VERSION_SUBSETS}, trafficPolicy: {{connectionPool: {pool}}}"))?,
        ] {
            cluster.apply_object(object).await?;
        }
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig_as(bed, rights::USER)?)?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        let (gate, authority) = (Gate::open(config.try_into()?).await?, PluggedIn::mount(bed)?);
        balancer::start(REPLICAS).await?;

        let binary = locate::mizzen()?;
        let launch = replica(bed, &gate, &binary, REPLICAS[0])?;
        let mesh = Mesh::start(bed, Source::Cluster(Box::new(cluster)), &launch).await?;
        write_edit(&mesh, 0).await?;
        mesh.until_answered_by("/", &[], &[version(0)]).await?;
        let roles = roles(&mesh);
        let mut trial = Self {
            traffic: Traffic::with_pause(mesh.clients.iter().map(|it| it.host.clone()), PAUSE),
            witnesses: roles.each_ref().map(|role| Witness::start(role, 0)),
            settled: Default::default(),
            passed_through: None,
            edits: 0,
            mesh,
            gate,
            authority,
            binary,
            roles,
        };
        trial.settled = trial.until_as_fresh(wait::DEADLINE).await?;
        trial.witnesses.iter().for_each(|witness| drop(witness.take_past()));
        Ok(trial)
    }

    pub(super) fn cluster(&self) -> &Cluster {
        let Source::Cluster(cluster) = &self.mesh.source else { unreachable!("it has one") };
        cluster
    }

    pub(super) fn cluster_mut(&mut self) -> &mut Cluster {
        let Source::Cluster(cluster) = &mut self.mesh.source else { unreachable!("it has one") };
        cluster
    }

    pub(super) fn replica(&self, port_offset: u16) -> Result<Launch> {
        replica(self.mesh.bed, &self.gate, &self.binary, port_offset)
    }

    /// Moves the traffic to the other server, relabels a pod and replaces a policy.
    pub(super) async fn edit(&mut self) -> Result<()> {
        self.mesh.remove(&policy(self.edits)?).await?;
        self.edits += 1;
        write_edit(&self.mesh, self.edits).await
    }

    /// Checks the promises, for the time since the last call. That must have had at most one edit.
    pub(super) async fn converge(&mut self) -> Result<()> {
        self.converge_within(wait::DEADLINE).await
    }

    pub(super) async fn converge_within(&mut self, limit: Duration) -> Result<()> {
        let fresh = self.until_as_fresh(limit).await?;
        let between = self.passed_through.take();
        for (role, witness) in self.witnesses.iter().enumerate() {
            for (type_url, view) in witness.take_past() {
                let states = [&self.settled, &fresh].into_iter().chain(&between);
                is_made_of(&view, &Vec::from_iter(states.map(|it| &it[role][&type_url])))?;
            }
        }
        self.settled = fresh;
        for sidecar in self.mesh.sidecars() {
            sidecar.envoy.until_connected().await?;
        }
        self.still_serves().await?;
        for (client, server) in self.mesh.clients.iter().zip(&self.mesh.servers) {
            let reply = crate::envoy::mesh::call(&client.host, FORBIDDEN, &[]).await?;
            ensure!(reply.status == 403, "a forbidden request got {reply:?}");
            ensure!(!self.mesh.admits_plaintext(&server.host).await, "plaintext was admitted");
        }
        Ok(())
    }

    /// Waits for an answer, from the server of the last edit, to each loop of requests.
    pub(super) async fn still_serves(&self) -> Result<()> {
        self.traffic.until_answered_by(version(self.edits)).await
    }

    pub(super) async fn finish(&self) -> Result<()> {
        for sidecar in self.mesh.sidecars() {
            sidecar.envoy.rejected_nothing().await?;
        }
        self.still_serves().await?;
        println!("{} requests were answered during {} edits", self.traffic.answered(), self.edits);
        Ok(())
    }

    /// Starts a control plane that sees the cluster directly, and waits until the witnesses have
    /// what it serves.
    async fn until_as_fresh(&self, limit: Duration) -> Result<[Views; 3]> {
        let launch = ControlPlane::discovery(&self.binary, self.cluster()).args(["--read-only"]);
        let _plane = launch.with_port_offset(FRESH).start(self.mesh.bed).await?;
        let references = self.roles.each_ref().map(|role| Witness::start(role, FRESH));
        wait::until_within(limit, "what a fresh start serves", async || {
            let fresh = references.each_ref().map(Witness::now);
            for ((witness, fresh), role) in self.witnesses.iter().zip(&fresh).zip(&self.roles) {
                let held = witness.now();
                for (type_url, _) in &role.types {
                    let both = held.get(*type_url).zip(fresh.get(*type_url));
                    let (held, fresh) = both.with_context(|| format!("no {type_url} has come"))?;
                    is_made_of(held, &[fresh])?;
                }
            }
            // A first list of pods may be a moment old.
            let mut workloads = fresh[2][ADDRESS].values().map(|it| String::from_utf8_lossy(it));
            ensure!(workloads.any(|it| it.contains(&revision(self.edits))), "the pod is late");
            Ok(fresh)
        })
        .await
    }
}

/// Each resource must be present, or absent, just as in one of the `states`.
fn is_made_of(view: &View, states: &[&View]) -> Result<()> {
    for name in states.iter().copied().chain([view]).flat_map(View::keys) {
        if states.iter().all(|state| state.get(name) != view.get(name)) {
            let fault = if view.contains_key(name) { "wrong" } else { "missing" };
            bail!("{name} is {fault} in a view of {:?}", Vec::from_iter(view.keys()));
        }
    }
    Ok(())
}

fn replica(bed: &Bed, gate: &Gate, binary: &Path, port_offset: u16) -> Result<Launch> {
    let launch = ControlPlane::discovery_with(binary, &gate.kubeconfig(bed)?);
    let launch = launch.env("POD_NAME", format!("replica-{port_offset}"));
    Ok(launch.env("MIZZEN_LOCK_DURATION", "4s").with_port_offset(port_offset))
}

fn version(edit: u8) -> &'static str {
    if edit.is_multiple_of(2) { "v1" } else { "v2" }
}

/// Unlike any other's, and in the workload that ztunnel is sent.
fn revision(edit: u8) -> String {
    format!("edit-{edit:03}")
}

fn policy(edit: u8) -> Result<Value> {
    let spec = "{selector: {matchLabels: {app: none}}, rules: [{}]}";
    authorization_policy("shop", &revision(edit), spec)
}

/// No resource reads two of these, so each is as before or as after in any order of arrival.
async fn write_edit(mesh: &Mesh<'_>, edit: u8) -> Result<()> {
    let mut pod = Pod::new("shop", "bystander", [10, 0, 7, 1]).object();
    pod["metadata"]["labels"]["version"] = revision(edit).into();
    mesh.put(&pod).await?;
    mesh.put(&policy(edit)?).await?;
    let route = format!("[{{destination: {{host: server, subset: {}}}}}]", version(edit));
    mesh.put(&server_routes(&format!("{{route: {route}, retries: {{attempts: 0}}}}"))?).await
}

fn roles(mesh: &Mesh<'_>) -> [Role; 3] {
    let role = |node, types| Role { node, types, rejects_all: false };
    let sidecar = |app, sidecar: &Sidecar| {
        let subsets =
            ["", "v1", "v2"].map(|it| format!("outbound|80|{it}|server.shop.svc.cluster.local"));
        let types = vec![
            (CLUSTER, Vec::new()),
            (ASSIGNMENT, subsets.into()),
            (LISTENER, Vec::new()),
            (ROUTE, vec!["80".into(), rights::OUTSIDE_PORT.to_string()]),
        ];
        role(node_of(&sidecar_pod(app, "v1", sidecar.host.address).1), types)
    };
    let ztunnel = json!({
        "id": "ztunnel~10.0.255.1~proxy.istio-system~istio-system.svc.cluster.local",
        "metadata": {"NAMESPACE": "istio-system", "NODE_NAME": NODE, "CLUSTER_ID": "Kubernetes"},
    });
    [
        sidecar("alice", &mesh.clients[0]),
        sidecar("server", &mesh.servers[0]),
        role(ztunnel, vec![(ADDRESS, Vec::new()), (AUTHORIZATION, Vec::new())]),
    ]
}

//! One API server and one istiod, given mesh after mesh.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::Api;
use mizzen_meshgen::is_remote;
use mizzen_testbed::{
    Bed, Cluster, Crds, Process, Program, SYSTEM_NAMESPACE,
    control_plane::{HTTP_PORT, PLAINTEXT_PORT},
    http, locate, parse_yaml, wait,
};
use serde_json::{Value, json};
use tonic::transport::Channel;

use super::{
    case::{Case, Variables},
    fetch::fetch,
    remote::Remote,
    sent::Sent,
    store::Store,
};

/// istiod may only read, so that it changes no object while it is being compared.
const READER: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
 rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader},
 subjects: [{kind: User, name: reader}]}";

/// These make it start and answer sooner, and change nothing that a sidecar is sent.
const TUNING: [(&str, &str); 8] = [
    ("PILOT_DEBOUNCE_AFTER", "3ms"),
    ("PILOT_ENABLE_XDS_CACHE", "false"),
    ("PILOT_MAX_REQUESTS_PER_SECOND", "10000"),
    ("ENABLE_CA_SERVER", "false"),
    ("PILOT_CERT_PROVIDER", "none"),
    ("VALIDATION_WEBHOOK_CONFIG_NAME", ""),
    ("INJECT_ENABLED", "false"),
    ("GOGC", "400"),
];

/// Istio's kinds, each with a spec that reaches nothing outside its namespace.
const SENTINELS: [(&str, &str, &str); 13] = [
    ("networking.istio.io/v1", "Gateway", "{selector: {app: none}}"),
    ("networking.istio.io/v1", "VirtualService", "{exportTo: [.]}"),
    ("networking.istio.io/v1", "DestinationRule", "{host: none, exportTo: [.]}"),
    ("networking.istio.io/v1", "ServiceEntry", "{hosts: [none.invalid], exportTo: [.]}"),
    ("networking.istio.io/v1", "WorkloadEntry", "{address: 10.255.0.2}"),
    ("networking.istio.io/v1", "Sidecar", "{}"),
    ("security.istio.io/v1", "PeerAuthentication", "{}"),
    ("security.istio.io/v1", "RequestAuthentication", "{}"),
    ("security.istio.io/v1", "AuthorizationPolicy", "{}"),
    ("telemetry.istio.io/v1", "Telemetry", "{}"),
    ("networking.istio.io/v1alpha3", "EnvoyFilter", "{}"),
    ("extensions.istio.io/v1alpha1", "WasmPlugin", "{url: 'file:///none'}"),
    ("extensions.istio.io/v1alpha1", "TrafficExtension", "{lua: {inlineCode: '--'}}"),
];

pub(super) struct Reference<'a> {
    bed: &'a Bed,
    cluster: Cluster,
    store: Store,
    remote: Option<Remote>,
    built_in: Vec<Value>,
    variables: Variables,
    istiod: Option<Process>,
    sentinels_sent: usize,
}

impl<'a> Reference<'a> {
    pub(super) async fn start(bed: &'a Bed) -> Result<Self> {
        let cluster = cluster_with_istio_crds(bed).await?;
        cluster.apply(READER).await?;
        cluster.create_namespace("sentinel").await?;
        let (store, built_in) = (Store::connect(&cluster.etcd_url())?, built_in(&cluster).await?);
        let (variables, remote, istiod) = Default::default();
        Ok(Self { bed, cluster, store, remote, built_in, variables, istiod, sentinels_sent: 0 })
    }

    /// Starts the second cluster, unless it runs.
    pub(super) async fn join_remote(&mut self) -> Result<()> {
        if self.remote.is_none() {
            let (remote, built_in) = Remote::join(self.bed, &self.cluster).await?;
            self.remote = Some(remote);
            self.built_in.extend(built_in);
        }
        Ok(())
    }

    /// What the API server makes by itself, which Mizzen must be given too.
    pub(super) fn built_in(&self) -> &[Value] {
        &self.built_in
    }

    pub(super) async fn ask(&self, node: &Value, after_a_push: bool) -> Result<Sent> {
        let address = format!("http://127.0.0.1:{PLAINTEXT_PORT}");
        let channel = Channel::from_shared(address)?.connect().await?;
        wait::once("istiod's answer", fetch(channel, node, after_a_push)).await?
    }

    pub(super) async fn load(&mut self, Case { variables, mesh, .. }: &Case) -> Result<()> {
        self.store.clear().await?;
        if let Some(remote) = &mut self.remote {
            remote.store.clear().await?;
        }
        if self.istiod.is_none() || *variables != self.variables {
            if variables.gateway_api && !self.variables.gateway_api {
                self.cluster.install_crds(Crds::Folder(locate::shared("corpus/crds")?)).await?;
            }
            (self.variables, self.istiod) = (*variables, None);
            self.start_istiod().await?;
        }
        let mesh_config =
            mesh.objects.iter().find(|it| it["kind"] == "ConfigMap" && !is_remote(it));
        let mesh_config = mesh_config.context("no mesh config")?;
        // istiod reads the kinds of one stage when it sees those of the next, and not always again.
        let stage_of = |object: &Value| match object["kind"].as_str() {
            Some("Namespace" | "Node" | "ConfigMap") => 0,
            Some("Pod" | "Service") => 1,
            _ => 2,
        };
        for stage in 0..3 {
            let own = mesh.objects.iter().filter(|object| !self.built_in.contains(object));
            let own = own.filter(|object| stage_of(object) == stage);
            let (far, near): (Vec<_>, Vec<_>) = own.partition(|object| is_remote(object));
            self.store.put(near.into_iter()).await?;
            if let Some(remote) = &mut self.remote {
                remote.store.put(far.into_iter()).await?;
            }
            self.until_seen(mesh_config).await?;
        }
        if variables.gateway_api {
            self.until_converted().await?;
        }
        self.until_pushed().await
    }

    /// The next answers come from one that found the objects there when it started.
    pub(super) async fn restart(&mut self) -> Result<()> {
        self.stop_istiod();
        self.start_istiod().await?;
        self.sentinels_sent += 1;
        self.until_pushed().await
    }

    /// The next answer then comes from one that has no history.
    pub(super) fn stop_istiod(&mut self) {
        self.istiod = None;
    }

    /// The first of Istio's own functions in the trace of a panic.
    pub(super) fn crash(&self) -> Option<String> {
        let log = self.istiod.as_ref()?.log().ok()?;
        let (_, trace) = log.split_once("\npanic: ")?;
        let call = trace.lines().find(|line| line.starts_with("istio.io/"))?;
        Some(call.rsplit_once('(')?.0.to_owned())
    }

    async fn start_istiod(&mut self) -> Result<()> {
        let mut program = Program::new(locate::istiod()?)
            .args(["discovery", "--secureGRPCAddr=", "--httpsAddr=", "--monitoringAddr="])
            .args(["--ctrlz_port=0", "--log_output_level=default:error"])
            .flag("--grpcAddr", format!("127.0.0.1:{PLAINTEXT_PORT}"))
            .flag("--httpAddr", format!("127.0.0.1:{HTTP_PORT}"))
            .flag("--kubeconfig", self.cluster.kubeconfig_as(self.bed, "reader")?)
            .env("POD_NAMESPACE", SYSTEM_NAMESPACE)
            .env("PILOT_JWT_ENABLE_REMOTE_JWKS", "envoy")
            .env("RESOLVE_HOSTNAME_GATEWAYS", "false")
            .env("REVISION", "default");
        for (name, value) in TUNING {
            program = program.env(name, value);
        }
        for (name, is_on) in self.variables.by_name() {
            program = program.env(name, is_on.to_string());
        }
        let istiod = self.istiod.insert(program.spawn(self.bed)?);
        istiod.until_ready(async || debug("ready").await.map(drop)).await
    }

    /// Sends a sentinel through the watch of each kind that istiod's debug pages show.
    async fn until_seen(&mut self, mesh_config: &Value) -> Result<()> {
        self.sentinels_sent += 1;
        let mark = format!("mark-{}-", self.sentinels_sent);
        self.store.put(sentinels(&mark, self.sentinels_sent as u8, mesh_config)?.iter()).await?;
        let of_remote = match &mut self.remote {
            Some(remote) => remote.send_sentinels(&mark, self.sentinels_sent as u8).await?.into(),
            None => Vec::new(),
        };
        let is_seen = async || {
            if self.crash().is_none() {
                ensure!(debug("debug/mesh").await?.contains(&mark), "no mesh config");
                let seen = debug("debug/configz").await?.matches(&mark).count();
                ensure!(seen >= SENTINELS.len(), "only {seen} kinds");
                let registry = debug("debug/registryz").await?;
                ensure!(registry.contains(&format!("{mark}x")), "no Service");
                let endpoints = debug("debug/endpointShardz").await?;
                ensure!(endpoints.contains(&format!("/sa/{mark}x")), "no Pod or no endpoint");
                ensure!(of_remote.iter().all(|it| endpoints.contains(it)), "no remote workload");
            }
            Ok(())
        };
        wait::until("istiod to see the sentinels", is_seen).await
    }

    /// Sends a sentinel through istiod's conversion of Gateway API's kinds.
    async fn until_converted(&mut self) -> Result<()> {
        let name = format!("converted-{}", self.sentinels_sent);
        let head = format!(
            "apiVersion: gateway.networking.k8s.io/v1, metadata: {{namespace: sentinel, name: {name}}}"
        );
        let listeners = "listeners: [{name: web, port: 80, protocol: HTTP}]";
        let objects = parse_yaml(&format!(
            "{{{head}, kind: Gateway, spec: {{gatewayClassName: istio, {listeners}}}}}\n---\n\
             {{{head}, kind: HTTPRoute, spec: {{parentRefs: [{{name: {name}}}]}}}}"
        ))?;
        self.store.put(objects.iter()).await?;
        let set = format!("sentinel~{name}~");
        let is_seen = async || {
            ensure!(self.crash().is_some() || debug("debug/configz").await?.contains(&set));
            Ok(())
        };
        wait::until("istiod to convert a route", is_seen).await
    }

    /// Answers come from a snapshot, which lags behind the watches and which only this page shows.
    async fn until_pushed(&mut self) -> Result<()> {
        if let Some(remote) = &mut self.remote {
            remote.until_gateways_settle(&mut self.store).await?;
        }
        let name = format!("last-{}-x", self.sentinels_sent);
        let policy = json!({
            "apiVersion": "security.istio.io/v1",
            "kind": "AuthorizationPolicy",
            "metadata": {"namespace": "sentinel", "name": name},
            "spec": {},
        });
        self.store.put([&policy].into_iter()).await?;
        let is_pushed = async || {
            ensure!(self.crash().is_some() || debug("debug/authorizationz").await?.contains(&name));
            Ok(())
        };
        wait::until("istiod to take a snapshot", is_pushed).await
    }
}

pub(super) async fn built_in(cluster: &Cluster) -> Result<Vec<Value>> {
    let services = Api::<Service>::all(cluster.client()).list(&Default::default()).await?;
    let slices = Api::<EndpointSlice>::all(cluster.client()).list(&Default::default()).await?;
    let mut objects = Vec::from_iter(services.iter().map(|service| json!(service)));
    objects.extend(slices.iter().map(|slice| json!(slice)));
    let metadata = json!({"name": "default", "labels": {"kubernetes.io/metadata.name": "default"}});
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    Ok(objects)
}

pub(super) async fn cluster_with_istio_crds(bed: &Bed) -> Result<Cluster> {
    let cluster = Cluster::start(bed).await?;
    let definitions = std::fs::read(locate::shared("corpus/crds/istio.yaml")?)?;
    bed.write("crds/istio.yaml", definitions)?;
    cluster.install_crds(Crds::Folder(bed.path("crds"))).await?;
    Ok(cluster)
}

pub(super) async fn debug(path: &str) -> Result<String> {
    http::get(&format!("http://127.0.0.1:{HTTP_PORT}/{path}")).await
}

fn sentinels(mark: &str, serial: u8, mesh_config: &Value) -> Result<Vec<Value>> {
    let mut documents = Vec::from(SENTINELS.map(|(version, kind, spec)| {
        format!("{{apiVersion: {version}, kind: {kind}, spec: {spec}}}")
    }));
    documents.extend([
        "{apiVersion: v1, kind: Service, spec: {clusterIP: 10.96.255.1, ports: [{port: 1}]},
          metadata: {annotations: {networking.istio.io/exportTo: .}}}"
            .into(),
        format!(
            "{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
              metadata: {{labels: {{kubernetes.io/service-name: {mark}x}}}},
              ports: [{{port: 1}}], endpoints: [{{addresses: [10.255.1.{serial}],
                targetRef: {{kind: Pod, namespace: sentinel, name: {mark}x}}}}]}}"
        ),
        format!(
            "{{apiVersion: v1, kind: Pod, spec: {{serviceAccountName: {mark}x}},
              status: {{phase: Running, podIP: 10.255.1.{serial},
                conditions: [{{type: Ready, status: 'True'}}]}}}}"
        ),
    ]);
    let mut objects = parse_yaml(&documents.join("\n---\n"))?;
    for object in &mut objects {
        object["metadata"]["namespace"] = "sentinel".into();
        object["metadata"]["name"] = format!("{mark}x").into();
    }
    let mut marked = mesh_config.clone();
    let mut settings = parse_yaml(marked["data"]["mesh"].as_str().unwrap_or("{}"))?.remove(0);
    settings["ingressService"] = mark.into();
    marked["data"]["mesh"] = settings.to_string().into();
    objects.push(marked);
    Ok(objects)
}

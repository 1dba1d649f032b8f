//! What the commands that run the pipeline once have in common.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use futures::FutureExt;
use mizzen_api::{Proxies, Severity, Update};
use mizzen_inspect::Dump;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId, ProxyKind, RequestedNames};
use mizzen_source::cluster;
use mizzen_source::files::{self, Files};
use mizzen_source::remotes::Remotes;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::{grpc, node};
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::json;
use serde_json::json;

use crate::cli::MeshArguments;
use crate::output::located;
use crate::remotes::{self, RemoteFiles};
use crate::{Outcome, environment, injected_node, logging, token_keys};

/// Stands in the graph for the proxy that was last dumped.
pub(crate) const DUMPED_PROXY: ProxyId = 0;
pub(crate) const CLUSTER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Objects {
    /// A manifest, a folder of them or - for standard input. Repeat it for more [default: the cluster]
    #[arg(short = 'f', long = "file", value_name = "PATH", conflicts_with = "kubeconfig")]
    pub(crate) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) remotes: RemoteFiles,
    #[command(flatten)]
    pub(crate) mesh: MeshArguments,
}

#[derive(Args, Default)]
#[group(multiple = false)]
pub(crate) struct ProxyChoice {
    /// The proxy or gRPC client of this pod, injected or not
    #[arg(long, value_name = "[CLUSTER/]NAMESPACE/POD")]
    pub(crate) proxy: Option<String>,
    /// The ztunnel of this node
    #[arg(long, value_name = "NODE")]
    pub(crate) ztunnel: Option<String>,
    /// The proxy that sends the xDS Node in this file, in proto-JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) node: Option<PathBuf>,
}

pub(crate) struct Evaluation {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
    pub(crate) files: Option<Files>,
    /// Those of the local cluster and of its remotes, unless files were read.
    sequels: Vec<cluster::Sequel>,
    secrets: Option<cluster::Reader>,
    /// The kinds of proxy that have been dumped. Problems that show only in others are not reported.
    dumped: Option<Proxies>,
}

pub(crate) fn start() {
    logging::install_quiet();
    environment::gaps()
        .iter()
        .for_each(|gap| eprintln!("note: {} is set and has no effect", gap.name));
}

impl Objects {
    pub(crate) fn are_live(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn can_be_refreshed(&self) -> bool {
        self.files.iter().all(|path| path.is_file() || path.is_dir())
    }

    pub(crate) async fn evaluate(&self) -> Result<Evaluation> {
        self.evaluate_under(self.mesh.settings()?).await
    }

    pub(crate) async fn evaluate_under(&self, settings: Settings) -> Result<Evaluation> {
        let evaluation = if self.are_live() {
            let _spinner = crate::output::progress("Reading the cluster", None);
            Evaluation::of_cluster(settings, self.mesh.client("-f").await?).await?
        } else {
            let loaded = Files::load(settings.installation.clone(), self.files.clone())?;
            Evaluation::of_files(settings, loaded)
        };
        evaluation.with_remotes(&self.remotes)
    }

    /// Brings in what has changed. A cluster is not listed again: its watches have gone on.
    pub(crate) async fn refresh(&self, evaluation: &mut Evaluation) -> Result<()> {
        if self.are_live() {
            evaluation.pipeline.apply(evaluation.sequels.iter_mut().flat_map(|it| it.take()));
            evaluation.read_secrets().await;
        } else {
            *evaluation = self.evaluate().await?;
        }
        Ok(())
    }
}

impl ProxyChoice {
    pub(crate) fn is_given(&self) -> bool {
        self.proxy.is_some() || self.ztunnel.is_some() || self.node.is_some()
    }

    pub(crate) fn node(&self, evaluation: &Evaluation) -> Result<Node> {
        let Evaluation { pipeline, settings, .. } = evaluation;
        let namespace = &settings.installation.namespace;
        let node: Node = match (&self.node, &self.proxy) {
            (_, Some(pod)) => injected_node::of(pipeline, settings, pod)?,
            (Some(path), _) => json::parse(&files::read_document(path)?)
                .with_context(|| path.display().to_string())?,
            (None, None) => json::parse(&json!({
                "id": format!("ztunnel~127.0.0.1~mizzen.{namespace}~{namespace}.svc.cluster.local"),
                "metadata": { "NAMESPACE": namespace, "NODE_NAME": self.ztunnel.as_deref().unwrap_or_default() },
            }))?,
        };
        node::claims(&node)?;
        Ok(node)
    }
}

impl Evaluation {
    pub(crate) async fn of_cluster(settings: Settings, client: kube::Client) -> Result<Self> {
        let installation = settings.installation.clone();
        let secrets =
            cluster::Reader { client: client.clone(), installation: installation.clone() };
        let of_remotes = Remotes::snapshot(remotes::options(client.clone(), &installation)?);
        let ((mut updates, local), (remote_updates, remote)) = futures::future::try_join(
            cluster::snapshot(client, installation, CLUSTER_PATIENCE),
            of_remotes.map(Ok),
        )
        .await?;
        updates.extend(remote_updates);
        let settings = Settings { reads_secrets_by_name: true, ..settings };
        let mut evaluation = Self {
            sequels: vec![local, remote],
            secrets: Some(secrets),
            ..Self::new(settings, updates)
        };
        evaluation.read_secrets().await;
        Ok(evaluation)
    }

    /// A listener whose certificate is missing or malformed is not built.
    pub(crate) async fn read_secrets(&mut self) {
        self.read_secrets_and(cluster::Wanted::new()).await;
    }

    /// Reads `more` as well as those that the graph wants.
    pub(crate) async fn read_secrets_and(&mut self, more: cluster::Wanted) {
        let Some(reader) = &self.secrets else { return };
        let wanted = self.pipeline.graph.view().all(self.pipeline.sds.wanted);
        let wanted = wanted.into_iter().map(|(object, ())| object.clone()).chain(more).collect();
        let updates = reader.snapshot(wanted).await;
        self.pipeline.apply(updates);
    }

    pub(crate) fn of_files(settings: Settings, (files, updates): (Files, Vec<Update>)) -> Self {
        let settings = Settings { derives_endpoints: true, ..settings };
        Self { files: Some(files), ..Self::new(settings, updates) }
    }

    /// Adds the remote clusters that are given as files.
    pub(crate) fn with_remotes(mut self, remotes: &RemoteFiles) -> Result<Self> {
        let loaded = remotes.load(&self.settings.installation, self.files.is_none())?;
        self.pipeline.apply(loaded.into_iter().flat_map(|remote| remote.updates));
        Ok(self)
    }

    fn new(settings: Settings, updates: Vec<Update>) -> Self {
        let mut pipeline = Pipeline::new(&settings);
        pipeline.apply(updates);
        Self { pipeline, settings, files: None, sequels: Vec::new(), secrets: None, dumped: None }
    }

    /// What the proxy that sends `node` would get.
    pub(crate) async fn dump_for(&mut self, node: &Node) -> Result<Dump> {
        self.dump_asking(node, None).await
    }

    /// The same, where a gRPC client asks for the names that are given, or else for all it could.
    pub(crate) async fn dump_asking(
        &mut self,
        node: &Node,
        names: Option<RequestedNames>,
    ) -> Result<Dump> {
        let claims = node::claims(node)?;
        anyhow::ensure!(
            self.settings.ambient || !claims.traits.is_waypoint(),
            "{}: a waypoint needs PILOT_ENABLE_AMBIENT=true",
            node.id
        );
        let is_ztunnel = claims.traits.kind == ProxyKind::Ztunnel;
        let kind = if is_ztunnel { Proxies::Ztunnel } else { Proxies::Envoy };
        self.dumped =
            Some(if self.dumped.is_none_or(|before| before == kind) { kind } else { Proxies::All });
        if is_ztunnel {
            return self.dump();
        }
        crate::gateway_hosts::resolve_once(&mut self.pipeline).await;
        self.pipeline.apply_with_proxies([], [(DUMPED_PROXY, Some(claims.clone().into()))]);
        let (view, mesh) = (self.pipeline.graph.view(), &self.pipeline.mesh);
        if let Some(client) = view.get(mesh.proxies.grpc, &DUMPED_PROXY) {
            let requested = names.unwrap_or_else(|| grpc::every_name(&view, mesh, client));
            let claims = ProxyClaims { requested, ..claims };
            self.pipeline.apply_with_proxies([], [(DUMPED_PROXY, Some(claims.into()))]);
        } else {
            token_keys::fetch_once(&mut self.pipeline).await?;
        }
        Ok(Dump::of_proxy(&self.pipeline, DUMPED_PROXY)?)
    }

    pub(crate) fn dump(&self) -> Result<Dump> {
        Ok(Dump::of(&self.pipeline.graph.view(), self.pipeline.ztunnel.subscribed())?)
    }

    /// Prints the diagnostics. Notes are not findings.
    pub(crate) fn report(&self) -> Outcome {
        let mut errors = BufWriter::new(io::stderr().lock());
        let dumped = self.dumped.unwrap_or(Proxies::All);
        let diagnostics =
            || self.pipeline.graph.diagnostics().filter(|diagnostic| diagnostic.concerns(dumped));
        for diagnostic in diagnostics() {
            drop(writeln!(
                errors,
                "{}: {}",
                diagnostic.severity.name(),
                located(diagnostic, self.files.as_ref())
            ));
        }
        let has_findings = diagnostics().any(|diagnostic| diagnostic.severity != Severity::Note);
        if has_findings { Outcome::Findings } else { Outcome::Clean }
    }
}

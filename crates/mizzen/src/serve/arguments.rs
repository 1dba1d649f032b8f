//! The flags of `mizzen serve`. Those that istiod has too keep its spelling.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mizzen_identity::Aliases;

use super::http2::Keepalive;
use super::istiod_flags::{IstiodFlags, NETWORKS_FILE};
use super::security::CertificateFiles;
use crate::cli::{MeshArguments, StateArguments};
use crate::remotes::{RemoteFiles, assignment};
use crate::support::Gap;
use crate::{environment, logging};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Serve this file or folder in place of a cluster. Repeat it for more
    #[arg(long, value_name = "PATH", conflicts_with = "kubeconfig")]
    pub(super) config: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) remote_files: RemoteFiles,
    /// Do not look for remote secrets, as where Mizzen may not list Secrets
    #[arg(long, conflicts_with = "config")]
    pub(super) single_cluster: bool,
    /// Other names by which proxies may call their clusters
    #[arg(long = "clusterAliases", value_name = "ALIAS=ID", value_delimiter = ',', value_parser = assignment)]
    cluster_aliases: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) state: StateArguments,
    /// Take no lock and write nothing to the cluster, to try Mizzen beside another control plane
    #[arg(long, conflicts_with = "config")]
    pub(super) read_only: bool,
    #[command(flatten)]
    pub(super) certificate_files: CertificateFiles,

    /// xDS without TLS or authentication [default: off in a cluster, :15010 with --config]
    #[arg(long = "grpcAddr", value_name = "ADDRESS", help_heading = PORTS)]
    pub(super) plain_address: Option<String>,
    /// xDS and the CA
    #[arg(long = "secureGRPCAddr", value_name = "ADDRESS", default_value = ":15012", help_heading = PORTS)]
    pub(super) secure_address: String,
    /// /ready and /debug
    #[arg(long = "httpAddr", value_name = "ADDRESS", default_value = ":8080", help_heading = PORTS)]
    pub(super) http_address: String,
    /// /metrics, /version and /debug
    #[arg(long = "monitoringAddr", value_name = "ADDRESS", default_value = ":15014", help_heading = PORTS)]
    pub(super) monitoring_address: String,
    /// The injection and validation webhooks [default: :15017 in a cluster, off with --config]
    #[arg(long = "httpsAddr", value_name = "ADDRESS", help_heading = PORTS)]
    pub(super) webhook_address: Option<String>,

    /// Ask proxies to reconnect after about this long, so that replicas share them evenly
    #[arg(long = "keepaliveMaxServerConnectionAge", value_name = "DURATION", value_parser = humantime::parse_duration)]
    max_connection_age: Option<Duration>,
    /// Ping a proxy that has been silent for this long
    #[arg(long = "keepaliveInterval", value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    ping_interval: Duration,
    /// Drop a proxy that has not answered a ping within this time
    #[arg(long = "keepaliveTimeout", value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    ping_wait: Duration,
    /// How long connections get to close when Mizzen is told to stop
    #[arg(long = "shutdownDuration", value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    pub(super) shutdown_duration: Duration,

    /// If this file exists, mesh config is read from it and not from the istio ConfigMap
    #[arg(
        long = "meshConfig",
        value_name = "FILE",
        default_value = "./etc/istio/config/mesh",
        conflicts_with = "config"
    )]
    pub(crate) mesh_config_file: PathBuf,
    #[command(flatten)]
    istiod_flags: IstiodFlags,

    #[command(flatten)]
    pub(crate) mesh: MeshArguments,
    #[command(flatten)]
    pub(super) logs: logging::Arguments,
}

impl Arguments {
    /// The flags and variables that are set and would not have their effect.
    pub(crate) fn gaps(&self) -> Vec<Gap> {
        self.istiod_flags.gaps().chain(environment::gaps()).collect()
    }

    /// Whether the flags say what becomes of the plaintext port, where istiod's default is not ours.
    pub(crate) fn decides_plaintext(&self) -> bool {
        self.plain_address.is_some()
    }

    pub(super) fn serves_files(&self) -> bool {
        !self.config.is_empty()
    }

    /// To istiod, zero is no limit.
    pub(super) fn max_connection_age(&self) -> Option<Duration> {
        self.max_connection_age.filter(|age| !age.is_zero())
    }

    pub(super) fn keepalive(&self) -> Keepalive {
        let least = Duration::from_secs(1);
        Keepalive { interval: self.ping_interval.max(least), wait: self.ping_wait.max(least) }
    }

    pub(super) fn aliases(&self) -> Aliases {
        let pairs = self.cluster_aliases.iter();
        Aliases(pairs.map(|(alias, id)| (alias.as_str().into(), id.as_str().into())).collect())
    }

    pub(super) fn settings(&self) -> anyhow::Result<mizzen_mesh::Settings> {
        let mut settings = self.mesh.settings()?;
        settings.derives_endpoints = self.serves_files();
        settings.reads_secrets_by_name = true;
        settings.serves_node_proxies =
            crate::environment::flag("PILOT_ENABLE_AMBIENT", self.serves_files())?;
        if !self.serves_files() && self.mesh_config_file.try_exists()? {
            tracing::info!("mesh config is read from {}", self.mesh_config_file.display());
            settings.installation.mesh_config_file = Some(self.mesh_config_file.clone());
        }
        let networks =
            mizzen_source::files::read_document(NETWORKS_FILE.as_ref()).unwrap_or_default();
        let mesh_file = settings.installation.mesh_config_file.as_deref();
        let is_read = mesh_file
            .is_some_and(|it| it.with_file_name("meshNetworks").as_os_str() == NETWORKS_FILE);
        if !is_read && networks["networks"].as_object().is_some_and(|all| !all.is_empty()) {
            tracing::warn!("{NETWORKS_FILE} is read only beside a file of mesh config");
        }
        Ok(settings)
    }
}

const PORTS: &str = "Ports (HOST:PORT, or empty for off; :PORT is every interface in a cluster and loopback with --config)";

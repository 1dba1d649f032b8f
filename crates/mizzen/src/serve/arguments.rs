//! The flags of `mizzen serve`. Those that istiod has too keep its spelling.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::{MeshArguments, StateArguments};
use crate::logging;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Serve this file or folder in place of a cluster. Repeat it for more
    #[arg(long, value_name = "PATH", conflicts_with = "kubeconfig")]
    pub(super) config: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) state: StateArguments,

    /// xDS without TLS or authentication [default: off in a cluster, :15010 with --config]
    #[arg(long = "grpcAddr", value_name = "ADDRESS", help_heading = PORTS)]
    pub(super) plain_address: Option<String>,
    /// xDS and the CA
    #[arg(long = "secureGRPCAddr", value_name = "ADDRESS", default_value = ":15012", help_heading = PORTS)]
    pub(super) secure_address: String,
    /// /ready
    #[arg(long = "httpAddr", value_name = "ADDRESS", default_value = ":8080", help_heading = PORTS)]
    pub(super) http_address: String,
    /// /metrics and /version
    #[arg(long = "monitoringAddr", value_name = "ADDRESS", default_value = ":15014", help_heading = PORTS)]
    pub(super) monitoring_address: String,
    /// istiod's webhook port. Mizzen has no webhooks and does not open it
    #[arg(long = "httpsAddr", value_name = "ADDRESS", help_heading = PORTS)]
    pub(super) webhook_address: Option<String>,

    /// Ask proxies to reconnect after about this long, so that replicas share them evenly
    #[arg(long = "keepaliveMaxServerConnectionAge", value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(super) max_connection_age: Option<Duration>,
    /// How long connections get to close when Mizzen is told to stop
    #[arg(long = "shutdownDuration", value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    pub(super) shutdown_duration: Duration,

    #[command(flatten)]
    pub(super) mesh: MeshArguments,
    #[command(flatten)]
    pub(super) logs: logging::Arguments,
}

const PORTS: &str = "Ports (HOST:PORT, or empty for off; :PORT is every interface in a cluster and loopback with --config)";

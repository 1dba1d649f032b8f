//! The agent's flags.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{ArgAction, Args};

/// The agent runs as root in the node's network namespace.
#[derive(Args)]
pub struct Settings {
    /// The node that this is
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    pub(crate) node: String,
    /// The cluster's kubeconfig [default: the pod's own account]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The namespace of the agent's DaemonSet and of the plugin's service account
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "kube-system")]
    pub(crate) namespace: String,
    /// The agent's DaemonSet. An agent that stops when this is gone uninstalls the plugin
    #[arg(long, default_value = "mizzen-node", value_name = "NAME")]
    pub(crate) daemon_set: String,
    /// The service account that the plugin reads pods with while the agent is down
    #[arg(long, default_value = "mizzen-node-plugin", value_name = "NAME")]
    pub(crate) plugin_account: String,
    /// Namespaces whose pods are never captured
    #[arg(long, default_value = "kube-system", value_delimiter = ',', value_name = "NAMES")]
    pub(crate) exclude_namespaces: Vec<String>,
    /// Send ambient pods' DNS queries to ztunnel, unless a pod says otherwise
    #[arg(long, default_value_t = true, action = ArgAction::Set, value_name = "BOOL")]
    pub(crate) dns_capture: bool,
    /// The user whose connections from the node bypass the mesh, as probes must
    #[arg(long, default_value_t = 0, value_name = "UID")]
    pub(crate) kubelet_user: u32,
    /// Remove the node's taint cni.istio.io/not-ready once the plugin is installed
    #[arg(long)]
    pub(crate) remove_taint: bool,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, default_value = "127.0.0.1", value_name = "IP")]
    pub(crate) http_address: IpAddr,
    /// The port for those
    #[arg(long, default_value_t = 15024, value_name = "PORT")]
    pub(crate) http_port: u16,

    /// The container runtime's CNI configs
    #[arg(long, default_value = "/etc/cni/net.d", value_name = "FOLDER", help_heading = "Paths")]
    pub(crate) cni_conf_dir: PathBuf,
    /// The container runtime's CNI plugins
    #[arg(long, default_value = "/opt/cni/bin", value_name = "FOLDER", help_heading = "Paths")]
    pub(crate) cni_bin_dir: PathBuf,
    /// Stay out of a config unless that folder has one of its plugins
    #[arg(long, default_value_t = true, action = ArgAction::Set, value_name = "BOOL")]
    #[arg(help_heading = "Paths")]
    pub(crate) check_bin_dir: bool,
    /// The plugin's socket and credentials. The plugin must find it under the same path
    #[arg(long, default_value = "/var/lib/mizzen-node", value_name = "FOLDER")]
    #[arg(help_heading = "Paths")]
    pub(crate) state_dir: PathBuf,
    /// The node's /proc, where running pods are found
    #[arg(long, default_value = "/proc", value_name = "FOLDER", help_heading = "Paths")]
    pub(crate) proc_dir: PathBuf,
    /// The socket that ztunnel dials
    #[arg(long, default_value = "/var/run/ztunnel/ztunnel.sock", value_name = "FILE")]
    #[arg(help_heading = "Paths")]
    pub(crate) ztunnel_socket: PathBuf,
}

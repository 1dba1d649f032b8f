//! Nodes that run CNI plugins and a node agent.
//!
//! A [`Machine`] is a network namespace on the bed's bridge, with folders in place of the node's. Its
//! pods are network namespaces, which the reference bridge plugin connects to it.

mod istio;
mod runtime;
mod stand_in;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub use self::runtime::Sandbox;
pub use self::stand_in::StandIn;
use crate::{
    Bed, Cluster, Host, Network, Process, Program, bed::ip, cluster, http, locate, parse_yaml,
};

/// Where the chart goes.
pub const AGENT_NAMESPACE: &str = "kube-system";
/// The first address of the service range, which the API server's certificate names.
const API_ADDRESS: &str = "10.96.0.1";
const API_PORT: &str = "6443";
const AGENT_PORT: u16 = 15024;

/// A cluster that machines can reach, with the objects of `charts/mizzen-node`.
pub struct Site<'bed> {
    pub bed: &'bed Bed,
    pub cluster: Cluster,
    pub daemon_set: Value,
    network: Network,
}

impl<'bed> Site<'bed> {
    /// `values` are Helm's flags.
    pub async fn start(bed: &'bed Bed, values: &[&str]) -> Result<Self> {
        let network = Network::new(bed)?;
        ip(&format!("address add {API_ADDRESS}/32 dev lo"))?;
        fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
        let cluster = Cluster::start_with(bed, &["--bind-address=0.0.0.0"]).await?;
        cluster.create_namespace(AGENT_NAMESPACE).await?;
        let chart = Program::new(locate::tool("helm")?)
            .args(["template", "mizzen-node"])
            .args([locate::in_workspace("charts/mizzen-node")])
            .flag("--namespace", AGENT_NAMESPACE)
            .args(values);
        let mut daemon_set = Value::Null;
        for object in parse_yaml(&chart.stdout()?)? {
            let stored = cluster.apply_object(object).await?;
            if stored["kind"] == "DaemonSet" {
                daemon_set = stored;
            }
        }
        Ok(Self { bed, cluster, daemon_set, network })
    }

    /// The node `node-NUMBER`. Pods on different machines reach each other by IPv4.
    pub async fn add_machine(&mut self, number: u8, has_ipv6: bool) -> Result<Machine> {
        let (name, host) = (format!("node-{number}"), self.network.add_host()?);
        let range = format!("10.{number}.0.0/16");
        ip(&format!("route add {range} via {}", host.address))?;
        let machine = Machine { folder: self.bed.path(&name), name, host };
        for folder in ["conf", "bin", "proc", "netns", "state"] {
            fs::create_dir_all(machine.path(folder))?;
        }
        for plugin in ["bridge", "host-local"] {
            symlink(locate::cni_plugin(plugin)?, machine.path("bin").join(plugin))?;
        }
        // A new link would have to wait a second for its IPv6 addresses.
        let no_waiting = || Ok(fs::write("/proc/sys/net/ipv6/conf/default/accept_dad", "0")?);
        machine.host.within(no_waiting)?;

        let ipv6 = has_ipv6.then(|| (format!("fd00:{number}::/64"), "::/0"));
        let (ranges, routes): (Vec<_>, Vec<_>) = ([(range, "0.0.0.0/0")].into_iter().chain(ipv6))
            .map(|(range, everywhere)| (json!([{"subnet": range}]), json!({"dst": everywhere})))
            .unzip();
        let leases = machine.path("leases");
        let ipam =
            json!({"type": "host-local", "ranges": ranges, "routes": routes, "dataDir": leases});
        let bridge = json!({"type": "bridge", "isGateway": true, "ipam": ipam});
        let config = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        fs::write(machine.config_path(), config.to_string())?;

        let metadata = json!({"name": machine.name, "labels": {"kubernetes.io/os": "linux"}});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
        self.cluster.apply_object(node).await?;
        Ok(machine)
    }

    /// The token of `account`'s pod on `machine`, with `audience`.
    pub async fn daemon_token(
        &self,
        machine: &Machine,
        (namespace, account): (&str, &str),
        audience: &str,
    ) -> Result<String> {
        let name = format!("{account}-{}", machine.name);
        let spec = json!({
            "nodeName": machine.name,
            "serviceAccountName": account,
            "hostNetwork": true,
            "containers": [{"name": "daemon", "image": account}],
        });
        let metadata = json!({"namespace": namespace, "name": name});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        self.cluster.apply_object(pod).await?;
        self.cluster.token_for_audience(audience, namespace, account, Some(&name)).await
    }

    /// `binary` with the chart's arguments, capabilities and rights, on `machine`'s folders.
    pub async fn agent(&self, machine: &Machine, binary: &Path) -> Result<Program> {
        let account = (AGENT_NAMESPACE, "mizzen-node");
        let token = self.daemon_token(machine, account, cluster::ISSUER).await?;
        let mut config: Value = serde_json::from_slice(&fs::read(self.cluster.kubeconfig())?)?;
        config["users"][0]["user"] = json!({"token": token});
        config["clusters"][0]["cluster"]["server"] =
            json!(format!("https://{API_ADDRESS}:{API_PORT}"));
        fs::write(machine.path("kubeconfig"), config.to_string())?;

        let container = &self.daemon_set["spec"]["template"]["spec"]["containers"][0];
        let words = |pointer| {
            let list = container.pointer(pointer).and_then(Value::as_array).context("no list")?;
            anyhow::Ok(list.iter().filter_map(Value::as_str))
        };
        let capabilities: String = (words("/securityContext/capabilities/add")?)
            .map(|name| format!(",+{}", name.to_lowercase()))
            .collect();
        let address = machine.host.address.to_string();
        Ok(Program::new("setpriv")
            .flag("--bounding-set", format!("-all{capabilities}"))
            .args([std::path::absolute(binary)?])
            .args(words("/args")?.map(|argument| argument.replace("$(HOST_IP)", &address)))
            .flag("--kubeconfig", machine.path("kubeconfig"))
            .flag("--cni-conf-dir", machine.path("conf"))
            .flag("--cni-bin-dir", machine.path("bin"))
            .flag("--proc-dir", machine.path("proc"))
            .flag("--state-dir", machine.path("state"))
            .flag("--ztunnel-socket", machine.ztunnel_socket())
            .env("NODE_NAME", &machine.name)
            .env("POD_NAMESPACE", AGENT_NAMESPACE))
    }

    /// Starts Mizzen's agent, and waits until it is ready.
    pub async fn start_agent(&self, machine: &Machine, binary: &Path) -> Result<Process> {
        let mut agent = machine.host.spawn(&self.agent(machine, binary).await?, self.bed)?;
        agent.until_ready(async || machine.agent_page("readyz").await.map(drop)).await?;
        Ok(agent)
    }
}

pub struct Machine {
    pub name: String,
    pub host: Host,
    folder: PathBuf,
}

impl Machine {
    /// Its folders are `conf` and `bin` for CNI, `proc`, and the agent's `state`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn config_path(&self) -> PathBuf {
        self.path("conf/10-pods.conflist")
    }

    pub fn ztunnel_socket(&self) -> PathBuf {
        self.path("ztunnel.sock")
    }

    pub async fn agent_page(&self, page: &str) -> Result<String> {
        http::get(&format!("http://{}:{AGENT_PORT}/{page}", self.host.address)).await
    }
}

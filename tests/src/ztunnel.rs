//! A stock ztunnel that serves one test host, or a machine's pods.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, bail};

use crate::{
    BED_ADDRESS, Bed, Host, Process, Program,
    cni::{Machine, Sandbox},
    control_plane::{SERVER_NAME, TLS_PORT},
    controllers::Pod,
    http, locate,
};

/// On ztunnel's own packets, so that they are not captured again.
const MARK: u32 = 1337;
const HBONE_PORT: u16 = 15008;
const METRICS_PORT: u16 = 15020;
const READINESS_PORT: u16 = 15021;

pub struct Ztunnel {
    address: Ipv4Addr,
    process: Process,
}

impl Ztunnel {
    /// Captures the host's TCP traffic, and waits until ztunnel has its config.
    pub async fn start(bed: &Bed, host: &Host, pod: &Pod, root: &str, token: &str) -> Result<Self> {
        Self::start_in(bed, host, pod, ("Kubernetes", ""), root, token).await
    }

    /// The same in this cluster and network.
    pub async fn start_in(
        bed: &Bed,
        host: &Host,
        pod: &Pod,
        (cluster, network): (&str, &str),
        root: &str,
        token: &str,
    ) -> Result<Self> {
        let Pod { namespace, name, account, node, .. } = pod;
        let program = program(bed, (namespace, name), node, host.address, root, token)?
            .env("ISTIO_META_CLUSTER_ID", cluster)
            .env("NETWORK", network)
            .env("PROXY_MODE", "dedicated")
            .env("PROXY_WORKLOAD_INFO", format!("{namespace}/{name}/{account}"))
            .env("PACKET_MARK", MARK.to_string())
            .env("ENABLE_ORIG_SRC", "false")
            .env("IPV6_ENABLED", "false")
            .env("ISTIO_META_DNS_CAPTURE", "false");
        host.load_rules(&capture_rules())?;
        Self::until_ready(host.spawn(&program, bed)?, host.address).await
    }

    /// Runs it in `pod` as its chart does, to serve the pods that the machine's agent gives it.
    pub async fn start_shared(
        bed: &Bed,
        machine: &Machine,
        pod: &Sandbox,
        root: &str,
        token: &str,
    ) -> Result<Self> {
        let IpAddr::V4(address) = pod.addresses[0] else { bail!("it has no IPv4 address") };
        let name = (pod.metadata("namespace"), pod.metadata("name"));
        let program = program(bed, name, &machine.name, address, root, token)?
            .env("INPOD_UDS", machine.ztunnel_socket());
        Self::until_ready(pod.host.spawn(&program, bed)?, address).await
    }

    async fn until_ready(mut process: Process, address: Ipv4Addr) -> Result<Self> {
        let readiness = format!("http://{address}:{READINESS_PORT}/healthz/ready");
        process.until_ready(async || http::get(&readiness).await.map(drop)).await?;
        Ok(Self { address, process })
    }

    /// Sends SIGTERM, and waits until it has drained.
    pub async fn terminate(self) -> Result<()> {
        self.process.terminate().await.map(drop)
    }

    /// Its Prometheus metrics, as text.
    pub async fn metrics(&self) -> Result<String> {
        http::get(&format!("http://{}:{METRICS_PORT}/metrics", self.address)).await
    }
}

fn program(
    bed: &Bed,
    (namespace, name): (&str, &str),
    node: &str,
    address: Ipv4Addr,
    root: &str,
    token: &str,
) -> Result<Program> {
    let root = bed.write(format!("ztunnel/{namespace}/{name}/root-cert.pem"), root)?;
    let token = bed.write(format!("ztunnel/{namespace}/{name}/token"), token)?;
    let control_plane = format!("https://{BED_ADDRESS}:{TLS_PORT}");
    Ok(Program::new(locate::ztunnel()?)
        .env("XDS_ADDRESS", &control_plane)
        .env("CA_ADDRESS", &control_plane)
        .env("XDS_ROOT_CA", &root)
        .env("CA_ROOT_CA", &root)
        .env("ALT_XDS_HOSTNAME", SERVER_NAME)
        .env("ALT_CA_HOSTNAME", SERVER_NAME)
        .env("AUTH_TOKEN", token)
        .env("POD_NAMESPACE", namespace)
        .env("POD_NAME", name)
        .env("NODE_NAME", node)
        .env("INSTANCE_IP", address.to_string()))
}

/// What the node agent would set up. Traffic with the bed itself is left alone.
fn capture_rules() -> String {
    format!(
        "table ip capture {{
            chain inbound {{
                type nat hook prerouting priority -100;
                ip saddr != {BED_ADDRESS} tcp dport != {HBONE_PORT} redirect to :15006
            }}
            chain outbound {{
                type nat hook output priority -100;
                ip daddr {{ 127.0.0.0/8, {BED_ADDRESS} }} return
                meta mark != {MARK} meta l4proto tcp redirect to :15001
            }}
        }}"
    )
}

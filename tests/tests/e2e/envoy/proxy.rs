//! A stock Envoy that takes its config straight from the control plane.

use std::{net::Ipv4Addr, path::Path};

use anyhow::{Result, ensure};
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Host, Process, Program,
    control_plane::{PLAINTEXT_PORT, TLS_PORT},
    http, locate, wait,
};
use serde_json::{Value, json};

use super::secrets::{Secrets, Server};

const ADMIN_PORT: u16 = 15000;
/// The names under which pilot-agent's bootstrap offers SDS.
const SECRET_CLUSTERS: [&str; 3] = ["sds-grpc", "sds-files-grpc", "sds-external"];

#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Delta,
    StateOfTheWorld,
}

/// What takes an Envoy to the TLS port.
pub(super) struct Credentials {
    pub(super) root: String,
    pub(super) token: String,
}

pub(super) struct Envoy {
    address: Ipv4Addr,
    process: Process,
    secrets: Server,
}

impl Envoy {
    pub(super) fn spawn(
        bed: &Bed,
        host: &Host,
        node: Value,
        protocol: Protocol,
        secrets: Secrets,
    ) -> Result<Self> {
        Self::spawn_as(bed, host, node, protocol, secrets, None)
    }

    pub(super) fn spawn_as(
        bed: &Bed,
        host: &Host,
        node: Value,
        protocol: Protocol,
        secrets: Secrets,
        credentials: Option<&Credentials>,
    ) -> Result<Self> {
        let address = host.address;
        let socket = bed.path(format!("sds-{address}"));
        let secrets = secrets.serve(&socket)?;
        let mut bootstrap = bootstrap(node, protocol, address, &socket);
        if let Some(credentials) = credentials {
            authenticate(&mut bootstrap, credentials);
        }
        let bootstrap = bootstrap.to_string();
        let program = Program::new(locate::python_tool("envoy")?)
            .args(["--config-yaml", &bootstrap])
            .args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"])
            .args(["--file-flush-interval-msec", "100"])
            // An open connection keeps the policy that it began under until it is drained.
            .args(["--drain-time-s", "1", "--drain-strategy", "immediate"]);
        Ok(Self { address, process: host.spawn(&program, bed)?, secrets })
    }

    /// Waits until it has taken up this certificate and these roots.
    pub(super) async fn renew(&self, secrets: Secrets) -> Result<()> {
        let updates = async || {
            let certificates = self.count("sds.default.update_success").await?;
            anyhow::Ok((certificates, self.count("sds.ROOTCA.update_success").await?))
        };
        let before = updates().await?;
        self.secrets.0.send_replace(secrets);
        wait::until(&format!("{} to take up its secrets", self.address), async || {
            let now = updates().await?;
            ensure!(now.0 > before.0 && now.1 > before.1, "{now:?} after {before:?}");
            Ok(())
        })
        .await
    }

    /// Waits until it serves, or has rejected something that it needs to.
    pub(super) async fn until_configured(&mut self) -> Result<()> {
        let address = self.address;
        let probe = async || match admin(address, "ready").await {
            Err(error) if rejections(address).await?.is_empty() => Err(error),
            _ => Ok(()),
        };
        self.process.until_ready(probe).await
    }

    pub(super) async fn is_connected(&self) -> Result<bool> {
        // Anchored, because each SDS stream has such a gauge too.
        Ok(self.count("%5Econtrol_plane.connected_state").await? == 1)
    }

    pub(super) async fn until_connected(&self) -> Result<()> {
        wait::until(&format!("{} to connect", self.address), async || {
            ensure!(self.is_connected().await?);
            Ok(())
        })
        .await
    }

    /// The sum of the statistics whose names end in `suffix`.
    pub(super) async fn count(&self, suffix: &str) -> Result<u64> {
        let lines = admin(self.address, &format!("stats?filter={suffix}$")).await?;
        Ok(lines.lines().filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
    }

    /// Waits until the admin page `clusters` or `listeners` has, or lacks, an entry of this name.
    pub(super) async fn until_listed(&self, page: &str, name: &str, expected: bool) -> Result<()> {
        wait::until(&format!("{name} to be among the {page}: {expected}"), async || {
            let entries = admin(self.address, page).await?;
            ensure!(entries.lines().any(|line| line.split("::").next() == Some(name)) == expected);
            Ok(())
        })
        .await
    }

    pub(super) async fn rejected_nothing(&self) -> Result<()> {
        let rejections = rejections(self.address).await?;
        ensure!(rejections.is_empty(), "{} has {rejections:?}", self.address);
        Ok(())
    }
}

pub(super) fn had_nothing_rejected(plane: &ControlPlane) -> Result<()> {
    let log = plane.process.log()?;
    let rejection = log.lines().find(|line| line.contains("a response was rejected"));
    ensure!(rejection.is_none(), "{}", rejection.unwrap_or_default());
    Ok(())
}

async fn admin(address: Ipv4Addr, path: &str) -> Result<String> {
    http::get(&format!("http://{address}:{ADMIN_PORT}/{path}")).await
}

async fn rejections(address: Ipv4Addr) -> Result<Vec<String>> {
    let counters = admin(address, "stats?filter=update_rejected").await?;
    Ok(counters.lines().filter(|line| !line.ends_with(": 0")).map(str::to_owned).collect())
}

fn bootstrap(mut node: Value, protocol: Protocol, admin: Ipv4Addr, secrets: &Path) -> Value {
    node["cluster"] = json!("test");
    let socket =
        |address, port| json!({"socket_address": {"address": address, "port_value": port}});
    let mut clusters = vec![grpc_cluster("xds-grpc", socket(BED_ADDRESS, PLAINTEXT_PORT))];
    clusters
        .extend(SECRET_CLUSTERS.map(|name| grpc_cluster(name, json!({"pipe": {"path": secrets}}))));
    let over_ads = json!({"ads": {}, "initial_fetch_timeout": "0s"});
    let eager = json!({"retry_back_off": {"base_interval": "0.05s", "max_interval": "0.1s"}});
    json!({
        "node": node,
        "admin": {"address": socket(admin, ADMIN_PORT)},
        "bootstrap_extensions": [{
            "name": "envoy.bootstrap.internal_listener",
            "typed_config": {"@type": "type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener"},
        }],
        // As in pilot-agent's bootstrap.
        "layered_runtime": {"layers": [{"name": "istio", "static_layer": {
            "re2.max_program_size.error_level": 32768,
            "envoy.features.enable_all_deprecated_features": true,
        }}]},
        "static_resources": {"clusters": clusters},
        "dynamic_resources": {
            "cds_config": over_ads,
            "lds_config": over_ads,
            "ads_config": {
                "api_type": match protocol {
                    Protocol::Delta => "DELTA_GRPC",
                    Protocol::StateOfTheWorld => "GRPC",
                },
                "set_node_on_first_message_only": true,
                "grpc_services": [{"envoy_grpc": {"cluster_name": "xds-grpc", "retry_policy": eager}}],
            },
        },
    })
}

fn authenticate(bootstrap: &mut Value, Credentials { root, token }: &Credentials) {
    bootstrap["dynamic_resources"]["ads_config"]["grpc_services"][0]["initial_metadata"] =
        json!([{"key": "authorization", "value": format!("Bearer {token}")}]);
    let cluster = &mut bootstrap["static_resources"]["clusters"][0];
    let address = json!({"socket_address": {"address": BED_ADDRESS, "port_value": TLS_PORT}});
    *cluster = grpc_cluster("xds-grpc", address);
    cluster["transport_socket"] = json!({"name": "envoy.transport_sockets.tls", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        "common_tls_context": {
            "alpn_protocols": ["h2"],
            "validation_context": {"trusted_ca": {"inline_string": root}},
        },
    }});
}

fn grpc_cluster(name: &str, address: Value) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address}}]}]);
    json!({
        "name": name,
        "load_assignment": {"cluster_name": name, "endpoints": endpoints},
        "typed_extension_protocol_options": {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
            "@type": "type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions",
            "explicit_http_config": {"http2_protocol_options": {}},
        }},
    })
}

//! The command line.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use kube::config::{KubeConfigOptions, Kubeconfig};
use mizzen_api::Installation;
use mizzen_mesh::Settings;

use crate::environment::flag;
use crate::{compare, inject, preflight, render, serve, token};

#[derive(Parser)]
#[command(version, about = "A control plane for Istio's proxies")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the control plane, against a cluster or on watched files
    #[command(visible_alias = "discovery", args_override_self = true)]
    Serve(Box<serve::Arguments>),
    /// Follow a request through the proxies' config, and say what allows or denies it
    Explain(crate::explain::Arguments),
    /// Print what a proxy would be sent
    Render(render::Arguments),
    /// Print workloads with the sidecar added
    Inject(inject::Arguments),
    /// Report every difference between a running istiod's output and Mizzen's
    Compare(compare::Arguments),
    /// Say what would stop working if Mizzen took the place of an istiod
    Preflight(preflight::Arguments),
    /// Validate and lint config, with file and line
    Check(crate::check::Arguments),
    /// Say which proxies, listeners and paths would change if some files were applied
    Diff(crate::diff::Arguments),
    /// Say whether each connected proxy is in sync, pending or rejecting its config, and why
    Status(crate::live::status::Arguments),
    /// Wait until every proxy that an object may affect has accepted it
    Wait(crate::live::wait::Arguments),
    /// Show or change what the running replicas log
    LogLevel(crate::live::log_level::Arguments),
    /// Save each replica's problems, metrics and logs to a folder, without secrets
    SupportBundle(crate::live::bundle::Arguments),
    /// Run the node agent, which puts its node's pods in the mesh
    #[cfg(target_os = "linux")]
    #[command(args_override_self = true)]
    Node(Box<crate::node::Arguments>),
    /// Print a token for a local proxy of `serve --config`
    Token(token::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions(crate::completions::Arguments),
}

/// Which control plane this is, or stands in for.
#[derive(Args)]
#[command(next_help_heading = "Mesh")]
pub(crate) struct MeshArguments {
    /// The cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config or the pod's own account]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The control plane's namespace, which holds the mesh config
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "istio-system")]
    pub(crate) namespace: String,
    /// Take only config with this istio.io/rev label, or with none
    #[arg(long, env = "REVISION")]
    pub(crate) revision: Option<String>,
    /// The cluster's name in the mesh
    #[arg(long = "clusterID", env = "CLUSTER_ID", default_value = "Kubernetes", value_name = "ID")]
    cluster_id: String,
    /// The cluster's DNS suffix
    #[arg(long, default_value = "cluster.local")]
    domain: String,
}

impl MeshArguments {
    pub(crate) fn installation(&self) -> Installation {
        Installation {
            cluster: self.cluster_id.as_str().into(),
            namespace: self.namespace.as_str().into(),
            revision: self
                .revision
                .as_deref()
                .filter(|revision| !revision.is_empty())
                .map(Into::into),
            shared_mesh_config: crate::environment::text("SHARED_MESH_CONFIG").map(Into::into),
            mesh_config_file: None,
        }
    }

    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        let defaults = Settings::default();
        Ok(Settings {
            installation: self.installation(),
            domain_suffix: self.domain.as_str().into(),
            allow_waypoints: flag("PILOT_AUTO_ALLOW_WAYPOINT_POLICY", defaults.allow_waypoints)?,
            dry_run_authorizations: flag(
                "AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY",
                defaults.dry_run_authorizations,
            )?,
            service_entries_select_pods: flag(
                "PILOT_ENABLE_SERVICEENTRY_SELECT_PODS",
                defaults.service_entries_select_pods,
            )?,
            workload_health_checks: flag(
                "PILOT_ENABLE_WORKLOAD_ENTRY_HEALTHCHECKS",
                defaults.workload_health_checks,
            )?,
            derives_endpoints: defaults.derives_endpoints,
            reads_secrets_by_name: defaults.reads_secrets_by_name,
            ingress_namespace: crate::environment::text("K8S_INGRESS_NS")
                .map_or_else(|| defaults.ingress_namespace.clone(), Into::into),
            serves_node_proxies: defaults.serves_node_proxies,
            dual_stack: flag("ISTIO_DUAL_STACK", defaults.dual_stack)?,
            persistent_sessions: flag(
                "PILOT_ENABLE_PERSISTENT_SESSION_FILTER",
                defaults.persistent_sessions,
            )?,
            sidecar_ingress_tls: flag(
                "ENABLE_TLS_ON_SIDECAR_INGRESS",
                defaults.sidecar_ingress_tls,
            )?,
            trace_sampling: crate::environment::percent(
                "PILOT_TRACE_SAMPLING",
                defaults.trace_sampling,
            )?,
            variable: crate::environment::text,
            alpn_filter: flag("PILOT_ENABLE_ALPN_FILTER", defaults.alpn_filter)?,
            metadata_exchange: flag("PILOT_ENABLE_METADATA_EXCHANGE", defaults.metadata_exchange)?,
            peer_exchange_alpn: !flag("PILOT_DISABLE_MX_ALPN", !defaults.peer_exchange_alpn)?,
            baggage: flag("AMBIENT_ENABLE_BAGGAGE", defaults.baggage)?,
            ambient: flag("PILOT_ENABLE_AMBIENT", defaults.ambient)?,
            ambient_multi_network: flag(
                "AMBIENT_ENABLE_MULTI_NETWORK",
                defaults.ambient_multi_network,
            )?,
            waypoints_cross_networks: flag(
                "AMBIENT_ENABLE_MULTI_NETWORK_WAYPOINT",
                defaults.waypoints_cross_networks,
            )?,
            ingress_crosses_networks: flag(
                "AMBIENT_ENABLE_MULTI_NETWORK_INGRESS",
                defaults.ingress_crosses_networks,
            )?,
            marks_mirrored_hosts: !flag(
                "DISABLE_SHADOW_HOST_SUFFIX",
                !defaults.marks_mirrored_hosts,
            )?,
            tracks_remaining_capacity: !flag(
                "DISABLE_TRACK_REMAINING_CB_METRICS",
                !defaults.tracks_remaining_capacity,
            )?,
            gateway_classes: gateway_classes()?,
            alpha_gateway_api: flag("PILOT_ENABLE_ALPHA_GATEWAY_API", defaults.alpha_gateway_api)?,
            picks_namespace_by_name: !flag(
                "PILOT_SIDECAR_PICK_BEST_SERVICE_NAMESPACE",
                !defaults.picks_namespace_by_name,
            )?,
            selectors_pick_gateways: flag(
                "ENABLE_SELECTOR_BASED_K8S_GATEWAY_POLICY",
                defaults.selectors_pick_gateways,
            )?,
            waypoints_guard_tunnels: flag(
                "ENABLE_LAYERED_WAYPOINT_AUTHORIZATION_POLICIES",
                defaults.waypoints_guard_tunnels,
            )?,
            waypoints_resolve_server_names: flag(
                "ENABLE_WILDCARD_HOST_SERVICE_ENTRIES_FOR_TLS",
                defaults.waypoints_resolve_server_names,
            )?,
            scopes_gateways: flag("PILOT_SCOPE_GATEWAY_TO_NAMESPACE", defaults.scopes_gateways)?,
            filters_gateway_clusters: flag(
                "PILOT_FILTER_GATEWAY_CLUSTER_CONFIG",
                defaults.filters_gateway_clusters,
            )?,
            spawns_upstream_spans: flag(
                "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY",
                defaults.spawns_upstream_spans,
            )?,
            key_fetcher: crate::token_keys::who_fetches()?,
            allocated_addresses: flag(
                "PILOT_ENABLE_IP_AUTOALLOCATE",
                defaults.allocated_addresses,
            )?,
        })
    }

    /// `instead` names the flag that reads files.
    pub(crate) async fn client(&self, instead: &str) -> anyhow::Result<kube::Client> {
        self.client_or(&format!("{instead} to read files")).await
    }

    /// `advice` is what else to give, if there is no cluster.
    pub(crate) async fn client_or(&self, advice: &str) -> anyhow::Result<kube::Client> {
        // `infer` passes over a broken file, and a pod would then take the cluster that it runs in.
        let named = std::env::var_os("KUBECONFIG").map(PathBuf::from).filter(|path| path.is_file());
        let config = match self.kubeconfig.clone().or(named) {
            Some(path) => {
                // After its first line, a syntax error quotes the file, and so perhaps a token.
                let read = Kubeconfig::read_from(&path).map_err(|error| {
                    let reason = error.to_string();
                    let reason = reason.lines().next().unwrap_or_default();
                    anyhow::anyhow!("{}: {reason}", path.display())
                })?;
                kube::Config::from_custom_kubeconfig(read, &KubeConfigOptions::default()).await?
            }
            // Istio's chart names a kubeconfig that exists only on an external control plane.
            None => kube::Config::infer()
                .await
                .ok()
                .with_context(|| format!("found no cluster; give --kubeconfig, or {advice}"))?,
        };
        Ok(mizzen_source::cluster::connect(config)?)
    }
}

#[derive(Args)]
pub(crate) struct StateArguments {
    /// Where the keys of `serve --config` are kept [default: ~/.local/state/mizzen]
    #[arg(long, value_name = "FOLDER", env = "MIZZEN_STATE_DIR")]
    state_dir: Option<PathBuf>,
}

impl StateArguments {
    pub(crate) fn open(&self) -> anyhow::Result<mizzen_identity::StateFolder> {
        let default = || {
            let base = std::env::var_os("XDG_STATE_HOME")
                .filter(|base| !base.is_empty())
                .map(PathBuf::from);
            Some(base.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("mizzen"))
        };
        let path = self
            .state_dir
            .clone()
            .or_else(default)
            .context("there is no home folder; give --state-dir")?;
        Ok(mizzen_identity::StateFolder::open(&path)?)
    }

    /// What to add to a command so that it uses the same folder.
    pub(crate) fn as_flag(&self) -> String {
        self.state_dir
            .as_ref()
            .map(|path| format!(" --state-dir {}", shell_word(path)))
            .unwrap_or_default()
    }
}

/// A path as it must be typed.
pub(crate) fn shell_word(path: &std::path::Path) -> String {
    let text = path.display().to_string();
    let is_plain = text
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn gateway_classes() -> anyhow::Result<mizzen_api::gateway::Classes> {
    let defaults = mizzen_api::gateway::Classes::default();
    let named = |name, default| crate::environment::text(name).map_or(default, Into::into);
    let waypoints = flag("PILOT_ENABLE_AMBIENT", defaults.waypoints)?;
    Ok(mizzen_api::gateway::Classes {
        controller: named("PILOT_GATEWAY_API_CONTROLLER_NAME", defaults.controller),
        default_class: named("PILOT_GATEWAY_API_DEFAULT_GATEWAYCLASS_NAME", defaults.default_class),
        waypoints,
        east_west: waypoints && flag("AMBIENT_ENABLE_MULTI_NETWORK", defaults.east_west)?,
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}

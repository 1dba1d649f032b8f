//! A mesh, the variables that it runs under, and Mizzen's evaluation of it.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use mizzen_api::{Kind, Record, Update};
use mizzen_mesh::{Settings, policies::KeyFetcher};
use mizzen_meshgen::{REMOTE, SidecarMesh, is_remote};
use mizzen_testbed::SYSTEM_NAMESPACE;
use mizzen_translate::{Pipeline, envoy::node};
use mizzen_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Variables {
    pub(super) ambient: bool,
    pub(super) dual_stack: bool,
    /// Persistent sessions, and TLS on a Sidecar's ingress listeners.
    pub(super) extras: bool,
    pub(super) filters_gateway_clusters: bool,
    pub(super) scopes_gateways: bool,
    /// Whether Gateway API's kinds are defined, those in alpha too.
    pub(super) gateway_api: bool,
    /// Baggage, layered policies, and TLS to wildcard hosts.
    #[serde(default)]
    pub(super) waypoint_extras: bool,
    #[serde(default)]
    pub(super) has_remote: bool,
}

impl Variables {
    pub(super) fn by_name(self) -> Vec<(&'static str, bool)> {
        vec![
            ("PILOT_ENABLE_AMBIENT", self.ambient),
            ("ISTIO_DUAL_STACK", self.dual_stack),
            ("PILOT_ENABLE_PERSISTENT_SESSION_FILTER", self.extras),
            ("ENABLE_TLS_ON_SIDECAR_INGRESS", self.extras),
            ("PILOT_FILTER_GATEWAY_CLUSTER_CONFIG", self.filters_gateway_clusters),
            ("PILOT_ENABLE_ALPHA_GATEWAY_API", self.gateway_api),
            ("PILOT_SCOPE_GATEWAY_TO_NAMESPACE", self.scopes_gateways),
            ("AMBIENT_ENABLE_BAGGAGE", self.waypoint_extras),
            ("ENABLE_LAYERED_WAYPOINT_AUTHORIZATION_POLICIES", self.waypoint_extras),
            ("ENABLE_WILDCARD_HOST_SERVICE_ENTRIES_FOR_TLS", self.waypoint_extras),
        ]
    }

    fn settings(self) -> Settings {
        Settings {
            ambient: self.ambient,
            dual_stack: self.dual_stack,
            persistent_sessions: self.extras,
            sidecar_ingress_tls: self.extras,
            filters_gateway_clusters: self.filters_gateway_clusters,
            alpha_gateway_api: self.gateway_api,
            scopes_gateways: self.scopes_gateways,
            baggage: self.waypoint_extras,
            waypoints_guard_tunnels: self.waypoint_extras,
            waypoints_resolve_server_names: self.waypoint_extras,
            key_fetcher: KeyFetcher::Proxies,
            derives_endpoints: false,
            variable: |name| (name == "POD_NAMESPACE").then(|| SYSTEM_NAMESPACE.into()),
            ..Settings::default()
        }
    }
}

#[derive(Clone)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) variables: Variables,
    pub(super) mesh: SidecarMesh,
}

impl Case {
    /// Whether the proxy at this position has a Pod.
    pub(super) fn has_pod(&self, position: usize) -> bool {
        let own = ["NAMESPACE", "NAME"].map(|key| &self.mesh.proxies[position]["metadata"][key]);
        let is_far = self.mesh.proxies[position]["metadata"]["CLUSTER_ID"] == REMOTE;
        self.mesh.objects.iter().any(|object| {
            object["kind"] == "Pod"
                && is_remote(object) == is_far
                && own == ["namespace", "name"].map(|key| &object["metadata"][key])
        })
    }

    /// Each proxy is connected under its position.
    pub(super) fn evaluate(&self) -> Result<Pipeline> {
        let settings = self.variables.settings();
        let remote = settings.installation.in_cluster(REMOTE);
        let records = self.mesh.objects.iter().filter_map(|object| {
            let (group, _) = object["apiVersion"].as_str()?.split_once('/').unwrap_or_default();
            let kind = match Kind::find(group, object["kind"].as_str()?)? {
                Kind::MeshConfig if object["metadata"]["name"] != "istio" => Kind::ConfigMap,
                kind => kind,
            };
            let read =
                |installation| Update::Changed(Record::from_value(installation, kind, object));
            if is_remote(object) {
                read(&remote).of_remote()
            } else {
                Some(read(&settings.installation))
            }
        });
        let mut proxies = Vec::new();
        for (proxy, number) in self.mesh.proxies.iter().zip(0..) {
            proxies.push((number, Some(Arc::new(node::claims(&json::parse(proxy)?)?))));
        }
        let mut pipeline = Pipeline::new(&settings);
        pipeline.apply_with_proxies(records, proxies);
        let fault = pipeline.graph.diagnostics().find(|it| it.message.contains("internal fault"));
        ensure!(fault.is_none(), "{}: {fault:?}", self.name);
        Ok(pipeline)
    }

    /// `mizzen render -f objects.json --remote far=remote.json --node 0.node.json` gives Mizzen's side of a saved case.
    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let write = |name: &str, value: Value| fs::write(folder.join(name), value.to_string());
        write("variables.json", json!(self.variables))?;
        let (remote, local): (Vec<_>, _) = self.mesh.objects.iter().partition(|it| is_remote(it));
        for (name, items) in [("objects.json", local), ("remote.json", remote)] {
            write(name, json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
        for (position, proxy) in self.mesh.proxies.iter().enumerate() {
            write(&format!("{position}.node.json"), proxy.clone())?;
        }
        Ok(())
    }

    pub(super) fn load(folder: &Path) -> Result<Self> {
        let read = |name: &str| fs::read_to_string(folder.join(name));
        let mut objects = Vec::new();
        for name in ["objects.json", "remote.json"] {
            let mut list: Value = serde_json::from_str(&read(name)?)?;
            objects.extend(serde_json::from_value::<Vec<Value>>(list["items"].take())?);
        }
        let nodes = (0..).map_while(|position| read(&format!("{position}.node.json")).ok());
        Ok(Self {
            name: folder.file_name().context("a case has a name")?.display().to_string(),
            variables: serde_json::from_str(&read("variables.json")?)?,
            mesh: SidecarMesh {
                objects,
                proxies: nodes.map(|node| serde_json::from_str(&node)).collect::<Result<_, _>>()?,
            },
        })
    }
}

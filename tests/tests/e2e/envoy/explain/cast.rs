//! The hosts, proxies and applications that every mesh is played on.

use std::{future, net::Ipv4Addr, sync::Arc};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use mizzen_meshgen::node_of;
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Host, Network, Ztunnel, control_plane::MONITORING_PORT,
    controllers::Pod, wait,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    envoy::{
        issuer::Issuer,
        proxy::{Envoy, Protocol, had_nothing_rejected},
        secrets::Secrets,
    },
    support::{objects::service_entry, source::Source},
};

/// On the packets of a sidecar's application, which tells them from Envoy's.
pub(super) const APPLICATION_DSCP: u32 = 8;

pub(super) struct Service {
    pub(super) namespace: &'static str,
    pub(super) name: &'static str,
    pub(super) address: Ipv4Addr,
    /// Each with the port of its pods.
    pub(super) ports: &'static [(u16, u16)],
}

pub(super) const SERVICES: [Service; 4] = [
    service("shop", "web", 10, &[(80, 8080), (90, 9090)]),
    service("shop", "db", 11, &[(80, 8080), (90, 9090)]),
    service("shop", "legacy", 12, &[(80, 8080)]),
    service("edge", "gateway", 13, &[(80, 8080)]),
];

const fn service(
    namespace: &'static str,
    name: &'static str,
    last: u8,
    ports: &'static [(u16, u16)],
) -> Service {
    Service { namespace, name, address: Ipv4Addr::new(10, 96, 0, last), ports }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Sidecar,
    Ztunnel,
    Router,
    Waypoint,
    Bare,
}

pub(super) struct Actor {
    pub(super) pod: Pod,
    pub(super) object: Value,
    pub(super) host: Host,
    role: Role,
}

pub(super) struct Cast {
    pub(super) is_ambient: bool,
    pub(super) actors: Vec<Actor>,
    /// It is no pod.
    pub(super) outsider: Host,
    pub(super) issuer: Issuer,
    hang_up: Arc<Notify>,
    plane: ControlPlane,
    envoys: Vec<Envoy>,
    _ztunnels: Vec<Ztunnel>,
}

impl Cast {
    pub(super) async fn start(bed: &Bed, is_ambient: bool) -> Result<Self> {
        let mut network = Network::new(bed)?;
        let meshed = if is_ambient { Role::Ztunnel } else { Role::Sidecar };
        let roles = [
            ("front", "alice", meshed),
            ("shop", "bob", Role::Sidecar),
            ("shop", "web-v1", meshed),
            ("shop", "web-v2", meshed),
            ("shop", "db", Role::Sidecar),
            ("shop", "legacy", Role::Bare),
            ("edge", "gateway", Role::Router),
        ];
        let mut actors = Vec::new();
        for (namespace, name, role) in
            roles.into_iter().chain(is_ambient.then_some(("shop", "waypoint", Role::Waypoint)))
        {
            actors.push(Actor::new(namespace, name, role, network.add_host()?, is_ambient));
        }
        let outsider = network.add_host()?;
        let hang_up = Arc::default();
        let is_server = |it: &&Actor| !matches!(it.role, Role::Router | Role::Waypoint);
        for host in actors.iter().filter(is_server).map(|it| &it.host).chain([&outsider]) {
            serve(host, &hang_up)?;
        }
        for host in actors.iter().map(|it| &it.host).chain([&outsider]) {
            host.load_rules(&kube_proxy(&actors))?;
        }
        write(bed, u64::MAX, &Vec::from_iter(actors.iter().map(|it| it.object.clone())))?;

        let launch = Source::Files.launch(bed)?.env("PILOT_ENABLE_AMBIENT", is_ambient.to_string());
        let plane = launch.start(bed).await?;
        let root = Source::Files.root_certificate(bed).await?;
        let (mut envoys, mut ztunnels) = (Vec::new(), Vec::new());
        for actor @ Actor { pod, host, .. } in &actors {
            match actor.role {
                Role::Bare => {}
                Role::Ztunnel => {
                    let token = Source::Files.token(bed, pod).await?;
                    ztunnels.push(Ztunnel::start(bed, host, pod, &root, &token).await?);
                }
                _ => envoys.push(actor.spawn_envoy(bed, is_ambient).await?),
            }
        }
        for envoy in &mut envoys {
            envoy.until_configured().await?;
        }
        let issuer = Issuer::new("login")?;
        Ok(Self {
            is_ambient,
            actors,
            outsider,
            issuer,
            hang_up,
            plane,
            envoys,
            _ztunnels: ztunnels,
        })
    }

    /// The outsider's, if no pod has this name.
    pub(super) fn host(&self, name: &str) -> &Host {
        let actor = self.actors.iter().find(|actor| actor.pod.name == name);
        actor.map_or(&self.outsider, |actor| &actor.host)
    }

    /// ztunnel does not hold an open connection to a policy that newly selects its server, and a
    /// waypoint keeps its connections.
    pub(super) fn close_connections(&self) {
        self.hang_up.notify_waiters();
    }

    /// Waits until every proxy runs the mesh of `seed`, and keeps no connection under an older one.
    pub(super) async fn until_settled(&self, seed: u64) -> Result<()> {
        // The second Envoy is a sidecar in `shop`, which sees every host.
        let marker = format!("outbound|7||mesh-{seed}.test");
        self.envoys[1].until_listed("clusters", &marker, true).await?;
        let page = format!("http://127.0.0.1:{MONITORING_PORT}/debug/statusz");
        wait::until("the proxies to settle", async || {
            let all: Value = serde_json::from_str(&mizzen_testbed::http::get(&page).await?)?;
            ensure!(
                all["proxies"]
                    .as_array()
                    .is_some_and(|all| all.iter().all(|it| it["state"] == "inSync")),
                "{all}"
            );
            for envoy in &self.envoys {
                ensure!(envoy.count("(_draining%7C_warming%7Cwarming_clusters)").await? == 0);
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn rejected_nothing(&self) -> Result<()> {
        had_nothing_rejected(&self.plane)?;
        for envoy in &self.envoys {
            envoy.rejected_nothing().await?;
        }
        Ok(())
    }
}

/// In the place of all that was there. It adds a host by which the proxies show that they have it.
pub(super) fn write(bed: &Bed, seed: u64, objects: &[Value]) -> Result<()> {
    let spec = format!(
        "{{hosts: [mesh-{seed}.test], ports: [{{name: http, number: 7, protocol: HTTP}}]}}"
    );
    let items = [objects, &[service_entry("marker", &spec)?]].concat();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    bed.write("config/mesh.json", list.to_string()).map(drop)
}

impl Actor {
    fn new(namespace: &str, name: &str, role: Role, host: Host, is_ambient: bool) -> Self {
        let (app, version) = name.split_once('-').unwrap_or((name, "v1"));
        let pod =
            Pod { account: app.into(), ..Pod::new(namespace, name, host.address).on_node(name) };
        let mut object = pod.object();
        let mut labels = json!({"app": app, "version": version});
        let mut proxy = json!({"name": "istio-proxy", "image": "auto"});
        match role {
            Role::Sidecar if is_ambient => {
                labels["security.istio.io/tlsMode"] = "istio".into();
                labels["networking.istio.io/tunnel"] = "http".into();
                proxy["env"] = json!([{"name": "ISTIO_META_ENABLE_HBONE", "value": "true"}]);
            }
            Role::Sidecar => labels["security.istio.io/tlsMode"] = "istio".into(),
            Role::Router => proxy["args"] = json!(["proxy", "router"]),
            Role::Waypoint => {
                proxy["args"] = json!(["proxy", "waypoint"]);
                labels["gateway.networking.k8s.io/gateway-name"] = "waypoint".into();
                labels["gateway.istio.io/managed"] = "istio.io-mesh-controller".into();
            }
            Role::Ztunnel | Role::Bare => proxy = json!({"name": "app", "image": "app"}),
        }
        (object["metadata"]["labels"], object["spec"]["containers"]) = (labels, json!([proxy]));
        if role != Role::Ztunnel {
            object["metadata"]["annotations"] = json!({});
        }
        Self { pod, object, host, role }
    }

    async fn spawn_envoy(&self, bed: &Bed, is_ambient: bool) -> Result<Envoy> {
        let mut node = node_of(&self.object);
        let kind = self.object["spec"]["containers"][0]["args"][1].as_str().unwrap_or("sidecar");
        node["id"] = node["id"].as_str().map(|id| id.replacen("sidecar", kind, 1)).into();
        // It then follows the mesh's default, which changes with each mesh.
        node["metadata"].as_object_mut().and_then(|all| all.remove("PROXY_CONFIG"));
        if self.role == Role::Sidecar {
            node["metadata"]["ENABLE_HBONE"] = is_ambient.to_string().into();
            self.host.load_rules(&format!(
                "table ip capture {{
                    chain inbound {{
                        type nat hook prerouting priority -100;
                        ip saddr != {BED_ADDRESS} tcp dport != 15008 redirect to :15006
                    }}
                    chain outbound {{
                        type nat hook output priority -100;
                        ip dscp {APPLICATION_DSCP} meta l4proto tcp redirect to :15001
                    }}
                }}"
            ))?;
        }
        let secrets = Secrets::issued_to(bed, &Source::Files, &self.pod).await?;
        Envoy::spawn(bed, &self.host, node, Protocol::Delta, secrets)
    }
}

/// Answers with its address, and the host and path that it was asked for.
fn serve(host: &Host, hang_up: &Arc<Notify>) -> Result<()> {
    for port in [8080, 9090] {
        let (address, listener, hang_up) = (host.address, host.listen(port)?, hang_up.clone());
        let answer = service_fn(move |request: Request<Incoming>| {
            let host = request.headers().get("host").and_then(|it| it.to_str().ok());
            let body = format!("{address}:{port} {}{}", host.unwrap_or_default(), request.uri());
            future::ready(anyhow::Ok(Response::new(Full::new(Bytes::from(body)))))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let serving = http1::Builder::new().serve_connection(TokioIo::new(stream), answer);
                let hung_up = hang_up.clone().notified_owned();
                tokio::spawn(async {
                    tokio::select! { _ = serving => {}, () = hung_up => {} }
                });
            }
        });
    }
    Ok(())
}

/// For the connections to a Service that no proxy has captured.
fn kube_proxy(actors: &[Actor]) -> String {
    let mut rules = String::new();
    for Service { name, address, ports, .. } in SERVICES {
        let pods = Vec::from_iter(actors.iter().filter(|it| it.pod.account == name));
        for (port, target) in ports {
            for (position, actor) in pods.iter().enumerate() {
                let (left, pod) = (pods.len() - position, actor.host.address);
                let drawn = format!("numgen random mod {left} == 0");
                rules += &format!(
                    "ip daddr {address} tcp dport {port} {drawn} dnat to {pod}:{target}\n"
                );
            }
        }
    }
    format!(
        "table ip services {{ chain output {{ type nat hook output priority -90;\n{rules}}}\n}}"
    )
}

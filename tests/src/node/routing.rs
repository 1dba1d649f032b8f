//! kube-proxy's work: each ClusterIP is an address of the bed, relayed to a ready endpoint. So is the
//! address that a Service of type LoadBalancer is given.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use crate::{
    Host,
    bed::ip,
    cluster::{API_SERVER_ADDRESS, SERVICE_RANGE},
};

/// A load balancer's address ends as its Service's ClusterIP does.
const BALANCED: Ipv4Addr = Ipv4Addr::new(10, 97, 0, 0);

#[derive(Clone)]
pub(super) struct Router {
    client: Client,
    hosts: Arc<Mutex<HashMap<Ipv4Addr, Weak<Host>>>>,
}

/// Relays connections until it is dropped.
pub struct Tunnel(JoinHandle<()>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Target {
    namespace: String,
    service: String,
    port: Port,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Port {
    /// The Service's port of this name.
    Named(Option<String>),
    /// This port of the pod's own loopback interface.
    Loopback(u16),
}

impl Router {
    pub(super) fn new(client: Client) -> Result<Self> {
        ip(&format!("route add local {SERVICE_RANGE} dev lo"))?;
        ip(&format!("route add local {BALANCED}/16 dev lo"))?;
        Ok(Self { client, hosts: Arc::default() })
    }

    pub(super) fn add(&self, host: &Arc<Host>) {
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.insert(host.address, Arc::downgrade(host));
    }

    pub(super) async fn run(&self) -> Result<()> {
        let mut tunnels = HashMap::new();
        let events = watcher(Api::<Service>::all(self.client.clone()), Default::default());
        let mut changes = pin!(events.default_backoff());
        loop {
            changes.next().await.context("the watch of Services ended")??;
            let wanted = self.service_ports().await?;
            tunnels.retain(|key, _| wanted.contains(key));
            for (address, target) in wanted {
                if let Entry::Vacant(entry) = tunnels.entry((address, target.clone())) {
                    entry.insert(self.open(address, target).await?);
                }
            }
        }
    }

    pub(super) async fn port_forward(
        &self,
        namespace: &str,
        service: &str,
        port: u16,
    ) -> Result<Tunnel> {
        let target = Target {
            namespace: namespace.into(),
            service: service.into(),
            port: Port::Loopback(port),
        };
        self.open((Ipv4Addr::LOCALHOST, port).into(), target).await
    }

    async fn service_ports(&self) -> Result<Vec<(SocketAddr, Target)>> {
        let mut ports = Vec::new();
        for service in Api::<Service>::all(self.client.clone()).list(&Default::default()).await? {
            let (namespace, name) = (service.namespace().unwrap_or_default(), service.name_any());
            let spec = service.spec.unwrap_or_default();
            let Ok(address) = spec.cluster_ip.unwrap_or_default().parse::<Ipv4Addr>() else {
                continue;
            };
            let mut addresses = vec![address];
            if spec.type_.as_deref() == Some("LoadBalancer") {
                let balanced = Ipv4Addr::from_bits(BALANCED.to_bits() | address.to_bits() & 0xffff);
                addresses.push(balanced);
                if service.status.and_then(|it| it.load_balancer?.ingress).is_none() {
                    self.announce(&namespace, &name, balanced).await?;
                }
            }
            let declared = spec.ports.unwrap_or_default().into_iter();
            for port in declared.filter(|port| port.protocol.as_deref() == Some("TCP")) {
                let target = Target {
                    namespace: namespace.clone(),
                    service: name.clone(),
                    port: Port::Named(port.name),
                };
                let number = u16::try_from(port.port)?;
                ports.extend(addresses.iter().map(|&it| ((it, number).into(), target.clone())));
            }
        }
        Ok(ports)
    }

    async fn announce(&self, namespace: &str, service: &str, address: Ipv4Addr) -> Result<()> {
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}});
        let api = Api::<Service>::namespaced(self.client.clone(), namespace);
        match api.patch_status(service, &Default::default(), &Patch::Merge(status)).await {
            // It has gone, or is of another type, since it was listed.
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 422) => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn open(&self, address: SocketAddr, target: Target) -> Result<Tunnel> {
        // A tunnel that was just dropped gives its port back a moment later.
        let bind = async || Ok(TcpListener::bind(address).await?);
        let listener = crate::wait::until(&format!("{address} to be free"), bind).await?;
        let router = self.clone();
        Ok(Tunnel(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut caller, _)) = listener.accept().await {
                let (router, target) = (router.clone(), target.clone());
                connections.spawn(async move {
                    let mut callee = router.connect(&target).await?;
                    caller.set_nodelay(true)?;
                    callee.set_nodelay(true)?;
                    anyhow::Ok(copy_bidirectional(&mut caller, &mut callee).await?)
                });
            }
        })))
    }

    async fn connect(&self, target: &Target) -> Result<TcpStream> {
        if (target.namespace.as_str(), target.service.as_str()) == ("default", "kubernetes") {
            return Ok(TcpStream::connect(API_SERVER_ADDRESS).await?);
        }
        let owner = format!("kubernetes.io/service-name={}", target.service);
        let slices = Api::<EndpointSlice>::namespaced(self.client.clone(), &target.namespace)
            .list(&ListParams::default().labels(&owner))
            .await?;
        let found = slices.iter().find_map(|slice| Some((slice, ready_address(slice)?)));
        let (slice, address) = found.context("no endpoint is ready")?;
        match &target.port {
            Port::Named(name) => {
                let port = slice.ports.iter().flatten().find(|port| port.name == *name);
                let port = port.and_then(|port| port.port).context("no such port")?;
                Ok(TcpStream::connect((address, u16::try_from(port)?)).await?)
            }
            Port::Loopback(port) => {
                let host = self.host(address).context("the pod is gone")?;
                host.connect((Ipv4Addr::LOCALHOST, *port).into()).await
            }
        }
    }

    fn host(&self, address: Ipv4Addr) -> Option<Arc<Host>> {
        self.hosts.lock().unwrap_or_else(PoisonError::into_inner).get(&address)?.upgrade()
    }
}

fn ready_address(slice: &EndpointSlice) -> Option<Ipv4Addr> {
    slice.endpoints.iter().find_map(|endpoint| {
        endpoint.conditions.as_ref()?.ready.filter(|ready| *ready)?;
        endpoint.addresses.first()?.parse().ok()
    })
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}

//! Deciding who may open a stream, and as what.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use mizzen_identity::Caller;
use mizzen_mesh::proxies::{ProxyClaims, ProxyKind, RequestedNames};
use mizzen_translate::envoy::node;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_xds::{Debugger, Interest, Profile, Proxy, Register, Role};
use tonic::Status;

use super::debug::DebugPages;
use super::engine::Engine;
use super::remotes::Residence;
use super::secrets::SecretService;
use super::writers::Machines;

const ISTIOCTL_VERSION: &str = "65536.65536.65536";

pub(super) struct Admission {
    pub(super) engine: Engine,
    pub(super) serves_ztunnel: bool,
    pub(super) serves_waypoints: bool,
    /// Whether a remote cluster's ztunnels and waypoints would get that cluster's pods, and every
    /// policy that those name.
    pub(super) serves_remote_ambient: bool,
    pub(super) residence: Residence,
    pub(super) debug: Arc<DebugPages>,
    pub(super) secrets: Arc<SecretService>,
    /// Absent where nothing is written.
    pub(super) machines: Option<Machines>,
}

impl Admission {
    /// `caller` is absent on the plaintext port.
    pub(super) fn admit(
        &self,
        caller: Option<&Caller>,
        address: Option<SocketAddr>,
        node: &Node,
    ) -> Result<Proxy, Status> {
        let claims =
            node::claims(node).map_err(|error| Status::invalid_argument(error.to_string()))?;
        let claims = self.residence.settle(claims, caller);
        let account = Some(claims.service_account.as_str()).filter(|account| !account.is_empty());
        let verified = caller.and_then(|caller| caller.may_act_as(&claims.namespace, account));
        if caller.is_some() && verified.is_none() {
            let claim = format!("{}/{}", claims.namespace, account.unwrap_or("*"));
            return Err(Status::permission_denied(format!(
                "the credential is not that of {claim:?}"
            )));
        }
        if !claims.traits.version.is_supported() && claims.istio_version != ISTIOCTL_VERSION {
            tracing::warn!(
                proxy = claims.name.as_str(),
                version = claims.istio_version.as_str(),
                "only Istio 1.28 to 1.30 is supported"
            );
        }
        if matches!(claims.traits.kind, ProxyKind::Ztunnel | ProxyKind::Waypoint)
            && let Some(cluster) = self.residence.remote_of(caller)
        {
            let message = format!("ambient mode needs a control plane of its own in {cluster}");
            if !self.serves_remote_ambient {
                return Err(Status::failed_precondition(message));
            }
            let proxy = claims.name.as_str();
            tracing::warn!(proxy, "{message}: this proxy gets the local cluster's view");
        }
        let attend = self.machines.as_ref().and_then(|it| it.attend(verified, &claims, node));
        let name = claims.name.clone();
        let node = Some(claims.node.clone()).filter(|node| !node.is_empty());
        let profile = Profile {
            namespace: claims.namespace.clone(),
            is_verified: verified.is_some(),
            cluster: claims.traits.cluster.clone(),
            version: claims.istio_version.clone(),
            kind: match claims.traits.kind {
                ProxyKind::Sidecar => "sidecar",
                ProxyKind::Router => "router",
                ProxyKind::Waypoint => "waypoint",
                ProxyKind::Ztunnel => "ztunnel",
            },
            address,
        };
        let debugger = caller.map(|_| self.debug.clone() as Arc<dyn Debugger>);
        let claims = Arc::new(claims);
        let is_envoy = claims.traits.kind != ProxyKind::Ztunnel && !claims.traits.is_grpc;
        let extensions =
            is_envoy.then(|| self.secrets.extension_opener(claims.clone(), verified.is_some()));
        let secrets = verified.filter(|_| is_envoy).map(|identity| {
            let cluster = self.residence.remote_of(caller);
            self.secrets.opener(claims.clone(), identity.account().clone(), cluster)
        });
        let role = match claims.traits.kind {
            ProxyKind::Ztunnel if self.serves_ztunnel => Role::Ztunnel,
            ProxyKind::Ztunnel => {
                return Err(Status::failed_precondition(
                    "ztunnel needs PILOT_ENABLE_AMBIENT=true on the control plane",
                ));
            }
            _ if claims.traits.is_grpc => Role::Grpc(self.register(claims)),
            ProxyKind::Sidecar => Role::Envoy(self.register(claims)),
            ProxyKind::Waypoint if !self.serves_waypoints => {
                return Err(Status::failed_precondition(
                    "a waypoint needs PILOT_ENABLE_AMBIENT=true on the control plane",
                ));
            }
            ProxyKind::Router | ProxyKind::Waypoint => Role::Gateway(self.register(claims)),
        };
        Ok(Proxy { name, node, role, profile, debugger, secrets, extensions, attend })
    }

    fn register(&self, mut claims: Arc<ProxyClaims>) -> Register {
        let engine = self.engine.clone();
        Box::new(move |Interest { listeners, routes, clusters }| {
            let requested = RequestedNames { listeners, routes, clusters };
            if claims.requested != requested {
                Arc::make_mut(&mut claims).requested = requested;
            }
            engine.connect(claims.clone()).boxed()
        })
    }
}

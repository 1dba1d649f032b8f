//! Who may see what. Every debug answer, over HTTP or xDS, is decided here.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use http::request::Parts;
use http::uri::Authority;
use http::{StatusCode, header};
use mizzen_api::Installation;
use mizzen_collections::Text;
use mizzen_identity::Authenticator;
use tonic::{Code, Status};

use super::Refusal;
use crate::environment;
use crate::serve::engine::Engine;

/// They show only what the proxy itself is sent.
const TENANT_PAGES: [&str; 3] = ["config_dump", "edsz", "ndsz"];

pub(in crate::serve) enum Viewer {
    Operator,
    /// Sees only the proxies of this namespace.
    Tenant(Text),
}

impl Viewer {
    pub(super) fn may_open(&self, page: &str) -> Result<(), Refusal> {
        let may = matches!(self, Self::Operator) || TENANT_PAGES.contains(&page);
        may.then_some(()).ok_or(Refusal::FORBIDDEN)
    }

    pub(super) fn sees(&self, namespace: &Text) -> bool {
        match self {
            Self::Operator => true,
            Self::Tenant(own) => own == namespace,
        }
    }
}

pub(in crate::serve) struct Access {
    /// Beside the root namespace, which mesh config may change.
    operator_namespaces: Vec<String>,
    engine: Engine,
}

impl Access {
    pub(super) fn new(installation: &Installation, engine: Engine) -> Self {
        let mut operator_namespaces = environment::list("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES");
        operator_namespaces.push(installation.namespace.to_string());
        Self { operator_namespaces, engine }
    }

    /// For a caller whose `namespace` has been verified.
    pub(super) async fn viewer(&self, namespace: &Text) -> Result<Viewer, Refusal> {
        if self.operator_namespaces.iter().any(|name| name == namespace.as_str()) {
            return Ok(Viewer::Operator);
        }
        let root =
            self.engine.query(|it| it.graph.view().one(it.mesh.config.root_namespace).clone());
        let is_root = root.await.ok_or(Refusal::NOT_READY)? == *namespace;
        Ok(if is_root { Viewer::Operator } else { Viewer::Tenant(namespace.clone()) })
    }

    pub(in crate::serve) async fn over_http(
        &self,
        request: &Parts,
        is_local: bool,
        authenticator: &Authenticator,
    ) -> Result<Viewer, Refusal> {
        if is_local {
            return Ok(Viewer::Operator);
        }
        let caller = authenticator.authenticate(&request.headers, None).await;
        let caller = caller.map_err(|error| match Status::from(error).code() {
            Code::Unavailable => Refusal::NOT_READY,
            _ => Refusal(
                StatusCode::UNAUTHORIZED,
                "a bearer token for the audience istio-ca is needed",
            ),
        })?;
        self.viewer(caller.identities.first().ok_or(Refusal::FORBIDDEN)?.namespace()).await
    }
}

/// Whether a request comes as one through a port-forward does, which Kubernetes has authorized.
/// A sidecar passes others' requests on from 127.0.0.6, and a web page that has had its own name
/// resolve to loopback still sends that name.
pub(in crate::serve) fn is_local(request: &Parts, peer: Option<SocketAddr>) -> bool {
    let is_localhost =
        |address: IpAddr| address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
    let host = request.headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    let names_no_site = host.is_none_or(|host| {
        host.is_ok_and(|it| {
            it.host() == "localhost" || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    });
    peer.is_some_and(|peer| is_localhost(peer.ip().to_canonical())) && names_no_site
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_localhost_by_its_own_name_is_local() {
        for (peer, host, expected) in [
            ("127.0.0.1:1", "localhost:15014", true),
            ("[::1]:1", "[::1]:15014", true),
            ("[::ffff:127.0.0.1]:1", "127.0.0.1:15014", true),
            ("127.0.0.6:1", "localhost:15014", false),
            ("10.0.0.1:1", "localhost:15014", false),
            ("127.0.0.1:1", "site.example:15014", false),
        ] {
            let request = http::Request::builder().header("host", host).body(()).unwrap();
            let is_local = super::is_local(&request.into_parts().0, peer.parse().ok());
            assert_eq!(is_local, expected, "{peer} {host}");
        }
    }
}

//! The TLS that a cluster starts and a filter chain ends.

use std::rc::Rc;

use mizzen_wire::envoy::config::core::v3::{TransportSocket, transport_socket};
use mizzen_wire::envoy::extensions::transport_sockets::internal_upstream::v3::InternalUpstreamTransport;
use mizzen_wire::envoy::extensions::transport_sockets::proxy_protocol::v3::ProxyProtocolUpstreamTransport;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::common_tls_context::ValidationContextType;
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CommonTlsContext, DownstreamTlsContext, UpstreamTlsContext,
};
use prost::{Message, Name};

use super::clusters::{Upstream, noted};
use super::decoded::unpack;
use super::{Envoy, matchers};
use crate::condition::Pattern;
use crate::flow::{Ending, Flow, Layer, Step, Tls};

const TLS: &str = "tls";

#[derive(Default)]
pub(super) struct Socket {
    tls: Option<Tls>,
    is_mesh: bool,
    sends_proxy_protocol: bool,
}

pub(super) fn config_of<M: Message + Name + Default>(socket: &TransportSocket) -> Option<M> {
    let transport_socket::ConfigType::TypedConfig(config) = socket.config_type.as_ref()?;
    unpack(config)
}

impl Socket {
    pub(super) fn new(socket: Option<&TransportSocket>) -> Self {
        let Some(socket) = socket else { return Self::default() };
        if let Some(wrapper) = config_of::<InternalUpstreamTransport>(socket) {
            return Self::new(wrapper.transport_socket.as_ref());
        }
        if let Some(wrapper) = config_of::<ProxyProtocolUpstreamTransport>(socket) {
            return Self {
                sends_proxy_protocol: true,
                ..Self::new(wrapper.transport_socket.as_ref())
            };
        }
        let Some(context) = config_of::<UpstreamTlsContext>(socket) else { return Self::default() };
        let common = context.common_tls_context.unwrap_or_default();
        let (is_mesh, accepted) = (shows_own_identity(&common), accepted_names(&common));
        let tls = Tls {
            server_name: context.sni,
            protocols: common.alpn_protocols,
            accepted,
            ..Tls::default()
        };
        Self { tls: Some(tls), is_mesh, sends_proxy_protocol: false }
    }
}

fn shows_own_identity(context: &CommonTlsContext) -> bool {
    context.tls_certificate_sds_secret_configs.iter().any(|secret| secret.name == "default")
}

#[expect(deprecated, reason = "istiod sends the untyped matchers")]
fn accepted_names(context: &CommonTlsContext) -> Rc<[Pattern]> {
    let checks = match &context.validation_context_type {
        Some(ValidationContextType::ValidationContext(checks)) => Some(checks),
        Some(ValidationContextType::CombinedValidationContext(both)) => {
            both.default_validation_context.as_ref()
        }
        _ => None,
    };
    let names = checks.into_iter().flat_map(|checks| {
        let typed = checks.match_typed_subject_alt_names.iter().flat_map(|it| &it.matcher);
        checks.match_subject_alt_names.iter().chain(typed)
    });
    names.map(matchers::string).collect()
}

impl Envoy<'_> {
    /// `is_inner` says that a tunnel will go around it.
    pub(super) fn wrap(
        &self,
        upstream: &Upstream,
        socket: &Socket,
        is_inner: bool,
        flow: &mut Flow,
    ) {
        if socket.sends_proxy_protocol {
            flow.doubt(
                "the server does not expect the PROXY protocol".into(),
                flow.cause_of("cluster"),
                false,
            );
        }
        let Some(tls) = &socket.tls else {
            if !self.is_server && !is_inner {
                flow.note(TLS, || "none added".into());
            }
            return;
        };
        let mut tls = Tls { cause: flow.cause_of("cluster"), ..tls.clone() };
        tls.identity = socket.is_mesh.then(|| self.member.identity.clone());
        if noted(upstream.cluster.metadata.as_ref(), "istio", "alpn_override") != Some("false") {
            tls.protocols = flow.seen.protocols.take().unwrap_or(tls.protocols);
        }
        if let Some(message) =
            flow.message.as_ref().filter(|_| tls.server_name.is_empty() && !socket.is_mesh)
        {
            tls.server_name = message.host().into();
        }
        let is_tunnel = matches!(flow.layers.last(), Some(Layer::Connect(_)));
        flow.note(TLS, || tls.describe(is_tunnel));
        flow.layers.push(Layer::Tls(tls.into()));
    }

    pub(super) fn end_tls(&self, context: &DownstreamTlsContext, flow: &mut Flow) -> Step {
        let plain = CommonTlsContext::default();
        let common = context.common_tls_context.as_ref().unwrap_or(&plain);
        let needs_certificate = context.require_client_certificate.is_some_and(|it| it.value);
        let is_mesh = shows_own_identity(common);
        let client =
            flow.outer_tls().filter(|it| it.identity.is_some() || !(is_mesh && needs_certificate));
        let Some(client) = client.cloned() else {
            let strict =
                self.is_server.then(|| self.walk.without_mtls(self.member, flow)).flatten();
            return Err(strict.unwrap_or_else(|| match is_mesh {
                true => Ending::deny("that port takes only the mesh's mutual TLS"),
                false => Ending::fail("it comes in plaintext, where the proxy expects TLS"),
            }));
        };
        match (&client.identity, is_mesh) {
            (Some(identity), true) => {
                client.verify(&self.member.identity)?;
                if !(Tls { accepted: accepted_names(common), ..Tls::default() }).accepts(identity) {
                    return Err(Ending::deny(format!("that port does not accept {identity}")));
                }
            }
            (Some(_), false) => {
                let reason =
                    "it comes in the mesh's mutual TLS, and that port has another certificate";
                return Err(Ending::fail(reason).by(client.cause.clone()));
            }
            (None, _) => {
                flow.note(TLS, || format!("ended here, for {:?}", client.server_name));
                if needs_certificate {
                    flow.doubt(
                        "the client has no certificate that the proxy trusts".into(),
                        None,
                        true,
                    );
                }
            }
        }
        flow.layers.pop();
        (flow.seen.is_tls, flow.seen.identity) = (true, client.identity.clone());
        flow.seen.server_name.clone_from(&client.server_name);
        Ok(())
    }
}

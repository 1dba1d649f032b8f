//! The Secrets that a router may read because one of its gateways names them.

use mizzen_api::networking::{Server, ServerTlsMode};
use mizzen_collections::{Text, text};

use super::{GatewayServer, Owner};
use crate::secrets::ROOTS_SUFFIX;

const SCHEME: &str = "kubernetes-gateway://";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VerifiedReference {
    /// As Envoy asks for it.
    pub name: Text,
    /// The one that the router must run as. Empty for any.
    pub service_account: Text,
}

/// Every credential name in a server, as written.
pub(super) fn credentials(server: &Server) -> impl Iterator<Item = &Text> {
    let all = server
        .tls
        .iter()
        .flat_map(|tls| tls.credentials().iter().chain([&tls.ca_cert_credential_name]));
    all.filter(|name| !name.is_empty())
}

/// The namespace and the name of the Secret behind a credential that needs verifying.
pub(super) fn secret_of(credential: &str) -> Option<(&str, &str)> {
    let (namespace, name) = credential.strip_prefix(SCHEME)?.split_once('/')?;
    Some((namespace, name.strip_suffix(ROOTS_SUFFIX).unwrap_or(name)))
}

/// For a router in the namespace of `owner`.
pub(super) fn verified(own: &GatewayServer, owner: &Owner) -> Vec<VerifiedReference> {
    let Some(tls) = &own.server.tls else { return Vec::new() };
    let reads_roots = matches!(tls.mode, ServerTlsMode::Mutual | ServerTlsMode::OptionalMutual);
    let is_allowed = |name: &&Text| {
        secret_of(name).is_some_and(|(namespace, _)| {
            own.namespace == namespace || owner.granted.contains(name)
        })
    };
    let mut names = Vec::from_iter(credentials(&own.server).filter(is_allowed).cloned());
    if reads_roots {
        let allowed = tls.credentials().iter().filter(is_allowed);
        names.extend(allowed.map(|name| text!("{name}{ROOTS_SUFFIX}")));
    }
    let reference =
        |name| VerifiedReference { name, service_account: owner.service_account.clone() };
    names.into_iter().map(reference).collect()
}

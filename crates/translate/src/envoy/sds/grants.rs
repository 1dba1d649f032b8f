//! Which of the secrets that a stream asks for it may have.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use mizzen_api::mesh_config::KeyProvider;
use mizzen_api::{Diagnostic, Installation, Kind, ObjectKey};
use mizzen_collections::{Text, text};
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::secrets::ROOTS_SUFFIX;
use mizzen_mesh::{Context, Mesh};

use super::allowance::MOST_UNVETTED_ROOTS;
use super::{Content, Credential, key_provider};

/// What listeners and clusters name in place of a reference that has been reported as invalid.
const INVALID: &str = "invalid://";
const MOST_REPORTED: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct SecretRequest {
    pub proxy: ProxyId,
    /// With `service_account`, from the stream's verified credential and never from its node.
    pub namespace: Text,
    pub service_account: Text,
    /// The cluster that vouched for that credential, if it is not the local one.
    pub remote_cluster: Option<Text>,
    /// Whether that account may list the Secrets of its namespace. Absent until that is known.
    pub may_list_secrets: Option<bool>,
    pub names: Vec<Text>,
}

/// A name is in neither list while its access review is awaited.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Grants {
    pub(super) granted: Vec<Credential>,
    pub(super) refused: Vec<Text>,
    /// As `namespace/name`.
    pub(super) account: Text,
    /// Those of `granted` that are roots which any account may have, unless this one has shown a right.
    pub(super) unvetted: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    OwnSecret,
    GatewaySecret,
    ConfigMap,
}

struct Name<'a> {
    scheme: Scheme,
    /// Absent for the proxy's own.
    namespace: Option<&'a str>,
    object: &'a str,
}

/// Whether [`SecretRequest::may_list_secrets`] may decide on this name.
pub fn needs_access_review(name: &str) -> bool {
    Name::parse(name).is_some_and(|name| name.scheme == Scheme::OwnSecret && !name.is_of_roots())
}

pub(super) fn decide(
    context: &Context<'_>,
    installation: &Installation,
    mesh: &Mesh,
    request: &SecretRequest,
) -> Grants {
    let SecretRequest { proxy, namespace, service_account, may_list_secrets, names, .. } = request;
    let verified = LazyCell::new(|| {
        let served = context.get(mesh.gateways.served, proxy).into_iter();
        BTreeSet::from_iter(served.flat_map(|it| it.verified_for(namespace, service_account)))
    });
    let provider = LazyCell::new(|| key_provider::of(context, mesh, proxy));
    let account = text!("{namespace}/{service_account}");
    let (mut grants, mut reported) = (Grants { account, ..Grants::default() }, 0);
    for written in names {
        let refusal = match Name::parse(written) {
            None => "it names no Secret or ConfigMap",
            Some(name) => {
                let is_own = name.namespace.is_none_or(|named| *namespace == named);
                let is_unvetted =
                    name.scheme != Scheme::GatewaySecret && *may_list_secrets != Some(true);
                match name.scheme {
                    Scheme::GatewaySecret if !verified.contains(written) => {
                        "no Gateway of this proxy has a permitted reference to it"
                    }
                    Scheme::OwnSecret if !is_own => "it is in another namespace",
                    Scheme::OwnSecret if !name.is_of_roots() && *may_list_secrets != Some(true) => {
                        match may_list_secrets {
                            None => continue,
                            Some(_) => "the account may not list the Secrets of its namespace",
                        }
                    }
                    _ if is_unvetted && grants.unvetted.len() == MOST_UNVETTED_ROOTS => {
                        "the account has asked for too many sets of roots"
                    }
                    _ => {
                        let namespace =
                            name.namespace.map_or_else(|| namespace.clone(), Text::from);
                        let key = installation.key(namespace, name.object.into());
                        let remote = request.remote_cluster.as_ref();
                        let content = name.content(key, remote, || *provider);
                        grants.unvetted.extend(is_unvetted.then(|| written.clone()));
                        grants.granted.push(Credential { name: written.clone(), content });
                        continue;
                    }
                }
            }
        };
        grants.refused.push(written.clone());
        if !written.starts_with(INVALID) && reported < MOST_REPORTED {
            reported += 1;
            let shown = &written[..written.floor_char_boundary(600)];
            let message = format!("the secret {shown:?} is refused: {refusal}");
            context.report(warning(&grants.account, message));
        }
    }
    grants
}

pub(super) fn warning(account: &Text, message: String) -> Diagnostic {
    Diagnostic::warning(text!("service account {account}"), "", message)
}

impl<'a> Name<'a> {
    fn parse(written: &'a str) -> Option<Self> {
        let (scheme, path) = written.split_once("://")?;
        let scheme = match scheme {
            "kubernetes" => Scheme::OwnSecret,
            "kubernetes-gateway" => Scheme::GatewaySecret,
            "configmap" => Scheme::ConfigMap,
            _ => return None,
        };
        let (namespace, object) = match path.split_once('/') {
            Some((namespace, object)) => (Some(namespace), object),
            None if scheme == Scheme::OwnSecret => (None, path),
            None => return None,
        };
        let is_plain = |part: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
            (1..=253 + ROOTS_SUFFIX.len()).contains(&part.len()) && part.bytes().all(is_allowed)
        };
        (is_plain(object) && namespace.is_none_or(is_plain)).then_some(Self {
            scheme,
            namespace,
            object,
        })
    }

    fn is_of_roots(&self) -> bool {
        self.scheme == Scheme::ConfigMap || self.object.ends_with(ROOTS_SUFFIX)
    }

    /// As with istiod, a proxy's own Secrets are looked for in its cluster and then in the local one.
    /// What a Gateway refers to is beside that Gateway.
    fn content(
        &self,
        local: ObjectKey,
        remote: Option<&Text>,
        provider: impl FnOnce() -> Option<KeyProvider>,
    ) -> Content {
        let plain = Text::from(self.object.strip_suffix(ROOTS_SUFFIX).unwrap_or(self.object));
        let remote = remote.filter(|_| self.scheme == Scheme::OwnSecret);
        let remote = remote.map(|cluster| ObjectKey { cluster: cluster.clone(), ..local.clone() });
        let keys = remote.iter().chain([&local]);
        let secret = |key: &ObjectKey| key.of_kind(Kind::Secret);
        match self.scheme {
            Scheme::ConfigMap => {
                Content::Roots(vec![local.sibling(&plain).of_kind(Kind::ConfigMap)])
            }
            _ if self.is_of_roots() => Content::Roots(
                keys.flat_map(|key| [secret(key), secret(&key.sibling(&plain))]).collect(),
            ),
            _ => Content::KeyPair(keys.map(secret).collect(), provider()),
        }
    }
}

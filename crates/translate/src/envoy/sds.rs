//! The certificates that proxies ask for by name, from Secrets and ConfigMaps.
//!
//! A name becomes a [`Credential`] only by being granted to a stream. Everything that is read, encoded
//! or shared is keyed by that.

mod allowance;
mod grants;
mod key_provider;

use std::sync::Arc;

use mizzen_api::mesh_config::KeyProvider;
use mizzen_api::secret::{Entry, Flaw, KeyPair, Roots};
use mizzen_api::{Diagnostic, ObjectRef};
use mizzen_collections::{Collection, Input, Text};
use mizzen_mesh::secrets::{self, Secrets};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::envoy::config::core::v3::{DataSource, data_source};
use mizzen_wire::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, Secret, TlsCertificate, secret,
};
use mizzen_wire::{ProxySecrets, Resource};

pub use self::grants::{SecretRequest, needs_access_review};
use super::ecds::Ecds;

/// Names a stream that asks for secrets. Whoever serves it chooses the number.
pub type RequestId = u64;

#[derive(Clone, Copy)]
pub struct Sds {
    pub requests: Input<RequestId, Arc<SecretRequest>>,
    pub answers: Collection<RequestId, Arc<ProxySecrets>>,
    /// What the source is to read by name: all that has been granted, and that the mesh refers to.
    pub wanted: Collection<ObjectRef, ()>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Credential {
    /// As the proxy asked for it.
    name: Text,
    content: Content,
}

/// From the first of its holders that exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Content {
    KeyPair(Vec<ObjectRef>, Option<KeyProvider>),
    Roots(Vec<ObjectRef>),
}

impl Sds {
    pub fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh, ecds: Ecds) -> Self {
        let (requests, installation) =
            (builder.input("secret requests"), settings.installation.clone());
        let claims = builder.map(
            "secret claims",
            requests.collection(),
            move |context, _, request: &Arc<SecretRequest>| {
                Some(Arc::new(grants::decide(context, &installation, &mesh, request)))
            },
        );
        let grants = allowance::enforce(builder, claims);
        let credentials =
            builder.distinct("credentials", grants, |_, grants| grants.granted.clone());
        // Absent while it is pending, and empty if it cannot be served.
        let encoded =
            builder.map("encoded secrets", credentials, move |context, credential, ()| {
                credential.encode(context, mesh.secrets)
            });
        let answers = builder.map("secret answers", grants, move |context, _, grants| {
            let (mut granted, mut withheld) = (Vec::new(), grants.refused.clone());
            for credential in &grants.granted {
                match context.get(encoded, credential) {
                    Some(Some(secret)) => granted.push(secret.clone()),
                    Some(None) => withheld.push(credential.name.clone()),
                    None => {}
                }
            }
            withheld.sort();
            Some(Arc::new(ProxySecrets { granted: granted.into_iter().collect(), withheld }))
        });
        let holders = builder.distinct("credential holders", credentials, |credential, ()| {
            let (Content::KeyPair(holders, _) | Content::Roots(holders)) = &credential.content;
            holders.clone()
        });
        let wanted = secrets::wanted(builder, [holders, mesh.wanted_secrets, ecds.wanted]);
        let wanted = builder.map("secrets to read", wanted, move |context, object, ()| {
            mesh.secrets.is_read_by_name(context, &object.key).then_some(())
        });
        Self { requests, answers, wanted }
    }
}

impl Credential {
    fn encode(&self, context: &Context<'_>, secrets: Secrets) -> Option<Option<Resource>> {
        let (holder, content) = match &self.content {
            Content::KeyPair(holders, provider) => {
                let (holder, pair) = first_of(holders, |it| secrets.key_pair_in(context, &it.key))?;
                let warn = |message: &str| {
                    context.report(Diagnostic::warning(holder.clone(), "", message));
                };
                let content = pair.and_then(|pair| certificate(pair, *provider, warn));
                (holder, content)
            }
            Content::Roots(holders) => {
                let (holder, roots) = first_of(holders, |it| secrets.roots_in(context, it))?;
                (holder, roots.map(validation))
            }
        };
        let report = |flaw: &Flaw| {
            let message = format!("{}, so proxies are not sent {:?}", flaw.message(), self.name);
            context.report(Diagnostic::warning(holder, "", message));
        };
        let secret = |content| Secret { name: (&self.name).into(), r#type: Some(content) };
        let content = content.inspect_err(report).ok();
        Some(content.map(|content| Resource::encode(self.name.clone(), &secret(content))))
    }
}

/// The first holder that exists, or else the last. Absent while one before that is pending.
fn first_of<T>(
    holders: &[ObjectRef],
    read: impl Fn(&ObjectRef) -> Option<Result<T, Flaw>>,
) -> Option<(ObjectRef, Result<T, Flaw>)> {
    let mut found = None;
    for holder in holders {
        found = Some((holder.clone(), read(holder)?));
        if !matches!(found, Some((_, Err(Flaw::Missing)))) {
            break;
        }
    }
    found
}

fn certificate(
    pair: &KeyPair,
    provider: Option<KeyProvider>,
    warn: impl Fn(&str),
) -> Result<secret::Type, Flaw> {
    if pair.is_too_short {
        return Err(Flaw::Malformed("Envoy takes no RSA key of fewer than 2048 bits"));
    }
    let mut certificate = TlsCertificate {
        certificate_chain: Some(inline(&pair.chain)),
        private_key_provider: provider.and_then(|it| key_provider::holding(it, inline(&pair.key))),
        ..Default::default()
    };
    if certificate.private_key_provider.is_none() {
        certificate.private_key = Some(inline(&pair.key));
        certificate.ocsp_staple = pair.ocsp_staple.as_ref().map(inline);
        if provider.is_some() {
            warn(
                "a privateKeyProvider needs a pollDelay of 1 to 999 ms, and is not given this key",
            );
        }
    } else if pair.ocsp_staple.is_some() {
        warn("as with istiod, a proxy with a privateKeyProvider is not sent its OCSP staple");
    }
    Ok(secret::Type::TlsCertificate(certificate))
}

fn validation(roots: &Roots) -> secret::Type {
    secret::Type::ValidationContext(CertificateValidationContext {
        trusted_ca: Some(inline(&roots.bundle)),
        crl: roots.revocations.as_ref().map(inline),
        ..Default::default()
    })
}

fn inline(entry: &Entry) -> DataSource {
    let specifier = data_source::Specifier::InlineBytes(entry.expose().to_vec().into());
    DataSource { specifier: Some(specifier), ..Default::default() }
}

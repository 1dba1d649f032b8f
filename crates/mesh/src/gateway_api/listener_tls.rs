//! The TLS of a listener, with the certificates that it is allowed and that are usable.

use mizzen_api::gateway::{CertificateRef, Listener, ListenerTls, TlsMode};
use mizzen_api::networking::{ServerTls, ServerTlsMode, is_cipher_suite};
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Labels, Text, text};

use super::Converter;
use super::listeners::Holder;
use super::verdicts::{Fault, without_effect};
use crate::Context;
use crate::secrets::{ROOTS_SUFFIX, Verdict};

const CIPHER_SUITES: &str = "gateway.istio.io/tls-cipher-suites";
const TERMINATE_MODE: &str = "gateway.istio.io/tls-terminate-mode";

/// The Secrets and ConfigMaps that some listeners have asked about.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Certificates {
    pub(super) wanted: Vec<ObjectRef>,
    /// Whether one is still being fetched, so that no status can be given yet.
    pub(super) are_pending: bool,
}

#[derive(Default)]
pub(super) struct Secured {
    pub(super) tls: Option<ServerTls>,
    /// Its credentials in other namespaces.
    pub(super) granted: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    KeyPair,
    Roots,
}

struct Resolver<'a, 'b> {
    converter: &'a Converter,
    context: &'a Context<'b>,
    holder: &'a Holder<'a>,
    certificates: &'a mut Certificates,
    granted: Vec<Text>,
}

impl Converter {
    pub(super) fn server_tls(
        &self,
        context: &Context<'_>,
        holder: &Holder<'_>,
        listener: &Listener,
        certificates: &mut Certificates,
    ) -> Result<Secured, Fault> {
        let Some(written) = &listener.tls else { return Ok(Secured::default()) };
        let mut resolver =
            Resolver { converter: self, context, holder, certificates, granted: Vec::new() };
        let only = |mode| ServerTls { mode, ..ServerTls::default() };
        let with_suites = |tls| ServerTls { cipher_suites: cipher_suites(&written.options), ..tls };
        let tls = match (written.mode, written.options.get(TERMINATE_MODE).map(Text::as_str)) {
            (TlsMode::Passthrough, _) => {
                with_suites(only(passthrough_mode(&holder.metadata.labels, listener)))
            }
            _ if written.has_old_validation => {
                return Err(invalid(
                    "tls.frontendValidation is not supported; use spec.tls.frontend",
                ));
            }
            (_, Some("ISTIO_MUTUAL")) => only(ServerTlsMode::IstioMutual),
            (_, Some("ISTIO_SIMPLE")) => {
                ServerTls { credential_name: "builtin://".into(), ..only(ServerTlsMode::Simple) }
            }
            (_, mode) => with_suites(resolver.terminating(listener.port, written, mode)?),
        };
        Ok(Secured { tls: Some(tls), granted: resolver.granted })
    }
}

impl Resolver<'_, '_> {
    fn terminating(
        &mut self,
        port: u16,
        written: &ListenerTls,
        mode: Option<&str>,
    ) -> Result<ServerTls, Fault> {
        let mode = match mode {
            Some("MUTUAL") => ServerTlsMode::Mutual,
            Some("OPTIONAL_MUTUAL") => ServerTlsMode::OptionalMutual,
            _ => ServerTlsMode::Simple,
        };
        let mut tls = ServerTls { mode, ..ServerTls::default() };
        if written.certificate_refs.len() > 2 {
            return Err(invalid("it has more than two certificateRefs"));
        }
        let outcomes = Vec::from_iter(
            written.certificate_refs.iter().map(|it| self.credential(it, Use::KeyPair)),
        );
        let mut faults = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        match &Vec::from_iter(outcomes.iter().flatten().cloned())[..] {
            [] => return faults.next().cloned().map_or(Ok(tls), Err),
            [only] => tls.credential_name = only.clone(),
            both => tls.credential_names = both.to_vec(),
        }
        for fault in faults {
            self.context.report(fault.diagnostic(&self.holder.object, "spec.listeners"));
        }

        let validation = self.holder.gateway.spec.tls.client_validation(port);
        match &validation.ca_certificate_refs[..] {
            [] => return Ok(tls),
            [roots] => tls.ca_cert_credential_name = self.credential(roots, Use::Roots)?,
            _ => return Err(invalid("its clients are checked by more than one caCertificateRef")),
        }
        if validation.mode == "AllowInsecureFallback" && self.holder.object.kind == Kind::Gateway {
            let field = "spec.tls.frontend: validation.mode";
            self.context.report(without_effect(&self.holder.object, field));
        }
        if mode == ServerTlsMode::Simple {
            tls.mode = ServerTlsMode::Mutual;
        }
        Ok(tls)
    }

    /// The name by which a proxy asks for it. Nothing is looked up that is not allowed.
    fn credential(&mut self, reference: &CertificateRef, purpose: Use) -> Result<Text, Fault> {
        let (Converter { sources, grants, .. }, context) = (self.converter, self.context);
        let own = &self.holder.object;
        // The Gateway names the roots, so a ListenerSet must not be able to bring its own.
        let namespace = self.holder.gateway.metadata.namespace.clone();
        let of_gateway = ObjectKey { namespace, ..own.key.clone() }.of_kind(Kind::Gateway);
        let from = if purpose == Use::Roots { &of_gateway } else { own };
        let key = reference.key(&from.key);
        let (kind, scheme) = if reference.is("Secret") {
            (Kind::Secret, "kubernetes-gateway")
        } else if reference.is("ConfigMap") && purpose == Use::Roots {
            (Kind::ConfigMap, "configmap")
        } else {
            let CertificateRef { group, kind, .. } = reference;
            return Err(invalid(format!("a {kind} of the group {group:?} cannot hold {key}")));
        };
        let object = key.of_kind(kind);
        let allows = |key: &ObjectKey| {
            grants.allows(context, from.kind, &from.key.namespace, &reference.kind, key)
        };
        // istiod looks for a grant of roots under this name, so meshes may have such grants.
        let roots_key = key.sibling(&text!("{}{ROOTS_SUFFIX}", key.name));
        let is_allowed = allows(&key) || (purpose == Use::Roots && allows(&roots_key));
        if !is_allowed {
            let message = format!("no ReferenceGrant allows the use of {object}");
            return Err(Fault::new("RefNotPermitted", message));
        }
        let (verdict, name) = match purpose {
            Use::KeyPair => (sources.secrets.key_pair(context, &key), text!("{scheme}://{key}")),
            Use::Roots => {
                (sources.secrets.roots(context, &object), text!("{scheme}://{key}{ROOTS_SUFFIX}"))
            }
        };
        self.certificates.wanted.push(object.clone());
        self.certificates.are_pending |= verdict == Verdict::Pending;
        if let Some(problem) = verdict.problem() {
            return Err(invalid(format!("{object}: {problem}")));
        }
        self.granted.extend((key.namespace != own.key.namespace).then(|| name.clone()));
        Ok(name)
    }
}

fn invalid(message: impl Into<Text>) -> Fault {
    Fault::new("InvalidCertificateRef", message)
}

fn passthrough_mode(labels: &Labels, listener: &Listener) -> ServerTlsMode {
    match crate::networks::relays(labels, listener) {
        true => ServerTlsMode::AutoPassthrough,
        false => ServerTlsMode::Passthrough,
    }
}

fn cipher_suites(options: &Labels) -> Vec<Text> {
    let mut suites = Vec::<Text>::new();
    for suite in options.get(CIPHER_SUITES).iter().flat_map(|all| all.split(',')).map(str::trim) {
        if !suite.is_empty() && is_cipher_suite(suite) && !suites.iter().any(|it| it == suite) {
            suites.push(suite.into());
        }
    }
    suites
}

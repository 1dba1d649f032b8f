//! How a BackendTLSPolicy has clients check the backend's certificate.

use mizzen_api::gateway::{AltName, BackendValidation};
use mizzen_api::networking::{ClientTls, ClientTlsMode};
use mizzen_api::{Diagnostic, Kind, ObjectRef, Proxies};
use mizzen_collections::text;

use super::Converter;
use super::verdicts::{Fault, without_effect};
use crate::Context;
use crate::secrets::Verdict;

#[derive(Default)]
pub(super) struct Trust {
    pub(super) tls: ClientTls,
    /// The ConfigMap that was asked about.
    pub(super) roots: Option<ObjectRef>,
    pub(super) is_pending: bool,
    pub(super) refusal: Option<Fault>,
    pub(super) unresolved: Option<Fault>,
}

impl Converter {
    pub(super) fn trust(
        &self,
        context: &Context<'_>,
        policy: &ObjectRef,
        validation: &BackendValidation,
    ) -> Trust {
        let names = validation.subject_alt_names.iter();
        let names = names.map(|(AltName::Hostname { hostname: it } | AltName::Uri { uri: it })| it);
        let tls = ClientTls {
            mode: ClientTlsMode::Simple,
            sni: validation.hostname.clone(),
            subject_alt_names: names.cloned().collect(),
            ..ClientTls::default()
        };
        let mut trust = Trust { tls, ..Trust::default() };
        if let Some(name) = &validation.well_known_roots {
            if *name != "System" {
                // istiod trusts the system's roots in their place.
                let fault = Fault::new("Invalid", format!("no roots are known as {name:?}"));
                trust.refuse(context, policy, "spec.validation.wellKnownCACertificates", fault);
            }
            return trust;
        }
        let [reference, others @ ..] = &validation.ca_certificate_refs[..] else { return trust };
        if !others.is_empty() {
            context.report(without_effect(policy, "spec.validation.caCertificateRefs[1]"));
        }
        let roots = policy.key.sibling(&reference.name).of_kind(Kind::ConfigMap);
        trust.tls.credential_name = text!("configmap://{}", roots.key);
        trust.unresolved = if reference.is("ConfigMap") {
            let verdict = self.sources.secrets.roots(context, trust.roots.insert(roots.clone()));
            trust.is_pending = verdict == Verdict::Pending;
            // As in istiod, only a proxy finds out whether they parse.
            let problem = verdict.problem().filter(|_| !matches!(verdict, Verdict::Malformed(_)));
            problem.map(|it| Fault::new("InvalidCACertificateRef", format!("{roots}: {it}")))
        } else {
            Some(Fault::new("InvalidKind", "roots can be taken only from a ConfigMap"))
        };
        if let Some(Fault { message, .. }) = trust.unresolved.clone() {
            // istiod's sidecars send plaintext.
            let fault = Fault::new("NoValidCACertificate", message);
            trust.refuse(context, policy, "spec.validation.caCertificateRefs[0]", fault);
        }
        trust
    }
}

impl Trust {
    fn refuse(&mut self, context: &Context<'_>, policy: &ObjectRef, field: &str, fault: Fault) {
        let message = format!("{}, so connections to the backend fail", fault.message);
        let departure = Diagnostic::departure(policy.clone(), field, message.as_str());
        context.report(departure.only_for(Proxies::Envoy));
        self.refusal = Some(Fault::new(fault.reason, message));
        self.tls.credential_name = "invalid://".into();
    }
}

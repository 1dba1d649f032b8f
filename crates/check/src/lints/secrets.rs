//! The Secrets that Istio's Gateways and DestinationRules name. The graph judges Gateway API's.

use std::collections::BTreeSet;

use mizzen_api::networking::ClientTlsMode;
use mizzen_api::{Kind, ObjectKey, ObjectRef, Severity};
use mizzen_collections::{Text, text};
use mizzen_mesh::secrets::{ROOTS_SUFFIX, Verdict};
use x509_parser::pem::Pem;

use super::Linter;
use super::destination_rules::tls_settings;
use crate::presence::Sort;
use crate::{Code, Name};

pub(crate) struct Credential {
    /// The first that exists counts. The last is the one that was named.
    pub(crate) holders: Vec<ObjectRef>,
    user: Name,
    field: String,
    is_for_roots: bool,
}

impl Linter<'_> {
    pub(super) fn secrets(&self) {
        let secrets = self.mesh.secrets;
        for Credential { holders, user, field, is_for_roots } in self.credentials() {
            let mut verdicts = holders.iter().map(|holder| match is_for_roots {
                true => (holder, secrets.roots(&self.view, holder)),
                false => (holder, secrets.key_pair(&self.view, &holder.key)),
            });
            let found = verdicts
                .clone()
                .find(|(_, it)| *it != Verdict::Missing)
                .or_else(|| verdicts.next_back());
            let Some((holder, verdict)) = found else { continue };
            let lapse = || self.lapse(holder).filter(|_| !is_for_roots);
            if let Some(problem) = verdict.problem().map(str::to_owned).or_else(lapse) {
                let message = format!("{holder} cannot be used: {problem}");
                let unusable = user.finding(Code::UnusableSecret, field, message);
                if verdict != Verdict::Missing {
                    self.report(unusable.like(&["IST0161"]));
                    continue;
                }
                // Certificates are often issued in the cluster, beside Secrets that are in files.
                let severity =
                    if self.check.presence.is_whole { Severity::Error } else { Severity::Warning };
                let missing = unusable.like(&["IST0101"]).at_most(severity);
                self.report_missing(missing, Sort::Secret, Some(&holder.key.namespace));
            }
        }
        for (holder, ()) in self.view.all(self.mesh.wanted_secrets) {
            let lapse = self.lapse(holder).filter(|_| holder.kind == Kind::Secret);
            self.findings.borrow_mut().extend(
                lapse.map(|it| Name::from(holder).finding(Code::UnusableSecret, "", it).like(&[])),
            );
        }
    }

    /// Says so if the certificate in a Secret is not valid now.
    fn lapse(&self, holder: &ObjectRef) -> Option<String> {
        let pair = self.mesh.secrets.key_pair_in(&self.view, &holder.key)?.ok()?;
        let mut blocks = Pem::iter_from_buffer(pair.chain.expose()).map_while(Result::ok);
        let leaf = blocks.find(|block| block.label.ends_with("CERTIFICATE"))?;
        let validity = leaf.parse_x509().ok()?.validity().clone();
        (!validity.is_valid()).then(|| {
            format!(
                "its certificate is valid only from {} to {}",
                validity.not_before, validity.not_after
            )
        })
    }

    pub(crate) fn credentials(&self) -> Vec<Credential> {
        let mut found = Vec::new();
        let mut add = |user: ObjectRef,
                       field: &str,
                       namespace: &Text,
                       name: &Text,
                       is_for_roots: bool| {
            let names = is_for_roots
                .then(|| text!("{name}{ROOTS_SUFFIX}"))
                .into_iter()
                .chain([name.clone()]);
            let holder = |name| {
                ObjectKey { namespace: namespace.clone(), ..user.key.sibling(&name) }
                    .of_kind(Kind::Secret)
            };
            // A name with a scheme is not that of a Secret in the proxy's namespace.
            if !name.contains("://") {
                let (holders, field) = (names.map(holder).collect(), field.to_owned());
                found.push(Credential { holders, user: Name::from(&user), field, is_for_roots });
            }
        };
        for (key, gateway) in self.view.all(self.objects.istio_gateways) {
            let routers = self.routers(key, &gateway.spec.selector);
            let namespaces = BTreeSet::from_iter(routers.map(|it| &it.name.namespace));
            for (position, server) in gateway.spec.servers.iter().enumerate() {
                let Some(tls) = &server.tls else { continue };
                let plural = if tls.credential_names.is_empty() { "" } else { "s" };
                let field = format!("spec.servers[{position}].tls.credentialName{plural}");
                for name in tls.credentials() {
                    namespaces.iter().for_each(|it| {
                        add(key.of_kind(Kind::IstioGateway), &field, it, name, false)
                    });
                }
            }
        }
        // A rule without a selector is for gateways too, whose namespaces may be any.
        let rules = self.view.all(self.objects.destination_rules).into_iter();
        for (key, rule) in rules.filter(|(_, rule)| rule.spec.workload_selector.is_some()) {
            for (field, tls) in
                tls_settings(&rule.spec).into_iter().filter(|(_, tls)| tls.reads_secret())
            {
                let (user, field) = (key.of_kind(Kind::DestinationRule), field + ".credentialName");
                add(
                    user,
                    &field,
                    &key.namespace,
                    &tls.credential_name,
                    tls.mode == ClientTlsMode::Simple,
                );
            }
        }
        found
    }
}

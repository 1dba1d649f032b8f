//! Which DestinationRule a client applies to a service.

mod pool;
mod rule;

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::networking::{DestinationRule, DestinationRuleSpec};
use mizzen_api::{Age, Diagnostic, Kind, ObjectKey, Proxies, host};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Shared, Text};

use self::pool::{Offer, Pool};
pub use self::rule::Rule;
use crate::{Builder, ByObject, Config, Context, Objects, Settings};

#[derive(Clone, Copy)]
pub struct DestinationRules {
    config: Config,
    /// By namespace: what its own clients look at first.
    local: Collection<Text, Arc<Pool>>,
    /// By namespace: what it offers to the clients of its services, or as the root to all.
    exported: Collection<Text, Arc<Pool>>,
    selectors: SelectorIndex<Text, (Text, Labels), ()>,
}

/// The rules as one client sees them.
#[derive(Clone, Copy)]
pub struct ClientRules<'a, 'b> {
    context: &'b Context<'a>,
    exported: Collection<Text, Arc<Pool>>,
    namespace: &'b Text,
    labels: Option<&'b Labels>,
    local: Option<&'a Arc<Pool>>,
    root: Option<&'a Arc<Pool>>,
}

impl DestinationRules {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
        generated: ByObject<DestinationRuleSpec>,
    ) -> Self {
        let domain_suffix = settings.domain_suffix.clone();
        let generated = builder.map("generated rule offers", generated, move |_, key, spec| {
            Some(offer(key, spec, Age::earliest(&key.namespace, &key.name), &domain_suffix))
        });
        let domain_suffix = settings.domain_suffix.clone();
        let offers = builder.map(
            "destination rule offers",
            objects.destination_rules,
            move |context, key, rule| {
                report_unsafe_tls(context, key, rule);
                Some(offer(key, &rule.spec, rule.metadata.age(), &domain_suffix))
            },
        );
        let offers = builder.join("all rule offers", [offers, generated], Contest::default());
        let is_private =
            move |context: &Context<'_>, namespace: &Text, offer: &Offer| match Vec::from_iter(
                &offer.export_to,
            )[..]
            {
                [] => context.one(config.default_destination_rule_export_to).contains(&".".into()),
                [only] => *only == "." || only == namespace,
                _ => false,
            };
        let by_namespace = builder
            .index("destination rules by namespace", offers, |key, _| [key.namespace.clone()]);
        let namespaces = builder
            .distinct("destination rule namespaces", offers, |key, _| [key.namespace.clone()]);
        let local =
            builder.map("local destination rules", namespaces, move |context, namespace, ()| {
                // What the root namespace exports is the last resort of its own clients too.
                let is_root = config.is_root(context, namespace);
                let all =
                    context.lookup(by_namespace, namespace).into_iter().map(|(_, offer)| offer);
                let own = all.filter(|offer| match is_root {
                    true => is_private(context, namespace, offer),
                    false => offer.is_exported_to(namespace) || offer.is_exported_to("."),
                });
                Some(Arc::new(Pool::merge(own, |diagnostic| context.report(diagnostic))))
            });
        let exported =
            builder.map("exported destination rules", namespaces, move |context, namespace, ()| {
                let all =
                    context.lookup(by_namespace, namespace).into_iter().map(|(_, offer)| offer);
                let public = all.filter(|offer| !is_private(context, namespace, offer));
                // Elsewhere the local pool has reported the same clashes.
                let is_root = config.is_root(context, namespace);
                Some(Arc::new(Pool::merge(public, |diagnostic| {
                    if is_root {
                        context.report(diagnostic);
                    }
                })))
            });
        let selectors = builder.distinct("destination rule selectors", offers, |key, offer| {
            offer.selector.clone().map(|selector| (key.namespace.clone(), selector))
        });
        let selectors = builder.selector_index(
            "destination rules by selector",
            selectors,
            |(namespace, selector), ()| Some((namespace.clone(), selector.clone().into())),
        );
        Self { config, local, exported, selectors }
    }

    /// The few of a client's labels that make a workload selector match it. They get the same rules
    /// as all its labels do, so they can stand for those in a key.
    pub fn relevant_labels(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        labels: &Labels,
    ) -> Labels {
        let matching = context.selecting(self.selectors, namespace, labels);
        matching.into_iter().flat_map(|((_, selector), ())| selector.pairs()).cloned().collect()
    }

    /// For the connections that a client of `namespace` makes.
    pub fn outbound<'a, 'b>(
        &self,
        context: &'b Context<'a>,
        namespace: &'b Text,
        labels: &'b Labels,
    ) -> ClientRules<'a, 'b> {
        ClientRules { labels: Some(labels), ..self.inbound(context, namespace) }
    }

    /// For the connections that a workload of `namespace` accepts, on which selectors have no say.
    pub fn inbound<'a, 'b>(
        &self,
        context: &'b Context<'a>,
        namespace: &'b Text,
    ) -> ClientRules<'a, 'b> {
        ClientRules {
            context,
            exported: self.exported,
            namespace,
            labels: None,
            local: context.get(self.local, namespace),
            root: context.get(self.exported, context.one(self.config.root_namespace)),
        }
    }
}

impl<'a> ClientRules<'a, '_> {
    /// The rule for a service. It comes from the first of the client's, the service's and the root
    /// namespace to have any for that host.
    pub fn rule(&self, host: &Text, service_namespace: &Text) -> Option<&'a Shared<Rule>> {
        let offers = |pool: Option<&'a Arc<Pool>>| pool.map_or(&[][..], |pool| pool.offers(host));
        let local = offers(self.local);
        if local.is_empty() {
            let exported =
                |pool| offers(pool).iter().rfind(|offer| offer.is_exported_to(self.namespace));
            let of_service = exported(self.context.get(self.exported, service_namespace));
            return of_service.or_else(|| exported(self.root)).map(|offer| &offer.rule);
        }
        let selects = |offer: &&Offer| {
            self.labels
                .zip(offer.selector.as_ref())
                .is_some_and(|(own, wanted)| own.includes(wanted))
        };
        let general = || local.iter().rfind(|offer| offer.selector.is_none());
        local.iter().find(selects).or_else(general).map(|offer| &offer.rule)
    }
}

fn offer(key: &ObjectKey, spec: &DestinationRuleSpec, age: Age, domain_suffix: &Text) -> Offer {
    let selector = spec.workload_selector.as_ref().map(|selector| selector.match_labels.clone());
    Offer {
        host: host::qualify(&spec.host, &key.namespace, domain_suffix),
        age,
        export_to: match selector {
            Some(_) => BTreeSet::from([".".into()]),
            None => spec.export_to.iter().cloned().collect(),
        },
        rule: Shared::new(Rule {
            source: key.clone(),
            selects_clients: selector.is_some(),
            traffic_policy: spec.traffic_policy.clone(),
            subsets: spec.subsets.clone(),
        }),
        selector,
    }
}

/// Names the TLS settings that cannot be carried out, and for which istiod falls back to plaintext.
fn report_unsafe_tls(context: &Context<'_>, key: &ObjectKey, object: &DestinationRule) {
    let spec = &object.spec;
    let of_subsets = spec.subsets.iter().enumerate().map(|(position, subset)| {
        (format!("spec.subsets[{position}].trafficPolicy"), &subset.traffic_policy)
    });
    for (path, policy) in of_subsets.chain([("spec.trafficPolicy".into(), &spec.traffic_policy)]) {
        let Some(policy) = policy else { continue };
        let of_ports = policy.port_level_settings.iter().enumerate().map(|(position, port)| {
            (format!("{path}.portLevelSettings[{position}].tls"), &port.tls)
        });
        for (field, tls) in of_ports.chain([(format!("{path}.tls"), &policy.tls)]) {
            let message = match tls {
                Some(tls) if tls.reads_secret() && spec.workload_selector.is_none() => {
                    "sidecars may use credentialName only under a workloadSelector, so their connections to this host fail"
                }
                Some(tls) if tls.lacks_client_certificate() => {
                    "MUTUAL needs clientCertificate and privateKey, or credentialName, so connections to this host fail"
                }
                _ => continue,
            };
            context.report(
                Diagnostic::departure(key.of_kind(Kind::DestinationRule), field, message)
                    .only_for(Proxies::Envoy),
            );
        }
    }
}

//! The policies that an Envoy enforces: authorization, and the checking of tokens.

mod access;
mod attributes;
mod authorizers;
mod rules;
mod tokens;

use std::time::Duration;

use mizzen_api::Age;
use mizzen_api::mesh_config::TlsConfig;
use mizzen_api::security::{Action, KeySource};
use mizzen_collections::{Collection, Labels, Shared, Singleton, Text};

pub use self::access::AccessPolicy;
pub use self::attributes::{Attribute, Caller, Target, path_template};
pub use self::authorizers::{Authorizer, AuthorizerProtocol};
pub use self::rules::{AccessRule, Clause, Side};
pub use self::tokens::{KeyFetcher, TokenKeys, TokenRule};
use crate::attachment::{Attached, Subject};
use crate::registry::Registry;
use crate::{Builder, Config, Context, Inputs, Objects, Settings};

/// All that a workload's security filters are made from. Workloads that the same policies match
/// have equal values, whatever their namespace and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadPolicies {
    pub access: Vec<Shared<AccessPolicy>>,
    /// By issuer.
    pub token_rules: Vec<Shared<TokenRule>>,
    /// The mesh's own, then its aliases. Empty when no policy would read them.
    pub trust_domains: Vec<Text>,
}

impl WorkloadPolicies {
    pub fn with(&self, action: Action) -> impl Iterator<Item = &AccessPolicy> {
        self.access.iter().map(|policy| &**policy).filter(move |policy| policy.action == action)
    }

    /// The hosts from which the proxy itself fetches keys.
    pub fn key_servers(&self) -> impl Iterator<Item = &Text> {
        self.token_rules.iter().filter_map(|rule| match &rule.keys {
            TokenKeys::Remote { host, .. } => Some(host),
            TokenKeys::Known(_) => None,
        })
    }
}

/// What mesh config says of the TLS that listeners terminate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MeshTls {
    /// Those whose certificates are accepted.
    pub trust_domains: Vec<Text>,
    /// `meshMTLS`.
    pub mutual: TlsConfig,
    /// `tlsDefaults`.
    pub defaults: TlsConfig,
}

#[derive(Clone, Copy)]
pub struct Policies {
    pub tls: Singleton<Shared<MeshTls>>,
    /// The key sets that must be fetched, each with how long an attempt may take.
    pub wanted_keys: Collection<KeySource, Duration>,
    root_namespace: Singleton<Text>,
    /// The mesh's own, and then its aliases.
    pub trust_domains: Singleton<Vec<Text>>,
    access: Attached<Shared<AccessPolicy>>,
    tokens: Attached<(Age, Vec<Shared<TokenRule>>)>,
}

impl Policies {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        inputs: Inputs,
        objects: Objects,
        config: Config,
        registry: Registry,
    ) -> Self {
        let trust_domains = builder.singleton("trust domains", move |context| {
            let own = vec![context.one(config.trust_domain).clone()];
            followed_by_new(own, context.one(config.trust_domain_aliases).as_slice())
        });
        let tls = builder.singleton("mesh TLS", move |context| {
            Shared::new(MeshTls {
                trust_domains: followed_by_new(
                    context.one(trust_domains).clone(),
                    context.one(config.foreign_trust_domains).as_slice(),
                ),
                mutual: context.one(config.mesh_mtls).clone().unwrap_or_default(),
                defaults: context.one(config.tls_defaults).clone().unwrap_or_default(),
            })
        });
        let access = access::declare(builder, settings, objects, config, registry);
        let (tokens, wanted_keys) =
            tokens::declare(builder, settings.key_fetcher, inputs, objects, registry);
        Self {
            tls,
            wanted_keys,
            root_namespace: config.root_namespace,
            trust_domains,
            access: Attached::declare(
                builder,
                settings,
                config,
                ["access policies by selector", "access policies by target"],
                access,
            ),
            tokens: Attached::declare(
                builder,
                settings,
                config,
                ["token rules by selector", "token rules by target"],
                tokens,
            ),
        }
    }

    pub fn of_workload(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        labels: &Labels,
    ) -> Shared<WorkloadPolicies> {
        self.of(context, Subject::workload(namespace, labels))
    }

    pub fn of(&self, context: &Context<'_>, subject: Subject<'_>) -> Shared<WorkloadPolicies> {
        self.found_in(context, &[subject.namespace], subject)
    }

    /// Those of a workload in the first of `namespaces`, as if it were in the other too.
    pub fn of_workload_in(
        &self,
        context: &Context<'_>,
        namespaces: &[&Text; 2],
        labels: &Labels,
    ) -> Shared<WorkloadPolicies> {
        self.found_in(context, namespaces, Subject::workload(namespaces[0], labels))
    }

    fn found_in(
        &self,
        context: &Context<'_>,
        namespaces: &[&Text],
        subject: Subject<'_>,
    ) -> Shared<WorkloadPolicies> {
        // A policy with no namespace was unreadable, and applies everywhere.
        let (wider, mut scopes) =
            ([context.one(self.root_namespace), &Text::default()], Vec::new());
        let of_service = subject.service.map(|service| &service.namespace);
        for scope in namespaces.iter().copied().chain(wider).chain(of_service) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        let (mut access, mut token_rules) = (Vec::new(), Vec::new());
        for scope in scopes {
            access.extend(self.access.to(context, subject, scope).into_iter().cloned());
            let mut attached = self.tokens.to(context, subject, scope);
            attached.sort_by_key(|(age, _)| age);
            token_rules.extend(attached.into_iter().flat_map(|(_, rules)| rules.clone()));
        }
        token_rules.sort_by(|left, right| left.rule.issuer.cmp(&right.rule.issuer));
        let trust_domains =
            if access.is_empty() { Vec::new() } else { context.one(self.trust_domains).clone() };
        Shared::new(WorkloadPolicies { access, token_rules, trust_domains })
    }
}

fn followed_by_new(mut domains: Vec<Text>, more: impl AsRef<[Text]>) -> Vec<Text> {
    for domain in more.as_ref() {
        if !domain.is_empty() && !domains.contains(domain) {
            domains.push(domain.clone());
        }
    }
    domains
}

//! The policies that a workload's own proxy enforces: authorization, and the checking of tokens.

mod access;
mod attributes;
mod authorizers;
mod rules;
mod tokens;

use std::time::Duration;

use mizzen_api::mesh_config::TlsConfig;
use mizzen_api::security::{Action, KeySource, PolicySelector};
use mizzen_api::{Age, ObjectKey};
use mizzen_collections::{Collection, Labels, SelectorIndex, Shared, Singleton, Text, Value};

pub use self::access::AccessPolicy;
pub use self::attributes::{Attribute, Caller, Target, path_template};
pub use self::authorizers::{Authorizer, AuthorizerProtocol};
pub use self::rules::{AccessRule, Clause, Side};
pub use self::tokens::{KeyFetcher, TokenKeys, TokenRule};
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

/// What a policy comes to, and the labels of the workloads that it is for.
#[derive(Clone, Debug, PartialEq)]
struct Selecting<T> {
    labels: Labels,
    policy: T,
}

type BySelector<T> = SelectorIndex<Text, ObjectKey, Selecting<T>>;

#[derive(Clone, Copy)]
pub struct Policies {
    pub tls: Singleton<Shared<MeshTls>>,
    /// The key sets that must be fetched, each with how long an attempt may take.
    pub wanted_keys: Collection<KeySource, Duration>,
    root_namespace: Singleton<Text>,
    trust_domains: Singleton<Vec<Text>>,
    access: BySelector<Shared<AccessPolicy>>,
    tokens: BySelector<(Age, Vec<Shared<TokenRule>>)>,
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
        let access = access::declare(builder, objects, config, registry);
        let (tokens, wanted_keys) =
            tokens::declare(builder, settings.key_fetcher, inputs, objects, registry);
        Self {
            tls,
            wanted_keys,
            root_namespace: config.root_namespace,
            trust_domains,
            access: by_selector(builder, "access policies by selector", access),
            tokens: by_selector(builder, "token rules by selector", tokens),
        }
    }

    pub fn of_workload(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        labels: &Labels,
    ) -> Shared<WorkloadPolicies> {
        self.of_workload_in(context, &[namespace], labels)
    }

    /// The same, as if the workload were in each of `namespaces`.
    pub fn of_workload_in(
        &self,
        context: &Context<'_>,
        namespaces: &[&Text],
        labels: &Labels,
    ) -> Shared<WorkloadPolicies> {
        // A policy with no namespace was unreadable, and applies everywhere.
        let (wider, mut scopes) =
            ([context.one(self.root_namespace), &Text::default()], Vec::new());
        for &scope in namespaces.iter().chain(&wider) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        let (mut access, mut token_rules) = (Vec::new(), Vec::new());
        for scope in scopes {
            let matching = context.selecting(self.access, scope, labels);
            access.extend(matching.into_iter().map(|(_, found)| found.policy.clone()));
            let mut matching = context.selecting(self.tokens, scope, labels);
            matching.sort_by_key(|&(_, Selecting { policy: (age, _), .. })| age);
            token_rules.extend(matching.into_iter().flat_map(|(_, found)| found.policy.1.clone()));
        }
        token_rules.sort_by(|left, right| left.rule.issuer.cmp(&right.rule.issuer));
        let trust_domains =
            if access.is_empty() { Vec::new() } else { context.one(self.trust_domains).clone() };
        Shared::new(WorkloadPolicies { access, token_rules, trust_domains })
    }
}

impl<T> Selecting<T> {
    fn new(key: &ObjectKey, selector: &Option<PolicySelector>, policy: T) -> Self {
        Self {
            labels: PolicySelector::effective(key, selector).cloned().unwrap_or_default(),
            policy,
        }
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

fn by_selector<T>(
    builder: &mut Builder,
    name: &'static str,
    policies: Collection<ObjectKey, Selecting<T>>,
) -> BySelector<T>
where
    Selecting<T>: Value,
{
    builder.selector_index(name, policies, |key, selecting| {
        Some((key.namespace.clone(), selecting.labels.clone().into()))
    })
}

//! RequestAuthentications, with the keys for each rule.

use std::time::Duration;

use mizzen_api::security::{JwtRule, KeySource, RequestAuthentication, rejecting_keys};
use mizzen_api::{Age, Diagnostic, Kind, ObjectKey, Proxies};
use mizzen_collections::{Collection, Contest, Shared, Text};

use crate::attachment::Attachment;
use crate::registry::Registry;
use crate::{Builder, Context, Inputs, Objects};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TokenRule {
    pub rule: JwtRule,
    pub keys: TokenKeys,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TokenKeys {
    Known(Text),
    /// The proxy fetches them from this service.
    Remote {
        host: Text,
        port: u16,
    },
}

/// Who fetches from a `jwksUri`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum KeyFetcher {
    #[default]
    ControlPlane,
    /// Proxies, where the host is a service of the mesh.
    Either,
    Proxies,
}

type TokenPolicy = (Attachment, (Age, Vec<Shared<TokenRule>>));

pub(super) fn declare(
    builder: &mut Builder,
    fetcher: KeyFetcher,
    inputs: Inputs,
    objects: Objects,
    registry: Registry,
) -> (Collection<ObjectKey, TokenPolicy>, Collection<KeySource, Duration>) {
    let remote = move |context: &Context<'_>, rule: &JwtRule| {
        let (host, port) = rule.key_server().filter(|_| fetcher != KeyFetcher::ControlPlane)?;
        (fetcher == KeyFetcher::Proxies || registry.provider_host(context, &host).is_some())
            .then_some(TokenKeys::Remote { host, port })
    };
    let written = objects.request_authentications;
    let longest =
        Contest::<_, Duration, _> { order: |left, right| right.cmp(left), ..Contest::default() };
    let wanted = builder.flat_map("wanted keys", written, longest, move |context, _, policy| {
        let fetched = policy.spec.jwt_rules.iter().filter(|rule| remote(context, rule).is_none());
        fetched.filter_map(|rule| Some((rule.key_source()?, rule.fetch_timeout()))).collect()
    });
    let policies = builder.map_with_fallback(
        "token rules",
        written,
        move |context, key, policy| {
            let rules = policy.spec.jwt_rules.iter().enumerate().map(|(position, rule)| {
                let report = |field: &str,
                              diagnostic: fn(_, String, String) -> Diagnostic,
                              message: &str| {
                    let name = key.of_kind(Kind::RequestAuthentication);
                    let field = format!("spec.jwtRules[{position}].{field}");
                    context
                        .report(diagnostic(name, field, message.into()).only_for(Proxies::Envoy));
                };
                let mut rule = rule.clone();
                rule.mend(|field, message| report(field, Diagnostic::departure, message));
                let keys = remote(context, &rule).unwrap_or_else(|| {
                    TokenKeys::Known(match rule.key_source() {
                        Some(source) => fetched_keys(context, inputs, &source, |message| {
                            report("jwksUri", Diagnostic::warning, message)
                        }),
                        None => rule.jwks.clone(),
                    })
                });
                Shared::new(TokenRule { rule, keys })
            });
            Some(attached(key, policy, rules.collect()))
        },
        |key, policy| {
            let rejecting =
                TokenRule { rule: JwtRule::default(), keys: TokenKeys::Known(rejecting_keys()) };
            let rules = vec![Shared::new(rejecting)];
            Some(attached(key, policy, rules))
        },
    );
    (policies, wanted)
}

fn attached(
    key: &ObjectKey,
    RequestAuthentication { metadata, spec }: &RequestAuthentication,
    rules: Vec<Shared<TokenRule>>,
) -> TokenPolicy {
    let attachment = Attachment::new(key, &spec.selector, spec.targets(), spec.is_stand_in);
    (attachment, (metadata.age(), rules))
}

fn fetched_keys(
    context: &Context<'_>,
    inputs: Inputs,
    source: &KeySource,
    warn: impl Fn(&str),
) -> Text {
    let fetched =
        context.get(inputs.fetched_keys.collection(), source).cloned().unwrap_or_default();
    if let Some(failure) = fetched.failure {
        let effect = match fetched.keys {
            Some(_) => "the last good ones stay in force",
            None => "every token of this rule is rejected",
        };
        warn(&format!("keys could not be fetched from {source}: {failure}; {effect}"));
    }
    fetched.keys.unwrap_or_else(rejecting_keys)
}

//! The rules of an AuthorizationPolicy, for a proxy that sees only connections.
//!
//! What ztunnel cannot evaluate always errs towards refusing: in a DENY rule it counts as matched,
//! and in an ALLOW rule as not matched.

use mizzen_api::address::parse_range;
use mizzen_api::security::{
    Action, AuthorizationPolicy, Condition, Operation, PolicySelector, Rule, Source, Wildcard,
};
use mizzen_api::{Concern, Diagnostic, ObjectRef, Proxies, Severity};
use mizzen_collections::Text;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::istio::security::string_match::MatchType;
use mizzen_wire::istio::security::{
    Address, Group, Match, Rules, ServiceAccountMatch, StringMatch,
};

use super::address::octets;
use super::authorization::string_match;
use crate::envoy::security::aliases;

/// Each with the position of the rule that it came from.
pub(super) fn groups(
    context: &Context<'_>,
    mesh: &Mesh,
    origin: &ObjectRef,
    policy: &AuthorizationPolicy,
) -> Vec<(usize, Group)> {
    // ztunnel is sent every policy, but one that is only for sidecars has nothing to mend.
    let report = |mut diagnostic: Diagnostic| {
        if !mesh.ambient_reach.includes(context, &origin.key, policy) {
            if !diagnostic.departs {
                return;
            }
            diagnostic.severity = Severity::Note;
        }
        context.report(diagnostic.only_for(Proxies::Ztunnel));
    };
    let selector = &policy.spec.selector;
    if selector.is_some() && PolicySelector::effective(&origin.key, selector).is_none() {
        let message =
            "an empty selector is taken as none, where istiod has ztunnel enforce nothing";
        report(Diagnostic::departure(origin.clone(), "spec.selector", message));
    }
    let mut groups = Vec::new();
    for (position, rule) in policy.spec.rules.iter().enumerate() {
        let denies = policy.spec.action == Action::Deny;
        let mut lowering = Lowering {
            denies,
            namespace: &origin.key.namespace,
            trust_domains: context.one(mesh.policies.trust_domains).as_slice(),
            impossible: false,
            departure: None,
        };
        let lowered = lowering.rule(rule);
        let field = || format!("spec.rules[{position}]");
        let needs_http = rule.request_fields(denies).next().is_some();
        if needs_http {
            let effect =
                if denies { "counts them as matched" } else { "allows nothing by this rule" };
            let message = format!(
                "ztunnel cannot evaluate HTTP fields and {effect}; a waypoint can enforce them"
            );
            report(
                Diagnostic::warning(origin.clone(), field(), message).about(Concern::Unenforceable),
            );
        }
        if denies || !needs_http {
            lowering.departure.inspect(|&message| {
                report(Diagnostic::departure(origin.clone(), field(), message))
            });
            groups.extend(lowered.into_iter().map(|group| (position, group)));
        }
    }
    groups
}

/// One source, operation or condition.
#[derive(Default)]
struct Alternative {
    fields: Match,
    /// Principals that must match as well as those in `fields`. One list cannot say that.
    also_principals: Vec<StringMatch>,
}

struct Lowering<'a> {
    denies: bool,
    namespace: &'a Text,
    trust_domains: &'a [Text],
    /// Whether the alternative being lowered can never hold.
    impossible: bool,
    departure: Option<&'static str>,
}

impl Lowering<'_> {
    fn rule(&mut self, rule: &Rule) -> Vec<Group> {
        let operations = self.clause(&rule.to, |this, to| this.operation(&to.operation));
        let sources = self.clause(&rule.from, |this, from| this.source(&from.source));
        let conditions = Vec::from_iter(
            rule.when.chunks(1).map(|condition| self.clause(condition, Self::condition)),
        );

        let any_of = |alternatives: &[Alternative]| {
            let matches =
                Vec::from_iter(alternatives.iter().map(|alternative| alternative.fields.clone()));
            (!matches.is_empty()).then_some(Rules { matches })
        };
        let group = |sources: &[Alternative], more: Option<Rules>| {
            let clauses =
                [&operations[..], sources].into_iter().chain(conditions.iter().map(Vec::as_slice));
            Group { rules: clauses.filter_map(any_of).chain(more).collect() }
        };
        // A source with two lists of principals needs a second clause, and so a group of its own.
        let (plain, twofold): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| source.also_principals.is_empty());
        let first = (!plain.is_empty() || twofold.is_empty()).then(|| group(&plain, None));
        let rest = twofold.chunks(1).map(|source| {
            let principals = source[0].also_principals.clone();
            group(source, Some(Rules { matches: vec![Match { principals, ..Match::default() }] }))
        });
        first.into_iter().chain(rest).collect()
    }

    /// Gives no alternatives for a clause that always holds.
    fn clause<T>(
        &mut self,
        written: &[T],
        lower: impl Fn(&mut Self, &T) -> Alternative,
    ) -> Vec<Alternative> {
        let alternatives = Vec::from_iter(written.iter().map(|item| {
            let alternative = lower(self, item);
            // To ztunnel a match with no fields never holds.
            if std::mem::take(&mut self.impossible) { Alternative::default() } else { alternative }
        }));
        if self.denies
            && alternatives.iter().any(|alternative| alternative.fields == Match::default())
        {
            self.departure = Some(
                "a part with no field that ztunnel can evaluate counts as matched, where istiod has it deny nothing",
            );
            return Vec::new();
        }
        alternatives
    }

    fn operation(&mut self, operation: &Operation) -> Alternative {
        let mut fields = Match::default();
        (fields.destination_ports, fields.not_destination_ports) =
            self.lists(&operation.ports, &operation.not_ports, port);
        Alternative { fields, ..Alternative::default() }
    }

    fn source(&mut self, source: &Source) -> Alternative {
        let mut fields = Match::default();
        (fields.source_ips, fields.not_source_ips) =
            self.lists(&source.ip_blocks, &source.not_ip_blocks, range);
        (fields.namespaces, fields.not_namespaces) =
            self.lists(&source.namespaces, &source.not_namespaces, pattern);
        (fields.principals, fields.not_principals) =
            self.principals(&source.principals, &source.not_principals);
        (fields.service_accounts, fields.not_service_accounts) =
            self.accounts(&source.service_accounts, &source.not_service_accounts);

        let (mut also_principals, outside) =
            self.lists(&source.trust_domains, &source.not_trust_domains, trust_domain);
        if !source.trust_domains.is_empty() || !source.not_trust_domains.is_empty() {
            self.departure =
                Some("its trust domains are enforced, where istiod leaves them out for ztunnel");
        }
        fields.not_principals.extend(outside);
        if fields.principals.is_empty() {
            fields.principals = std::mem::take(&mut also_principals);
        }
        Alternative { fields, also_principals }
    }

    fn condition(&mut self, condition: &Condition) -> Alternative {
        let Condition { key, values, not_values } = condition;
        let mut fields = Match::default();
        match key.as_str() {
            "source.ip" => {
                (fields.source_ips, fields.not_source_ips) = self.lists(values, not_values, range)
            }
            "source.namespace" => {
                (fields.namespaces, fields.not_namespaces) = self.lists(values, not_values, pattern)
            }
            "source.principal" => {
                (fields.principals, fields.not_principals) = self.principals(values, not_values)
            }
            "destination.ip" => {
                (fields.destination_ips, fields.not_destination_ips) =
                    self.lists(values, not_values, range)
            }
            "destination.port" => {
                (fields.destination_ports, fields.not_destination_ports) =
                    self.lists(values, not_values, port)
            }
            "source.serviceAccount" | "source.trustDomain" if self.denies => {
                if *key == "source.trustDomain" {
                    (fields.principals, fields.not_principals) =
                        self.lists(values, not_values, trust_domain);
                } else {
                    (fields.service_accounts, fields.not_service_accounts) =
                        self.accounts(values, not_values);
                }
                self.departure = Some(
                    "its condition on the source is enforced, where istiod has ztunnel deny nothing",
                );
            }
            _ => {}
        }
        Alternative { fields, ..Alternative::default() }
    }

    /// Those that are refused are refused under each of the mesh's trust domains, as by a sidecar.
    fn principals(
        &mut self,
        values: &[Text],
        not_values: &[Text],
    ) -> (Vec<StringMatch>, Vec<StringMatch>) {
        let written = if self.denies { values } else { not_values };
        let mut known = foldhash::HashSet::from_iter(written.iter().cloned());
        let aliased = written.iter().flat_map(|it| aliases::principals(it, self.trust_domains));
        let added = aliased.filter(|it| known.insert(it.clone()));
        let refused = Vec::from_iter(written.iter().cloned().chain(added));
        if refused.len() > written.len() {
            self.departure = Some(
                "its principals are refused under each of the mesh's trust domains, where istiod has ztunnel match only what is written",
            );
        }
        match self.denies {
            true => self.lists(&refused, not_values, pattern),
            false => self.lists(values, &refused, pattern),
        }
    }

    fn accounts(
        &mut self,
        values: &[Text],
        not_values: &[Text],
    ) -> (Vec<ServiceAccountMatch>, Vec<ServiceAccountMatch>) {
        let own = self.namespace;
        self.lists(values, not_values, |written| {
            let (namespace, name) = written.split_once('/').unwrap_or((own, written));
            Some(ServiceAccountMatch { namespace: namespace.into(), service_account: name.into() })
        })
    }

    /// Reads a list and its negation. A value that `read` refuses might have been meant for anything.
    fn lists<T>(
        &mut self,
        values: &[Text],
        not_values: &[Text],
        read: impl Fn(&str) -> Option<T>,
    ) -> (Vec<T>, Vec<T>) {
        let readable = |list: &[Text]| Vec::from_iter(list.iter().filter_map(|value| read(value)));
        let (mut included, excluded) = (readable(values), readable(not_values));
        if self.denies && included.len() < values.len() {
            included.clear();
            self.departure = Some(
                "a list with a value that cannot be read counts as matched, where istiod skips the value",
            );
        } else if !self.denies
            && (excluded.len() < not_values.len() || (included.is_empty() && !values.is_empty()))
        {
            self.impossible = true;
            self.departure = Some(
                "a part with a value that cannot be read allows nothing, where istiod skips the value",
            );
        }
        (included, excluded)
    }
}

fn port(written: &str) -> Option<u32> {
    written.parse::<u16>().ok().map(u32::from)
}

fn range(written: &str) -> Option<Address> {
    parse_range(written)
        .map(|range| Address { address: octets(range.addr()), length: range.prefix_len().into() })
}

fn pattern(written: &str) -> Option<StringMatch> {
    Some(string_match(match Wildcard::parse(written) {
        Wildcard::Present => MatchType::Presence(Default::default()),
        Wildcard::Suffix(suffix) => MatchType::Suffix(suffix.into()),
        Wildcard::Prefix(prefix) => MatchType::Prefix(prefix.into()),
        Wildcard::Exact(whole) => MatchType::Exact(whole.into()),
    }))
}

/// A trust domain is where a principal starts, so only a wildcard at its end can be expressed.
fn trust_domain(written: &str) -> Option<StringMatch> {
    let stem = written.strip_suffix('*');
    if stem.unwrap_or(written).contains(['*', '/']) {
        return None;
    }
    if stem.is_some() {
        pattern(written)
    } else {
        Some(string_match(MatchType::Prefix(format!("{written}/"))))
    }
}

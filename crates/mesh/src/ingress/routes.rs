//! One route set for each host, from the rules of all the Ingresses that name it.

use std::cmp::Reverse;

use mizzen_api::kubernetes::{BackendService, Ingress, IngressPath, IngressRule, PathType};
use mizzen_api::networking::{
    Destination, HttpDestination, HttpMatch, HttpRoute, PortSelector, StringMatch,
};
use mizzen_api::{Age, Diagnostic, Kind, ObjectKey, ObjectRef, host};
use mizzen_collections::{Collection, Contest, Shared, Text, text};

use super::{GENERATED, gateway_key};
use crate::routes::{Derived, Draft};
use crate::{Builder, ByObject, Config, Context, Objects, Settings};

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    config: Config,
    ingresses: ByObject<Ingress>,
) -> Collection<ObjectRef, Derived> {
    let (domain_suffix, namespace) =
        (settings.domain_suffix.clone(), settings.ingress_namespace.clone());
    let hosts = builder.distinct("ingress hosts", ingresses, |_, ingress| hosts_of(ingress));
    let by_host = builder.index("ingresses by host", ingresses, |_, ingress| hosts_of(ingress));
    let contest = Contest {
        report: |source: &ObjectRef, _, _| {
            let message = "two hosts of one Ingress give this name, and only the first is served";
            Some(Diagnostic::error(source.clone(), "", message))
        },
        ..Contest::default()
    };
    builder.flat_map("ingress routes", hosts, contest, move |context, host, ()| {
        let mut ingresses = context.lookup(by_host, host);
        ingresses.sort_by_key(|(_, ingress)| ingress.metadata.age());
        let Some(&(oldest, first)) = ingresses.first() else { return Vec::new() };
        let mut http = Vec::new();
        for &(key, ingress) in &ingresses {
            if key != oldest && terminates(ingress, host) && !terminates(first, host) {
                let message = format!("as with istiod, {host} has routes on HTTPS only if the oldest Ingress for it, {oldest}, has its certificate");
                context.report(Diagnostic::warning(key.of_kind(Kind::Ingress), "spec.tls", message));
            }
            let reader = Reader { context, objects, domain_suffix: &domain_suffix, key };
            http.extend(reader.rules_for(ingress, host));
        }
        http.sort_by_key(precedence);

        let name = text!("{}-{}-{GENERATED}", host.replace('.', "-"), oldest.name);
        let draft = Draft {
            source: oldest.sibling(&name).of_kind(Kind::VirtualService),
            origin: oldest.of_kind(Kind::Ingress),
            age: Age::earliest(&oldest.namespace, &name),
            hosts: vec![host::qualify(host, &oldest.namespace, &domain_suffix)],
            gateways: vec![text!("{}", gateway_key(&namespace, oldest))],
            export_to: context.one(config.default_virtual_service_export_to).clone(),
            http,
            tls: Vec::new(),
            tcp: Vec::new(),
        };
        vec![draft.finish()]
    })
}

fn host_of(rule: &IngressRule) -> Option<Text> {
    rule.http.as_ref().map(|_| if rule.host.is_empty() { "*".into() } else { rule.host.clone() })
}

fn hosts_of(ingress: &Ingress) -> Vec<Text> {
    let mut hosts = Vec::from_iter(ingress.spec.rules.iter().filter_map(host_of));
    hosts.sort();
    hosts.dedup();
    hosts
}

fn terminates(ingress: &Ingress, host: &str) -> bool {
    let covers =
        |hosts: &[Text]| hosts.is_empty() || hosts.iter().any(|own| host::overlaps(own, host));
    ingress.spec.tls.iter().any(|tls| !tls.secret_name.is_empty() && covers(&tls.hosts))
}

/// The longer path first, and then the exact one.
fn precedence(rule: &HttpRoute) -> (Reverse<usize>, bool) {
    match rule.matches.first().and_then(|condition| condition.uri.as_ref()) {
        Some(StringMatch::Exact(path)) => (Reverse(path.len()), false),
        Some(StringMatch::Prefix(path)) => (Reverse(path.len()), true),
        _ => (Reverse(0), true),
    }
}

struct Reader<'a> {
    context: &'a Context<'a>,
    objects: Objects,
    domain_suffix: &'a Text,
    key: &'a ObjectKey,
}

impl Reader<'_> {
    fn rules_for(&self, ingress: &Ingress, host: &Text) -> Vec<HttpRoute> {
        let mut rules = Vec::new();
        let written = ingress.spec.rules.iter().enumerate();
        for (position, rule) in written.filter(|(_, rule)| host_of(rule).as_ref() == Some(host)) {
            for (index, path) in rule.http.iter().flat_map(|http| &http.paths).enumerate() {
                match self.rule(path) {
                    Ok(rule) => rules.push(rule),
                    Err(diagnostic) => self.context.report(Diagnostic {
                        field: format!(
                            "spec.rules[{position}].http.paths[{index}].{}",
                            diagnostic.field
                        ),
                        message: format!("{}, so the path is left out", diagnostic.message),
                        ..diagnostic
                    }),
                }
            }
        }
        rules
    }

    fn rule(&self, path: &IngressPath) -> Result<HttpRoute, Diagnostic> {
        let subject = || self.key.of_kind(Kind::Ingress);
        let service = (path.backend.service.as_ref())
            .ok_or_else(|| Diagnostic::warning(subject(), "backend", "it is not a Service"))?;
        let number = self.port_of(service).ok_or_else(|| {
            Diagnostic::warning(subject(), "backend.service.port", "there is no such Service port")
        })?;
        let uri = uri_of(path);
        if matches!(&uri, Some(StringMatch::Prefix(prefix)) if !is_whole_segments(prefix)) {
            let error = Diagnostic::error(subject(), "path", "Envoy takes no such prefix");
            return Err(Diagnostic { departs: true, ..error });
        }
        let destination = Destination {
            host: text!("{}.{}.svc.{}", service.name, self.key.namespace, self.domain_suffix),
            port: Some(PortSelector { number: number.into() }),
            ..Destination::default()
        };
        let condition = |uri| HttpMatch { uri: Some(uri), ..HttpMatch::default() };
        Ok(HttpRoute {
            matches: Shared::new(Vec::from_iter(uri.map(condition))),
            route: vec![HttpDestination { destination, weight: 100, ..HttpDestination::default() }],
            ..HttpRoute::default()
        })
    }

    fn port_of(&self, BackendService { name, port }: &BackendService) -> Option<u16> {
        if port.number != 0 {
            return Some(port.number);
        }
        let service = self.context.get(self.objects.services, &self.key.sibling(name))?;
        service.spec.ports.iter().find(|own| own.name == port.name).map(|own| own.port)
    }
}

/// Absent for every path.
fn uri_of(IngressPath { path, path_type, .. }: &IngressPath) -> Option<StringMatch> {
    match (path_type, path.as_str()) {
        (PathType::Exact, _) => Some(StringMatch::Exact(path.clone())),
        (PathType::Prefix, _) => Some(StringMatch::Prefix(path.clone())),
        (PathType::ImplementationSpecific, "" | "*" | "/*" | ".*") => None,
        (PathType::ImplementationSpecific, written) => {
            Some(match written.strip_suffix(".*").or(written.strip_suffix("/*")) {
                Some(prefix) => StringMatch::Prefix(prefix.into()),
                None => StringMatch::Exact(path.clone()),
            })
        }
    }
}

/// What Envoy asks of a prefix that is matched segment by segment.
fn is_whole_segments(prefix: &str) -> bool {
    let trimmed = prefix.strip_suffix('/').unwrap_or(prefix);
    prefix == "/"
        || (trimmed.chars().count() > 1 && !trimmed.ends_with('/') && !trimmed.contains(['?', '#']))
}

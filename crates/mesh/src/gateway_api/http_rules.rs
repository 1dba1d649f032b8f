//! The rules of an HTTPRoute or a GRPCRoute as those of the route model: one for each match.

use std::cmp::Reverse;

use mizzen_api::gateway::{BackendRef, Retry, RouteMatch, RouteRule};
use mizzen_api::networking::{
    DirectResponse, Flaw, HttpDestination, HttpMatch, HttpRoute, Retries, StringMatch,
};
use mizzen_api::{Diagnostic, Duration, Kind};
use mizzen_collections::{Shared, text};

use super::routes::{Rules, Subject, Troubles};
use super::verdicts::{Fault, without_effect};
use super::{backends, matches};

impl Subject<'_, '_> {
    pub(super) fn http_rules(&self, is_mesh: bool) -> Rules<HttpRoute> {
        let is_http = self.object.kind == Kind::HttpRoute;
        let (any_rule, any_match) = ([RouteRule::default()], [RouteMatch::default()]);
        let implied = usize::from(is_http);
        let mut rules = Rules { usable: Vec::new(), troubles: Troubles::default() };
        let written = self.spec.rules.as_deref().unwrap_or(&any_rule[..implied]);
        for (position, rule) in written.iter().enumerate() {
            let field = format!("spec.rules[{position}]");
            if rule.keeps_sessions {
                self.context
                    .report(without_effect(&self.object, format!("{field}.sessionPersistence")));
            }
            let conditions = rule.matches.as_ref().map_or(&any_match[..implied], |all| all);
            let mut unresolved = None;
            for condition in
                conditions.iter().map(Some).chain(conditions.is_empty().then_some(None))
            {
                match self.http_rule((position, rule), condition, is_mesh, &mut unresolved) {
                    Ok(converted) => self.keep_if_valid(converted, &field, &mut rules),
                    Err(fault) => return self.void(fault, &field),
                }
            }
            if let Some(fault) = unresolved {
                self.context.report(fault.diagnostic(&self.object, field));
                rules.troubles.unresolved = Some(fault);
            }
        }
        rules.troubles.is_all_rejected = rules.usable.is_empty();
        rules
    }

    /// As in istiod, a rule that makes no sense takes the route's others with it.
    pub(super) fn void<T>(&self, fault: Fault, field: &str) -> Rules<T> {
        let message = format!("{}, so the route has no effect", fault.message);
        self.context.report(Diagnostic::error(self.object.clone(), field, message.as_str()));
        let unresolved = Some(Fault::new(fault.reason, message));
        Rules { usable: Vec::new(), troubles: Troubles { unresolved, ..Troubles::default() } }
    }

    fn keep_if_valid(&self, rule: HttpRoute, field: &str, rules: &mut Rules<HttpRoute>) {
        let checked = rule.matches.iter().try_for_each(matches::check).and_then(|()| rule.check());
        let Err(Flaw { field: part, problem }) = checked else { return rules.usable.push(rule) };
        let message = format!("its {part} {problem}");
        let error = Diagnostic::error(
            self.object.clone(),
            field,
            format!("{message}, so that is left out"),
        );
        self.context.report(Diagnostic { departs: true, ..error });
        // Gateway API prescribes how this message begins.
        let message = format!("Dropped Rule {field}: {message}");
        rules.troubles.rejected = Some(Fault::new("UnsupportedValue", message));
    }

    fn http_rule(
        &self,
        (position, written): (usize, &RouteRule),
        condition: Option<&RouteMatch>,
        is_mesh: bool,
        unresolved: &mut Option<Fault>,
    ) -> Result<HttpRoute, Fault> {
        let (key, is_http) = (&self.object.key, self.object.kind == Kind::HttpRoute);
        let condition = condition.map(|it| matches::convert(it, is_http)).transpose()?;
        let mut rule = HttpRoute {
            name: match written.name.is_empty() {
                true => text!("{}.{}.{position}", key.namespace, key.name),
                false => written.name.clone(),
            },
            matches: Shared::new(Vec::from_iter(condition)),
            retries: written.retry.as_deref().map(retries).map(Box::new),
            ..HttpRoute::default()
        };
        let answering = |status| Some(Box::new(DirectResponse { status, ..Default::default() }));
        // If it were left out, as istiod does, its requests would go to another rule unchecked.
        if let Some(filter) = guarding_filter(written) {
            let message = "its requests are answered with 500, and go to no other rule";
            let field = format!("spec.rules[{position}]");
            self.context.report(Diagnostic::departure(self.object.clone(), field, message));
            *unresolved = Some(Fault::new("InvalidFilter", format!("{filter} is not supported")));
            return Ok(HttpRoute { direct_response: answering(500), ..rule });
        }
        for filter in written.filters.iter().flat_map(|all| all.iter()) {
            self.apply(filter, &mut rule, is_mesh, unresolved)?;
        }
        if let Some(timeouts) = &written.timeouts {
            let limit = |span: Duration| (!span.is_zero()).then_some(span);
            rule.timeout = limit(timeouts.request);
            match &mut rule.retries {
                Some(retries) => retries.per_try_timeout = limit(timeouts.backend_request),
                None => rule.timeout = limit(timeouts.backend_request).or(rule.timeout),
            }
        }
        for (backend, weight) in backends::weighted(&written.backend_refs) {
            rule.route.push(self.destination(backend, weight, is_mesh, unresolved)?);
        }
        if rule.route.is_empty() && rule.redirect.is_none() {
            let status = if is_http && written.backend_refs.is_empty() { 404 } else { 500 };
            rule.direct_response = answering(status);
        }
        Ok(rule)
    }

    fn destination(
        &self,
        backend: &BackendRef,
        weight: i32,
        is_mesh: bool,
        unresolved: &mut Option<Fault>,
    ) -> Result<HttpDestination, Fault> {
        let backends::Resolved { destination, fault } = self.resolve(backend, is_mesh)?;
        *unresolved = fault.or(unresolved.take());
        let mut headers = None;
        for filter in backend.filters.iter().flat_map(|all| all.iter()) {
            self.edit_headers(filter, &mut headers)?;
        }
        Ok(HttpDestination { destination, weight, headers })
    }
}

/// The type of an unsupported filter that may be there to check requests.
fn guarding_filter(rule: &RouteRule) -> Option<&str> {
    let lists = rule.backend_refs.iter().map(|backend| &backend.filters).chain([&rule.filters]);
    let mut types = lists.flatten().flat_map(|all| all.iter()).map(|filter| filter.r#type.as_str());
    types.find(|name| ["ExternalAuth", "ExtensionRef"].contains(name))
}

fn retries(Retry { attempts, backoff, codes }: &Retry) -> Retries {
    let codes = String::from_iter(codes.iter().map(|code| format!(",{code}")));
    Retries {
        attempts: attempts.unwrap_or(2),
        retry_on: text!("connect-failure,refused-stream,unavailable,cancelled{codes}"),
        backoff: *backoff,
        ..Retries::default()
    }
}

/// Keeps a rule to one port of its service.
pub(super) fn confine(rule: &mut HttpRoute, port: u16) {
    let condition = rule.matches.first().cloned().unwrap_or_default();
    rule.matches = Shared::new(vec![HttpMatch { port: port.into(), ..condition }]);
}

/// Orders rules with the most specific first. Equals stay in the order of their routes' ages.
pub(super) fn precedence(rule: &HttpRoute) -> impl Ord + use<> {
    Reverse(rule.matches.first().map(|condition| {
        let (rank, length) = match &condition.uri {
            Some(StringMatch::Exact(path)) => (3, path.len()),
            Some(StringMatch::Prefix(path)) => (2, path.len()),
            Some(StringMatch::Regex(path)) => (1, path.len()),
            Some(StringMatch::Any) | None => (0, 0),
        };
        let HttpMatch { method, headers, query_params, .. } = condition;
        (rank, length, method.is_some(), headers.len(), query_params.len())
    }))
}

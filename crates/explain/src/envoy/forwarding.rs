//! What a route does with the request that it takes.

use mizzen_wire::envoy::config::route::v3::redirect_action::RedirectResponseCode;
use mizzen_wire::envoy::config::route::v3::route_action::{
    ClusterNotFoundResponseCode, ClusterSpecifier,
};
use mizzen_wire::envoy::config::route::v3::weighted_cluster::ClusterWeight;
use mizzen_wire::envoy::config::route::v3::{RetryPolicy, Route, RouteAction, route};
use mizzen_wire::envoy::extensions::filters::common::fault::v3::fault_delay::FaultDelaySecifier;
use mizzen_wire::envoy::extensions::filters::http::cors::v3::CorsPolicy;
use mizzen_wire::envoy::extensions::filters::http::fault::v3::HttpFault;
use mizzen_wire::envoy::extensions::filters::http::fault::v3::fault_abort::ErrorType;
use mizzen_wire::envoy::r#type::v3::FractionalPercent;
use mizzen_wire::envoy::r#type::v3::fractional_percent::DenominatorType;
use mizzen_wire::google::protobuf::{Any, Duration};

use super::decoded::unpack;
use super::http::FORWARDED_PROTOCOL;
use super::rewriting::{edit, rewrite};
use super::routing::{Choice, ROUTE, Table};
use super::{Envoy, matchers};
use crate::flow::{Ending, Flow, Step};
use crate::lines::percent;
use crate::{Miss, Verdict};

impl Envoy<'_> {
    pub(super) fn follow(&self, table: &Table, choice: &Choice<'_>, flow: &mut Flow) -> Step {
        let header =
            |name| flow.message.as_ref().and_then(|it| it.joined(name)).unwrap_or_default();
        let Some(host) = choice.host else {
            let reason = format!("no route serves the host {}", header(":authority"));
            return Err(Ending::fail(reason).status(404));
        };
        if host.proto.require_tls != 0 && header(FORWARDED_PROTOCOL) != "https" {
            return Err(Ending::new(Verdict::Allow, "the proxy redirects it to HTTPS").status(301));
        }
        let Some(route) = choice.route else {
            let nearest = flow.trail.is_told.then(|| host.nearest(flow)).flatten();
            let nearest = nearest.and_then(|(route, unmet)| {
                Some(Miss { cause: self.cause_of_route(route, flow)?, unmet })
            });
            return Err(Ending::fail("no route matches").status(404).near(nearest));
        };
        let cause = self.cause_of_route(route, flow);
        if let Some(cause) = cause.clone() {
            flow.note_by(ROUTE, || (String::new(), Some(cause)));
        }
        let (verdict, status, reason) = match &route.action {
            Some(route::Action::Route(action)) => {
                return self.forward(table, (choice, route), action, flow);
            }
            Some(route::Action::Redirect(redirect)) => {
                let status = match redirect.response_code() {
                    RedirectResponseCode::MovedPermanently => 301,
                    RedirectResponseCode::Found => 302,
                    RedirectResponseCode::SeeOther => 303,
                    RedirectResponseCode::TemporaryRedirect => 307,
                    RedirectResponseCode::PermanentRedirect => 308,
                };
                (Verdict::Allow, status, "the route redirects it")
            }
            Some(route::Action::DirectResponse(_))
                if route.name == "block_all" && cause.is_none() =>
            {
                return Err(self.outside_registry().status(502));
            }
            Some(route::Action::DirectResponse(response)) => {
                let verdict = match response.status {
                    0..=399 => Verdict::Allow,
                    _ if [401, 403].contains(&response.status) => Verdict::Deny,
                    _ => Verdict::Fail,
                };
                (verdict, response.status as u16, "the route answers it itself")
            }
            _ => {
                return Err(Ending::unknown(
                    "a patch gives its route an action that is not followed",
                ));
            }
        };
        Err(Ending::new(verdict, reason).status(status).by(cause))
    }

    fn forward(
        &self,
        table: &Table,
        (choice, route): (&Choice<'_>, &Route),
        action: &RouteAction,
        flow: &mut Flow,
    ) -> Step {
        if !self.is_server {
            flow.note("timeout", || action.timeout.map_or("15s".into(), span));
            flow.note("retries", || action.retry_policy.as_ref().map_or("none".into(), retries));
        }
        for mirror in &action.request_mirror_policies {
            flow.note("mirror", || mirror.cluster.clone());
        }
        let plain = ClusterWeight::default();
        let choices = match &action.cluster_specifier {
            Some(ClusterSpecifier::Cluster(name)) => vec![(1.0, (name, &plain))],
            Some(ClusterSpecifier::WeightedClusters(weighted)) => {
                let shares =
                    weighted.clusters.iter().map(|it| (it.weight.unwrap_or_default().value, it));
                shares
                    .filter(|(weight, _)| *weight > 0)
                    .map(|(weight, it)| (weight.into(), (&it.name, it)))
                    .collect()
            }
            _ => Vec::new(),
        };
        if choices.is_empty() {
            return Err(Ending::unknown(
                "a patch has its route choose a cluster in a way that is not followed",
            ));
        }
        let if_missing = match action.cluster_not_found_response_code() {
            ClusterNotFoundResponseCode::ServiceUnavailable => 503,
            ClusterNotFoundResponseCode::NotFound => 404,
            ClusterNotFoundResponseCode::InternalServerError => 500,
        };
        flow.trail.is_relayed = true;
        self.walk.split(flow, choices, |(cluster, share), flow| {
            let Some(message) = &mut flow.message else { return Ok(()) };
            let before = message.target();
            edit(message, &share.request_headers_to_remove, &share.request_headers_to_add);
            edit(message, &route.request_headers_to_remove, &route.request_headers_to_add);
            if let Some(host) = choice.host.map(|host| &host.proto) {
                edit(message, &host.request_headers_to_remove, &host.request_headers_to_add);
            }
            edit(
                message,
                &table.settings.request_headers_to_remove,
                &table.settings.request_headers_to_add,
            );
            let is_followed = rewrite(message, route, action, share).is_some();
            if let Some(after) = message.target().filter(|after| Some(after) != before.as_ref()) {
                flow.note("rewrite", || after);
            }
            if !is_followed {
                flow.doubt(
                    "a rewrite that is not followed changes that".into(),
                    flow.cause_of(ROUTE),
                    true,
                );
            }
            self.connect(cluster, Some(if_missing), flow)
        })
    }

    pub(super) fn inject_fault(&self, config: &Any, choice: &Choice<'_>, flow: &mut Flow) -> Step {
        let Some(HttpFault { delay, abort, .. }) = unpack(config) else { return Ok(()) };
        if let Some(delay) = delay
            && let Some(FaultDelaySecifier::FixedDelay(length)) = delay.fault_delay_secifier
        {
            flow.note("delay", || {
                format!("{} for {}", span(length), percent(fraction(delay.percentage)))
            });
        }
        let Some(abort) = abort.filter(|abort| fraction(abort.percentage) > 0.0) else {
            return Ok(());
        };
        let status = match abort.error_type {
            Some(ErrorType::HttpStatus(status)) => status as u16,
            _ => 200,
        };
        let cause = choice.route.and_then(|route| self.cause_of_route(route, flow));
        let aborted = Ending::fail("the route injects a fault").status(status).by(cause);
        let share = fraction(abort.percentage);
        if share >= 1.0 {
            return Err(aborted);
        }
        self.walk.branch(flow, share, |_| Err(aborted));
        flow.trail.share *= 1.0 - share;
        Ok(())
    }

    pub(super) fn answer_preflight(&self, config: &Any, choice: &Choice<'_>, flow: &Flow) -> Step {
        let origin =
            flow.message.as_ref().filter(|it| it.is_preflight()).and_then(|it| it.joined("origin"));
        let Some((origin, policy)) =
            origin.and_then(|it| Some((it, unpack::<CorsPolicy>(config)?)))
        else {
            return Ok(());
        };
        let mut patterns = policy.allow_origin_string_match.iter().map(matchers::string);
        let is_allowed =
            patterns.any(|it| it.matches("*") == Some(true) || it.matches(&origin) == Some(true));
        if !is_allowed && policy.forward_not_matching_preflights.is_none_or(|it| it.value) {
            return Ok(());
        }
        let reason = format!(
            "the route answers this preflight, and {} its origin",
            if is_allowed { "allows" } else { "does not allow" }
        );
        let cause = choice.route.and_then(|route| self.cause_of_route(route, flow));
        Err(Ending::new(if is_allowed { Verdict::Allow } else { Verdict::Deny }, reason)
            .status(200)
            .by(cause))
    }
}

fn fraction(share: Option<FractionalPercent>) -> f64 {
    let share = share.unwrap_or_default();
    f64::from(share.numerator)
        / match share.denominator() {
            DenominatorType::Hundred => 1e2,
            DenominatorType::TenThousand => 1e4,
            DenominatorType::Million => 1e6,
        }
}

fn span(Duration { seconds, nanos }: Duration) -> String {
    let span = std::time::Duration::new(seconds.unsigned_abs(), nanos.unsigned_abs());
    if span.is_zero() { "none".into() } else { format!("{span:?}") }
}

fn retries(policy: &RetryPolicy) -> String {
    let named =
        policy.retry_on.split(',').filter(|it| !["", "retriable-status-codes"].contains(it));
    let statuses = policy.retriable_status_codes.iter().map(u32::to_string);
    let conditions = Vec::from_iter(named.map(str::to_owned).chain(statuses)).join(", ");
    let limit =
        policy.per_try_timeout.map(|it| format!(" of {} each", span(it))).unwrap_or_default();
    format!("{}{limit}, on {conditions}", policy.num_retries.map_or(1, |it| it.value))
}

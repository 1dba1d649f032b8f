//! HTTP rules as Envoy's routes: one for each way in which a rule can match.

use mizzen_api::networking::{HttpMatch, HttpRoute};
use mizzen_mesh::routes::{Dialect, HttpRules};
use mizzen_wire::envoy::config::route::v3::route::Action;
use mizzen_wire::envoy::config::route::v3::route_action::ClusterSpecifier;
use mizzen_wire::envoy::config::route::v3::{Decorator, Route, RouteMatch};

use super::session::Session;
use super::{Site, answering, filter_configs, forwarding, headers, matching, proxyless};
use crate::envoy::naming::ClusterName;
use crate::envoy::values::config_metadata;

/// The routes that can be reached at `site`, in order.
pub fn routes(http: &HttpRules, site: &Site) -> Vec<Route> {
    let mut routes = Vec::new();
    for rule in &http.rules {
        let conditions = rule.matches.iter();
        let possible =
            conditions.filter(|condition| site.client().takes_http(condition, site.port));
        for condition in possible.map(Some).chain(rule.matches.is_empty().then_some(None)) {
            let route = route(http, rule, condition, site);
            let is_last = route.r#match.as_ref().is_some_and(matching::takes_everything);
            routes.push(route);
            if is_last {
                return routes;
            }
        }
    }
    routes
}

/// The requests that one way of matching takes, or a rule that has none.
pub fn route_match(condition: Option<&HttpMatch>, dialect: Dialect) -> RouteMatch {
    condition.map_or_else(matching::everything, |it| matching::requests(it, dialect))
}

fn route(
    HttpRules { source, dialect, .. }: &HttpRules,
    rule: &HttpRoute,
    condition: Option<&HttpMatch>,
    site: &Site,
) -> Route {
    let (mut matcher, is_proxyless) = (route_match(condition, *dialect), site.style.is_proxyless);
    let action = match (&rule.redirect, &rule.direct_response) {
        (Some(redirect), _) => Action::Redirect(answering::redirect(redirect, site)),
        (None, Some(response)) => Action::DirectResponse(answering::direct(response)),
        (None, None) => Action::Route(forwarding::action(rule, *dialect, site)),
    };
    let of_destination = rule.sole_destination().and_then(|route| route.headers.as_ref());
    let (request, response) = headers::edits(rule.headers.iter().chain(of_destination));
    let server =
        sole_server(&action).unwrap_or_else(|| format!("{}:{}", source.key.name, site.port));
    let operation = server + &matching::describe_paths(&matcher);
    if is_proxyless {
        proxyless::restate(&mut matcher);
    }
    let filter_configs = [
        rule.fault.as_deref().map(filter_configs::fault),
        rule.cors_policy.as_deref().filter(|_| !is_proxyless).map(filter_configs::cors),
        session(rule, site).map(|session| session.filter_config(is_proxyless)),
    ];
    Route {
        name: match condition.filter(|condition| !condition.name.is_empty()) {
            Some(condition) => format!("{}.{}", rule.name, condition.name),
            None => (&rule.name).into(),
        },
        r#match: Some(matcher),
        action: Some(action),
        metadata: Some(config_metadata(source)),
        decorator: Some(Decorator { operation, propagate: None }),
        typed_per_filter_config: filter_configs.into_iter().flatten().collect(),
        request_headers_to_add: request.additions,
        request_headers_to_remove: request.removals,
        response_headers_to_add: response.additions,
        response_headers_to_remove: response.removals,
        stat_prefix: condition.map(|condition| (&condition.stat_prefix).into()).unwrap_or_default(),
        ..Default::default()
    }
}

/// `host:port` of the one cluster that an action forwards to.
fn sole_server(action: &Action) -> Option<String> {
    let Action::Route(action) = action else { return None };
    let Some(ClusterSpecifier::Cluster(name)) = &action.cluster_specifier else { return None };
    let ClusterName { port, host, .. } = ClusterName::parse(name)?;
    Some(format!("{host}:{port}"))
}

/// A route can have only one. istiod takes that of the first destination to have one and be followed
/// by another that has, or else the last destination's.
fn session<'a>(rule: &HttpRoute, site: &'a Site) -> Option<&'a Session> {
    let of_destinations = rule.live_destinations().map(|route| {
        site.backend(&route.destination.host).and_then(|backend| backend.session.as_ref())
    });
    let sessions = Vec::from_iter(of_destinations);
    let followed = sessions.windows(2).find_map(|pair| pair[1].and(pair[0]));
    followed.or(*sessions.last()?)
}

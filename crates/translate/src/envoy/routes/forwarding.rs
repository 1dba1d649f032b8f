//! The action that sends a request on to a cluster.

use mizzen_api::Duration;
use mizzen_api::networking::{
    ConsistentHash, Destination, HttpDestination, HttpRoute, Percentage, Rewrite,
};
use mizzen_mesh::routes::Dialect;
use mizzen_wire::envoy::config::route::v3::route_action::{
    ClusterNotFoundResponseCode, ClusterSpecifier, HostRewriteSpecifier, MaxStreamDuration,
    RequestMirrorPolicy,
};
use mizzen_wire::envoy::config::route::v3::weighted_cluster::{ClusterWeight, cluster_weight};
use mizzen_wire::envoy::config::route::v3::{RouteAction, WeightedCluster};
use mizzen_wire::envoy::r#type::matcher::v3::RegexMatchAndSubstitute;
use mizzen_wire::envoy::r#type::v3::FractionalPercent;

use super::{Site, hashing, headers, matching, retries, share};
use crate::envoy::values::duration;

/// With no timeout and no retries.
pub(super) fn to_cluster(cluster: &str) -> RouteAction {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.into()));
    RouteAction { cluster_specifier, ..timed(Duration::ZERO, false) }
}

pub(super) fn action(rule: &HttpRoute, dialect: Dialect, site: &Site) -> RouteAction {
    let hash = |route: &HttpDestination| -> Option<&ConsistentHash> {
        let rule = site.backend(&route.destination.host)?.rule.as_ref()?;
        hashing::of_destination(rule, &route.destination)
    };
    let sole = rule.sole_destination();
    let clusters = match sole {
        Some(route) => ClusterSpecifier::Cluster(site.cluster(&route.destination).to_string()),
        None => ClusterSpecifier::WeightedClusters(WeightedCluster {
            clusters: rule.live_destinations().map(|route| weighted(route, site)).collect(),
            ..Default::default()
        }),
    };
    let authority = (rule.rewrite.as_ref().map(|rewrite| &rewrite.authority))
        .filter(|authority| !authority.is_empty())
        .or_else(|| headers::authority(rule.headers.as_deref()))
        .or_else(|| headers::authority(sole?.headers.as_deref()));
    let retries = rule.retries.as_deref().or(site.style.default_retries.as_ref());
    let mut action = RouteAction {
        cluster_specifier: Some(clusters),
        host_rewrite_specifier: authority
            .map(|host| HostRewriteSpecifier::HostRewriteLiteral(host.into())),
        hash_policy: rule
            .live_destinations()
            .filter_map(hash)
            .filter_map(hashing::policy)
            .collect(),
        retry_policy: retries::policy(retries, sole.and_then(hash).is_some()),
        request_mirror_policies: mirrors(rule, site),
        ..timed(rule.timeout.unwrap_or_default(), site.style.is_proxyless)
    };
    if dialect == Dialect::GatewayApi {
        action.cluster_not_found_response_code =
            ClusterNotFoundResponseCode::InternalServerError.into();
    }
    if let Some(rewrite) = &rule.rewrite {
        action.append_x_forwarded_host = site.style.forwards_host;
        rewrite_path(&mut action, rewrite);
    }
    action
}

/// The clusters that it names.
pub(super) fn clusters(action: &RouteAction) -> Vec<&String> {
    let mut names = match &action.cluster_specifier {
        Some(ClusterSpecifier::Cluster(name)) => vec![name],
        Some(ClusterSpecifier::WeightedClusters(weighted)) => {
            weighted.clusters.iter().map(|cluster| &cluster.name).collect()
        }
        _ => Vec::new(),
    };
    names.extend(action.request_mirror_policies.iter().map(|mirror| &mirror.cluster));
    names
}

/// Zero is no limit. Either way a gRPC request's own deadline counts, if it is sooner.
#[expect(deprecated, reason = "istiod sends Envoy the older field")]
fn timed(timeout: Duration, is_proxyless: bool) -> RouteAction {
    let timeout = Some(duration(timeout));
    let of_stream = MaxStreamDuration { max_stream_duration: timeout, ..Default::default() };
    RouteAction {
        timeout,
        max_grpc_timeout: timeout.filter(|_| !is_proxyless),
        max_stream_duration: is_proxyless.then_some(of_stream),
        ..Default::default()
    }
}

fn weighted(route: &HttpDestination, site: &Site) -> ClusterWeight {
    let (request, response) = headers::edits(&route.headers);
    ClusterWeight {
        name: site.cluster(&route.destination).to_string(),
        weight: Some(route.weight.cast_unsigned().into()),
        request_headers_to_add: request.additions,
        request_headers_to_remove: request.removals,
        response_headers_to_add: response.additions,
        response_headers_to_remove: response.removals,
        host_rewrite_specifier: headers::authority(route.headers.as_deref())
            .map(|host| cluster_weight::HostRewriteSpecifier::HostRewriteLiteral(host.into())),
        ..Default::default()
    }
}

fn rewrite_path(action: &mut RouteAction, rewrite: &Rewrite) {
    match &rewrite.uri_regex_rewrite {
        Some(replacement) => {
            action.regex_rewrite = Some(RegexMatchAndSubstitute {
                pattern: Some(matching::regex(&replacement.pattern)),
                substitution: (&replacement.rewrite).into(),
            });
        }
        None => action.prefix_rewrite = (&rewrite.uri).into(),
    }
}

fn mirrors(rule: &HttpRoute, site: &Site) -> Vec<RequestMirrorPolicy> {
    let single = (&rule.mirror, mirrored_share(rule.mirror_percentage, rule.mirror_percent));
    let listed = rule.mirrors.iter();
    let listed =
        listed.map(|mirror| (&mirror.destination, mirrored_share(mirror.percentage, None)));
    let policy = |(destination, share): (&Option<Destination>, Option<FractionalPercent>)| {
        Some(RequestMirrorPolicy {
            cluster: site.cluster(destination.as_ref()?).to_string(),
            runtime_fraction: Some(share::fixed(share?)),
            trace_sampled: Some(false.into()),
            disable_shadow_host_suffix_append: !site.style.marks_mirrored_hosts,
            ..Default::default()
        })
    };
    [single].into_iter().chain(listed).filter_map(policy).collect()
}

/// Absent if nothing is to be mirrored.
fn mirrored_share(fine: Option<Percentage>, whole: Option<u32>) -> Option<FractionalPercent> {
    match (fine, whole.unwrap_or(100)) {
        (Some(fine), _) => (fine.value.get() > 0.0).then(|| share::fine(fine)),
        (None, whole) => (whole > 0).then(|| share::whole(whole)),
    }
}

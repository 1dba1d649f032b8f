//! Where a waypoint sends the connections that it does not read as HTTP.

use mizzen_api::host;
use mizzen_api::networking::{StreamDestination, StreamMatch, StreamRoute};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::registry::{Port, Resolution, Service};
use mizzen_mesh::routes::Client;
use mizzen_mesh::waypoints::Duty;

use crate::envoy::listeners::options::Options;
use crate::envoy::listeners::tcp_proxy::{Dynamic, Forwarding, Tuning, Upstream};
use crate::envoy::naming::stat_name;
use crate::envoy::routes::Dispatcher;

/// `cluster` takes them unless a route does.
pub(super) fn forwarding(
    dispatcher: &Dispatcher<'_, '_>,
    options: &Options,
    cluster: Text,
    duty: Option<&Duty>,
    port: &Port,
) -> Forwarding {
    let counted_as = counted_as(options, duty.map(|duty| &*duty.service), port);
    let standard = Forwarding::to_cluster(cluster, counted_as, port.protocol);
    let Some(duty @ Duty { service, .. }) = duty else { return standard };

    let cluster = |StreamDestination { destination, .. }: &StreamDestination| {
        dispatcher.backend(&destination.host).cluster(destination, port.number)
    };
    let destinations = route(duty, port.number).map_or(&[][..], |route| &route.route);
    let (upstream, subset) = match destinations {
        [] => (standard.upstream.clone(), Text::default()),
        [only] => (Upstream::Cluster(cluster(only)), only.destination.subset.clone()),
        several => {
            let live = several.iter().filter(|share| share.weight > 0);
            let shares = live.map(|share| (cluster(share), share.weight.unsigned_abs()));
            (Upstream::Weighted(shares.collect()), Text::default())
        }
    };
    // One filter has one set of timeouts, so the first destination's rule speaks for all.
    let first = destinations.first().map_or(&service.hostname, |share| &share.destination.host);
    let is_dynamic = service.resolution == Resolution::DynamicDns && host::is_wildcard(first);
    Forwarding {
        upstream,
        tuning: dispatcher.rule(first).map(|rule| Tuning::of(rule, &subset)).unwrap_or_default(),
        dynamic: is_dynamic.then(|| Dynamic {
            host: service.hostname.clone(),
            port: port.number,
            namespace: service.namespace.clone(),
        }),
        ..standard
    }
}

/// TLS routes come before TCP routes. A port has one chain, so only a match on the service's own
/// name can hold, and subnets tell nothing apart.
fn route(Duty { service, routes }: &Duty, port: u16) -> Option<&StreamRoute> {
    let (namespace, labels) = (&Text::default(), &Labels::default());
    let anyone = Client { namespace, labels, gateway: None };
    let holds = |route: &StreamRoute, is_for_host: &dyn Fn(&StreamMatch) -> bool| {
        let takes = |written| is_for_host(written) && anyone.takes_stream(written, port);
        let leads_somewhere =
            route.route.len() == 1 || route.route.iter().any(|share| share.weight > 0);
        leads_somewhere && (route.matches.is_empty() || route.matches.iter().any(takes))
    };
    let names_service = |written: &StreamMatch| matches!(&written.sni_hosts[..], [only] if *only == service.hostname);
    let mut tls = routes.iter().flat_map(|set| &set.tls);
    let mut tcp = routes.iter().flat_map(|set| &set.tcp);
    tls.find(|route| holds(route, &names_service)).or_else(|| tcp.find(|it| holds(it, &|_| true)))
}

/// Here a ServiceEntry's short name has its namespace too.
fn counted_as(options: &Options, service: Option<&Service>, port: &Port) -> Text {
    let (host, short) = service.map_or_else(Default::default, |service| {
        (service.hostname.as_str(), format!("{}.{}", service.name, service.namespace))
    });
    let pattern = options.mesh.inbound_stat_name.replace("%SERVICE%", &short);
    stat_name(&pattern, host, service, "", port, "%TARGET_PORT%").into()
}

//! Where a waypoint sends the connections that it does not read as HTTP.

use mizzen_api::networking::{StreamDestination, StreamMatch, StreamRoute};
use mizzen_api::{Diagnostic, Proxies, host};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::Context;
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
    let route = route(dispatcher.context, duty, port.number);
    let destinations = route.map_or(&[][..], |route| &route.route);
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
fn route<'a>(context: &Context<'_>, duty: &'a Duty, port: u16) -> Option<&'a StreamRoute> {
    let Duty { service, routes } = duty;
    let (namespace, labels) = (&Text::default(), &Labels::default());
    let anyone = Client { namespace, labels, gateway: None };
    let holds = |route: &StreamRoute, is_for_host: &dyn Fn(&StreamMatch) -> bool| {
        let takes = |written| is_for_host(written) && anyone.takes_stream(written, port);
        route.matches.is_empty() || route.matches.iter().any(takes)
    };
    let names_service = |written: &StreamMatch| matches!(&written.sni_hosts[..], [only] if *only == service.hostname);
    let tls = routes.iter().flat_map(|set| set.tls.iter().map(move |it| (it, set, "spec.tls")));
    let tcp = routes.iter().flat_map(|set| set.tcp.iter().map(move |it| (it, set, "spec.tcp")));
    let tls = tls.filter(|(route, ..)| holds(route, &names_service));
    for (route, set, field) in tls.chain(tcp.filter(|(route, ..)| holds(route, &|_| true))) {
        if route.route.len() == 1 || route.route.iter().any(|share| share.weight > 0) {
            return Some(route);
        }
        let message = "waypoints pass over a rule that has no destination with a weight";
        let departure = Diagnostic::departure(set.origin.clone(), field, message);
        context.report(departure.only_for(Proxies::Envoy));
    }
    None
}

/// Here a ServiceEntry's short name has its namespace too.
fn counted_as(options: &Options, service: Option<&Service>, port: &Port) -> Text {
    let (host, short) = service.map_or_else(Default::default, |service| {
        (service.hostname.as_str(), format!("{}.{}", service.name, service.namespace))
    });
    let pattern = options.mesh.inbound_stat_name.replace("%SERVICE%", &short);
    stat_name(&pattern, host, service, "", port, "%TARGET_PORT%").into()
}

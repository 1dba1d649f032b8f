//! The services that gateways reach through a waypoint.

use mizzen_api::names::label;
use mizzen_collections::{Collection, Text};

use crate::networks::GatewayHost;
use crate::services::{Service, ServiceKey, Services};
use crate::{Builder, Context, Objects, Settings};

/// For each such service, the host name of its waypoint.
pub type Detours = Collection<ServiceKey, Text>;

pub(crate) fn of_ingress(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    services: Services,
) -> Detours {
    let (ambient, installation) = (settings.ambient, settings.installation.clone());
    let names = [
        "ingress waypoints",
        "ingress waypoint hosts",
        "ingress waypoint names",
        "ingress detours",
    ];
    declare(builder, names, services, move |context, Service { origin, routing, .. }| {
        // Where another cluster's service is silent, the namespace of that name here decides.
        let is_asked_here = || {
            let key = installation.key(Text::default(), origin.key.namespace.clone());
            let namespace = context.get(objects.namespaces, &key);
            let value =
                namespace.and_then(|it| it.metadata.labels.get(label::INGRESS_USE_WAYPOINT));
            value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        let is_open = !routing.ingress_is_chosen && origin.key.cluster != installation.cluster;
        ambient && (routing.ingress_uses_waypoint || (is_open && is_asked_here()))
    })
}

pub(super) fn of_east_west(builder: &mut Builder, services: Services) -> Detours {
    let names =
        ["global waypoints", "global waypoint hosts", "global waypoint names", "global detours"];
    declare(builder, names, services, |_, service| service.is_global())
}

fn declare(
    builder: &mut Builder,
    steps: [&'static str; 4],
    services: Services,
    takes_one: impl Fn(&Context<'_>, &Service) -> bool + Send + 'static,
) -> Detours {
    let wanted = builder.map(steps[0], services.all, move |context, _, service| {
        let waypoint = service.routing.waypoint.as_ref().filter(|_| takes_one(context, service));
        Some(waypoint?.address.as_ref()?.host.clone())
    });
    let hosts = builder.distinct(steps[1], wanted, |_, host| [host.clone()]);
    let names = builder.map(steps[2], hosts, move |context, host, ()| match host {
        GatewayHost::Name { hostname, .. } => Some(hostname.clone()),
        // Nearly every waypoint has a name, so this search is rarer than an index would be costly.
        GatewayHost::Ip { network, address } => {
            let range = (*address).into();
            let has_address = |service: &Service| match &service.global {
                Some(all) => all.contains(&(network.clone(), range)),
                None => service.addresses.contains(&range),
            };
            let found = context.all(services.all).into_iter().find(|(_, it)| has_address(it));
            found.map(|(key, _)| key.hostname.clone())
        }
    });
    builder.map(steps[3], wanted, move |context, _, host| context.get(names, host).cloned())
}

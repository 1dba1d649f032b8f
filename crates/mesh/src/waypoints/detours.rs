//! The services that ingress gateways reach through a waypoint.

use mizzen_collections::{Collection, Text};

use crate::networks::GatewayHost;
use crate::services::{ServiceKey, Services};
use crate::{Builder, Settings};

/// For each such service, the host name of its waypoint.
pub type Detours = Collection<ServiceKey, Text>;

pub(crate) fn declare(builder: &mut Builder, settings: &Settings, services: Services) -> Detours {
    let ambient = settings.ambient;
    let wanted = builder.map("ingress waypoints", services.all, move |_, _, service| {
        let routing = &service.routing;
        let waypoint =
            routing.waypoint.as_ref().filter(|_| ambient && routing.ingress_uses_waypoint);
        Some(waypoint?.address.as_ref()?.host.clone())
    });
    let hosts = builder.distinct("ingress waypoint hosts", wanted, |_, host| [host.clone()]);
    let names = builder.map("ingress waypoint names", hosts, move |context, host, ()| match host {
        GatewayHost::Name { hostname, .. } => Some(hostname.clone()),
        // Nearly every waypoint has a name, so this search is rarer than an index would be costly.
        GatewayHost::Ip { address, .. } => {
            let mut all = context.all(services.all).into_iter();
            let found = all.find(|(_, service)| service.addresses.contains(&(*address).into()));
            found.map(|(key, _)| key.hostname.clone())
        }
    });
    builder
        .map("ingress detours", wanted, move |context, _, host| context.get(names, host).cloned())
}

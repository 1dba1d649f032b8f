//! Patching a route table, its virtual hosts and their routes.

use mizzen_api::networking::envoy_filter::{
    ApplyTo, HostMatch, PatchOperation, RouteActionMatch, RouteMatch,
};
use mizzen_collections::Shared;
use mizzen_reflect::{Malformed, Message};

use super::patch::Patch;
use super::run::{NAME, Run, admits, only};
use super::selection::Task;
use super::{cluster, guards};

pub(super) const VIRTUAL_HOSTS: u32 = 2;
const DOMAINS: u32 = 2;
const ROUTES: u32 = 3;
const ROUTE_METADATA: u32 = 4;
const ROUTE_NAME: u32 = 14;
const REDIRECT: u32 = 3;
const DIRECT_RESPONSE: u32 = 7;
const ACTIONS: [(u32, RouteActionMatch); 3] = [
    (2, RouteActionMatch::Route),
    (REDIRECT, RouteActionMatch::Redirect),
    (DIRECT_RESPONSE, RouteActionMatch::DirectResponse),
];

pub(super) fn is_of_routes(patch: &Patch) -> bool {
    matches!(
        patch.apply_to,
        ApplyTo::RouteConfiguration | ApplyTo::VirtualHost | ApplyTo::HttpRoute
    )
}

/// Gives the patches for the virtual hosts that are kept apart from `table`. `is_removed` says
/// whether those patches remove one of that name, which takes any that is added under it along.
pub(super) fn patch_table(
    run: &mut Run,
    task: &Task,
    table: &mut Message,
    is_removed: impl Fn(&[Shared<Patch>], &str) -> bool,
) -> Result<Vec<Shared<Patch>>, Malformed> {
    let mut shutting = None;
    for patch in only(&task.patches, ApplyTo::RouteConfiguration) {
        if table_matches(task, patch, table.text(NAME)) {
            run.merge(patch, table);
        }
        if run.shuts(|| true) {
            let (id, every_host) = (patch.id.clone(), Default::default());
            shutting = Some(Shared::new(Patch::shutting(id, ApplyTo::VirtualHost, every_host)));
        }
    }
    let within = task.patches.iter().filter(|patch| {
        matches!(patch.apply_to, ApplyTo::VirtualHost | ApplyTo::HttpRoute)
            && table_matches(task, patch, table.text(NAME))
    });
    let (additions, mut edits): (Vec<_>, Vec<_>) =
        within.cloned().partition(|patch| patch.is(ApplyTo::VirtualHost, PatchOperation::Add));
    edits.extend(shutting.clone());
    let (mut hosts, mut removed) = (table.children(VIRTUAL_HOSTS)?, Vec::new());
    for host in &mut hosts {
        if !patch_host(run, &edits, host)? {
            removed.push(host.text(NAME).to_owned());
        }
    }
    for patch in &additions {
        if let Some(mut host) = run.value(patch) {
            patch_host(run, shutting.as_slice(), &mut host)?;
            hosts.push(host);
        }
    }
    hosts.retain(|host| {
        !removed.iter().any(|name| name == host.text(NAME)) && !is_removed(&edits, host.text(NAME))
    });
    table.set_children(VIRTUAL_HOSTS, &hosts);
    Ok(edits)
}

/// Whether a table within a listener is one that patches reach. Those of tunnels are not, and
/// neither are those that a waypoint has from rules.
pub(super) fn is_standard(table: &Message) -> Result<bool, Malformed> {
    let is_from_rule = table.child(VIRTUAL_HOSTS)?.child(ROUTES)?.has(ROUTE_METADATA);
    Ok(table.text(NAME) != "default" && !is_from_rule)
}

/// Says whether it stays.
pub(super) fn patch_host(
    run: &mut Run,
    patches: &[Shared<Patch>],
    host: &mut Message,
) -> Result<bool, Malformed> {
    for patch in only(patches, ApplyTo::VirtualHost) {
        match patch.operation {
            _ if !host_matches(patch, host) => {}
            PatchOperation::Merge => run.merge(patch, host),
            PatchOperation::Replace => *host = run.value(patch).unwrap_or_else(|| host.clone()),
            _ => {
                run.count(patch);
                run.forget_losses();
                return Ok(false);
            }
        }
    }
    let is_shut = run.shuts(|| true);
    let patches =
        Vec::from_iter(only(patches, ApplyTo::HttpRoute).filter(|it| host_matches(it, host)));
    if patches.is_empty() && !is_shut {
        return Ok(true);
    }
    let mut routes = host.children(ROUTES)?;
    routes.retain_mut(|route| patch_route(run, &patches, route));
    for patch in patches {
        let anchor =
            route_match(patch).map(|wanted| move |route: &Message| route_matches(wanted, route));
        match patch.operation {
            PatchOperation::Merge | PatchOperation::Remove => {}
            PatchOperation::InsertFirst if anchor.is_some_and(|is| !routes.iter().any(is)) => {}
            _ => run.edit_list(patch, &mut routes, anchor),
        }
    }
    routes.iter_mut().filter(|route| is_shut && !route.has(REDIRECT)).for_each(shut);
    host.set_children(ROUTES, &routes);
    Ok(true)
}

fn shut(route: &mut Message) {
    ACTIONS.iter().for_each(|(number, _)| route.clear(*number));
    route.set_child(DIRECT_RESPONSE, &guards::refusal());
}

fn patch_route(run: &mut Run, patches: &[&Patch], route: &mut Message) -> bool {
    for patch in patches {
        match patch.operation {
            _ if route_match(patch).is_some_and(|wanted| !route_matches(wanted, route)) => {}
            PatchOperation::Merge => run.merge(patch, route),
            PatchOperation::Remove => {
                run.count(patch);
                run.forget_losses();
                return false;
            }
            _ => {}
        }
    }
    if run.shuts(|| !route.has(REDIRECT)) {
        shut(route);
    }
    true
}

pub(super) fn table_matches(task: &Task, patch: &Patch, name: &str) -> bool {
    let Some(wanted) = &patch.condition.route_configuration else { return true };
    let fits = match &task.router_ports {
        None if name.starts_with("inbound") => {
            [0, cluster::parse_name(name).1].contains(&wanted.port_number)
        }
        None => [0, name.parse().unwrap_or_default()].contains(&wanted.port_number),
        Some(declared) => {
            let (port, port_name, gateway) = router_name(name);
            let has_port = match declared.iter().any(|(own, _)| *own == port) {
                true => declared.contains(&(port, wanted.port_number)),
                false => port == wanted.port_number,
            };
            admits(&wanted.port_name, port_name)
                && admits(&wanted.gateway, &gateway)
                && (wanted.port_number == 0 || has_port)
        }
    };
    fits && admits(&wanted.name, name)
}

/// The port, the port's name and the gateway in the name of a router's table. Istio finds none in
/// that of a server which binds to an address.
pub(super) fn router_name(name: &str) -> (u32, &str, String) {
    let (port, port_name, gateway) = match Vec::from_iter(name.split('.'))[..] {
        ["http", port] => (port, "", String::new()),
        ["https", port, port_name, own, space] => (port, port_name, format!("{space}/{own}")),
        _ => Default::default(),
    };
    (port.parse().unwrap_or_default(), port_name, gateway)
}

fn host_match(patch: &Patch) -> Option<&HostMatch> {
    patch.condition.route_configuration.as_ref()?.vhost.as_ref()
}

fn host_matches(patch: &Patch, host: &Message) -> bool {
    host_match(patch).is_none_or(|HostMatch { name, domain_name, .. }| {
        admits(name, host.text(NAME))
            && (domain_name.is_empty() || host.texts(DOMAINS).any(|own| *domain_name == own))
    })
}

fn route_match(patch: &Patch) -> Option<&RouteMatch> {
    host_match(patch)?.route.as_ref()
}

fn route_matches(wanted: &RouteMatch, route: &Message) -> bool {
    let own = ACTIONS.into_iter().find(|(number, _)| route.has(*number));
    admits(&wanted.name, route.text(ROUTE_NAME))
        && own.is_none_or(|(_, own)| [RouteActionMatch::Any, own].contains(&wanted.action))
}

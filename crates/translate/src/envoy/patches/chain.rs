//! Patching a filter chain, its network filters, and what its connection manager holds.

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchMatch, PatchOperation};
use mizzen_reflect::{Malformed, Message};

use super::patch::Patch;
use super::run::{NAME, Run, admits, only};
use super::selection::Task;
use super::tally::Finding;
use super::{cluster, guards, route};

const MANAGER: &str = "envoy.filters.network.http_connection_manager";
const MANAGER_TYPE: &str = ".http_connection_manager.v3.HttpConnectionManager";
const ROUTER: &str = "envoy.filters.http.router";

const CONDITION: u32 = 1;
const FILTERS: u32 = 3;
const TRANSPORT_SOCKET: u32 = 6;
const CHAIN_NAME: u32 = 7;
const DESTINATION_PORT: u32 = 8;
const TRANSPORT_PROTOCOL: u32 = 9;
const APPLICATION_PROTOCOLS: u32 = 10;
const SERVER_NAMES: u32 = 11;
/// In network and HTTP filters alike.
const FILTER_CONFIG: u32 = 4;
const ROUTE_TABLE: u32 = 4;
const HTTP_FILTERS: u32 = 5;

pub(super) fn has_filters(chain: &Message) -> bool {
    chain.has(FILTERS)
}

/// Says whether it stays.
pub(super) fn patch(run: &mut Run, task: &Task, chain: &mut Message) -> Result<bool, Malformed> {
    for patch in only(&task.patches, ApplyTo::FilterChain) {
        match patch.operation {
            _ if !matches(task, patch, chain)? => {}
            PatchOperation::Remove => {
                run.count(patch);
                run.forget_losses();
                return Ok(false);
            }
            PatchOperation::Merge => merge(run, patch, chain)?,
            _ => {}
        }
    }
    if run.shuts(|| !guards::has_tls(chain)) {
        let filters = chain.children(FILTERS)?;
        chain.set_children(FILTERS, [guards::denying_connections()].iter().chain(&filters));
    }
    let (mut of_network, mut of_http) = (Vec::new(), Vec::new());
    for patch in &task.patches {
        match patch.apply_to {
            ApplyTo::NetworkFilter if matches(task, patch, chain)? => of_network.push(&**patch),
            ApplyTo::HttpFilter if matches(task, patch, chain)? => of_http.push(&**patch),
            _ => {}
        }
    }
    if of_network.is_empty() && of_http.is_empty() {
        return Ok(true);
    }
    let mut filters = chain.children(FILTERS)?;
    patch_filters(run, &of_network, &mut filters)?;
    of_http
        .retain(|it| anchor(ApplyTo::NetworkFilter, &it.condition).is_none_or(|it| it == MANAGER));
    for filter in filters.iter_mut().filter(|_| !of_http.is_empty()) {
        edit_manager(filter, |manager| {
            let mut filters = manager.children(HTTP_FILTERS)?;
            patch_filters(run, &of_http, &mut filters)?;
            note_after_router(run, &of_http, &filters);
            manager.set_children(HTTP_FILTERS, &filters);
            Ok(())
        })?;
    }
    chain.set_children(FILTERS, &filters);
    Ok(true)
}

/// Patches the route table that an inbound chain holds. That comes before all other patches.
pub(super) fn patch_tables(
    run: &mut Run,
    task: &Task,
    chain: &mut Message,
) -> Result<(), Malformed> {
    let mut filters = chain.children(FILTERS)?;
    for filter in &mut filters {
        edit_manager(filter, |manager| {
            let mut table = manager.child(ROUTE_TABLE)?;
            if manager.has(ROUTE_TABLE) && route::is_standard(&table)? {
                route::patch_table(run, task, &mut table, |_, _| false)?;
                manager.set_child(ROUTE_TABLE, &table);
            }
            Ok(())
        })?;
    }
    chain.set_children(FILTERS, &filters);
    Ok(())
}

/// The name of the filter that a patch is applied to or beside.
pub(super) fn anchor(apply_to: ApplyTo, condition: &PatchMatch) -> Option<&str> {
    let listener = condition.listener.as_ref()?;
    let filter = || listener.filter_chain.as_ref()?.filter.as_ref();
    match apply_to {
        ApplyTo::ListenerFilter => Some(&*listener.listener_filter).filter(|it| !it.is_empty()),
        ApplyTo::NetworkFilter => Some(&filter()?.name),
        _ => Some(&filter()?.sub_filter.as_ref()?.name),
    }
}

pub(super) fn is_named(name: &str) -> impl Fn(&Message) -> bool {
    move |filter| filter.text(NAME) == name
}

fn matches(task: &Task, patch: &Patch, chain: &Message) -> Result<bool, Malformed> {
    let Some(listener) = &patch.condition.listener else { return Ok(true) };
    let own = chain.child(CONDITION)?;
    let ports = [0, own.child(DESTINATION_PORT)?.integer(1) as u32];
    let has_port = !task.is_virtual || ports.contains(&listener.port_number);
    let has = |number, wanted: &str| own.texts(number).any(|own| own == wanted);
    let fits = listener.filter_chain.as_ref().is_none_or(|wanted| {
        let protocols = &wanted.application_protocols;
        admits(&wanted.name, chain.text(CHAIN_NAME))
            && admits(&wanted.transport_protocol, own.text(TRANSPORT_PROTOCOL))
            && (wanted.sni.is_empty() || has(SERVER_NAMES, &wanted.sni))
            && (protocols.is_empty()
                || protocols.split(',').all(|it| has(APPLICATION_PROTOCOLS, it)))
            && ports.contains(&wanted.destination_port)
    });
    Ok(has_port && fits)
}

/// Where the two have sockets of one name, only those are merged.
fn merge(run: &mut Run, patch: &Patch, chain: &mut Message) -> Result<(), Malformed> {
    if !cluster::merge_socket(run, patch, TRANSPORT_SOCKET, chain, TRANSPORT_SOCKET)? {
        run.merge(patch, chain);
    } else if patch.value.numbers().any(|number| number != TRANSPORT_SOCKET) {
        let message = "only its transport_socket is merged into a chain that has one of that name";
        run.effects.note(Finding::warning(patch, ".patch.value".into(), message.into()));
    }
    Ok(())
}

/// Merges come last, so they reach the filters that any patch adds.
fn patch_filters(
    run: &mut Run,
    patches: &[&Patch],
    filters: &mut Vec<Message>,
) -> Result<(), Malformed> {
    for patch in patches {
        run.edit_list(patch, filters, anchor(patch.apply_to, &patch.condition).map(is_named));
    }
    for filter in filters.iter_mut().filter(|filter| filter.has(FILTER_CONFIG)) {
        for patch in patches.iter().filter(|patch| patch.operation == PatchOperation::Merge) {
            if anchor(patch.apply_to, &patch.condition).is_none_or(|it| it == filter.text(NAME))
                && run.merge_config(
                    patch,
                    (".typed_config", &patch.value),
                    filter,
                    FILTER_CONFIG,
                )?
                && patch.value.has(NAME)
            {
                filter.set_text(NAME, patch.value.text(NAME));
            }
        }
    }
    Ok(())
}

/// Envoy wants the router last, which none of its declared constraints says.
fn note_after_router(run: &mut Run, patches: &[&Patch], filters: &[Message]) {
    let late = filters.iter().skip_while(|filter| filter.text(NAME) != ROUTER).skip(1);
    for filter in late {
        for patch in patches.iter().filter(|patch| patch.value == *filter) {
            let message = "it puts a filter after the router, so Envoy rejects the listener";
            run.effects.note(Finding::warning(patch, ".patch.operation".into(), message.into()));
        }
    }
}

fn edit_manager(
    filter: &mut Message,
    edit: impl FnOnce(&mut Message) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut config = filter.child(FILTER_CONFIG)?;
    if filter.text(NAME) == MANAGER && config.text(1).ends_with(MANAGER_TYPE) {
        let mut manager = config.child(2)?;
        edit(&mut manager)?;
        config.set_child(2, &manager);
        filter.set_child(FILTER_CONFIG, &config);
    }
    Ok(())
}

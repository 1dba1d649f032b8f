//! Patching a listener and its own filters.

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchOperation};
use mizzen_collections::Shared;
use mizzen_reflect::{Malformed, Message};

use super::patch::Patch;
use super::run::{NAME, Run, admits, only};
use super::selection::Task;
use super::tally::Finding;
use super::{chain, route};

pub(super) const ADDRESS: u32 = 2;
pub(super) const FILTER_CHAINS: u32 = 3;
const LISTENER_FILTERS: u32 = 9;
pub(super) const TRAFFIC_DIRECTION: u32 = 16;
const DEFAULT_FILTER_CHAIN: u32 = 25;
const SOCKET_ADDRESS: u32 = 1;
const PORT: u32 = 3;
const FILTER_CONFIG: u32 = 3;

/// Gives what is to be done to the chains that are kept apart from `listener`, unless it is removed.
pub(super) fn patch(
    run: &mut Run,
    task: &Task,
    listener: &mut Message,
) -> Result<Option<Task>, Malformed> {
    if task.patches.iter().any(|patch| route::is_of_routes(patch)) {
        edit_chains(listener, |own| chain::patch_tables(run, task, own).map(|()| true))?;
    }
    for patch in only(&task.patches, ApplyTo::Listener) {
        match patch.operation {
            _ if !matches(patch, listener.text(NAME), Some(port(listener)?)) => {}
            PatchOperation::Merge => run.merge(patch, listener),
            _ => {
                run.count(patch);
                return Ok(None);
            }
        }
    }
    let (name, port) = (listener.text(NAME), Some(port(listener)?));
    let within = task.patches.iter().filter(|patch| matches(patch, name, port));
    let within = Task {
        subject: ApplyTo::FilterChain,
        patches: within.filter(|patch| patch.apply_to != ApplyTo::Listener).cloned().collect(),
        is_virtual: is_virtual(name),
        ..Task::default()
    };
    patch_filters(run, &within.patches, listener)?;
    if listener.children(FILTER_CHAINS)?.iter().any(|own| !chain::has_filters(own)) {
        let mut chains = listener.children(FILTER_CHAINS)?;
        chains.retain(chain::has_filters);
        listener.set_children(FILTER_CHAINS, &chains);
    }
    edit_chains(listener, |own| Ok(!chain::has_filters(own) || chain::patch(run, &within, own)?))?;
    for patch in only(&within.patches, ApplyTo::FilterChain) {
        if patch.operation == PatchOperation::Add && chain::has_filters(&patch.value) {
            let mut chains = listener.children(FILTER_CHAINS)?;
            chains.extend(run.value(patch));
            listener.set_children(FILTER_CHAINS, &chains);
        }
    }
    Ok(Some(within))
}

/// With no port, whether it may match.
pub(super) fn matches(patch: &Patch, name: &str, port: Option<u32>) -> bool {
    let wanted = patch.condition.listener.as_ref().filter(|_| !route::is_of_routes(patch));
    let Some(wanted) = wanted else { return true };
    // There the port is that of a chain.
    let has_any_port = patch.apply_to != ApplyTo::Listener && is_virtual(name);
    admits(&wanted.name, name)
        && (has_any_port || port.is_none_or(|port| [0, port].contains(&wanted.port_number)))
}

fn is_virtual(name: &str) -> bool {
    matches!(name, "virtualInbound" | "virtualOutbound")
}

fn port(listener: &Message) -> Result<u32, Malformed> {
    Ok(listener.child(ADDRESS)?.child(SOCKET_ADDRESS)?.integer(PORT) as u32)
}

/// `edit` says whether a chain stays.
fn edit_chains(
    listener: &mut Message,
    mut edit: impl FnMut(&mut Message) -> Result<bool, Malformed>,
) -> Result<(), Malformed> {
    for number in [FILTER_CHAINS, DEFAULT_FILTER_CHAIN] {
        let mut kept = Vec::new();
        for mut chain in listener.children(number)? {
            if edit(&mut chain)? {
                kept.push(chain);
            }
        }
        listener.set_children(number, &kept);
    }
    Ok(())
}

fn patch_filters(
    run: &mut Run,
    patches: &[Shared<Patch>],
    listener: &mut Message,
) -> Result<(), Malformed> {
    let mut filters = listener.children(LISTENER_FILTERS)?;
    for patch in only(patches, ApplyTo::ListenerFilter) {
        let anchor = chain::anchor(patch.apply_to, &patch.condition);
        match (patch.operation, anchor) {
            (PatchOperation::Merge, Some(name)) => merge_filters(run, patch, name, &mut filters)?,
            _ => run.edit_list(patch, &mut filters, anchor.map(chain::is_named)),
        }
    }
    listener.set_children(LISTENER_FILTERS, &filters);
    Ok(())
}

/// istiod merges into every filter of the listener, whatever its name. That goes well only for
/// those with the patch's type.
fn merge_filters(
    run: &mut Run,
    patch: &Patch,
    name: &str,
    filters: &mut [Message],
) -> Result<(), Malformed> {
    let wanted = patch.value.child(FILTER_CONFIG)?;
    for filter in filters.iter_mut().filter(|it| it.has(FILTER_CONFIG)) {
        if filter.text(NAME) == name || filter.child(FILTER_CONFIG)?.text(1) == wanted.text(1) {
            run.merge_config(patch, (".typed_config", &patch.value), filter, FILTER_CONFIG)?;
        } else if patch.value.has(FILTER_CONFIG) {
            let message = "istiod stops patching at a listener that has filters of other types too";
            run.effects.note(Finding::departure(patch, ".match.listener".into(), message.into()));
        }
    }
    Ok(())
}

//! Patching a cluster.

use mizzen_api::networking::envoy_filter::PatchOperation;
use mizzen_collections::Text;
use mizzen_reflect::{Malformed, Message};
use mizzen_wire::envoy::config::cluster::v3::cluster::DiscoveryType;

use super::guards;
use super::patch::Patch;
use super::run::{NAME, Run, admits};
use super::selection::Task;
use super::tally::Finding;

const DISCOVERY_TYPE: u32 = 2;
const EDS_CONFIG: u32 = 3;
const EDS_SERVICE_NAME: u32 = 2;
pub(super) const TRANSPORT_SOCKET: u32 = 24;
const SOCKET_MATCHES: u32 = 43;
const MATCHED_SOCKET: u32 = 3;
const SOCKET_CONFIG: u32 = 3;

/// Says whether it stays.
pub(super) fn patch(run: &mut Run, task: &Task, cluster: &mut Message) -> Result<bool, Malformed> {
    let mut has_patched_socket = false;
    for patch in &task.patches {
        match patch.operation {
            _ if !matches(task, patch, cluster.text(NAME)) => {}
            PatchOperation::Remove => {
                run.count(patch);
                return Ok(false);
            }
            _ if patch.value.has(TRANSPORT_SOCKET) => {
                if has_patched_socket {
                    let message =
                        "istiod merges it into an earlier patch's, and again at each push";
                    let field = ".patch.value.transport_socket".into();
                    run.effects.note(Finding::departure(patch, field, message.into()));
                }
                has_patched_socket |= merge_transport(run, patch, cluster)?;
            }
            _ => run.merge(patch, cluster),
        }
    }
    if run.shuts(|| !guards::has_tls(cluster)) {
        // By default a cluster is static, and so this one has no endpoints.
        let whole = std::mem::take(cluster);
        cluster.set_text(NAME, whole.text(NAME));
    }
    Ok(true)
}

pub(super) fn matches(task: &Task, patch: &Patch, name: &str) -> bool {
    let Some(wanted) = &patch.condition.cluster else { return true };
    if !wanted.name.is_empty() {
        return wanted.name == name;
    }
    let (direction, port, subset, host) = parse_name(name);
    let has_service = match direction {
        "inbound" => task.hosts.contains(&(port, wanted.service.clone())),
        _ => wanted.service == host,
    };
    admits(&wanted.subset, subset)
        && (wanted.service.is_empty() || has_service)
        && [0, port].contains(&wanted.port_number)
}

/// Its direction, port, subset and host, as far as it has them.
pub(super) fn parse_name(name: &str) -> (&str, u32, &str, &str) {
    let separator = if name.starts_with("outbound_") { "_." } else { "|" };
    let mut parts = name.splitn(4, separator);
    let [direction, port, subset, host] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    (direction, port.parse().unwrap_or_default(), subset, host)
}

/// The load assignment that it asks for.
pub(super) fn assignment(cluster: &Message) -> Option<Text> {
    let config = cluster.child(EDS_CONFIG).ok()?;
    let name = [config.text(EDS_SERVICE_NAME), cluster.text(NAME)];
    let is_discovered = cluster.integer(DISCOVERY_TYPE) == DiscoveryType::Eds as u64;
    name.into_iter().find(|name| is_discovered && !name.is_empty()).map(Text::from)
}

/// A cluster that picks among several sockets has only the first of that name patched. Says whether
/// the cluster took the patch's socket whole.
fn merge_transport(run: &mut Run, patch: &Patch, cluster: &mut Message) -> Result<bool, Malformed> {
    let mut choices = cluster.children(SOCKET_MATCHES)?;
    for place in 0..choices.len() {
        if merge_socket(run, patch, TRANSPORT_SOCKET, &mut choices[place], MATCHED_SOCKET)? {
            cluster.set_children(SOCKET_MATCHES, &choices);
            return Ok(false);
        }
    }
    let is_taken = choices.is_empty()
        && !merge_socket(run, patch, TRANSPORT_SOCKET, cluster, TRANSPORT_SOCKET)?;
    if is_taken {
        run.replace_field(patch, cluster, TRANSPORT_SOCKET)?;
    }
    Ok(is_taken)
}

/// Merges the socket in the field `source` of a patch into that in the field `number` of `holder`.
/// Says whether the two have one name, without which nothing is done.
pub(super) fn merge_socket(
    run: &mut Run,
    patch: &Patch,
    source: u32,
    holder: &mut Message,
    number: u32,
) -> Result<bool, Malformed> {
    let (wanted, mut own) = (patch.value.child(source)?, holder.child(number)?);
    let is_same =
        patch.value.has(source) && holder.has(number) && wanted.text(NAME) == own.text(NAME);
    if is_same {
        run.merge_config(
            patch,
            (".transport_socket.typed_config", &wanted),
            &mut own,
            SOCKET_CONFIG,
        )?;
        holder.set_child(number, &own);
    }
    Ok(is_same)
}

//! Patching one resource, so that the result shares what it can with the original and with others.
//!
//! A table's virtual hosts and a large listener's chains are parts of their own. Each is patched
//! apart, so an edit to one costs only that one.

use std::sync::Arc;

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchOperation};
use mizzen_collections::{Shared, Text};
use mizzen_reflect::Message;
use mizzen_wire::{Resource, Version};
use prost::encoding::{WireType, decode_key, decode_varint};

use super::cache::Cache;
use super::patch::{Patch, type_of};
use super::references::References;
use super::run::{NAME, settle};
use super::selection::Task;
use super::storage::Storage;
use super::tally::Effects;
use super::{chain, cluster, listener, route};

pub(super) struct Outcome {
    /// Absent if it is removed.
    pub result: Option<Resource>,
    pub effects: Shared<Effects>,
    /// Those of its parts, so that the cache keeps them.
    _parts: Box<[Arc<Outcome>]>,
}

pub(super) struct Editor {
    outcomes: Cache<(Version, Shared<Task>), Outcome>,
    storage: Storage,
}

/// Resources with their patches applied.
#[derive(Default)]
pub(super) struct Edited {
    pub resources: Vec<Resource>,
    pub effects: Effects,
    pub outcomes: Vec<Arc<Outcome>>,
}

impl Editor {
    pub(super) fn new() -> Self {
        Self { outcomes: Cache::new(), storage: Storage::new() }
    }

    pub(super) fn edit_all<'a>(
        &self,
        all: &[Resource],
        task_for: impl Fn(&Resource) -> Option<&'a Shared<Task>>,
    ) -> Edited {
        let mut edited = Edited::default();
        for original in all {
            let Some(outcome) = task_for(original).and_then(|task| self.edit(task, original))
            else {
                edited.resources.push(original.clone());
                continue;
            };
            edited.resources.extend(outcome.result.clone());
            edited.effects.add(&outcome.effects);
            edited.outcomes.push(outcome);
        }
        edited
    }

    /// Absent if its name shows that no patch can match.
    fn edit(&self, whole: &Shared<Task>, original: &Resource) -> Option<Arc<Outcome>> {
        let name = original.name();
        let may_match = |patch: &Patch| match whole.subject {
            ApplyTo::Cluster => cluster::matches(whole, patch, name),
            ApplyTo::Listener => listener::matches(patch, name, port_in(name)),
            ApplyTo::RouteConfiguration => route::table_matches(whole, patch, name),
            // The name of a part need not be that of the host or chain in it.
            _ => true,
        };
        let moves = |patch: &Patch| {
            let is_moved = whole.subject == ApplyTo::Listener && patch.value.has(listener::ADDRESS);
            patch.apply_to == whole.subject && (patch.value.has(NAME) || is_moved)
        };
        let task = Task::narrowed(whole, may_match, moves)?;
        Some(self.outcomes.get((original.version(), task.clone()), || match task.subject {
            ApplyTo::Cluster => cluster(&task, original, &self.storage),
            ApplyTo::Listener | ApplyTo::RouteConfiguration => self.composite(&task, original),
            _ => part(&task, original),
        }))
    }

    fn composite(&self, task: &Task, original: &Resource) -> Outcome {
        let is_table = task.subject == ApplyTo::RouteConfiguration;
        let number = if is_table { route::VIRTUAL_HOSTS } else { listener::FILTER_CHAINS };
        let (before, leading, parts) = split(original, number);
        let of_hosts = |patches: &[Shared<Patch>]| Task {
            subject: ApplyTo::VirtualHost,
            patches: patches.to_vec(),
            ..Task::default()
        };
        let is_removed = |patches: &[Shared<Patch>], name: &str| {
            let removes = |it: &Shared<Patch>| it.is(ApplyTo::VirtualHost, PatchOperation::Remove);
            let is_named = |part: &&Resource| {
                decoded(part).child(number).is_ok_and(|host| host.text(NAME) == name)
            };
            let part = patches.iter().any(removes).then(|| parts.iter().find(is_named)).flatten();
            let outcome = part.and_then(|part| self.edit(&Shared::new(of_hosts(patches)), part));
            outcome.is_some_and(|outcome| outcome.result.is_none())
        };
        let (after, for_parts, mut effects) =
            settle(type_of(task.subject), &before, |run, own| match is_table {
                true => Ok(Some(of_hosts(&route::patch_table(run, task, own, is_removed)?))),
                false => listener::patch(run, task, own),
            });
        let Some(for_parts) = for_parts.map(Shared::new) else {
            return Outcome::new(None, effects);
        };
        let edited = self.edit_all(parts, |_| Some(&for_parts));
        let result = if (effects.is_empty() || after == before) && edited.resources == parts {
            original.clone()
        } else {
            let (name, head) = (Text::from(after.text(NAME)), after.encode());
            if parts.is_empty() && !is_table {
                let clusters = clusters(task, &effects, original.dependencies());
                self.storage.listener(Resource::new(name, fitted(head).into(), clusters))
            } else {
                let clusters =
                    clusters(task, &effects, leading.iter().flat_map(Resource::dependencies));
                Resource::from_parts(name, fitted(head), edited.resources.into(), clusters)
            }
        };
        effects.add(&edited.effects);
        Outcome { _parts: edited.outcomes.into(), ..Outcome::new(Some(result), effects) }
    }
}

impl Outcome {
    fn new(result: Option<Resource>, effects: Effects) -> Self {
        Self { result, effects: Shared::new(effects), _parts: Box::default() }
    }
}

/// The value of a patch that adds a whole resource.
pub(super) fn added(apply_to: ApplyTo, value: &Message, named: &References) -> Option<Resource> {
    let dependencies = match apply_to {
        ApplyTo::Cluster => cluster::assignment(value).into_iter().collect(),
        ApplyTo::Listener => named.clusters.as_slice().into(),
        ApplyTo::ExtensionConfig => Box::default(),
        _ => return None,
    };
    Some(Resource::new(value.text(NAME).into(), fitted(value.encode()).into(), dependencies))
}

fn cluster(task: &Task, original: &Resource, storage: &Storage) -> Outcome {
    let before = decoded(original);
    let (after, stays, effects) =
        settle(type_of(task.subject), &before, |run, own| cluster::patch(run, task, own));
    let result = match after == before {
        true => Some(original.clone()),
        false => added(task.subject, &after, &References::default()).map(|it| storage.cluster(it)),
    };
    Outcome::new(result.filter(|_| stays), effects)
}

/// A virtual host or a chain, as the one entry of its field.
fn part(task: &Task, original: &Resource) -> Outcome {
    let is_host = task.subject == ApplyTo::VirtualHost;
    let number = if is_host { route::VIRTUAL_HOSTS } else { listener::FILTER_CHAINS };
    let mut entry = decoded(original);
    let before = entry.child(number).expect("a part holds a message");
    let (after, stays, effects) = settle(type_of(task.subject), &before, |run, own| {
        if is_host {
            return route::patch_host(run, &task.patches, own);
        }
        if task.patches.iter().any(|patch| route::is_of_routes(patch)) {
            chain::patch_tables(run, task, own)?;
        }
        chain::patch(run, task, own)
    });
    let result = stays.then(|| {
        if effects.is_empty() || after == before {
            return original.clone();
        }
        entry.set_child(number, &after);
        let clusters = clusters(task, &effects, original.dependencies());
        Resource::new(original.name().clone(), fitted(entry.encode()).into(), clusters)
    });
    Outcome::new(result, effects)
}

/// Its own fields with the parts that hold them, and the parts at its end that are each one entry of
/// the field `number`.
fn split(whole: &Resource, number: u32) -> (Message, &[Resource], &[Resource]) {
    let all = whole.parts();
    if number == route::VIRTUAL_HOSTS {
        let own = Message::decode(whole.head().into_owned().into());
        return (own.expect("a table is a message"), &[], all);
    }
    let is_entry = |part: &&Resource| {
        let head = part.head();
        let mut rest = &head[..];
        decode_key(&mut rest).is_ok_and(|key| key == (number, WireType::LengthDelimited))
            && decode_varint(&mut rest).is_ok_and(|length| length == rest.len() as u64)
    };
    let (leading, parts) = all.split_at(all.len() - all.iter().rev().take_while(is_entry).count());
    let chunks = [whole.head()].into_iter().chain(leading.iter().map(Resource::head));
    // If the rest is not whole, what looked like an entry lies deeper.
    match Message::decode(Vec::from_iter(chunks).concat().into()) {
        Ok(own) => (own, leading, parts),
        Err(_) => (decoded(whole), all, &[]),
    }
}

fn decoded(resource: &Resource) -> Message {
    Message::decode(resource.body()).expect("a resource is a message")
}

/// Those of the original, and those that the patches which matched name.
fn clusters<'a>(
    task: &'a Task,
    effects: &Effects,
    earlier: impl Iterator<Item = &'a Text>,
) -> Box<[Text]> {
    let applied = task.patches.iter().filter(|patch| {
        patch.operation != PatchOperation::Remove && effects.has_matched(&patch.id)
    });
    let mut all = Vec::from_iter(earlier.chain(applied.flat_map(|it| &it.references.clusters)));
    all.sort_unstable();
    all.dedup();
    all.into_iter().cloned().collect()
}

/// The port of a listener that is named for its address.
fn port_in(name: &str) -> Option<u32> {
    name.rsplit_once('_').filter(|_| !name.starts_with("unix:"))?.1.parse().ok()
}

fn fitted(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.shrink_to_fit();
    bytes
}

//! Patching all that one proxy is sent. Its sets are shared, and so are those that take their place.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchContext};
use mizzen_collections::Shared;
use mizzen_mesh::proxies::ProxyKind;
use mizzen_reflect::Message;
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::route::v3::RouteConfiguration;
use mizzen_wire::{ProxyResources, Resource, ResourceSet};

use super::cache::Cache;
use super::listener::TRAFFIC_DIRECTION;
use super::patch::Patch;
use super::resources::{Editor, Outcome};
use super::selection::{Selection, Sides, Task};
use super::tally::{Effects, Finding};
use crate::envoy::naming::{BLACK_HOLE, CONNECT_ORIGINATE, INBOUND_PASSTHROUGH, PASSTHROUGH};

#[derive(Clone)]
pub(super) struct Patched {
    pub resources: Arc<ProxyResources>,
    /// With a count for each of the proxy's patches, be it zero.
    pub effects: Shared<Effects>,
    /// So that the cache keeps them.
    sets: Box<[Arc<PatchedSet>]>,
}

impl PartialEq for Patched {
    fn eq(&self, other: &Self) -> bool {
        self.sets.iter().map(Arc::as_ptr).eq(other.sets.iter().map(Arc::as_ptr))
            && (&self.effects, &self.resources) == (&other.effects, &other.resources)
    }
}

struct PatchedSet {
    result: ResourceSet,
    effects: Shared<Effects>,
    /// Keeps its address from being another set's.
    _original: ResourceSet,
    _outcomes: Box<[Arc<Outcome>]>,
}

pub(super) struct Patcher {
    editor: Editor,
    /// By the address of the original.
    sets: Cache<(usize, ProxyKind, Sides), PatchedSet>,
}

impl Patcher {
    pub(super) fn new() -> Self {
        Self { editor: Editor::new(), sets: Cache::new() }
    }

    pub(super) fn apply(&self, selection: &Selection, mut whole: ProxyResources) -> Patched {
        let (mut effects, mut held) = (Effects::default(), Vec::new());
        selection.all.iter().for_each(|patch| effects.count(&patch.id, 0));
        count_extensions(selection, &mut effects);
        // istiod patches such a table for a router, and not for a sidecar.
        let mut blank = blank_tables(selection, &whole.routes, &mut effects);
        whole.routes.extend(blank.take_if(|_| selection.kind == ProxyKind::Router));
        for (sets, sides) in [
            (&mut whole.clusters, &selection.clusters),
            (&mut whole.listeners, &selection.listeners),
            (&mut whole.routes, &selection.tables),
        ] {
            let is_idle = sides.inbound.patches.is_empty() && sides.outbound.patches.is_empty();
            for set in sets.iter_mut().filter(|set| !is_idle && !set.is_empty()) {
                let key = (set.as_ptr().addr(), selection.kind, sides.clone());
                let patched = self.sets.get(key, || self.patch_set(selection.kind, sides, set));
                effects.add(&patched.effects);
                *set = patched.result.clone();
                held.push(patched);
            }
        }
        whole.routes.extend(blank);
        add(selection, ApplyTo::Cluster, &mut whole.clusters, &mut effects);
        add(selection, ApplyTo::Listener, &mut whole.listeners, &mut effects);
        Patched { resources: Arc::new(whole), effects: Shared::new(effects), sets: held.into() }
    }

    fn patch_set(&self, kind: ProxyKind, sides: &Sides, set: &ResourceSet) -> PatchedSet {
        let edited = match sides.outbound.subject {
            ApplyTo::Cluster => self.editor.edit_all(set, |it| cluster_task(sides, it.name())),
            ApplyTo::Listener if kind == ProxyKind::Waypoint || is_inbound(set) => {
                self.editor.edit_all(set, |_| Some(&sides.inbound))
            }
            _ => self.editor.edit_all(set, |it| {
                Some(&sides.outbound).filter(|_| *it.name() != CONNECT_ORIGINATE)
            }),
        };
        let is_same = edited.resources == **set;
        PatchedSet {
            result: if is_same { set.clone() } else { edited.resources.into_iter().collect() },
            effects: Shared::new(edited.effects),
            _original: set.clone(),
            _outcomes: edited.outcomes.into(),
        }
    }
}

/// Of two with one name, the first is served.
fn count_extensions(selection: &Selection, effects: &mut Effects) {
    let mut names = BTreeSet::new();
    for patch in selection.extensions() {
        effects.count(&patch.id, 1);
        if let Some(name) = patch.added.as_ref().map(Resource::name).filter(|it| !names.insert(*it))
        {
            let message = format!("it is not added where there is a {name} already");
            effects.note(Finding::refusal(patch, ".patch.value.name".into(), message));
        }
    }
}

/// The clusters of tunnels, and those of the services that a waypoint stands before, take no patch.
fn cluster_task<'a>(sides: &'a Sides, name: &str) -> Option<&'a Shared<Task>> {
    if is_outbound(name) {
        return Some(&sides.outbound);
    }
    (name.starts_with("inbound|") || name == INBOUND_PASSTHROUGH).then_some(&sides.inbound)
}

fn is_outbound(cluster: &str) -> bool {
    cluster.starts_with("outbound") || [BLACK_HOLE, PASSTHROUGH].contains(&cluster)
}

/// No set has listeners of both directions.
fn is_inbound(listeners: &[Resource]) -> bool {
    let directions = listeners.iter().map(|listener| match listener.name().as_str() {
        "connect_terminate" => TrafficDirection::Inbound as u64,
        _ => Message::decode(listener.body()).unwrap_or_default().integer(TRAFFIC_DIRECTION),
    });
    let known = directions.into_iter().find(|it| *it != TrafficDirection::Unspecified as u64);
    known == Some(TrafficDirection::Inbound as u64)
}

/// Empty ones for the tables that patches name and nothing else builds.
fn blank_tables(
    selection: &Selection,
    built: &[ResourceSet],
    effects: &mut Effects,
) -> Option<ResourceSet> {
    let mut blank = Vec::new();
    for patch in &selection.all {
        let named = patch.references.tables.iter();
        for name in named.filter(|name| built.iter().all(|set| set.get(name).is_none())) {
            let (name, validate_clusters) = (name.clone(), Some(false.into()));
            let table = RouteConfiguration {
                name: name.to_string(),
                validate_clusters,
                ..Default::default()
            };
            if selection.kind == ProxyKind::Waypoint {
                let message = format!("a waypoint's route table {name} is empty");
                effects.note(Finding::departure(patch, ".patch.value".into(), message));
            }
            blank.push(Resource::encode(name, &table));
        }
    }
    (!blank.is_empty()).then(|| blank.into_iter().collect())
}

/// Of two resources with one name, the one that istiod builds first stays.
fn add(selection: &Selection, of: ApplyTo, sets: &mut Vec<ResourceSet>, effects: &mut Effects) {
    let mut added = Vec::<Resource>::new();
    for patch in selection.additions(of) {
        let Some(resource) = &patch.added else { continue };
        let name = resource.name();
        effects.count(&patch.id, 1);
        let is_repeated = added.iter().any(|earlier| earlier.name() == name);
        let holder = sets.iter_mut().find(|set| set.get(name).is_some());
        if is_repeated || (holder.is_some() && !displaces(patch, name)) {
            let message = format!("it is not added where there is a {name} already");
            // istiod sends both, except among the clusters that it builds for no service.
            let finding = match of == ApplyTo::Listener || name.starts_with("outbound") {
                true => Finding::refusal,
                false => Finding::warning,
            };
            effects.note(finding(patch, ".patch.value.name".into(), message));
            continue;
        }
        if let Some(set) = holder {
            *set = set.iter().filter(|other| other.name() != name).cloned().collect();
        }
        added.push(resource.clone());
    }
    if !added.is_empty() {
        sets.reserve_exact(1);
        sets.push(added.into_iter().collect());
    }
}

fn displaces(patch: &Patch, name: &str) -> bool {
    let is_last = [CONNECT_ORIGINATE, "sds-external"].contains(&name);
    let is_early = patch.condition.context != PatchContext::SidecarInbound;
    patch.apply_to == ApplyTo::Cluster && (is_last || (is_early && !is_outbound(name)))
}

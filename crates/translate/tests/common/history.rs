//! Random writes, deletions and relists, with the objects that stand after them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mizzen_api::{Installation, Kind, ObjectRef, Record, Update};
use mizzen_mesh::Settings;
use mizzen_meshgen::{Generator, REMOTE, is_remote};
use mizzen_translate::Pipeline;
use serde_json::Value;

pub(crate) struct History {
    draw: Box<dyn FnMut(&mut Generator) -> Value>,
    generator: Generator,
    random: Rng,
    objects: BTreeMap<ObjectRef, Record>,
}

impl History {
    /// `draw` gives the objects that are written. One in ten is then spoiled.
    pub(crate) fn new(seed: u64, draw: impl FnMut(&mut Generator) -> Value + 'static) -> Self {
        let (generator, random) = (Generator::new(seed), Rng::with_seed(!seed));
        Self { draw: Box::new(draw), generator, random, objects: BTreeMap::new() }
    }

    fn write(&mut self) -> Record {
        let mut object = (self.draw)(&mut self.generator);
        if self.random.u8(..10) == 0 {
            self.generator.spoil(&mut object);
        }
        let record = record(&object);
        self.objects.insert(record.name.clone(), record.clone());
        record
    }

    pub(crate) fn delete(&mut self) -> Option<Record> {
        let name = self.random.choice(self.objects.keys())?.clone();
        self.objects.remove(&name).map(|_| Record::absent(name))
    }

    /// In both clusters.
    fn list(&self, kind: Kind) -> impl Iterator<Item = Update> {
        let [local, remote] = [Installation::default().cluster, REMOTE.into()].map(|cluster| {
            let is_listed = |it: &&Record| it.name.kind == kind && it.name.key.cluster == cluster;
            let records = self.objects.values().filter(is_listed).cloned().collect();
            Update::Listed { cluster, kind, records }
        });
        [local].into_iter().chain(remote.of_remote())
    }

    pub(crate) fn next_batch(&mut self) -> Vec<Update> {
        let count = self.random.usize(1..8);
        let changes = Vec::from_iter((0..count).filter_map(|_| {
            if self.random.u8(..4) == 0 { self.delete() } else { Some(self.write()) }
        }));
        if self.random.u8(..6) == 0 {
            // The watches missed these changes, and list again.
            let kinds = BTreeSet::from_iter(changes.iter().map(|record| record.name.kind));
            return kinds.into_iter().flat_map(|kind| self.list(kind)).collect();
        }
        changes.into_iter().filter_map(change).collect()
    }

    pub(crate) fn evaluated_afresh(&self, settings: &Settings) -> Pipeline {
        let mut pipeline = Pipeline::new(settings);
        pipeline.apply(Kind::ALL.iter().flat_map(|&kind| self.list(kind)));
        pipeline
    }
}

pub(crate) fn change(record: Record) -> Option<Update> {
    let is_remote = record.name.key.cluster == REMOTE;
    let update = Update::Changed(record);
    if is_remote { update.of_remote() } else { Some(update) }
}

pub(crate) fn record(object: &Value) -> Record {
    let group = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or_default().0;
    let kind = Kind::find(group, object["kind"].as_str().unwrap()).unwrap();
    let local = Installation::default();
    let installation = if is_remote(object) { local.in_cluster(REMOTE) } else { local };
    Record::from_value(&installation, kind, object)
}

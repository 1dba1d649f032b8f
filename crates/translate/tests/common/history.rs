//! Random writes, deletions and relists, with the objects that stand after them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mizzen_api::{Installation, Kind, ObjectRef, Record, Update};
use mizzen_mesh::Settings;
use mizzen_meshgen::Generator;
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

    fn list(&self, kind: Kind) -> Update {
        let records = self.objects.values().filter(|record| record.name.kind == kind).cloned();
        let cluster = Settings::default().installation.cluster;
        Update::Listed { cluster, kind, records: records.collect() }
    }

    pub(crate) fn next_batch(&mut self) -> Vec<Update> {
        let count = self.random.usize(1..8);
        let changes = Vec::from_iter((0..count).filter_map(|_| {
            if self.random.u8(..4) == 0 { self.delete() } else { Some(self.write()) }
        }));
        if self.random.u8(..6) == 0 {
            // The watches missed these changes, and list again.
            let kinds = BTreeSet::from_iter(changes.iter().map(|record| record.name.kind));
            return kinds.into_iter().map(|kind| self.list(kind)).collect();
        }
        changes.into_iter().map(Update::Changed).collect()
    }

    pub(crate) fn evaluated_afresh(&self, settings: &Settings) -> Pipeline {
        let mut pipeline = Pipeline::new(settings);
        pipeline.apply(Kind::ALL.iter().map(|&kind| self.list(kind)));
        pipeline
    }
}

pub(crate) fn record(object: &Value) -> Record {
    let group = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or_default().0;
    let kind = Kind::find(group, object["kind"].as_str().unwrap()).unwrap();
    Record::from_value(&Installation::default(), kind, object)
}

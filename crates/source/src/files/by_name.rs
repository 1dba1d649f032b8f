//! Secrets and ConfigMaps in watched files, whose content is kept only while the graph wants it.
//!
//! Of the others the name and the place remain, by which one is read again.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::{ObjectRef, Record, Update};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::manifest::Manifest;
use super::scan::{self, Stamp};
use super::{File, FileId, Files, display};
use crate::Sink;
use crate::cluster::Wanted;

/// Keeps `sink` supplied until the future is dropped. Drops `untried` after the first reading.
pub async fn follow(
    files: Arc<Mutex<Files>>,
    mut wanted: watch::Receiver<Wanted>,
    sink: impl Sink,
    untried: impl Sized,
) {
    let mut untried = Some(untried);
    loop {
        let (files, sink, now) = (files.clone(), sink.clone(), wanted.borrow_and_update().clone());
        let reading = tokio::task::spawn_blocking(move || {
            // Sent under the lock, so that it cannot overtake a later edit.
            let mut files = files.lock();
            sink(files.want(now))
        });
        let is_heard = reading.await.unwrap_or(false);
        untried.take();
        if !is_heard || wanted.changed().await.is_err() {
            return;
        }
    }
}

impl Files {
    /// Reads the objects that have come to be wanted, and forgets the content of those that no longer are.
    pub fn want(&mut self, wanted: Wanted) -> Vec<Update> {
        let before = self.wanted.replace(wanted.clone()).unwrap_or_default();
        for object in before.difference(&wanted) {
            for id in self.definers.get(object).into_iter().flatten() {
                // What came through a pipe cannot be read again.
                let file = self.files.get_mut(id).filter(|file| file.stamp.is_some());
                if let Some((record, _)) = file.and_then(|it| it.manifest.objects.get_mut(object)) {
                    record.object = None;
                }
            }
        }
        let mut changed = BTreeSet::from_iter(before.symmetric_difference(&wanted).cloned());
        self.recall(&mut changed);
        changed.iter().map(|object| Update::Changed(self.record(object))).collect()
    }

    pub(super) fn forget_unwanted(&self, manifest: &mut Manifest) {
        let Some(wanted) = &self.wanted else { return };
        for (object, (record, _)) in &mut manifest.objects {
            if object.kind.is_read_by_name() && !wanted.contains(object) {
                record.object = None;
            }
        }
    }

    /// Reads again what is wanted and was forgotten. A file that is broken elsewhere still gives it.
    pub(super) fn recall(&mut self, changed: &mut BTreeSet<ObjectRef>) {
        let Some(wanted) = &self.wanted else { return };
        let holders = wanted.iter().flat_map(|object| {
            let definers = self.definers.get(object).into_iter().flatten();
            definers.filter(|id| is_forgotten(&self.files[*id].manifest.objects[object].0))
        });
        for id in BTreeSet::<FileId>::from_iter(holders.cloned()) {
            let Some(File { stamp, manifest, .. }) = self.files.get_mut(&id) else { continue };
            // A file that cannot be read is tried again with each scan.
            let Ok(bytes) = scan::read(&id.1) else { continue };
            let lacking = Vec::from_iter(
                manifest
                    .objects
                    .values_mut()
                    .filter(|(record, _)| is_forgotten(record) && wanted.contains(&record.name)),
            );
            let lines = BTreeSet::from_iter(lacking.iter().map(|(_, start)| start.line));
            let parse =
                |lines| Manifest::parse(&self.installation, (display(&id.1), &bytes), lines);
            let mut read = parse(Some(&lines)).objects;
            let has_moved = lacking.iter().any(|(record, _)| !read.contains_key(&record.name));
            if has_moved || Stamp::of_file(&id.1) != *stamp {
                read = parse(None).objects;
            }
            for (record, _) in lacking {
                record.object = read.remove(&record.name).and_then(|(read, _)| read.object);
                changed.extend(record.object.is_some().then(|| record.name.clone()));
            }
        }
    }

    /// The graph takes a wanted object for pending until it is told that there is none.
    pub(super) fn or_not_found(&self, mut record: Record) -> Record {
        let is_wanted = self.wanted.as_ref().is_some_and(|wanted| wanted.contains(&record.name));
        let is_missing = record.unreadable || !self.definers.contains_key(&record.name);
        if is_wanted && is_missing && record.object.is_none() {
            record.object = Record::not_found(record.name.clone()).object;
        }
        record
    }
}

/// A manifest has no other record that is readable and empty.
fn is_forgotten(record: &Record) -> bool {
    record.object.is_none() && !record.unreadable
}

//! Noticing edits to files, and waiting until they are whole.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use mizzen_api::{Kind, Update};
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::Files;
use super::scan::{self, Scan, Stamp};
use crate::{Sink, blocks_start};

/// Editors save in several steps, between which a file is missing or empty.
const QUIET: Duration = Duration::from_millis(30);
/// How long a file that is still open for writing, or never quiet, holds up a reload.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Catches what raises no event, such as an edit behind a link or on a network file system.
const RESCAN: Duration = Duration::from_secs(2);

/// Sends `initial`, which came with `files`, and then each edit. Blocks until `sink` refuses.
pub fn watch(
    files: &Mutex<Files>,
    mut initial: Vec<Update>,
    sink: impl Sink,
) -> notify::Result<()> {
    let (sender, events) = mpsc::channel();
    let mut watcher = notify::recommended_watcher(sender)?;
    let roots = files.lock().roots.clone();
    let mut folders = Vec::from_iter(roots.iter().map(|root| Folder::of(root)));
    folders.iter_mut().try_for_each(|folder| folder.watch_if_new(&mut watcher))?;
    let mut next_settled = || {
        // One that is missing for now is left to the rescans.
        folders.iter_mut().for_each(|folder| _ = folder.watch_if_new(&mut watcher));
        next_settled(&events, &roots)
    };

    while initial.iter().any(holds_unusable_mesh_config) {
        let settled = next_settled();
        initial.extend(files.lock().refresh(settled));
        initial.retain(|update| matches!(update, Update::Health { .. }));
        initial.extend(files.lock().lists());
    }
    let mut listening = sink(initial);
    while listening {
        let settled = next_settled();
        listening = sink(files.lock().refresh(settled));
    }
    Ok(())
}

struct Folder {
    path: PathBuf,
    mode: RecursiveMode,
    /// A watch ends with its inode.
    watched: Option<(u64, Option<SystemTime>)>,
}

impl Folder {
    fn of(root: &Path) -> Self {
        // A file that is saved by renaming is a new file, so its folder is what must be watched.
        let (path, mode) = match root.parent().filter(|_| !root.is_dir()) {
            Some(parent) => (Path::new(".").join(parent), RecursiveMode::NonRecursive),
            None => (root.to_owned(), RecursiveMode::Recursive),
        };
        Self { path, mode, watched: None }
    }

    fn watch_if_new(&mut self, watcher: &mut impl Watcher) -> notify::Result<()> {
        let current = Stamp::of_file(&self.path).map(|stamp| stamp.identity);
        if current.is_none() || self.watched != current {
            watcher.watch(&self.path, self.mode)?;
            self.watched = current;
        }
        Ok(())
    }
}

fn holds_unusable_mesh_config(update: &Update) -> bool {
    matches!(update, Update::Listed { kind: Kind::MeshConfig, records, .. } if records.iter().any(blocks_start))
}

type Events = Receiver<notify::Result<Event>>;

/// The files as they are after an edit or a rescan, once they have stayed so for a quiet moment.
fn next_settled(events: &Events, roots: &[PathBuf]) -> Scan {
    wait_for_quiet(events, roots, RESCAN);
    let latest = Instant::now() + LONGEST_WAIT;
    let mut before = scan::scan(roots);
    loop {
        wait_for_quiet(events, roots, QUIET);
        let after = scan::scan(roots);
        if after.0 == before.0 || Instant::now() >= latest {
            return after;
        }
        before = after;
    }
}

/// Waits `patience` for an edit to begin, and then until it has ended.
fn wait_for_quiet(events: &Events, roots: &[PathBuf], patience: Duration) {
    let has_folders = roots.iter().any(|root| root.is_dir());
    let matters = |path: &Path| {
        (has_folders && scan::is_manifest(path) && !scan::is_hidden(path))
            || roots.iter().any(|root| root.file_name() == path.file_name())
    };
    let mut open = HashSet::new();
    let mut due = Instant::now() + patience;
    let mut latest = None;
    loop {
        let event = match events.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(Ok(event)) => event,
            Ok(Err(_)) => continue,
            Err(RecvTimeoutError::Timeout) => return,
            Err(RecvTimeoutError::Disconnected) => return std::thread::sleep(RESCAN),
        };
        let paths = Vec::from_iter(event.paths.into_iter().filter(|path| matters(path)));
        match event.kind {
            // A log may lie beside the manifests. A link or a folder that moves may still matter.
            EventKind::Modify(ModifyKind::Data(_)) | EventKind::Access(_) if paths.is_empty() => {
                continue;
            }
            // Only Linux says when a writer is done.
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                open.extend(paths)
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(_))
            | EventKind::Remove(_) => {
                for path in paths {
                    open.remove(&path);
                }
            }
            EventKind::Access(_) => continue,
            _ => {}
        }
        let latest = *latest.get_or_insert_with(|| Instant::now() + LONGEST_WAIT);
        due = if open.is_empty() { latest.min(Instant::now() + QUIET) } else { latest };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_rewritten_between_the_scan_and_the_read_changes_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let roots = vec![file.path().to_owned()];
        let node = |zone| {
            format!(
                "{{apiVersion: v1, kind: Node, metadata: {{name: a, labels: {{zone: {zone}}}}}}}"
            )
        };
        std::fs::write(&file, node("one")).unwrap();
        let (mut files, _) = Files::load(Default::default(), roots.clone()).unwrap();

        std::fs::write(&file, node("three")).unwrap();
        let settled = scan::scan(&roots);
        std::fs::write(&file, "---").unwrap();
        let is_change = |update: &Update| matches!(update, Update::Changed(_));
        assert!(!files.refresh(settled).iter().any(is_change));
        assert!(files.refresh(scan::scan(&roots)).iter().any(is_change));
    }
}

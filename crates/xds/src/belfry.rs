//! Waking every stream that follows a feed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

/// By the number of their connection, which is about their order in memory.
type Bells = Arc<Mutex<BTreeMap<u64, Arc<Notify>>>>;

/// Each runtime rings its own bells, since waking a task from another thread costs much more.
#[derive(Default)]
pub(crate) struct Belfry(Vec<(Handle, Bells)>);

impl Belfry {
    /// To be called by the stream itself.
    pub(crate) fn hang(&mut self, connection: u64, bell: Arc<Notify>) {
        let here = Handle::current();
        let known = self.0.iter().position(|(runtime, _)| runtime.id() == here.id());
        let position = known.unwrap_or_else(|| {
            self.0.push((here, Bells::default()));
            self.0.len() - 1
        });
        self.0[position].1.lock().insert(connection, bell);
    }

    pub(crate) fn take_down(&mut self, connection: u64) {
        self.0.iter().for_each(|(_, bells)| drop(bells.lock().remove(&connection)));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|(_, bells)| bells.lock().len()).sum()
    }

    pub(crate) fn ring(&self) {
        let here = Handle::try_current().ok().map(|runtime| runtime.id());
        for (runtime, bells) in &self.0 {
            let bells = bells.clone();
            let ring = move || bells.lock().values().for_each(|bell| bell.notify_one());
            match here == Some(runtime.id()) {
                true => ring(),
                false => drop(runtime.spawn(async move { ring() })),
            }
        }
    }
}

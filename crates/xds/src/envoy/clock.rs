//! Keeping the time of what is held back.

use std::time::Duration;

use mizzen_collections::Text;
use tokio::time::Instant;

use super::names::Names;

/// The present, and the earliest time at which something that is held back may go.
pub(super) struct Alarm {
    pub(super) now: Instant,
    pub(super) at: Option<Instant>,
}

impl Alarm {
    /// Whether `deadline` is still to come. If so the alarm rings by then.
    pub(super) fn waits_for(&mut self, deadline: Instant) -> bool {
        if deadline > self.now {
            self.at = Some(self.at.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        deadline > self.now
    }
}

/// Since when each of some names has waited. Those that began together share an entry.
#[derive(Default)]
pub(super) struct Clock(Vec<(Names, Instant)>);

impl Clock {
    /// Times exactly these names from now on.
    pub(super) fn track<'a>(&mut self, names: impl Iterator<Item = &'a Text>, now: Instant) {
        let mut names = names.cloned().peekable();
        if names.peek().is_none() {
            return *self = Self::default();
        }
        let names = Names::from_iter(names);
        self.retain(|name| names.contains(name));
        let new = names.filtered(|name| self.since(name).is_none());
        if !new.is_empty() {
            self.0.push((new, now));
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Text) -> bool) {
        self.0.retain_mut(|(names, _)| {
            *names = names.filtered(&keep);
            !names.is_empty()
        });
    }

    /// Whether `name` is timed and has waited for less than `limit`.
    pub(super) fn holds(&self, name: &Text, limit: Duration, alarm: &mut Alarm) -> bool {
        self.since(name).is_some_and(|since| alarm.waits_for(since + limit))
    }

    fn since(&self, name: &Text) -> Option<Instant> {
        self.0.iter().find(|(names, _)| names.contains(name)).map(|(_, since)| *since)
    }
}

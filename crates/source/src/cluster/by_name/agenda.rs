//! Which objects of one kind are to be read next.

use std::collections::VecDeque;

use mizzen_api::ObjectRef;

use super::Wanted;

/// No object is read twice at once, so an older answer never follows a newer.
#[derive(Default)]
pub(super) struct Agenda {
    pub(super) wanted: Wanted,
    /// Those whose last reading failed.
    pub(super) failed: Wanted,
    /// Those that are to be read. One that is being read is in `queue` again when that ends.
    stale: Wanted,
    running: Wanted,
    queue: VecDeque<ObjectRef>,
}

impl Agenda {
    /// Gives those that are no longer wanted.
    pub(super) fn want(
        &mut self,
        is_own: impl Fn(&ObjectRef) -> bool,
        wanted: &Wanted,
    ) -> Vec<ObjectRef> {
        let dropped = Vec::from_iter(self.wanted.extract_if(.., |object| !wanted.contains(object)));
        for object in &dropped {
            self.failed.remove(object);
            self.stale.remove(object);
        }
        let added = wanted.difference(&self.wanted).filter(|object| is_own(object));
        let added = Wanted::from_iter(added.cloned());
        self.wanted.extend(added.iter().cloned());
        self.extend(added);
        dropped
    }

    pub(super) fn extend(&mut self, objects: Wanted) {
        self.queue.extend(objects.into_iter().filter(|object| self.stale.insert(object.clone())));
    }

    /// A rotation does not wait behind thousands of first readings.
    pub(super) fn hasten(&mut self, object: ObjectRef) {
        if self.wanted.contains(&object) {
            self.stale.insert(object.clone());
            self.queue.push_front(object);
        }
    }

    pub(super) fn next(&mut self) -> Option<ObjectRef> {
        loop {
            let object = self.queue.pop_front()?;
            if !self.running.contains(&object) && self.stale.remove(&object) {
                self.running.insert(object.clone());
                return Some(object);
            }
        }
    }

    /// Says whether the object is still wanted.
    pub(super) fn finish(&mut self, object: ObjectRef, was_read: bool) -> bool {
        self.running.remove(&object);
        if self.stale.contains(&object) {
            self.queue.push_front(object.clone());
        }
        let is_wanted = self.wanted.contains(&object);
        self.failed.remove(&object);
        self.failed.extend((is_wanted && !was_read).then_some(object));
        is_wanted
    }
}

#[cfg(test)]
mod tests {
    use mizzen_api::{Installation, Kind};

    use super::*;

    fn secret(name: &str) -> ObjectRef {
        Installation::default().key("shop".into(), name.into()).of_kind(Kind::Secret)
    }

    #[test]
    fn a_change_during_a_reading_is_read_after_it_and_ahead_of_the_rest() {
        let mut agenda = Agenda::default();
        agenda.want(|_| true, &["a", "b", "c"].map(secret).into());
        assert_eq!(agenda.next(), Some(secret("a")));
        agenda.hasten(secret("a"));
        agenda.hasten(secret("unwanted"));
        assert_eq!(agenda.next(), Some(secret("b")));
        assert!(agenda.finish(secret("a"), true));
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| agenda.next())), ["a", "c"].map(secret));
    }

    #[test]
    fn what_is_no_longer_wanted_is_not_read_kept_or_tried_again() {
        let mut agenda = Agenda::default();
        agenda.want(|_| true, &["a", "b"].map(secret).into());
        agenda.next();
        assert_eq!(agenda.want(|_| true, &Wanted::new()), ["a", "b"].map(secret));
        assert!(!agenda.finish(secret("a"), false));
        assert_eq!((agenda.next(), agenda.failed.len()), (None, 0));
    }
}

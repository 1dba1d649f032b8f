//! What a thread has just worked out for one stream, for the next ones to use.
//!
//! A change wakes the proxies of an audience one after another, and each then needs the same.

use std::collections::VecDeque;

/// An edit can concern every type, in two or three audiences at a time.
const KEPT: usize = 12;

pub(crate) struct Recent<T>(VecDeque<T>);

impl<T> Recent<T> {
    pub(crate) const fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(crate) fn find(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.0.iter_mut().find(|entry| is_wanted(entry))
    }

    pub(crate) fn add(&mut self, entry: T) {
        self.0.truncate(KEPT - 1);
        self.0.push_front(entry);
    }
}

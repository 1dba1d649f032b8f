//! Sets of names, stored once for all the connections that agree on them.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use mizzen_collections::{Shared, Text};

use crate::recent::Recent;

/// A larger amendment is a first subscription, which the next stream seldom repeats.
const LARGEST_KEPT_AMENDMENT: usize = 64;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Names(Shared<ByAddress>);

/// In order of address and hashed by address, so that nothing reads their characters.
#[derive(Default, PartialEq, Eq)]
struct ByAddress {
    names: Vec<Text>,
    bytes: usize,
}

impl Hash for ByAddress {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.names.iter().for_each(|name| address(name).hash(hasher));
    }
}

/// Some names, those that were added, those that were dropped, and the result.
type Amendment = (Names, Vec<Text>, Vec<Text>, Names);

thread_local! {
    static AMENDMENTS: RefCell<Recent<Amendment>> = const { RefCell::new(Recent::new()) };
}

fn address(name: &Text) -> *const u8 {
    name.as_ptr()
}

impl FromIterator<Text> for Names {
    fn from_iter<I: IntoIterator<Item = Text>>(names: I) -> Self {
        let mut names = Vec::from_iter(names);
        names.sort_by_key(address);
        names.dedup();
        names.shrink_to_fit();
        let bytes = names.iter().map(|name| name.len()).sum();
        Self(Shared::new(ByAddress { names, bytes }))
    }
}

impl Names {
    pub(super) fn contains(&self, name: &Text) -> bool {
        self.0.names.binary_search_by_key(&address(name), address).is_ok()
    }

    pub(super) fn len(&self) -> usize {
        self.0.names.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.names.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Text> {
        self.0.names.iter()
    }

    pub(super) fn filtered(&self, keep: impl Fn(&Text) -> bool) -> Self {
        match self.iter().all(&keep) {
            true => self.clone(),
            false => self.iter().filter(|name| keep(name)).cloned().collect(),
        }
    }

    /// A name that is both added and dropped stays.
    pub(super) fn amended(&self, added: &[Text], dropped: &[Text]) -> Self {
        AMENDMENTS.with_borrow_mut(|recent| {
            let is_same = |it: &Amendment| (&it.0, &it.1[..], &it.2[..]) == (self, added, dropped);
            if let Some((.., result)) = recent.find(is_same) {
                return result.clone();
            }
            let gone = Self::from_iter(dropped.iter().cloned());
            let kept = self.iter().filter(|name| !gone.contains(name));
            let result = Self::from_iter(kept.chain(added).cloned());
            if added.len() + dropped.len() <= LARGEST_KEPT_AMENDMENT {
                recent.add((self.clone(), added.to_vec(), dropped.to_vec(), result.clone()));
            }
            result
        })
    }
}

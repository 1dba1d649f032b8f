//! Sets of names, stored once for all the connections that agree on them.

use mizzen_collections::{Shared, Text};

/// In order of address, so that finding a name reads no characters.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Names(Shared<Vec<Text>>);

fn address(name: &Text) -> *const u8 {
    name.as_ptr()
}

impl FromIterator<Text> for Names {
    fn from_iter<I: IntoIterator<Item = Text>>(names: I) -> Self {
        let mut names = Vec::from_iter(names);
        names.sort_by_key(address);
        names.dedup();
        names.shrink_to_fit();
        Self(Shared::new(names))
    }
}

impl Names {
    pub(super) fn contains(&self, name: &Text) -> bool {
        self.0.binary_search_by_key(&address(name), address).is_ok()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Text> {
        self.0.iter()
    }

    pub(super) fn filtered(&self, keep: impl Fn(&Text) -> bool) -> Self {
        self.iter().filter(|name| keep(name)).cloned().collect()
    }
}

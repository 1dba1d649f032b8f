//! Immutable sets of resources that are cheap to keep, to edit and to compare.
//!
//! A set is cut into pages after the names with a certain hash, so sets that mostly agree are cut
//! alike, whoever built them. Pages and sets are interned. Two sets therefore share the pages that
//! they agree on, and an edit or a comparison costs only the pages that differ.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use mizzen_collections::{Shared, Text};
use mizzen_wire::Resource;

const MEAN_PAGE: u64 = 48;

pub(super) type Change<'a> = mizzen_collections::Change<'a, Text, Resource>;

/// Resources of one type in order of name.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Set(Shared<Vec<Shared<Page>>>);

/// Never empty.
#[derive(PartialEq, Eq)]
struct Page {
    digest: u64,
    resources: Box<[Resource]>,
}

impl Hash for Page {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.digest.hash(hasher);
    }
}

impl Page {
    fn last_name(&self) -> &Text {
        self.resources[self.resources.len() - 1].name()
    }
}

/// Stands for the content of some resources, in any order.
pub(crate) fn digest<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> u64 {
    let hash = |resource: &Resource| FixedState::default().hash_one(resource.version());
    resources.into_iter().map(hash).fold(0, u64::wrapping_add)
}

fn ends_page(name: &Text) -> bool {
    FixedState::default().hash_one(name).is_multiple_of(MEAN_PAGE)
}

#[derive(Default)]
struct Binder {
    pages: Vec<Shared<Page>>,
    open: Vec<Resource>,
}

impl Binder {
    fn extend<'a>(&mut self, resources: impl IntoIterator<Item = &'a Resource>) {
        for resource in resources {
            self.open.push(resource.clone());
            if ends_page(resource.name()) {
                self.close_page();
            }
        }
    }

    fn close_page(&mut self) {
        if !self.open.is_empty() {
            let digest = digest(&self.open);
            self.pages.push(Shared::new(Page { digest, resources: self.open.drain(..).collect() }));
        }
    }

    fn finish(mut self) -> Set {
        self.close_page();
        self.pages.shrink_to_fit();
        Set(Shared::new(self.pages))
    }
}

impl Set {
    pub(super) fn from_sorted<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut binder = Binder::default();
        binder.extend(resources);
        binder.finish()
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|page| page.resources.len()).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn digest(&self) -> u64 {
        self.0.iter().map(|page| page.digest).fold(0, u64::wrapping_add)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.0.iter().flat_map(|page| &page.resources)
    }

    pub(super) fn get(&self, name: &Text) -> Option<&Resource> {
        let page = self.0.get(self.0.partition_point(|page| page.last_name() < name))?;
        let position = page.resources.binary_search_by_key(&name, Resource::name).ok()?;
        Some(&page.resources[position])
    }

    /// This set with each name given its resource, or removed.
    pub(super) fn edited<'a>(
        &self,
        edits: impl IntoIterator<Item = (&'a Text, Option<&'a Resource>)>,
    ) -> Self {
        let mut edits = Vec::from_iter(edits);
        if edits.is_empty() {
            return self.clone();
        }
        edits.sort_by_key(|(name, _)| *name);
        edits.dedup_by_key(|(name, _)| *name);
        let (mut binder, mut edits) = (Binder::default(), edits.into_iter().peekable());
        for page in self.0.iter() {
            let last = page.last_name();
            let is_untouched = edits.peek().is_none_or(|(name, _)| *name > last && ends_page(last));
            if is_untouched && binder.open.is_empty() {
                binder.pages.push(page.clone());
                continue;
            }
            let mut rest = &page.resources[..];
            while let Some((name, resource)) = edits.next_if(|(name, _)| *name <= last) {
                let (before, after) = rest.split_at(rest.partition_point(|old| old.name() < name));
                binder.extend(before.iter().chain(resource));
                rest = &after[usize::from(after.first().is_some_and(|old| old.name() == name))..];
            }
            binder.extend(rest);
        }
        binder.extend(edits.filter_map(|(_, resource)| resource));
        binder.finish()
    }

    pub(super) fn without<'a>(&self, names: impl IntoIterator<Item = &'a Text>) -> Self {
        if self.is_empty() {
            return self.clone();
        }
        let names = names.into_iter().skip_while(|name| self.get(name).is_none());
        self.edited(names.map(|name| (name, None)))
    }

    /// What turns this set into `target`, in order of name.
    pub(super) fn changes<'a>(&'a self, target: &'a Self) -> impl Iterator<Item = Change<'a>> {
        let (mut old, mut new) = (Reader::new(self), Reader::new(target));
        std::iter::from_fn(move || {
            loop {
                while old.position + new.position == 0
                    && old.pages.first().is_some_and(|page| Some(page) == new.pages.first())
                {
                    (old.pages, new.pages) = (&old.pages[1..], &new.pages[1..]);
                }
                let pairs = old.rest_of_page().iter().zip(new.rest_of_page());
                if let same @ 1.. = pairs.take_while(|(old, new)| old == new).count() {
                    old.skip(same);
                    new.skip(same);
                    continue;
                }
                let order = match (old.rest_of_page().first(), new.rest_of_page().first()) {
                    (Some(old), Some(new)) if old.name() == new.name() => Ordering::Equal,
                    (Some(old), Some(new)) => old.name().cmp(new.name()),
                    (Some(_), None) => Ordering::Less,
                    (None, _) => Ordering::Greater,
                };
                let old = order.is_le().then(|| old.take()).flatten();
                let new = order.is_ge().then(|| new.take()).flatten();
                return Some(Change { key: old.or(new)?.name(), old, new });
            }
        })
    }
}

struct Reader<'a> {
    pages: &'a [Shared<Page>],
    /// Within the first page.
    position: usize,
}

impl<'a> Reader<'a> {
    fn new(set: &'a Set) -> Self {
        Self { pages: &set.0, position: 0 }
    }

    /// Empty only at the end of the set.
    fn rest_of_page(&self) -> &'a [Resource] {
        self.pages.first().map_or(&[], |page| &page.resources[self.position..])
    }

    fn skip(&mut self, count: usize) {
        self.position += count;
        if self.rest_of_page().is_empty() {
            (self.pages, self.position) = (&self.pages[1..], 0);
        }
    }

    fn take(&mut self) -> Option<&'a Resource> {
        self.rest_of_page().first().inspect(|_| self.skip(1))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use mizzen_collections::text;

    use super::*;

    fn resource(number: usize, version: u8) -> Resource {
        Resource::new(text!("name-{number}"), vec![version].into(), Box::default())
    }

    #[test]
    fn an_edited_set_is_the_one_built_afresh_and_differs_by_its_edits() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut model, mut set) = (BTreeMap::new(), Set::default());
        for _ in 0..500 {
            let count = [1, 3, 300][random.usize(..3)];
            let edits = BTreeMap::from_iter((0..count).map(|_| {
                let resource = resource(random.usize(..400), random.u8(..2));
                (resource.name().clone(), random.bool().then_some(resource))
            }));
            let edited = set.edited(edits.iter().map(|(name, new)| (name, new.as_ref())));
            let expected = edits.iter().filter_map(|(key, new)| {
                let change = Change { key, old: model.get(key), new: new.as_ref() };
                (change.old != change.new).then_some(change)
            });
            assert_eq!(Vec::from_iter(set.changes(&edited)), Vec::from_iter(expected));
            for (name, new) in edits {
                assert_eq!(edited.get(&name), new.as_ref());
                model.remove(&name);
                model.extend(new.map(|new| (name, new)));
            }
            assert!(edited == Set::from_sorted(model.values()));
            set = edited;
        }
    }

    #[test]
    fn replacing_one_resource_shares_every_other_page() {
        let resources = Vec::from_iter((1000..3000).map(|number| resource(number, 0)));
        let (before, new) = (Set::from_sorted(&resources), resource(2000, 1));
        let after = before.edited([(new.name(), Some(&new))]);
        assert!(after.0.len() > 10);
        assert_eq!(after.0.iter().filter(|page| !before.0.contains(page)).count(), 1);
    }
}

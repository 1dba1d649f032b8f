//! A set of resources of one type, with its recent history and its encoded forms.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use mizzen_collections::Text;
use mizzen_wire::{Resource, Version};
use parking_lot::Mutex;

use crate::ResourceType;
use crate::framing::{Entries, News};
use crate::lookup::Lookup;
use crate::requests::HeldVersion;

/// Resources are framed in pages of this many, some tens of kilobytes. A change costs one page.
const PAGE: usize = 128;
/// The history is at least this long, and as long as the feed itself.
const SHORTEST_HISTORY: usize = 4096;
/// Clients that keep up are at one of very few cursors.
const CACHED_CURSORS: usize = 8;

/// Counts the changes that a feed has ever had. A client's cursor is the count that it has seen.
pub(crate) type Cursor = u64;

/// The client is so far behind that the history no longer says what it holds.
pub(crate) struct TooFarBehind;

pub(crate) struct Feed {
    pub(crate) kind: ResourceType,
    resources: IndexSet<Named, RandomState>,
    /// Framed when they are first asked for.
    pages: Vec<OnceLock<Entries>>,
    /// Each change, with the version that it replaced.
    history: VecDeque<(Text, Option<Version>)>,
    head: Cursor,
    /// The head just after a resource last changed in what it depends on.
    rewired_at: Cursor,
    news: Mutex<HashMap<Cursor, Arc<News>>>,
    /// Built for the first client that asks on demand.
    lookup: OnceLock<Lookup>,
}

/// Found by the bytes of its name, so that the thousands of names in a request need no copying.
struct Named(Resource);

impl Borrow<[u8]> for Named {
    fn borrow(&self) -> &[u8] {
        self.0.name().as_bytes()
    }
}

impl Hash for Named {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.name().as_bytes().hash(hasher);
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for Named {}

impl Feed {
    pub(crate) fn new(kind: ResourceType) -> Self {
        let (resources, pages, history, head, rewired_at, news, lookup) = Default::default();
        Self { kind, resources, pages, history, head, rewired_at, news, lookup }
    }

    pub(crate) fn head(&self) -> Cursor {
        self.head
    }

    /// Whether a resource has come to name other dependencies since `cursor`.
    pub(crate) fn is_rewired_since(&self, cursor: Cursor) -> bool {
        self.rewired_at > cursor
    }

    pub(crate) fn len(&self) -> usize {
        self.resources.len()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Resource> {
        self.resources.get(name.as_bytes()).map(|named| &named.0)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().map(|named| &named.0)
    }

    pub(crate) fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| Lookup::new(self.kind.handles, self.resources()))
    }

    /// With nobody `listening`, no history is kept.
    pub(crate) fn apply(
        &mut self,
        changes: impl Iterator<Item = (Text, Option<Resource>)>,
        listening: bool,
    ) {
        // Trimming first lets a client that is up to date survive a batch of any size.
        let excess = self.history.len().saturating_sub(self.resources.len().max(SHORTEST_HISTORY));
        self.history.drain(..excess);
        for (name, resource) in changes {
            let replaced = self.get(&name).map(Resource::version);
            if replaced != resource.as_ref().map(Resource::version) {
                let both = self.get(&name).zip(resource.as_ref());
                if both.is_some_and(|(old, new)| old.dependencies().ne(new.dependencies())) {
                    self.rewired_at = self.head + 1;
                }
                self.write(&name, resource);
                self.history.push_back((name, replaced));
                self.head += 1;
                self.news.get_mut().clear();
            }
        }
        if !listening {
            self.history = VecDeque::new();
        }
    }

    fn write(&mut self, name: &Text, resource: Option<Resource>) {
        if let Some(lookup) = self.lookup.get_mut() {
            lookup.update(name, resource.as_ref());
        }
        let touched = match resource {
            Some(resource) => [Some(self.resources.replace_full(Named(resource)).0), None],
            // The last resource moves into the gap.
            None => [
                self.resources.swap_remove_full(name.as_bytes()).map(|(position, _)| position),
                Some(self.resources.len()),
            ],
        };
        self.pages.resize_with(self.resources.len().div_ceil(PAGE), OnceLock::new);
        for position in touched.into_iter().flatten() {
            self.pages.get_mut(position / PAGE).map(OnceLock::take);
        }
    }

    /// The names whose resources differ from what they were at `cursor`.
    pub(crate) fn changed_since(
        &self,
        cursor: Cursor,
    ) -> Result<impl Iterator<Item = &Text>, TooFarBehind> {
        let start =
            self.history.len().checked_sub((self.head - cursor) as usize).ok_or(TooFarBehind)?;
        let mut seen = HashSet::default();
        let differs = move |(name, held): &&(Text, Option<Version>)| {
            seen.insert(name.clone()) && *held != self.get(name).map(Resource::version)
        };
        Ok(self.history.range(start..).filter(differs).map(|(name, _)| name))
    }

    /// What a client that held everything at `cursor` lacks.
    pub(crate) fn news_since(&self, cursor: Cursor) -> Result<Arc<News>, TooFarBehind> {
        let mut cache = self.news.lock();
        if let Some(news) = cache.get(&cursor) {
            return Ok(news.clone());
        }
        let (mut positions, mut removed) = (Vec::new(), Vec::new());
        for name in self.changed_since(cursor)? {
            match self.resources.get_index_of(name.as_bytes()) {
                Some(position) => positions.push(position),
                None => removed.push(name.as_bytes()),
            }
        }
        positions.sort_unstable();
        let news = Arc::new(News {
            updated: self.frame(&positions),
            removed: Entries::removing(removed.into_iter()),
        });
        if cache.len() >= CACHED_CURSORS {
            cache.clear();
        }
        cache.insert(cursor, news.clone());
        Ok(news)
    }

    /// What a new client that reports holding `held` lacks.
    pub(crate) fn news_for(&self, held: &[HeldVersion]) -> News {
        let mut lacks = vec![true; self.resources.len()];
        let mut removed = Vec::new();
        for entry in held {
            match self.resources.get_full(&entry.name[..]) {
                Some((position, Named(resource))) => lacks[position] = !entry.is(resource),
                None => removed.push(&entry.name),
            }
        }
        let positions = Vec::from_iter((0..lacks.len()).filter(|&position| lacks[position]));
        News { updated: self.frame(&positions), removed: Entries::removing(removed.into_iter()) }
    }

    /// Whole pages are shared. What is left of the others is joined into chunks of a page's size.
    fn frame(&self, ascending: &[usize]) -> Entries {
        let join = |positions: &[usize]| {
            Entries::updating(
                self.kind.url,
                positions.iter().map(|&position| (&self.resources[position].0, &[][..])),
            )
        };
        let (mut entries, mut loose) = (Entries::default(), Vec::new());
        for run in ascending.chunk_by(|left, right| left / PAGE == right / PAGE) {
            let page = run[0] / PAGE;
            if run.len() == PAGE.min(self.resources.len() - page * PAGE) {
                entries.append(self.pages[page].get_or_init(|| join(run)));
            } else {
                loose.extend_from_slice(run);
            }
        }
        loose.chunks(PAGE).for_each(|run| entries.append(&join(run)));
        entries
    }
}

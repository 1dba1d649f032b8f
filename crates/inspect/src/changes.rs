//! What proxies would be sent between two states of the mesh.
//!
//! Proxies share most of what they hold, so each distinct list of resources is kept and compared
//! once, and so is each distinct pair of resources.

mod drain;
mod fields;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use mizzen_collections::Text;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER};
use mizzen_wire::{Resource, ResourceSet, Version, json};
use serde::Serialize;
use serde_json::Value;

pub use self::drain::Drain;

/// The proxies that get the same changes. A proxy may be in several.
#[derive(Debug, Serialize)]
pub struct Audience {
    pub proxies: Vec<String>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub type_url: &'static str,
    pub name: Text,
    pub action: Action,
    /// Empty unless it is changed, and also if only the order of an unordered list is.
    pub fields: Vec<Edit>,
    pub drain: Option<Drain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Added,
    Changed,
    Removed,
    /// Envoy warms a changed cluster until its endpoints come, so they are sent though unchanged.
    Resent,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Edit {
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// All that one proxy holds: for each type, a position among a [`Ledger`]'s lists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holdings(BTreeMap<&'static str, usize>);

type Pair<'a> = [Option<&'a Resource>; 2];

#[derive(Default)]
pub struct Ledger {
    positions: HashMap<Vec<Version>, usize>,
    lists: Vec<ResourceSet>,
}

/// Each distinct change, by a number.
#[derive(Default)]
struct Catalogue {
    by_versions: HashMap<(&'static str, [Option<Version>; 2]), usize>,
    numbers: HashMap<Change, usize>,
}

impl Ledger {
    pub fn record(&mut self, sent: Vec<(&'static str, Vec<&Resource>)>) -> Holdings {
        let position = |(type_url, resources): (_, Vec<&Resource>)| {
            let versions = resources.iter().map(|resource| resource.version()).collect();
            let position = self.positions.entry(versions).or_insert_with(|| {
                self.lists.push(resources.into_iter().cloned().collect());
                self.lists.len() - 1
            });
            (type_url, *position)
        };
        Holdings(sent.into_iter().map(position).collect())
    }

    /// Each proxy comes with what it holds before and after. The largest audience is first.
    pub fn audiences(
        &self,
        proxies: impl IntoIterator<Item = (String, [Holdings; 2])>,
    ) -> Result<Vec<Audience>, json::Error> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (name, holdings) in proxies.into_iter().filter(|(_, [old, new])| old != new) {
            alike.entry(holdings).or_default().push(name);
        }
        let (mut catalogue, mut compared) = (Catalogue::default(), HashMap::default());
        let mut takers = HashMap::<usize, Vec<usize>>::default();
        for (class, holdings) in alike.keys().enumerate() {
            let lists_of = |url| holdings.each_ref().map(|held| held.0.get(url).copied());
            for &url in HashSet::from_iter(holdings.iter().flat_map(|held| held.0.keys())) {
                let key = (url, lists_of(url), (url == ASSIGNMENT).then(|| lists_of(CLUSTER)));
                let numbers = match compared.get(&key) {
                    Some(numbers) => numbers,
                    None => {
                        let pairs = self.news(key.1, key.2).into_iter();
                        let numbers = pairs.map(|pair| catalogue.number(url, pair));
                        &*compared.entry(key).or_insert(numbers.collect::<Result<Vec<_>, _>>()?)
                    }
                };
                numbers.iter().for_each(|&number| takers.entry(number).or_default().push(class));
            }
        }

        let mut by_takers = HashMap::<_, Vec<_>>::default();
        for (change, number) in catalogue.numbers {
            by_takers.entry(&takers[&number]).or_default().push(change);
        }
        let classes = Vec::from_iter(alike.values());
        let mut audiences = Vec::from_iter(by_takers.into_iter().map(|(takers, mut changes)| {
            let mut proxies = Vec::from_iter(takers.iter().flat_map(|&it| classes[it]).cloned());
            proxies.sort();
            changes.sort_by(|a, b| (a.type_url, &a.name).cmp(&(b.type_url, &b.name)));
            Audience { proxies, changes }
        }));
        audiences.sort_by(|a, b| (b.proxies.len(), &a.proxies).cmp(&(a.proxies.len(), &b.proxies)));
        Ok(audiences)
    }

    /// What differs between two lists, and what is sent again behind the `clusters` that do.
    fn news(
        &self,
        lists: [Option<usize>; 2],
        clusters: Option<[Option<usize>; 2]>,
    ) -> Vec<Pair<'_>> {
        let find = |side: usize, name: &str| self.lists[lists[side]?].get(name);
        let all = |side: usize| lists[side].into_iter().flat_map(|list| self.lists[list].iter());
        let mut news = Vec::new();
        if lists[0] != lists[1] {
            let updated = all(1).map(|new| [find(0, new.name()), Some(new)]);
            news.extend(updated.filter(|[old, new]| old != new));
            news.extend(
                all(0).filter(|it| find(1, it.name()).is_none()).map(|it| [Some(it), None]),
            );
        }
        let warming = clusters.into_iter().flat_map(|clusters| self.news(clusters, None));
        let named = warming.filter_map(|[_, new]| new).flat_map(Resource::dependencies);
        let pairs =
            HashSet::from_iter(named).into_iter().map(|name| [0, 1].map(|it| find(it, name)));
        news.extend(pairs.filter(|[old, new]| new.is_some() && old == new));
        news
    }
}

impl Catalogue {
    fn number(&mut self, type_url: &'static str, pair: Pair<'_>) -> Result<usize, json::Error> {
        let key = (type_url, pair.map(|side| side.map(Resource::version)));
        if let Some(&number) = self.by_versions.get(&key) {
            return Ok(number);
        }
        let (action, (fields, drain)) = match pair {
            [Some(old), Some(new)] if old == new => (Action::Resent, Default::default()),
            [Some(old), Some(new)] => (Action::Changed, fields::between(type_url, [old, new])?),
            [Some(old), None] => (Action::Removed, (Vec::new(), Drain::of_removal(type_url, old)?)),
            _ => (Action::Added, Default::default()),
        };
        let name = pair[1].or(pair[0]).map(Resource::name).cloned().unwrap_or_default();
        let next = self.numbers.len();
        let change = Change { type_url, name, action, fields, drain };
        let number = *self.numbers.entry(change).or_insert(next);
        self.by_versions.insert(key, number);
        Ok(number)
    }
}

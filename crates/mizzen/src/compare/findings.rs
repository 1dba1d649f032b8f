//! The differences of one run. One that many proxies share is reported once.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use mizzen_collections::Text;
use mizzen_inspect::Difference;
use serde::{Serialize, Serializer};

const PROXIES_SHOWN: usize = 3;

#[derive(Clone, Default, Serialize)]
pub(super) struct Findings {
    #[serde(skip)]
    proxies: usize,
    resources: usize,
    /// By their text.
    #[serde(serialize_with = "values")]
    differences: BTreeMap<String, Finding>,
}

#[derive(Clone, Serialize)]
struct Finding {
    #[serde(flatten)]
    difference: Difference,
    /// Empty for ztunnel, which gets the same everywhere.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    proxies: Vec<Text>,
}

fn values<S: Serializer>(
    map: &BTreeMap<String, Finding>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map.values())
}

impl Finding {
    fn place(&self) -> [&str; 3] {
        [&self.difference.type_url, &self.difference.name, &self.difference.field]
    }
}

impl Findings {
    pub(super) fn add(
        &mut self,
        proxy: Option<Text>,
        resources: usize,
        differences: Vec<Difference>,
    ) {
        self.proxies += 1;
        self.resources += resources;
        for difference in differences {
            let entry = self.differences.entry(difference.to_string());
            let finding = entry.or_insert(Finding { difference, proxies: Vec::new() });
            if finding.proxies.last() != proxy.as_ref() {
                finding.proxies.extend(proxy.clone());
            }
        }
    }

    pub(super) fn has_compared_any(&self) -> bool {
        self.proxies > 0
    }

    pub(super) fn unintended(&self) -> usize {
        self.differences.values().filter(|finding| finding.difference.intended.is_none()).count()
    }

    pub(super) fn has_places_of(&self, other: &Self) -> bool {
        self.places() == other.places()
    }

    fn places(&self) -> HashSet<[&str; 3]> {
        self.differences.values().map(Finding::place).collect()
    }

    /// Keeps those at a place where `earlier` has one too.
    pub(super) fn also_in(mut self, earlier: &Self) -> Self {
        let places = earlier.places();
        self.differences.retain(|_, finding| places.contains(&finding.place()));
        self
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (text, Finding { proxies, .. }) in &self.differences {
            writeln!(formatter, "{text}")?;
            let shown = Vec::from_iter(proxies.iter().take(PROXIES_SHOWN).map(Text::as_str));
            match proxies.len() - shown.len() {
                0 if shown.is_empty() => {}
                0 => writeln!(formatter, "  in: {}", shown.join(", "))?,
                more => writeln!(formatter, "  in: {} and {more} more", shown.join(", "))?,
            }
        }
        let (compared, unintended) = (self.resources, self.unintended());
        let intended = self.differences.len() - unintended;
        writeln!(
            formatter,
            "{compared} resources compared: {unintended} differences, and {intended} more that are intended"
        )
    }
}

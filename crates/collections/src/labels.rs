//! Sets of labels, shared between everything that carries the same ones.

use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, de};

use crate::{Shared, Text};

/// An immutable map from label keys to values. Equal sets share one allocation.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Labels(Shared<Box<[(Text, Text)]>>);

impl Labels {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Text> {
        self.pairs().iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    /// Every label, in order of key.
    pub fn pairs(&self) -> &[(Text, Text)] {
        &self.0
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.pairs().is_empty()
    }

    /// Whether every label of `other` is here with the same value.
    pub fn includes(&self, other: &Labels) -> bool {
        // Both are sorted, so one pass is enough.
        let mut own = self.pairs().iter();
        other.pairs().iter().all(|wanted| own.any(|pair| pair == wanted))
    }

    /// These labels with `overrides` on top.
    pub fn overlaid(&self, overrides: &Labels) -> Labels {
        self.pairs().iter().chain(overrides.pairs()).cloned().collect()
    }
}

impl Default for Labels {
    fn default() -> Self {
        static EMPTY: LazyLock<Labels> = LazyLock::new(|| Labels(Shared::new(Box::default())));
        EMPTY.clone()
    }
}

/// Of two labels with one key, the later is kept.
impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Text, Text)> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.reverse();
        pairs.sort_by(|left, right| left.0.cmp(&right.0));
        pairs.dedup_by(|next, kept| next.0 == kept.0);
        Self(Shared::new(pairs.into()))
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.pairs().iter().map(|(key, value)| (key, value))).finish()
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Labels;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a map of strings")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                std::iter::from_fn(|| map.next_entry::<Text, Text>().transpose()).collect()
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

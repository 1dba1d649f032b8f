//! Conditions on a set of labels.

use crate::{Labels, Text};

/// Matches the label sets that hold all of `labels` and meet all of `requirements`.
/// The default selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector {
    /// Labels that must be present with these values. Only these narrow an indexed look-up.
    pub labels: Labels,
    /// Further conditions.
    pub requirements: Box<[Requirement]>,
}

/// A condition on one label, named by the first field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Requirement {
    /// The label has one of these values.
    In(Text, Box<[Text]>),
    /// The label is absent or has none of these values.
    NotIn(Text, Box<[Text]>),
    /// The label is present.
    Exists(Text),
    /// The label is absent.
    DoesNotExist(Text),
}

impl Selector {
    /// Whether `labels` satisfies this selector.
    pub fn matches(&self, labels: &Labels) -> bool {
        labels.includes(&self.labels)
            && self.requirements.iter().all(|requirement| requirement.holds(labels))
    }
}

impl From<Labels> for Selector {
    fn from(labels: Labels) -> Self {
        Self { labels, requirements: Box::default() }
    }
}

impl Requirement {
    fn holds(&self, labels: &Labels) -> bool {
        let among =
            |key, values: &[Text]| labels.get(key).is_some_and(|value| values.contains(value));
        match self {
            Self::In(key, values) => among(key, values),
            Self::NotIn(key, values) => !among(key, values),
            Self::Exists(key) => labels.get(key).is_some(),
            Self::DoesNotExist(key) => labels.get(key).is_none(),
        }
    }
}

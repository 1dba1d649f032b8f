//! What is wrong with one object.

use std::fmt;

use mizzen_api::Concern;

/// Of errors, and of warnings. It keeps the answer to a huge object small.
const MOST_FINDINGS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// A path such as `spec.ports[0].number`, or empty for the whole object.
    pub field: String,
    pub message: String,
    pub concern: Concern,
}

/// An object is valid if it has no errors.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

impl Verdict {
    /// Turns into warnings the errors that the stored version has too. An object from before a rule
    /// can then still be relabelled, mended in steps or rid of a finalizer.
    pub(crate) fn excuse(&mut self, stored: &Self, is_unchanged: bool) {
        // A full list may have had no room for a new error.
        if is_unchanged || self.errors.len() < MOST_FINDINGS {
            self.warnings.extend(self.errors.extract_if(.., |error| stored.errors.contains(error)));
        }
    }
}

/// Keeps only the first finding of a field, since later ones tend to follow from it.
pub(crate) fn add(findings: &mut Vec<Finding>, make: impl FnOnce() -> Finding) {
    if findings.len() < MOST_FINDINGS {
        let finding = make();
        if findings.iter().all(|earlier| earlier.field != finding.field) {
            findings.push(finding);
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(formatter, "{}: ", self.field)?;
        }
        formatter.write_str(&self.message)
    }
}

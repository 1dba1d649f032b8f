//! The verdicts of all the pairs of a caller and a service that one square stands for.

use std::fmt;

use mizzen_explain::{Reach, Verdict};

use super::axis::Band;
use crate::verdicts::{self, ALL};

/// In the order of [`ALL`].
#[derive(Clone, Default)]
pub(super) struct Tally([usize; ALL.len()]);

impl Tally {
    /// One for each row.
    pub(super) fn of(reach: &Reach, rows: &[Band], column: &Band) -> Vec<Self> {
        let mut tallies = vec![Self::default(); rows.len()];
        for service in &reach.services[column.members.clone()] {
            let by_source = reach.verdicts(service);
            for (tally, row) in tallies.iter_mut().zip(rows) {
                by_source[row.members.clone()].iter().for_each(|&verdict| tally.add(verdict));
            }
        }
        tallies
    }

    fn add(&mut self, verdict: Verdict) {
        let counts = ALL.iter().zip(&mut self.0);
        counts.for_each(|(&own, count)| *count += usize::from(own == verdict));
    }

    /// A class and a text. One open pair among thousands must not look like none, nor the reverse.
    pub(super) fn sign(&self) -> (&'static str, String) {
        let [allowed, depends, unknown, denied, failing] = self.0;
        let (open, closed) = (allowed + depends + unknown, denied + failing);
        let verdict = match (open, closed) {
            (0, _) if denied > 0 => Verdict::Deny,
            (0, _) => Verdict::Fail,
            (_, 0) if unknown > 0 => Verdict::Unknown,
            (_, 0) if depends > 0 => Verdict::Depends,
            (_, 0) => Verdict::Allow,
            _ => return ("partial", format!("{}%", (100 * open / (open + closed)).max(1))),
        };
        (verdicts::tone(verdict).class(), verdicts::sign(verdict).to_owned())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_one_pair = self.0.iter().sum::<usize>() == 1;
        let present = ALL.into_iter().zip(self.0).filter(|&(_, count)| count > 0);
        let parts = present.map(|(verdict, count)| match is_one_pair {
            true => verdict.to_string(),
            false => format!("{verdict} ({count})"),
        });
        formatter.write_str(&Vec::from_iter(parts).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    #[test]
    fn one_exception_among_thousands_shows() {
        for (counts, expected) in [
            ([5000, 0, 0, 0, 0], "✓"),
            ([5000, 1, 0, 0, 0], "~"),
            ([5000, 1, 1, 0, 0], "?"),
            ([5000, 0, 0, 1, 0], "99%"),
            ([0, 0, 1, 5000, 0], "1%"),
            ([0, 0, 0, 1, 5000], "✕"),
            ([0, 0, 0, 0, 5000], "–"),
        ] {
            assert_eq!(Tally(counts).sign().1, expected, "{counts:?}");
        }
    }
}

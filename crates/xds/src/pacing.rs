//! Spacing rounds of updates by what they cost.
//!
//! A response costs much the same whatever it holds, so under steady churn it is cheaper to send
//! fewer. There is no debounce: after a quiet moment, changes leave at once.

use std::time::{Duration, Instant};

/// About what sending one response and reading its ACK takes.
const RESPONSE_COST: Duration = Duration::from_micros(22);
/// Steady churn gets one part in this many of a core.
const SHARE: u32 = 50;
/// One edit often arrives as a few events, such as a Service and then its pods.
const BURST: u32 = 3;

pub struct Pacer {
    /// How many a round sends to each client.
    responses: u32,
    /// Beyond this, a gap grows only with the square root of its round's cost.
    long_gap: Duration,
    longest_gap: Duration,
    /// When a round is followed by no change for so long, the next is no part of a churn.
    lull: Duration,
    last_round: Option<Round>,
}

#[derive(Clone, Copy)]
struct Round {
    at: Instant,
    gap: Duration,
    /// When it and those before it will have been paid for.
    paid_until: Instant,
    /// Whether a change has come since, before a lull.
    is_followed: bool,
}

impl Pacer {
    pub(crate) const FOR_ENDPOINTS: Self = Self::new(1, 180, 430, 250);

    /// The two halves of an edit may fall in different rounds, and one waits a second for the other.
    pub const FOR_ROUTING: Self = Self::new(2, 750, 750, 750);

    const fn new(responses: u32, long_gap_ms: u64, longest_gap_ms: u64, lull_ms: u64) -> Self {
        let long_gap = Duration::from_millis(long_gap_ms);
        let longest_gap = Duration::from_millis(longest_gap_ms);
        Self {
            responses,
            long_gap,
            longest_gap,
            lull: Duration::from_millis(lull_ms),
            last_round: None,
        }
    }

    /// How long the next round must wait. To be asked as soon as it has a change, and not before.
    pub fn delay(&mut self, now: Instant, clients: usize) -> Duration {
        let gap = self.gap(clients);
        let Some(last) = &mut self.last_round else { return Duration::ZERO };
        last.is_followed |= now < last.at + self.lull;
        if !last.is_followed {
            return Duration::ZERO;
        }
        let debt = last.paid_until.saturating_duration_since(now).saturating_sub(gap * (BURST - 1));
        debt.min(gap).min((last.at + gap.max(last.gap)).saturating_duration_since(now))
    }

    pub fn record_round(&mut self, now: Instant, clients: usize) {
        let start = self.last_round.map_or(now, |last| last.paid_until.max(now));
        let gap = self.gap(clients);
        // Rounds that could not wait must not run up a debt for those that can.
        let paid_until = (start + gap).min(now + gap * BURST);
        self.last_round = Some(Round { at: now, gap, paid_until, is_followed: false });
    }

    fn gap(&self, clients: usize) -> Duration {
        let cost = RESPONSE_COST * self.responses * clients.try_into().unwrap_or(u32::MAX);
        let fair = cost * SHARE;
        let eased = self.long_gap.mul_f64(fair.div_duration_f64(self.long_gap).sqrt());
        fair.min(eased).min(self.longest_gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_at_once_and_steady_churn_is_spaced_by_its_cost() {
        let (mut pacer, mut now) = (Pacer::FOR_ENDPOINTS, Instant::now());
        let mut round = |clients| {
            let delay = pacer.delay(now, clients);
            now += delay;
            pacer.record_round(now, clients);
            delay.as_millis()
        };
        assert_eq!([100; 6].map(&mut round), [0, 0, 0, 110, 110, 110]);
        assert_eq!([800; 9].map(&mut round).into_iter().max(), Some(397));
        assert_eq!([100_000; 9].map(&mut round).into_iter().max(), Some(430));
    }

    #[test]
    fn a_change_after_a_lull_leaves_at_once_whatever_came_before() {
        let after = |millis: &[u64]| {
            let (mut pacer, start) = (Pacer::FOR_ENDPOINTS, Instant::now());
            (0..BURST).for_each(|_| pacer.record_round(start, 2000));
            let times = millis.iter().map(|&millis| start + Duration::from_millis(millis));
            Vec::from_iter(times.map(|now| pacer.delay(now, 2000).as_millis()))
        };
        assert_eq!(after(&[250]), [0]);
        assert_eq!(after(&[240, 250]), [190, 180]);
    }

    #[test]
    fn a_small_round_does_not_wait_out_the_debt_of_large_ones() {
        let (mut pacer, start) = (Pacer::FOR_ENDPOINTS, Instant::now());
        (0..BURST).for_each(|_| pacer.record_round(start, 2000));
        let mut now = start;
        while !pacer.delay(now, 40).is_zero() {
            now += pacer.delay(now, 40);
        }
        assert_eq!((now - start).as_millis(), 430);
    }
}

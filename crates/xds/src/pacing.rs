//! Spacing rounds of endpoint updates by what they cost.
//!
//! A response costs the same whatever it holds, so under steady churn it is cheaper to send fewer.
//! There is no debounce: after a quiet moment, changes leave at once.

use std::time::{Duration, Instant};

/// About what sending one response and reading its ACK takes.
const RESPONSE_COST: Duration = Duration::from_micros(22);
/// Steady churn gets one part in this many of a core.
const SHARE: u32 = 50;
const LONGEST_GAP: Duration = Duration::from_millis(400);
/// One edit often arrives as a few events, such as a Service and then its pods.
const BURST: u32 = 3;

#[derive(Default)]
pub(crate) struct Pacer {
    /// When the rounds so far will have been paid for.
    paid_until: Option<Instant>,
}

fn gap(clients: usize) -> Duration {
    (RESPONSE_COST * SHARE).saturating_mul(clients.try_into().unwrap_or(u32::MAX)).min(LONGEST_GAP)
}

impl Pacer {
    /// How long the next round must wait.
    pub(crate) fn delay(&self, now: Instant, clients: usize) -> Duration {
        let debt =
            self.paid_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        debt.saturating_sub(gap(clients) * (BURST - 1)).min(gap(clients))
    }

    pub(crate) fn record_round(&mut self, now: Instant, clients: usize) {
        let start = self.paid_until.map_or(now, |until| until.max(now));
        // Rounds that could not wait must not run up a debt for those that can.
        self.paid_until = Some((start + gap(clients)).min(now + gap(clients) * BURST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_at_once_and_steady_churn_is_spaced_by_its_cost() {
        let (mut pacer, mut now) = (Pacer::default(), Instant::now());
        let mut round = |clients| {
            let delay = pacer.delay(now, clients);
            now += delay;
            pacer.record_round(now, clients);
            delay.as_millis()
        };
        assert_eq!([200; 6].map(&mut round), [0, 0, 0, 220, 220, 220]);
        assert_eq!([100_000; 9].map(&mut round).into_iter().max(), Some(400));
    }
}

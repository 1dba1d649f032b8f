//! Tokens that were accepted a moment ago.
//!
//! A sidecar shows its token twice as it starts, and a ztunnel once for each identity on its node.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};

use super::Bearer;

/// Half of what the API server itself remembers a verdict for.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);
const MOST_REMEMBERED: usize = 512;

/// So that no token stays in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(super) fn of(token: &str) -> Self {
        let mut fingerprint = [0; 32];
        fingerprint.copy_from_slice(digest(&SHA256, token.as_bytes()).as_ref());
        Self(fingerprint)
    }
}

#[derive(Default)]
pub(super) struct Recent {
    bearers: HashMap<Fingerprint, (Bearer, Instant)>,
    oldest_first: VecDeque<Fingerprint>,
}

impl Recent {
    pub(super) fn get(&self, token: Fingerprint, now: Instant) -> Option<Bearer> {
        let (bearer, asked_at) = self.bearers.get(&token)?;
        (now < *asked_at + REMEMBERED_FOR).then(|| bearer.clone())
    }

    pub(super) fn insert(&mut self, token: Fingerprint, bearer: Bearer, asked_at: Instant) {
        if self.bearers.insert(token, (bearer, asked_at)).is_none() {
            self.oldest_first.push_back(token);
        }
        if self.oldest_first.len() > MOST_REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bearers.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServiceAccount;

    #[test]
    fn a_verdict_is_kept_for_its_own_token_for_a_moment_and_among_few() {
        let (mut recent, now, token) = (Recent::default(), Instant::now(), Fingerprint::of("one"));
        let bearer = Bearer { account: ServiceAccount::new("shop", "cart").unwrap(), pod: None };
        recent.insert(token, bearer.clone(), now);
        assert_eq!(recent.get(token, now).unwrap().account, bearer.account);
        assert!(recent.get(Fingerprint::of("another"), now).is_none());
        assert!(recent.get(token, now + REMEMBERED_FOR).is_none());

        for number in 0..MOST_REMEMBERED {
            recent.insert(Fingerprint::of(&number.to_string()), bearer.clone(), now);
        }
        assert!(recent.get(token, now).is_none());
        assert_eq!(recent.bearers.len(), MOST_REMEMBERED);
    }
}

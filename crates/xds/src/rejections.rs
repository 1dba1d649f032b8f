//! Choosing the rejections that are worth a look, however many of them proxies send.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use mizzen_collections::Text;
use mizzen_wire::Resource;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::envoy::Offer;
use crate::{Connection, Hub, Profile};

const WINDOW: Duration = Duration::from_secs(60);
const MOST_IN_WINDOW: usize = 32;
/// One namespace's proxies must not drown out the others'.
const MOST_OF_NAMESPACE: usize = 8;

pub struct Rejection {
    pub connection: Arc<Connection>,
    pub type_url: &'static str,
    /// In the proxy's own words.
    pub reason: Arc<str>,
    pub(crate) response: Response,
}

/// What is known of the response that was rejected.
pub(crate) enum Response {
    Unknown,
    Shared(Offer),
    /// It held one secret or extension config. Their bytes stay with the stream.
    Sole(Text),
}

pub struct Rejected {
    pub name: Text,
    /// Absent where it may be secret.
    pub sent: Option<Resource>,
    /// What the proxy had accepted under that name.
    pub before: Option<Resource>,
}

impl Rejection {
    /// Those that the reason names, or else all that were new in the response.
    pub fn resources(&self) -> Vec<Rejected> {
        match &self.response {
            Response::Unknown => Vec::new(),
            Response::Shared(offer) => offer.rejected(&self.reason),
            Response::Sole(name) => vec![Rejected { name: name.clone(), sent: None, before: None }],
        }
    }
}

#[derive(Default)]
pub(crate) struct Sieve {
    /// When each was let through, its proxy's namespace, and a digest of what it said.
    recent: Vec<(Instant, Text, u64)>,
    reader: Option<mpsc::Sender<Rejection>>,
}

impl Sieve {
    fn admits(&mut self, namespace: &Text, digest: u64, now: Instant) -> bool {
        self.recent.retain(|(at, ..)| now < *at + WINDOW);
        let own = || self.recent.iter().filter(|(_, other, _)| other == namespace);
        let is_admitted = self.recent.len() < MOST_IN_WINDOW
            && own().count() < MOST_OF_NAMESPACE
            && own().all(|(.., other)| *other != digest);
        self.recent.extend(is_admitted.then(|| (now, namespace.clone(), digest)));
        is_admitted
    }
}

impl Hub {
    /// The rejections that are logged from now on. Those that a slow reader has no room for are lost.
    pub fn rejections(&self) -> mpsc::Receiver<Rejection> {
        let (sender, receiver) = mpsc::channel(MOST_IN_WINDOW);
        self.sieve.lock().reader = Some(sender);
        receiver
    }

    pub(crate) fn report(&self, rejection: Rejection) {
        let Rejection { connection, type_url, reason, response } = &rejection;
        let name = if let Response::Sole(name) = response { name.as_str() } else { "" };
        let digest = foldhash::fast::FixedState::default().hash_one((type_url, reason, name));
        let mut sieve = self.sieve.lock();
        // A client without a credential could claim many namespaces, so all such count as one.
        let Profile { namespace, is_verified, .. } = &connection.profile;
        let namespace = if *is_verified { namespace } else { &Text::default() };
        if !sieve.admits(namespace, digest, Instant::now()) {
            return;
        }
        let reader = sieve.reader.clone();
        drop(sieve);
        tracing::warn!(
            proxy = connection.name.as_str(),
            r#type = mizzen_wire::type_url::short_name(type_url),
            reason = &**reason,
            "a response was rejected"
        );
        drop(reader.map(|reader| reader.try_send(rejection)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_held_back_for_a_minute() {
        let (mut sieve, start) = (Sieve::default(), Instant::now());
        let mut admitted = |namespace: &str, digests: &[u64], now| {
            digests.iter().filter(|&&digest| sieve.admits(&namespace.into(), digest, now)).count()
        };
        let distinct = Vec::from_iter(0..1000);
        assert_eq!(admitted("shop", &[7; 1000], start), 1);
        assert_eq!(admitted("shop", &distinct, start), MOST_OF_NAMESPACE - 1);
        let others = (0..100).map(|number| admitted(&format!("n{number}"), &[7], start));
        assert_eq!(others.sum::<usize>(), MOST_IN_WINDOW - MOST_OF_NAMESPACE);
        assert_eq!(admitted("shop", &[7, 7], start + WINDOW), 1);
    }
}

//! Finding out when proxies have accepted all that was due to them at one moment.
//!
//! Only a stream knows what it holds back, so each gives an account of itself after it has planned,
//! for as long as an inquiry names it. With no inquiry open, that costs a stream one atomic load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use mizzen_collections::Text;
use parking_lot::Mutex;

use crate::{Connection, Hub};

/// By the number of the connection.
type Tallies = Mutex<HashMap<u64, Tally>>;

#[derive(Default)]
pub(crate) struct Inquiries {
    are_any: AtomicBool,
    open: Mutex<Vec<Arc<Tallies>>>,
}

/// Why a proxy is not known to have accepted a type.
#[derive(Clone, Debug, PartialEq)]
pub enum Lag {
    Unasked,
    /// It is paced, waits for its turn, or is held back until the proxy has something else.
    Unsent,
    /// It has asked for this secret or extension config, of which there is nothing to say yet.
    Awaited(Text),
    Unanswered,
    /// In the proxy's own words.
    Rejected(Arc<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Accepted,
    /// By type URL.
    Behind(Vec<(&'static str, Lag)>),
    /// The stream has not run since the inquiry began, as when its client has stopped reading.
    Stalled,
    /// The stream ended before it had accepted everything.
    Left,
}

/// Where one type stands on a stream that has just queued what it may.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) type_url: &'static str,
    /// Whether the proxy asks for these by the names that other types give.
    pub(crate) is_named: bool,
    /// Why there is more to send, if there is.
    pub(crate) due: Option<Lag>,
    /// The last nonce, and the highest that was acknowledged or rejected.
    pub(crate) sent: u64,
    pub(crate) answered: u64,
    /// Whether a rejection has yet to be made good. An answer then proves nothing of earlier responses.
    pub(crate) is_troubled: bool,
    pub(crate) rejection: Option<Arc<str>>,
}

struct Tally {
    /// For each type, the response that completed what was due. Later ones do not count, so that a
    /// mesh which never rests still gets an answer.
    marks: HashMap<&'static str, u64>,
    standing: Standing,
}

/// Ends when it is dropped.
pub struct Inquiry {
    hub: Arc<Hub>,
    connections: Vec<Arc<Connection>>,
    tallies: Arc<Tallies>,
}

impl Hub {
    /// Starts to follow what the feeds and the roster have released to `connections` so far.
    pub fn inquire(self: &Arc<Self>, connections: Vec<Arc<Connection>>) -> Inquiry {
        let fresh = || Tally { marks: HashMap::default(), standing: Standing::Stalled };
        let tallies = connections.iter().map(|connection| (connection.number, fresh()));
        let tallies = Arc::new(Mutex::new(tallies.collect()));
        let mut open = self.inquiries.open.lock();
        open.push(Arc::clone(&tallies));
        self.inquiries.are_any.store(true, Ordering::Release);
        drop(open);
        connections.iter().for_each(|connection| connection.bell.notify_one());
        Inquiry { hub: self.clone(), connections, tallies }
    }
}

impl Inquiry {
    /// In the order of its connections.
    pub fn standings(&self) -> Vec<(Arc<Connection>, Standing)> {
        let census = self.hub.census.lock();
        let tallies = self.tallies.lock();
        let standing = |connection: &Arc<Connection>| {
            let standing = match &tallies[&connection.number].standing {
                Standing::Accepted => Standing::Accepted,
                _ if !census.has(connection) => Standing::Left,
                other => other.clone(),
            };
            (connection.clone(), standing)
        };
        self.connections.iter().map(standing).collect()
    }
}

impl Drop for Inquiry {
    fn drop(&mut self) {
        let mut open = self.hub.inquiries.open.lock();
        open.retain(|other| !Arc::ptr_eq(other, &self.tallies));
        self.hub.inquiries.are_any.store(!open.is_empty(), Ordering::Release);
    }
}

impl Inquiries {
    pub(crate) fn hear(&self, connection: &Connection, accounts: impl FnOnce() -> Vec<Account>) {
        if !self.are_any.load(Ordering::Acquire) {
            return;
        }
        // An account that was drawn up before an inquiry began must not reach it.
        let mut open = self.open.lock().clone();
        open.retain(|tallies| {
            tallies
                .lock()
                .get(&connection.number)
                .is_some_and(|it| it.standing != Standing::Accepted)
        });
        if open.is_empty() {
            return;
        }
        let accounts = accounts();
        for tallies in open {
            tallies.lock().entry(connection.number).and_modify(|tally| tally.update(&accounts));
        }
    }
}

impl Tally {
    /// Envoy asks for what a cluster or a listener names before it acknowledges that, so the named
    /// types are marked only once the others have been answered.
    fn update(&mut self, accounts: &[Account]) {
        let mut lags = Vec::new();
        for are_named in [false, true] {
            let is_final = lags.iter().all(|(_, lag)| matches!(lag, Lag::Rejected(_)));
            for account in accounts.iter().filter(|account| account.is_named == are_named) {
                let earlier = self.marks.remove(account.type_url);
                let mark = earlier
                    .filter(|_| is_final && !account.is_troubled)
                    .or(account.due.is_none().then_some(account.sent));
                self.marks.extend(mark.filter(|_| is_final).map(|mark| (account.type_url, mark)));
                let lag = match mark {
                    None => account.due.clone(),
                    Some(mark) if account.answered < mark => Some(Lag::Unanswered),
                    Some(_) => account.rejection.clone().filter(|_| is_final).map(Lag::Rejected),
                };
                lags.extend(lag.map(|lag| (account.type_url, lag)));
            }
        }
        self.standing = if lags.is_empty() { Standing::Accepted } else { Standing::Behind(lags) };
    }
}

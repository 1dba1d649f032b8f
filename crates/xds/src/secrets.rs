//! One stream's subscription to secrets, or to extension configs.
//!
//! The stream says which names it asks for, and finds on a shelf those that it may have. Secrets never
//! enter the sets that streams share, which go by name and hash, or the census, which debug pages read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mizzen_collections::Text;
use mizzen_wire::{ProxySecrets, Resource, Version};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tonic::Status;

use crate::envoy::digest;
use crate::outbox::{Outbox, Response};
use crate::requests::{DeltaRequest, Request, named};

/// Envoy puts a listener in use once it hears that a secret will not come, and a Secret is often
/// applied just after its Gateway.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);
const MOST_NAMES: usize = 20_000;
const MOST_NAME_BYTES: usize = 2 << 20;
const MOST_IN_FLIGHT: usize = 64;

/// Called when a stream first asks for secrets. The names are in order, and end with the stream.
pub type OpenSecrets = Box<dyn FnOnce(watch::Receiver<Vec<Text>>, SecretShelf) + Send>;

/// Where a stream finds its secrets.
#[derive(Clone)]
pub struct SecretShelf {
    secrets: Arc<Mutex<Arc<ProxySecrets>>>,
    bell: Weak<Notify>,
}

impl SecretShelf {
    pub fn put(&self, secrets: Arc<ProxySecrets>) {
        *self.secrets.lock() = secrets;
        self.bell.upgrade().inspect(|bell| bell.notify_one());
    }
}

/// What the proxy has of one name.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// It has waited for an answer since then.
    Unanswered(Instant),
    Version(Version),
    Nothing,
}

pub(crate) struct SecretDelivery {
    url: &'static str,
    names: watch::Sender<Vec<Text>>,
    shelf: SecretShelf,
    held: BTreeMap<Text, Held>,
    /// Of the names in the last state-of-the-world request.
    listed_digest: Option<u64>,
    is_first_answer_owed: bool,
    /// The secrets that `held` was last brought in line with, and when to look again.
    settled: Option<(Arc<ProxySecrets>, Option<Instant>)>,
    /// By nonce, the responses that have had no answer.
    in_flight: VecDeque<(u64, Vec<Text>)>,
    /// Envoy stops at the first secret that it rejects, so such a response is sent again in halves.
    halves: Vec<Vec<Text>>,
}

/// A subscription that a stream may have, and that costs nothing until it asks.
pub(crate) enum Private {
    Refused,
    Unopened(OpenSecrets),
    Open(Box<SecretDelivery>),
}

impl Private {
    pub(crate) fn new(open: Option<OpenSecrets>) -> Self {
        open.map_or(Self::Refused, Self::Unopened)
    }

    /// Absent if the stream may not have it.
    pub(crate) fn open(
        &mut self,
        url: &'static str,
        bell: &Arc<Notify>,
    ) -> Option<&mut SecretDelivery> {
        *self = match std::mem::replace(self, Self::Refused) {
            Self::Unopened(open) => Self::Open(Box::new(SecretDelivery::new(url, open, bell))),
            other => other,
        };
        self.opened()
    }

    pub(crate) fn get(&self) -> Option<&SecretDelivery> {
        if let Self::Open(delivery) = self { Some(delivery) } else { None }
    }

    pub(crate) fn opened(&mut self) -> Option<&mut SecretDelivery> {
        if let Self::Open(delivery) = self { Some(delivery) } else { None }
    }
}

impl SecretDelivery {
    fn new(url: &'static str, open: OpenSecrets, bell: &Arc<Notify>) -> Self {
        let shelf = SecretShelf { secrets: Arc::default(), bell: Arc::downgrade(bell) };
        let (names, asked) = watch::channel(Vec::new());
        open(asked, shelf.clone());
        let (held, listed_digest, settled, in_flight, halves) = Default::default();
        let is_first_answer_owed = true;
        Self {
            url,
            names,
            shelf,
            held,
            listed_digest,
            is_first_answer_owed,
            settled,
            in_flight,
            halves,
        }
    }

    pub(crate) fn handle(&mut self, Request { fields, listed }: &Request) -> Result<(), Status> {
        self.acknowledge(fields);
        let unanswered = Held::Unanswered(Instant::now());
        match listed {
            Some(listed) => {
                if self.listed_digest.replace(listed.digest()) == Some(listed.digest()) {
                    return Ok(());
                }
                check_size(listed.iter().map(<[u8]>::len))?;
                let names = listed.iter().filter_map(|name| str::from_utf8(name).ok());
                let names = BTreeSet::from_iter(names.map(Text::from));
                self.held.retain(|name, _| names.contains(name));
                names.into_iter().for_each(|name| _ = self.held.entry(name).or_insert(unanswered));
            }
            None if fields.subscribe.is_empty() && fields.unsubscribe.is_empty() => return Ok(()),
            None => {
                named(&fields.unsubscribe).for_each(|name| _ = self.held.remove(&name));
                let kept = self.held.keys().map(|name| name.len());
                check_size(kept.chain(fields.subscribe.iter().map(String::len)))?;
                self.held.extend(named(&fields.subscribe).map(|name| (name, unanswered)));
                for reported in &fields.held {
                    let name = str::from_utf8(&reported.name).ok().map(Text::from);
                    let held = name.and_then(|name| self.held.get_mut(&name));
                    if let Some((held, version)) = held.zip(reported.version()) {
                        *held = Held::Version(version);
                    }
                }
            }
        }
        self.settled = None;
        self.names.send_replace(self.held.keys().cloned().collect());
        Ok(())
    }

    /// The name in the response with this nonce, if it had only one and has had no answer.
    pub(crate) fn sole_name(&self, nonce: u64) -> Option<Text> {
        let (_, names) = self.in_flight.iter().find(|(sent, _)| *sent == nonce)?;
        names.first().filter(|_| names.len() == 1).cloned()
    }

    /// Of what the proxy was last sent under a name. Absent while a response with it is in flight,
    /// other than the one that is `answered`.
    pub(crate) fn version(&self, name: &Text, answered: Option<u64>) -> Option<Version> {
        let Held::Version(version) = *self.held.get(name)? else { return None };
        let mut others = self.in_flight.iter().filter(|(nonce, _)| Some(*nonce) != answered);
        others.all(|(_, names)| !names.contains(name)).then_some(version)
    }

    /// Whether the shelf may have something that the proxy lacks.
    pub(crate) fn is_due(&self) -> bool {
        let is_current = |(settled, _): &(_, _)| Arc::ptr_eq(settled, &self.shelf.secrets.lock());
        !self.settled.as_ref().is_some_and(is_current) || !self.halves.is_empty()
    }

    /// A name that the proxy has asked for and had no answer about.
    pub(crate) fn awaited(&self) -> Option<Text> {
        let mut unanswered =
            self.held.iter().filter(|(_, held)| matches!(held, Held::Unanswered(_)));
        unanswered.next().map(|(name, _)| name.clone())
    }

    /// Queues what may be sent now. Gives the time at which more may be.
    pub(crate) fn plan(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant> {
        let secrets = self.shelf.secrets.lock().clone();
        while let Some(half) = self.halves.last() {
            let was_sent = |secret: &&Resource| {
                self.held.get(secret.name()) == Some(&Held::Version(secret.version()))
            };
            let again = half.iter().filter_map(|name| secrets.granted.get(name)).filter(was_sent);
            self.send(outbox, again.collect(), Vec::new())?;
            self.halves.pop();
        }
        if let Some((settled, due)) = &self.settled
            && Arc::ptr_eq(settled, &secrets)
            && due.is_none_or(|due| due > now)
        {
            return *due;
        }

        let (mut updated, mut removed, mut waits) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_decided = true;
        for (name, &held) in &self.held {
            let withheld = || secrets.withheld.binary_search(name).ok();
            match (secrets.granted.get(name), held) {
                (Some(secret), _) if held == Held::Version(secret.version()) => {}
                (Some(secret), _) => updated.push(secret),
                (None, Held::Nothing) => {}
                (None, _) if withheld().is_none() => is_decided = false,
                (None, Held::Unanswered(since)) if now < since + REFUSAL_WAIT => {
                    waits.push(since + REFUSAL_WAIT);
                }
                (None, _) => removed.extend(withheld().map(|position| &secrets.withheld[position])),
            }
        }
        let due = waits.into_iter().min();
        let is_owed = self.is_first_answer_owed && is_decided && due.is_none();
        if is_owed || !updated.is_empty() || !removed.is_empty() {
            self.send(outbox, updated, removed)?;
        }
        self.settled = Some((secrets, due));
        due
    }

    /// Gives nothing if the response must wait for its turn.
    fn send(
        &mut self,
        outbox: &mut Outbox,
        resources: Vec<&Resource>,
        removed: Vec<&Text>,
    ) -> Option<()> {
        let response = Response { version: digest(resources.iter().copied()), resources, removed };
        let nonce = outbox.offer_secrets(self.url, &response)?;
        let Response { resources, removed, .. } = response;
        let sent = resources.iter().map(|secret| (secret.name(), Held::Version(secret.version())));
        let gone = removed.into_iter().map(|name| (name, Held::Nothing));
        self.held.extend(sent.chain(gone).map(|(name, held)| (name.clone(), held)));
        if !resources.is_empty() {
            self.in_flight.drain(..self.in_flight.len().saturating_sub(MOST_IN_FLIGHT));
            let names = resources.iter().map(|secret| secret.name().clone());
            self.in_flight.push_back((nonce, names.collect()));
        }
        self.is_first_answer_owed = false;
        Some(())
    }

    fn acknowledge(&mut self, request: &DeltaRequest) {
        let is_answered = |(nonce, _): &(u64, _)| request.nonce.parse() == Ok(*nonce);
        let position = self.in_flight.iter().position(is_answered);
        let answered = position.and_then(|position| self.in_flight.remove(position));
        if let Some((_, mut names)) =
            answered.filter(|(_, names)| request.error.is_some() && names.len() > 1)
        {
            self.halves.extend([names.split_off(names.len() / 2), names]);
        }
    }
}

/// A proxy may quote the secret that it rejects, as PEM or as a message in braces.
pub(crate) fn before_quotation(reason: &str) -> &str {
    let start = [reason.find('{'), reason.find("-----")].into_iter().flatten().min();
    &reason[..start.unwrap_or(reason.len())]
}

fn check_size(lengths: impl Iterator<Item = usize>) -> Result<(), Status> {
    let (count, bytes) = lengths.fold((0, 0), |(count, bytes), length| (count + 1, bytes + length));
    if count > MOST_NAMES || bytes > MOST_NAME_BYTES {
        return Err(Status::resource_exhausted(format!(
            "a proxy may ask for {MOST_NAMES} secrets, whose names have {MOST_NAME_BYTES} bytes in all"
        )));
    }
    Ok(())
}

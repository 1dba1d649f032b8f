//! A request on its way: what is on the wire, and what has happened to it so far.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use mizzen_collections::Text;
use serde_json::{Map, Value};

use crate::condition::Pattern;
use crate::directory::OUTSIDE;
use crate::lines::some_of;
use crate::message::Message;
use crate::request::Call;
use crate::{Cause, Endpoint, Fact, Hop, HopKind, Miss, Verdict};

#[derive(Clone)]
pub(crate) struct Flow {
    pub(crate) source: IpAddr,
    pub(crate) destination: SocketAddr,
    /// What the payload is wrapped in, the outermost last.
    pub(crate) layers: Vec<Layer>,
    /// Absent for bytes that are not HTTP.
    pub(crate) message: Option<Message>,
    pub(crate) seen: Seen,
    pub(crate) trail: Trail,
}

#[derive(Clone)]
pub(crate) enum Layer {
    Tls(Rc<Tls>),
    /// An HBONE tunnel to this address.
    Connect(SocketAddr),
}

/// What a client offers and demands in a handshake.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    pub(crate) server_name: String,
    pub(crate) protocols: Vec<String>,
    /// That of its mesh certificate, if it shows one.
    pub(crate) identity: Option<Text>,
    /// With any, the server's name must match one.
    pub(crate) accepted: Rc<[Pattern]>,
    /// The DestinationRule that may have asked for it.
    pub(crate) cause: Option<Cause>,
}

/// What the proxy that has the request has learned of it.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) is_tls: bool,
    pub(crate) identity: Option<Text>,
    /// That of the client of the tunnel which it came out of.
    pub(crate) tunnel_identity: Option<Text>,
    pub(crate) server_name: String,
    /// The client, by `x-forwarded-for`.
    pub(crate) client: Option<IpAddr>,
    /// Envoy's dynamic metadata, by filter.
    pub(crate) notes: Map<String, Value>,
    /// They take the place of those that a cluster offers.
    pub(crate) protocols: Option<Vec<String>>,
    /// Where a tunnel to the destination is to be opened, if not there.
    pub(crate) waypoint: Option<SocketAddr>,
    /// Whether it is passing between two listeners of one Envoy.
    pub(crate) is_internal: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Trail {
    pub(crate) share: f64,
    /// The one that the client dialled.
    pub(crate) host: Rc<str>,
    /// Without this, no hop is kept.
    pub(crate) is_told: bool,
    pub(crate) hops: Vec<Hop>,
    /// How many listeners and ztunnels it has passed.
    pub(crate) depth: usize,
    /// Whether a proxy is waiting for the response, and will answer if none comes.
    pub(crate) is_relayed: bool,
    pub(crate) allowed_by: Option<Cause>,
    pub(crate) doubts: Vec<Doubt>,
}

/// Something on the way whose effect the config does not give.
#[derive(Clone)]
pub(crate) struct Doubt {
    /// As it would follow "unless".
    pub(crate) unless: String,
    pub(crate) cause: Option<Cause>,
    /// Whether it could also save a request that would be refused further on.
    pub(crate) can_rescue: bool,
}

pub(crate) struct Ending {
    pub(crate) verdict: Verdict,
    pub(crate) status: Option<u16>,
    pub(crate) reason: String,
    pub(crate) cause: Option<Cause>,
    pub(crate) nearest: Option<Miss>,
    pub(crate) endpoint: Option<Endpoint>,
}

/// A request either ends, or has gone on. One that has gone on in branches has ended in each.
pub(crate) type Step<T = ()> = Result<T, Box<Ending>>;

impl Ending {
    pub(crate) fn new(verdict: Verdict, reason: impl Into<String>) -> Box<Self> {
        let reason = reason.into();
        Box::new(Self { verdict, reason, status: None, cause: None, nearest: None, endpoint: None })
    }

    pub(crate) fn deny(reason: impl Into<String>) -> Box<Self> {
        Self::new(Verdict::Deny, reason)
    }

    pub(crate) fn fail(reason: impl Into<String>) -> Box<Self> {
        Self::new(Verdict::Fail, reason)
    }

    pub(crate) fn unknown(reason: impl Into<String>) -> Box<Self> {
        Self::new(Verdict::Unknown, reason)
    }

    pub(crate) fn status(mut self: Box<Self>, status: impl Into<Option<u16>>) -> Box<Self> {
        self.status = status.into();
        self
    }

    pub(crate) fn by(mut self: Box<Self>, cause: Option<Cause>) -> Box<Self> {
        self.cause = cause;
        self
    }

    pub(crate) fn near(mut self: Box<Self>, nearest: Option<Miss>) -> Box<Self> {
        self.cause = nearest.as_ref().map(|miss| miss.cause.clone()).or(self.cause.take());
        self.nearest = nearest;
        self
    }
}

impl Tls {
    pub(crate) fn of_application(host: &str) -> Self {
        let server_name = if host.parse::<IpAddr>().is_ok() { "" } else { host }.into();
        Self { server_name, protocols: vec!["h2".into(), "http/1.1".into()], ..Self::default() }
    }

    /// As the client does, of a server that shows this identity.
    pub(crate) fn verify(&self, server: &str) -> Step {
        if self.accepts(server) {
            return Ok(());
        }
        let accepted = Vec::from_iter(self.accepted.iter().map(Pattern::to_string));
        let reason = format!(
            "the server is {server}, and its client expects {}",
            some_of(&accepted, " or ")
        );
        Err(Ending::fail(reason).by(self.cause.clone()))
    }

    pub(crate) fn describe(&self, is_tunnel: bool) -> String {
        match &self.identity {
            Some(identity) => {
                let kind = if is_tunnel { "an HBONE tunnel" } else { "mutual" };
                format!("{kind}, as {}", identity.trim_start_matches("spiffe://"))
            }
            None => format!("started here, for {:?}", self.server_name),
        }
    }

    pub(crate) fn accepts(&self, server: &str) -> bool {
        self.accepted.is_empty() || self.accepted.iter().any(|it| it.matches(server) == Some(true))
    }
}

impl Flow {
    /// As it is before its host is resolved.
    pub(crate) fn new(call: &Call, source: IpAddr, is_told: bool) -> Self {
        Self {
            source,
            destination: SocketAddr::new(OUTSIDE, call.port),
            layers: Vec::from_iter(call.tls.clone()),
            message: call.message.clone(),
            seen: Seen::default(),
            trail: Trail {
                share: 1.0,
                host: call.host.as_str().into(),
                is_told,
                ..Trail::default()
            },
        }
    }

    pub(crate) fn outer_tls(&self) -> Option<&Rc<Tls>> {
        match self.layers.last()? {
            Layer::Tls(tls) => Some(tls),
            Layer::Connect(_) => None,
        }
    }

    pub(crate) fn enter(&mut self, kind: HopKind, name: &str) {
        self.seen = Seen::default();
        if self.trail.is_told {
            self.trail.hops.push(Hop { kind, name: name.into(), facts: Vec::new() });
        }
    }

    pub(crate) fn note(&mut self, topic: &'static str, text: impl FnOnce() -> String) {
        self.note_by(topic, || (text(), None));
    }

    pub(crate) fn note_by(
        &mut self,
        topic: &'static str,
        fact: impl FnOnce() -> (String, Option<Cause>),
    ) {
        if let Some(hop) = self.trail.hops.last_mut() {
            let (text, cause) = fact();
            hop.facts.push(Fact { topic, text, cause });
        }
    }

    /// The cause of the latest fact on `topic` at this hop.
    pub(crate) fn cause_of(&self, topic: &str) -> Option<Cause> {
        self.trail.hops.last()?.facts.iter().rfind(|fact| fact.topic == topic)?.cause.clone()
    }

    pub(crate) fn doubt(&mut self, unless: String, cause: Option<Cause>, can_rescue: bool) {
        self.trail.doubts.push(Doubt { unless, cause, can_rescue });
    }
}

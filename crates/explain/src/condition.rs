//! The tests of routes and policies, in one form for Envoy's and ztunnel's.

mod pattern;
mod unmet;

use std::borrow::Cow;
use std::cell::RefCell;
use std::net::IpAddr;
use std::ops::Range;

use ipnet::IpNet;
use serde_json::Value;

pub(crate) use self::pattern::{Form, Pattern, compile};
use crate::flow::Flow;

/// Absent if it cannot be known.
pub(crate) type Truth = Option<bool>;

pub(crate) enum Condition {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Text(Attribute, Pattern),
    Address(Side, IpNet),
    Ports(Range<u32>),
    /// On dynamic metadata: the filter's name, and then the keys.
    Note(Vec<String>, Expected),
    /// Of a kind that only a patch brings in.
    Unknown,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Attribute {
    Identity(Part),
    TunnelIdentity,
    /// Its values joined.
    Header(String),
    /// Any one of its values.
    HeaderValue(String),
    Parameter(String),
    /// Without the query.
    Path,
    ServerName,
}

/// Of `spiffe://DOMAIN/ns/NAMESPACE/sa/ACCOUNT`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Uri,
    Principal,
    Namespace,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Source,
    /// The same, but nobody behind a tunnel.
    DirectSource,
    /// By `x-forwarded-for`.
    Client,
    Destination,
}

pub(crate) enum Expected {
    Text(Pattern),
    Equal(Value),
    Present,
    InList(Box<Self>),
    Any(Vec<Self>),
    Unknown,
}

/// Something that was asked about a client. Clients that give the same answers fare alike.
pub(crate) enum Question {
    Identity(Part, Pattern),
    Address(IpNet),
    Namespace,
    Place,
}

pub(crate) type Questions = RefCell<Vec<Question>>;

pub(crate) fn any(truths: impl IntoIterator<Item = Truth>) -> Truth {
    let mut answer = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => answer = None,
        }
    }
    answer
}

fn not(truth: Truth) -> Truth {
    truth.map(|holds| !holds)
}

impl Condition {
    pub(crate) const ALWAYS: Self = Self::All(Vec::new());

    pub(crate) fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(self.into()) } else { self }
    }

    pub(crate) fn holds(&self, flow: &Flow, asked: &Questions) -> Truth {
        match self {
            Self::All(all) => not(any(all.iter().map(|it| not(it.holds(flow, asked))))),
            Self::Any(all) => any(all.iter().map(|it| it.holds(flow, asked))),
            Self::Not(inner) => not(inner.holds(flow, asked)),
            Self::Text(Attribute::Path, pattern) if pattern.takes_every_path() => Some(true),
            Self::Text(attribute, pattern) => {
                let part = match attribute {
                    Attribute::Identity(part) => Some(*part),
                    Attribute::TunnelIdentity => Some(Part::Uri),
                    _ => None,
                };
                asked.borrow_mut().extend(part.map(|it| Question::Identity(it, pattern.clone())));
                any(attribute.read(flow)?.iter().map(|value| pattern.matches(value)))
            }
            Self::Address(side, range) => {
                let question = (*side != Side::Destination).then_some(Question::Address(*range));
                asked.borrow_mut().extend(question);
                Some(side.read(flow).is_some_and(|address| range.contains(&address)))
            }
            Self::Ports(ports) => Some(ports.contains(&flow.destination.port().into())),
            Self::Note(path, expected) => expected.is_met_by(noted(flow, path)?),
            Self::Unknown => None,
        }
    }
}

/// Null if nothing is noted there. A filter whose notes are null may have noted anything.
fn noted<'a>(flow: &'a Flow, path: &[String]) -> Option<&'a Value> {
    let (filter, keys) = path.split_first()?;
    match flow.seen.notes.get(filter) {
        Some(Value::Null) => None,
        Some(notes) => Some(keys.iter().fold(notes, |value, key| &value[key])),
        None => Some(&Value::Null),
    }
}

impl Attribute {
    /// Absent if it is not known, and empty if there is none.
    fn read<'a>(&self, flow: &'a Flow) -> Option<Vec<Cow<'a, str>>> {
        let (seen, message) = (&flow.seen, flow.message.as_ref());
        let value = match self {
            Self::Identity(part) => part.of(seen.identity.as_deref()),
            Self::TunnelIdentity => seen.tunnel_identity.as_deref(),
            Self::ServerName => Some(seen.server_name.as_str()),
            Self::Header(name) => {
                let values = message?.values(name)?;
                return Some(Vec::from_iter((!values.is_empty()).then(|| values.join(",").into())));
            }
            Self::HeaderValue(name) => {
                return Some(message?.values(name)?.into_iter().map(Cow::from).collect());
            }
            Self::Parameter(name) => message.filter(|it| !it.is_open())?.parameter(name),
            Self::Path => Some(message?.split_path()?.0),
        };
        Some(Vec::from_iter(value.map(Cow::from)))
    }
}

impl Part {
    pub(crate) fn of(self, identity: Option<&str>) -> Option<&str> {
        match self {
            Self::Uri => identity,
            Self::Principal => identity?.strip_prefix("spiffe://"),
            Self::Namespace => Some(identity.and_then(|it| it.split('/').nth(4)).unwrap_or("")),
        }
    }
}

impl Side {
    fn read(self, flow: &Flow) -> Option<IpAddr> {
        match self {
            Self::Source => Some(flow.source),
            Self::DirectSource => flow.seen.tunnel_identity.is_none().then_some(flow.source),
            Self::Client => flow.seen.client.or(Some(flow.source)),
            Self::Destination => Some(flow.destination.ip()),
        }
    }
}

impl Expected {
    fn is_met_by(&self, value: &Value) -> Truth {
        match self {
            Self::Text(pattern) => value.as_str().map_or(Some(false), |it| pattern.matches(it)),
            Self::Equal(expected) => Some(value == expected),
            Self::Present => Some(!value.is_null()),
            Self::InList(inner) => {
                any(value.as_array().into_iter().flatten().map(|item| inner.is_met_by(item)))
            }
            Self::Any(all) => any(all.iter().map(|it| it.is_met_by(value))),
            Self::Unknown => None,
        }
    }
}

//! What becomes of a request. Every string here may hold users' text.

use std::collections::BTreeSet;
use std::fmt;

use mizzen_api::ObjectRef;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// It reaches its destination, or a route answers it with no error.
    Allow,
    Deny,
    /// Nothing forbids it, and yet it cannot arrive.
    Fail,
    /// On the backend that is drawn or, in a [`Reach`](crate::Reach), on the request.
    Depends,
    /// Something that the config does not describe has a say.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub request: String,
    pub from: String,
    pub verdict: Verdict,
    /// One for each way that it may go, the likeliest first. There is at least one.
    pub paths: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Path {
    /// Of all such requests, from 0 to 1.
    pub share: f64,
    pub hops: Vec<Hop>,
    pub verdict: Verdict,
    /// What the client is told, if a proxy answers in HTTP.
    pub status: Option<u16>,
    pub reason: String,
    pub cause: Option<Cause>,
    pub nearest: Option<Miss>,
    /// Where it arrives, if it does.
    pub endpoints: Vec<Endpoint>,
    /// The host and path that it arrives with.
    pub target: Option<String>,
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hop {
    pub kind: HopKind,
    pub name: String,
    pub facts: Vec<Fact>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HopKind {
    Sidecar,
    Ztunnel,
    Waypoint,
    Gateway,
    Pod,
    Outside,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fact {
    pub topic: &'static str,
    pub text: String,
    pub cause: Option<Cause>,
}

/// The part of an object that something came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cause {
    pub object: ObjectRef,
    /// Empty for the whole object.
    pub field: String,
    pub location: Option<String>,
}

/// The rule that came closest to taking a request.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Miss {
    pub cause: Cause,
    pub unmet: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Endpoint {
    pub address: String,
    pub pod: Option<String>,
}

impl Verdict {
    /// That of a request which may meet any of these.
    pub(crate) fn of_all(verdicts: impl IntoIterator<Item = Self>) -> Self {
        let all = BTreeSet::from_iter(verdicts);
        match Vec::from_iter(all.iter().filter(|&&it| it != Self::Unknown))[..] {
            [_, _, ..] => Self::Depends,
            [&only] if all.len() == 1 => only,
            _ => Self::Unknown,
        }
    }
}

impl Explanation {
    /// Gives each cause the file and line that `find` knows for its object and field.
    pub fn locate(&mut self, find: impl Fn(&ObjectRef, &str) -> Option<String>) {
        for path in &mut self.paths {
            let facts = path.hops.iter_mut().flat_map(|hop| &mut hop.facts);
            let nearest = path.nearest.as_mut().map(|miss| &mut miss.cause);
            for cause in facts.flat_map(|it| &mut it.cause).chain(&mut path.cause).chain(nearest) {
                cause.location = find(&cause.object, &cause.field);
            }
        }
    }
}

impl Cause {
    pub(crate) fn new(object: ObjectRef, field: impl Into<String>) -> Self {
        Self { object, field: field.into(), location: None }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(5))?;
        map.serialize_entry("kind", self.object.kind.info().name)?;
        map.serialize_entry("namespace", &self.object.key.namespace)?;
        map.serialize_entry("name", &self.object.key.name)?;
        map.serialize_entry("field", &self.field)?;
        map.serialize_entry("location", &self.location)?;
        map.end()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.object)?;
        if !self.field.is_empty() {
            write!(formatter, " {}", self.field)?;
        }
        self.location.iter().try_for_each(|location| write!(formatter, " ({location})"))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Allow => "allowed",
            Self::Deny => "denied",
            Self::Fail => "fails",
            Self::Depends => "depends",
            Self::Unknown => "unknown",
        })
    }
}

impl fmt::Display for HopKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Sidecar => "sidecar",
            Self::Ztunnel => "ztunnel",
            Self::Waypoint => "waypoint",
            Self::Gateway => "gateway",
            Self::Pod => "pod",
            Self::Outside => "outside",
        })
    }
}

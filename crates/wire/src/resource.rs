//! An xDS resource, encoded once and shared by every connection that is sent it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use mizzen_collections::Text;
use prost::Message;

/// A hash of a resource's encoding, so equal content has one version on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(u64);

impl Version {
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(bytes))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl FromStr for Version {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// A named, encoded protobuf message. Cloning it copies a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource(Arc<Encoded>);

#[derive(Debug, PartialEq, Eq)]
struct Encoded {
    version: Version,
    name: Text,
    body: Bytes,
    dependencies: Box<[Text]>,
}

impl Resource {
    pub fn encode(name: Text, message: &impl Message) -> Self {
        Self::new(name, message.encode_to_vec().into(), Box::default())
    }

    /// `dependencies` names the resources of other types that `body` refers to.
    pub fn new(name: Text, body: Bytes, dependencies: Box<[Text]>) -> Self {
        Self(Arc::new(Encoded { version: Version::of(&body), name, body, dependencies }))
    }

    pub fn name(&self) -> &Text {
        &self.0.name
    }

    pub fn version(&self) -> Version {
        self.0.version
    }

    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    pub fn dependencies(&self) -> &[Text] {
        &self.0.dependencies
    }

    pub fn decode<M: Message + Default>(&self) -> Result<M, prost::DecodeError> {
        M::decode(self.body().clone())
    }
}

/// The ways, other than by name, in which a client that asks on demand can come to want a resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handles {
    /// Other names for it.
    pub aliases: Vec<Text>,
    /// The resources that bring it along.
    pub parents: Vec<Text>,
    /// The node whose proxy gets it unasked.
    pub node: Option<Text>,
}

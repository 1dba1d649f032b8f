//! The requests of both protocols, as far as they are read.

use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::quality::FixedState;
use mizzen_collections::Text;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::Node;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};

use super::check_names;

pub(crate) const WILDCARD: &str = "*";
const HEALTH_TYPE_URL: &str = "type.googleapis.com/istio.v1.HealthInformation";
const RESOURCE_NAMES_FIELD: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Delta,
    StateOfTheWorld,
}

impl Protocol {
    /// The protocol of the gRPC method at this HTTP path.
    pub fn of_path(path: &str) -> Option<Self> {
        match path.strip_prefix("/envoy.service.discovery.v3.AggregatedDiscoveryService/")? {
            "DeltaAggregatedResources" => Some(Self::Delta),
            "StreamAggregatedResources" => Some(Self::StateOfTheWorld),
            _ => None,
        }
    }
}

pub(crate) struct Request {
    /// Of a state-of-the-world request, those that both protocols have.
    pub(crate) fields: DeltaRequest,
    /// Present in a state-of-the-world request.
    pub(crate) listed: Option<NameList>,
}

impl Request {
    pub(super) fn decode(protocol: Protocol, bytes: Bytes) -> Result<Self, DecodeError> {
        if protocol == Protocol::Delta {
            return Ok(Self { fields: DeltaRequest::decode(bytes)?, listed: None });
        }
        let WorldRequest { node, type_url, nonce, error } = WorldRequest::decode(&bytes[..])?;
        let fields = DeltaRequest { node, type_url, nonce, error, ..Default::default() };
        Ok(Self { fields, listed: Some(NameList(bytes)) })
    }

    pub(crate) fn is_health_report(&self) -> bool {
        self.fields.type_url == HEALTH_TYPE_URL
    }
}

/// The fields of a `DeltaDiscoveryRequest` that are read. Names stay slices of the request.
#[derive(Message)]
pub(crate) struct DeltaRequest {
    #[prost(message, optional, boxed, tag = "1")]
    pub(crate) node: Option<Box<Node>>,
    #[prost(string, tag = "2")]
    pub(crate) type_url: String,
    #[prost(string, repeated, tag = "3")]
    pub(crate) subscribe: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub(crate) unsubscribe: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    pub(crate) held: Vec<HeldVersion>,
    #[prost(string, tag = "6")]
    pub(crate) nonce: String,
    #[prost(message, optional, tag = "7")]
    pub(crate) error: Option<mizzen_wire::google::rpc::Status>,
}

/// An entry of `initial_resource_versions`.
#[derive(Message)]
pub(crate) struct HeldVersion {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) name: Bytes,
    #[prost(string, tag = "2")]
    version: String,
}

impl HeldVersion {
    pub(crate) fn is(&self, resource: &Resource) -> bool {
        self.version() == Some(resource.version())
    }

    /// Absent if another control plane gave it.
    pub(crate) fn version(&self) -> Option<mizzen_wire::Version> {
        self.version.parse().ok()
    }
}

impl DeltaRequest {
    /// As the first request of its type.
    pub(crate) fn is_wildcard(&self) -> bool {
        self.leaves_wildcard(self.subscribe.is_empty())
    }

    /// ztunnel asks on demand by naming the wildcard in both lists.
    pub(crate) fn leaves_wildcard(&self, was_wildcard: bool) -> bool {
        let has_wildcard = |list: &[String]| list.iter().any(|name| name == WILDCARD);
        (was_wildcard || has_wildcard(&self.subscribe)) && !has_wildcard(&self.unsubscribe)
    }

    /// Whether its names fit beside `count` others of so many bytes.
    pub(crate) fn check_room(&self, count: usize, bytes: usize) -> Result<(), tonic::Status> {
        let added: usize = self.subscribe.iter().map(String::len).sum();
        check_names(count + self.subscribe.len(), bytes + added)
    }
}

/// The fields of a `DiscoveryRequest` that are read, apart from its names.
#[derive(Message)]
struct WorldRequest {
    #[prost(message, optional, boxed, tag = "2")]
    node: Option<Box<Node>>,
    #[prost(string, tag = "4")]
    type_url: String,
    #[prost(string, tag = "5")]
    nonce: String,
    #[prost(message, optional, tag = "6")]
    error: Option<mizzen_wire::google::rpc::Status>,
}

/// The names in a well-formed `DiscoveryRequest`, read in place. Every ACK repeats all of them.
pub(crate) struct NameList(Bytes);

impl NameList {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (number, wire_type) = decode_key(&mut rest).ok()?;
                if (number, wire_type) == (RESOURCE_NAMES_FIELD, WireType::LengthDelimited) {
                    let size = decode_varint(&mut rest).ok()?;
                    return rest.split_off(..size as usize);
                }
                skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
            }
            None
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The same in any order. It is only ever compared with that of the same client's last list.
    pub(crate) fn digest(&self) -> u64 {
        self.iter().map(|name| FixedState::default().hash_one(name)).fold(0, u64::wrapping_add)
    }
}

/// The names in a delta request's list, without the wildcard.
pub(crate) fn named(list: &[String]) -> impl Iterator<Item = Text> {
    list.iter().filter(|name| *name != WILDCARD).map(|name| name.as_str().into())
}

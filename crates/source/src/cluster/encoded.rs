//! Objects as an API server sent them. Each is read on its own, so a bad one fails no list.

use std::borrow::Cow;

use kube::api::WatchEvent;
use kube::core::ListMeta;
use kube::{Error, Result};
use mizzen_api::{Installation, Kind, Record};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::protobuf::{self, schema::Schema};

pub(super) enum Encoded<'a> {
    Json(Cow<'a, RawValue>),
    Protobuf(Schema, Cow<'a, [u8]>),
}

/// Part of a list.
pub(super) struct Page<'a> {
    pub(super) version: String,
    /// The token for the next page. The last has an empty one.
    pub(super) next: String,
    pub(super) items: Vec<Encoded<'a>>,
}

impl Encoded<'_> {
    pub(super) fn read(&self, installation: &Installation, kind: Kind) -> Record {
        match self {
            Self::Json(json) => mizzen_validate::read_json(installation, kind, json),
            Self::Protobuf(schema, bytes) => {
                Record::from_built_in(installation, kind, protobuf::deserializer(schema, bytes))
            }
        }
    }

    /// Its resource version.
    pub(super) fn version(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Versioned,
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            resource_version: String,
        }

        let head = match self {
            Self::Json(json) => Head::deserialize(&**json).ok(),
            Self::Protobuf(schema, bytes) => {
                Head::deserialize(protobuf::deserializer(schema, bytes)).ok()
            }
        };
        head.map(|head| head.metadata.resource_version).filter(|version| !version.is_empty())
    }

    pub(super) fn in_event(event: WatchEvent<Box<RawValue>>) -> WatchEvent<Self> {
        let own = |json| Self::Json(Cow::Owned(json));
        match event {
            WatchEvent::Added(json) => WatchEvent::Added(own(json)),
            WatchEvent::Modified(json) => WatchEvent::Modified(own(json)),
            WatchEvent::Deleted(json) => WatchEvent::Deleted(own(json)),
            WatchEvent::Bookmark(bookmark) => WatchEvent::Bookmark(bookmark),
            WatchEvent::Error(status) => WatchEvent::Error(status),
        }
    }
}

impl<'a> Page<'a> {
    pub(super) fn from_json(body: &'a [u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let List { metadata, items } = serde_json::from_slice(body).map_err(Error::SerdeError)?;
        let items = items.into_iter().flatten().map(|json| Encoded::Json(Cow::Borrowed(json)));
        Ok(Self {
            version: metadata.resource_version.unwrap_or_default(),
            next: metadata.continue_.unwrap_or_default(),
            items: items.collect(),
        })
    }
}

//! The file through which the generator tells the floor what to send.
//!
//! It starts with what a new connection gets. The generator appends a change's responses just before
//! it writes the change, and the floor looks for them only when a watch brings something.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use indexmap::IndexMap;
use prost::Message;

use crate::proxy::{self, Expected, Subscription};

#[derive(Message)]
pub(super) struct Cue {
    /// Empty for all of them.
    #[prost(uint64, repeated, tag = "1")]
    pub proxies: Vec<u64>,
    #[prost(bytes = "bytes", tag = "2")]
    pub responses: Bytes,
}

/// Any number of these, one after the other, read as one.
#[derive(Message)]
struct Cues {
    #[prost(message, repeated, tag = "1")]
    cues: Vec<Cue>,
}

pub(crate) struct Script(File);

impl Script {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(path)?))
    }

    /// Begins with an answer for each type, which is all that a proxy that is up to date needs.
    pub(crate) fn restart(&mut self, types: &[Subscription]) -> Result<()> {
        self.0.set_len(0)?;
        let answers = types.iter().flat_map(|it| proxy::empty_response(it.type_url));
        self.write(vec![Cue { proxies: Vec::new(), responses: answers.collect() }])
    }

    pub(crate) fn append(&mut self, resources: Vec<Expected>) -> Result<()> {
        let mut by_holders = IndexMap::<_, Vec<_>>::new();
        for resource in resources {
            by_holders.entry(resource.holders.clone()).or_default().push(resource);
        }
        let cues = by_holders.into_iter().map(|(holders, resources)| Cue {
            proxies: holders.unwrap_or_default().iter().map(|&proxy| proxy as u64).collect(),
            responses: proxy::responses(resources).into(),
        });
        self.write(cues.collect())
    }

    fn write(&mut self, cues: Vec<Cue>) -> Result<()> {
        Ok(self.0.write_all(&Cues { cues }.encode_to_vec())?)
    }
}

pub(super) struct Prompter(File);

impl Prompter {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::open(path)?))
    }

    /// Whatever has been appended since the last call.
    pub(super) fn next_cues(&mut self) -> Result<Vec<Cue>> {
        let mut encoded = Vec::new();
        self.0.read_to_end(&mut encoded)?;
        Ok(Cues::decode(Bytes::from(encoded))?.cues)
    }
}

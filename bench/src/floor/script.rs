//! The file through which the generator tells the floor what to send.
//!
//! It starts with what a new connection gets. The generator appends a change's responses just before
//! it writes the change, and the floor looks for them only when a watch brings something.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;

use crate::proxy::{self, Expected};

pub(crate) struct Script(File);

impl Script {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(path)?))
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        Ok(self.0.set_len(0)?)
    }

    pub(crate) fn append(&mut self, resources: Vec<Expected>) -> Result<()> {
        Ok(self.0.write_all(&proxy::responses(resources))?)
    }
}

pub(super) struct Prompter(File);

impl Prompter {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::open(path)?))
    }

    /// Whatever has been appended since the last call.
    pub(super) fn next_responses(&mut self) -> Result<Bytes> {
        let mut responses = Vec::new();
        self.0.read_to_end(&mut responses)?;
        Ok(responses.into())
    }
}

//! Files that are read once and looked at twice, which standard input would not allow.

use std::path::PathBuf;

use serde_json::Value;

use super::scan::{self, Stamp};
use super::{Error, FileId, documents};

pub(super) type Content = (FileId, Option<Stamp>, Vec<u8>);

pub struct Contents {
    pub(super) roots: Vec<PathBuf>,
    pub(super) files: Vec<Content>,
}

/// Reads each file when it is reached.
pub(super) fn read_each(roots: &[PathBuf]) -> impl Iterator<Item = Result<Content, Error>> + use<> {
    let (found, errors) = scan::scan(roots);
    let read =
        found.into_iter().map(|(id, stamp)| scan::read(&id.1).map(|bytes| (id, stamp, bytes)));
    errors.into_iter().rev().map(Err).chain(read)
}

impl Contents {
    pub fn read(roots: Vec<PathBuf>) -> Result<Self, Error> {
        Ok(Self { files: read_each(&roots).collect::<Result<_, _>>()?, roots })
    }

    /// Gives `visit` every object, whatever its kind. What cannot be parsed is passed over:
    /// [`Files`](super::Files) reports it.
    pub fn for_each_object(&self, mut visit: impl FnMut(Value)) {
        self.for_each_document(|value| documents::for_each_item(value, &mut visit));
    }

    /// The same, but a YAML `List` stays whole.
    pub fn for_each_document(&self, mut visit: impl FnMut(Value)) {
        for (_, _, bytes) in &self.files {
            let (text, _) = documents::decode(bytes);
            for value in documents::split(&text).iter().filter_map(|document| document.parse().ok())
            {
                visit(value);
            }
        }
    }
}

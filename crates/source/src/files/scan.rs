//! Finding and reading manifest files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::{Error, FileId};

const MAX_FILE_BYTES: u64 = 1 << 30;
const STANDARD_INPUT: &str = "-";

/// Differs whenever a file may have been written or replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    /// The inode and when it was made, since a deleted file's number is used again.
    pub(super) identity: (u64, Option<SystemTime>),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub(super) fn of_file(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }

    fn new(metadata: &fs::Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let identity = (metadata.ino(), metadata.created().ok());
        Self { identity, size: metadata.size(), changed }
    }
}

/// The files that were found, and the places that could not be listed.
pub(super) type Scan = (BTreeMap<FileId, Option<Stamp>>, Vec<Error>);

pub(super) fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known))
    })
}

/// A root counts whatever it is called. Hidden entries below it are editors' and Kubernetes' own.
pub(super) fn scan(roots: &[PathBuf]) -> Scan {
    let (mut found, mut errors) = (BTreeMap::new(), Vec::new());
    for (position, root) in roots.iter().enumerate() {
        // Standard input, or a pipe such as the shell makes for `<(helm template)`.
        if root == Path::new(STANDARD_INPUT)
            || fs::metadata(root).is_ok_and(|found| !found.is_file() && !found.is_dir())
        {
            found.insert((position, root.as_path().into()), None);
            continue;
        }
        let is_visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry))
                    if metadata.is_file() && (entry.depth() == 0 || is_manifest(entry.path())) =>
                {
                    found.insert((position, entry.path().into()), Some(Stamp::new(&metadata)));
                }
                Ok(_) => {}
                // Editors mark an open file with a hidden link to nowhere.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = error
                        .into_io_error()
                        .unwrap_or_else(|| io::Error::other("links form a loop"));
                    errors.push(Error { path, cause });
                }
            }
        }
    }
    (found, errors)
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let attempt = || {
        let too_large = || io::Error::other("the file is larger than 1 GiB");
        let mut bytes = Vec::new();
        let reader: Box<dyn Read> = if path == Path::new(STANDARD_INPUT) {
            Box::new(io::stdin())
        } else {
            let file = fs::File::open(path)?;
            match file.metadata()?.len() {
                size if size > MAX_FILE_BYTES => return Err(too_large()),
                size => bytes.reserve(size as usize + 1),
            }
            Box::new(file)
        };
        if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(too_large());
        }
        Ok(bytes)
    };
    attempt().map_err(|cause| Error { path: path.to_owned(), cause })
}

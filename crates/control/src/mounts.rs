//! Small files that a kubelet replaces now and then.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

/// Reading again works through any swap of links or folders, and a kubelet takes a minute anyway.
const INTERVAL: Duration = Duration::from_secs(2);

/// Contents by name, of files or of a Secret.
pub type Entries = BTreeMap<String, Vec<u8>>;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {error}", path.display())]
pub struct Error {
    path: PathBuf,
    error: io::Error,
}

pub struct Mounts {
    paths: Vec<(&'static str, PathBuf)>,
    entries: Entries,
}

impl Mounts {
    pub fn read(paths: impl IntoIterator<Item = (&'static str, PathBuf)>) -> Result<Self, Error> {
        let paths = Vec::from_iter(paths);
        Ok(Self { entries: read_all(&paths)?, paths })
    }

    /// A file that does not exist has no entry.
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// Waits until the files can all be read and some differ. They may be from two updates, so
    /// whoever uses them must check that they belong together.
    pub async fn changed(&mut self) {
        let mut is_reported = false;
        loop {
            tokio::time::sleep(INTERVAL).await;
            match read_all(&self.paths) {
                Ok(entries) if entries != self.entries => return self.entries = entries,
                Err(error) if !std::mem::replace(&mut is_reported, true) => {
                    tracing::error!("{error}")
                }
                _ => {}
            }
        }
    }
}

fn read_all(paths: &[(&'static str, PathBuf)]) -> Result<Entries, Error> {
    let mut entries = Entries::new();
    for (name, path) in paths {
        match fs::read(path) {
            Ok(content) => drop(entries.insert((*name).to_owned(), content)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error { path: path.clone(), error }),
        }
    }
    Ok(entries)
}

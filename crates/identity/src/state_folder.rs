//! Where the keys live when there is no cluster to keep them.

mod access;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::authenticate::LocalTokens;
use crate::material;
use crate::root::{RootPem, RootPolicy};
use crate::signer::Signer;

/// Key and certificate share a file, so that racing processes cannot each win one half.
const AUTHORITY_FILE: &str = "ca.pem";
const BUNDLE_FILE: &str = "root-cert.pem";
const TOKEN_KEY_FILE: &str = "token.key";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Root(#[from] material::Error),
    #[error("other users can write to this folder; run chmod 700 on it")]
    FolderExposed,
    #[error("other users have access to this key; run chmod 600 on it, or remove it to start anew")]
    KeyExposed,
    #[error("a token key must be {} bytes long", LocalTokens::KEY_LENGTH)]
    TokenKeyLength,
    #[error("it lacks the root of {AUTHORITY_FILE}; remove it to have it written again")]
    StaleBundle,
}

/// A private folder whose files are each made on first use and never overwritten.
#[derive(Debug)]
pub struct StateFolder {
    path: PathBuf,
}

impl StateFolder {
    /// Creates the folder if it is missing.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        about(&path, || access::create_private_folder(&path))?;
        Ok(Self { path })
    }

    /// The file that proxies are given to trust. It exists once [`Self::root`] has been called.
    pub fn root_cert_path(&self) -> PathBuf {
        self.path.join(BUNDLE_FILE)
    }

    /// The folder's root. `trust_domain` only names a new one.
    pub fn root(&self, trust_domain: &str) -> Result<Signer, Error> {
        let path = self.path.join(AUTHORITY_FILE);
        let root = about(&path, || {
            let pem = self.key(&path, || {
                let RootPem { certificate, key } = RootPolicy::default().generate(trust_domain)?;
                Ok((certificate + &key).into_bytes())
            })?;
            Ok(Signer::from_root(&pem, &pem)?)
        })?;

        let path = self.root_cert_path();
        about(&path, || {
            let trust = root.trust();
            let bundle =
                self.read_or_create(&path, access::PUBLIC, || Ok(trust.bundle().into()))?;
            if trust.is_in(&bundle) { Ok(()) } else { Err(Problem::StaleBundle) }
        })?;
        Ok(root)
    }

    /// The tokens that a server using this folder accepts.
    pub fn tokens(&self) -> Result<LocalTokens, Error> {
        let path = self.path.join(TOKEN_KEY_FILE);
        about(&path, || {
            let key = self.key(&path, || {
                let mut key = vec![0; LocalTokens::KEY_LENGTH];
                aws_lc_rs::rand::fill(&mut key).map_err(io::Error::other)?;
                Ok(key)
            })?;
            Ok(LocalTokens::new(key.try_into().map_err(|_| Problem::TokenKeyLength)?))
        })
    }

    fn key(
        &self,
        path: &Path,
        generate: impl FnOnce() -> Result<Vec<u8>, Problem>,
    ) -> Result<Vec<u8>, Problem> {
        let key = self.read_or_create(path, access::PRIVATE, generate)?;
        access::require_private(path)?;
        Ok(key)
    }

    /// A file appears whole or not at all, and the loser of a race reads the winner's.
    fn read_or_create(
        &self,
        path: &Path,
        mode: u32,
        generate: impl FnOnce() -> Result<Vec<u8>, Problem>,
    ) -> Result<Vec<u8>, Problem> {
        if !path.try_exists()? {
            let mut draft = NamedTempFile::new_in(&self.path)?;
            access::set_mode(draft.as_file(), mode)?;
            draft.write_all(&generate()?)?;
            draft.as_file().sync_all()?;
            if let Err(failure) = draft.persist_noclobber(path)
                && failure.error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(failure.error.into());
            }
        }
        Ok(fs::read(path)?)
    }
}

fn about<T>(path: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
    work().map_err(|problem| Error { path: path.to_owned(), problem })
}

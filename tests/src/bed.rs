//! The private network and scratch folder that a test or benchmark runs in.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::Program;

const LOG_LINES_SHOWN: usize = 40;

pub struct Bed {
    scratch: TempDir,
    logs_opened: AtomicUsize,
}

impl Bed {
    /// Runs `body` on a new runtime in a new network namespace. Its tasks, threads and child
    /// processes are all in that namespace. If it fails or panics, the end of each log is printed.
    pub fn run<T: Send>(body: impl AsyncFnOnce(&Bed) -> Result<T> + Send) -> Result<T> {
        // On a memory file system, because etcd syncs every write.
        let scratch = tempfile::Builder::new().prefix("mizzen-").tempdir_in("/dev/shm")?;
        fs::create_dir(scratch.path().join("logs"))?;
        let bed = Bed { scratch, logs_opened: AtomicUsize::new(0) };

        // A namespace belongs to a thread, and is inherited by whatever that thread starts.
        let outcome = thread::scope(|scope| {
            let isolated = scope.spawn(|| {
                enter_new_network()?;
                tokio::runtime::Runtime::new()?.block_on(body(&bed))
            });
            isolated.join()
        });
        if !matches!(outcome, Ok(Ok(_))) {
            bed.print_logs()?;
        }
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// A place in the scratch folder, which is removed with the bed.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Writes a scratch file. It appears whole, so a program that watches it never reads a part.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().context("a scratch file has a folder")?)?;
        let draft = tempfile::NamedTempFile::new_in(self.scratch.path())?;
        fs::write(&draft, content)?;
        draft.persist(&path)?;
        Ok(path)
    }

    pub(crate) fn new_log_path(&self, name: &str) -> PathBuf {
        let number = self.logs_opened.fetch_add(1, Ordering::Relaxed);
        self.path(format!("logs/{number:02}-{name}"))
    }

    fn print_logs(&self) -> Result<()> {
        let mut logs = fs::read_dir(self.path("logs"))?.collect::<Result<Vec<_>, _>>()?;
        logs.sort_by_key(|log| log.file_name());
        for log in logs {
            let bytes = fs::read(log.path())?;
            let text = String::from_utf8_lossy(&bytes);
            eprintln!("---- end of log {} ----", log.file_name().display());
            let skipped = text.lines().count().saturating_sub(LOG_LINES_SHOWN);
            text.lines().skip(skipped).for_each(|line| eprintln!("{line:.400}"));
        }
        Ok(())
    }
}

/// Moves the calling thread to a new network namespace that has only loopback.
pub(crate) fn enter_new_network() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)
        .context("cannot make a network namespace: run as root, or through `cargo xtask`")?;
    ip("link set lo up")
}

/// Runs iproute2 in the calling thread's network namespace.
pub(crate) fn ip(arguments: &str) -> Result<()> {
    Program::new("ip").args(arguments.split(' ')).succeed()
}

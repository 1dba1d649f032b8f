//! Network namespaces, and running things inside them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const LONGEST_RUN: Duration = Duration::from_secs(10);

/// An open namespace, which lives at least as long as this does.
pub(crate) struct Netns {
    file: File,
    pub(crate) id: NetnsId,
}

/// The kernel reuses it once the namespace is gone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct NetnsId(u64);

impl Netns {
    pub(crate) fn new(file: File) -> io::Result<Self> {
        Ok(Self { id: NetnsId(file.metadata()?.ino()), file })
    }

    pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(File::open(path)?)
    }

    pub(crate) fn current() -> io::Result<Self> {
        Self::open("/proc/thread-self/ns/net")
    }

    /// The sockets and processes that `action` makes stay in this namespace.
    pub(crate) fn within<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let home = Self::current()?;
        self.enter()?;
        let outcome = action();
        home.enter().expect("a thread can return to the namespace that it left");
        outcome
    }

    fn enter(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.as_fd(), Some(LinkNameSpaceType::Network))?)
    }

    /// What `command` prints when it is run here on `input`.
    pub(crate) async fn run(&self, command: &mut Command, input: &str) -> Result<String> {
        let name = command.as_std().get_program().display().to_string();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let mut child = self.within(|| command.kill_on_drop(true).spawn())?;
            if let Some(mut stdin) = child.stdin.take() {
                // If it stops reading, its own complaint says more.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let output = (tokio::time::timeout(LONGEST_RUN, run).await)
            .with_context(|| format!("{name} did not finish"))?
            .with_context(|| format!("cannot run {name}"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{name} failed: {:.500}", complaint.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl AsFd for Netns {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

//! Child processes that end with their owner.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{Bed, wait};

/// A command line. Of the caller's environment it inherits only `PATH`, so that a developer's
/// kubeconfig or proxy settings never reach a test.
#[derive(Clone, Debug)]
pub struct Program {
    binary: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Program {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), arguments: Vec::new(), variables: Vec::new() }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Adds `name=value` as one argument.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut flag = OsString::from(format!("{name}="));
        flag.push(value);
        self.args([flag])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Runs to the end, whatever the exit status.
    pub fn output(&self) -> Result<Output> {
        self.command()?.output().with_context(|| format!("cannot run {}", self.binary.display()))
    }

    /// Runs to the end, and fails unless the program succeeds.
    pub fn succeed(&self) -> Result<()> {
        self.stdout().map(drop)
    }

    /// What the program prints, if it succeeds.
    pub fn stdout(&self) -> Result<String> {
        let Output { status, stdout, stderr } = self.output()?;
        ensure!(status.success(), "{self:?}: {status}: {}", String::from_utf8_lossy(&stderr));
        Ok(String::from_utf8(stdout)?)
    }

    /// Starts it in the scratch folder with both output streams going to a log. The kernel ends it
    /// with the calling thread, so do not call this from a short-lived one.
    pub fn spawn(&self, bed: &Bed) -> Result<Process> {
        let name = self.binary.file_name().context("no program name")?.display().to_string();
        let log_path = bed.new_log_path(&name);
        let log = File::create(&log_path)?;
        let child = (self.command()?.current_dir(bed.path("")))
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {name} through setpriv (util-linux)"))?;
        Ok(Process { name, child, log_path })
    }

    pub(crate) fn command(&self) -> Result<Command> {
        let is_bare_name = self.binary.parent() == Some(Path::new(""));
        let binary =
            if is_bare_name { self.binary.clone() } else { std::path::absolute(&self.binary)? };
        // `ip` and `nft` are in folders that an ordinary user's PATH may lack.
        let mut search_path = env::var_os("PATH").unwrap_or_default();
        search_path.push(":/usr/sbin:/sbin");

        // setpriv becomes the program, which keeps its process ID and dies even if we are killed.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(binary).args(&self.arguments);
        command.env_clear().env("PATH", search_path).envs(self.variables.iter().cloned());
        command.stdin(Stdio::null());
        Ok(command)
    }
}

/// A running program. Dropping it kills it.
pub struct Process {
    name: String,
    child: Child,
    pub(crate) log_path: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything it has printed so far.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log_path)?).into_owned())
    }

    /// Waits for a line of the log that holds all of `words`.
    pub async fn logged(&self, words: &[&str]) -> Result<String> {
        wait::until(&format!("{} to log {words:?}", self.name), async || {
            let log = self.log()?;
            let line = log.lines().find(|line| words.iter().all(|word| line.contains(word)));
            line.map(str::to_owned).context("no such line")
        })
        .await
    }

    /// Retries `probe` until it succeeds, but gives up at once if the program exits.
    pub async fn until_ready(&mut self, mut probe: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        let what = format!("{} to be ready", self.name);
        let exit =
            wait::until_within(wait::START_UP, &what, async || match self.child.try_wait()? {
                Some(status) => Ok(Some(status)),
                None => probe().await.map(|()| None),
            });
        match exit.await? {
            Some(status) => bail!("{} ended before it was ready: {status}", self.name),
            None => Ok(()),
        }
    }

    /// How it ended, if it has.
    pub fn exit(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        self.child.try_wait()?.map_or(Ok(()), |status| bail!("{} ended: {status}", self.name))
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(mut self) -> Result<ExitStatus> {
        self.stop().await
    }

    /// The same, for one that is about to be replaced.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        let what = format!("{} to exit", self.name);
        wait::until(&what, async || self.child.try_wait()?.context("still running")).await
    }

    /// Holds it still during `meanwhile`, so that it misses what happens then.
    pub async fn while_paused(&self, meanwhile: impl Future<Output = Result<()>>) -> Result<()> {
        self.signal(Signal::SIGSTOP)?;
        meanwhile.await?;
        self.signal(Signal::SIGCONT)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }

    /// Ends it at once, as a crash would.
    pub fn kill(&mut self) {
        // Both fail only if it is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

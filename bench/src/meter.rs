//! Reads a process's CPU time and memory from outside it.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use tokio::time::sleep;

/// Longer than istiod's debounce, so that a pause before a push does not pass for quiet.
const WINDOW: Duration = Duration::from_millis(300);
const QUIET_SHARE_OF_A_CORE: f64 = 0.01;
const MOST_WINDOWS_UNTIL_QUIET: usize = 100;
const IDLE_WINDOWS: usize = 7;

pub(crate) struct Meter {
    process: u32,
    /// Counts nanoseconds, where `/proc` counts ticks of 10 ms: more than a whole change may cost.
    clock: ClockId,
}

/// The start of a stretch of work.
pub(crate) struct Mark {
    cpu: Duration,
    at: Instant,
}

impl Meter {
    pub(crate) fn of(process: u32) -> Result<Self> {
        Ok(Self { process, clock: clock_getcpuclockid(Pid::from_raw(process.try_into()?))? })
    }

    /// User and system time of all its threads.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        Ok(self.clock.now()?.into())
    }

    pub(crate) fn mark(&self) -> Result<Mark> {
        Ok(Mark { cpu: self.cpu()?, at: Instant::now() })
    }

    /// The CPU time since `mark`, less what `idle_cores` would have used anyway.
    pub(crate) fn cpu_since(&self, mark: &Mark, idle_cores: f64) -> Result<Duration> {
        Ok((self.cpu()? - mark.cpu).saturating_sub(mark.at.elapsed().mul_f64(idle_cores)))
    }

    /// The resident set less the executable's pages, in bytes.
    pub(crate) fn memory(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process))?;
        bytes_in(&status, "RssAnon:").context("the process has ended")
    }

    /// The peak resident set less the executable's pages, in bytes.
    pub(crate) fn peak_memory(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process))?;
        let field = |name| bytes_in(&status, name).context("the process has ended");
        Ok(field("VmHWM:")?.saturating_sub(field("RssFile:")?))
    }

    /// Returns after a quiet window, or with false if none comes.
    pub(crate) async fn until_quiet(&self) -> Result<bool> {
        for _ in 0..MOST_WINDOWS_UNTIL_QUIET {
            if self.cores_over_window().await? < QUIET_SHARE_OF_A_CORE {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The median of several windows, so that one garbage collection does not pass for background.
    /// It is taken again while the process is busy, or changes would seem to cost nothing. If
    /// the process never goes quiet, the lowest counts.
    pub(crate) async fn idle_cores(&self) -> Result<f64> {
        let mut lowest = f64::INFINITY;
        for _ in 0..MOST_WINDOWS_UNTIL_QUIET / IDLE_WINDOWS {
            let mut windows = Vec::new();
            for _ in 0..IDLE_WINDOWS {
                windows.push(self.cores_over_window().await?);
            }
            windows.sort_by(f64::total_cmp);
            lowest = lowest.min(windows[IDLE_WINDOWS / 2]);
            if lowest < QUIET_SHARE_OF_A_CORE {
                break;
            }
        }
        Ok(lowest)
    }

    async fn cores_over_window(&self) -> Result<f64> {
        let mark = self.mark()?;
        sleep(WINDOW).await;
        Ok(self.cpu_since(&mark, 0.0)?.div_duration_f64(mark.at.elapsed()))
    }
}

/// The value of a line such as `VmHWM: 120 kB`.
pub(crate) fn bytes_in(proc_file: &str, field: &str) -> Option<u64> {
    let value = proc_file.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}

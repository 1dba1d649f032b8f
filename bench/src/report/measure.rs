//! What is measured, and the target for each measure.

use crate::mesh::ChangeKind;
use crate::options::Contender::{self, IstiodDefault, IstiodTuned};

/// How far above the floor a figure may be when its target lies under the floor.
const FLOOR_ALLOWANCE: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Launch {
    /// Its peak memory covers the changes that follow too.
    First,
    Storm,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Load {
    Single(ChangeKind),
    Churn,
    /// Pod changes, as those proxies see them that were connected before the others came.
    DuringStorm,
    DuringMeshWideEdit,
}

/// The measures of a load are for each change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Measure {
    PeakMemory(Launch),
    TimeToReady(Launch),
    TimeToConfigured(Launch),
    CpuToConfigured(Launch),
    SentAtLaunch(Launch),
    GeneratorCpuAtLaunch(Launch),
    IdleCpu,
    /// The peak of a run that makes no changes.
    IdleMemory,
    MeanCpu(Load),
    /// Single changes are judged by this. Go collects garbage every two minutes whatever happens,
    /// and a collection that fell among a few changes would multiply istiod's mean.
    MedianCpu(Load),
    MedianDelay(Load),
    DelayP99(Load),
    Sent(Load),
    ResourcesSent(Load),
    GeneratorCpu(Load),
    /// Of a command or a page.
    Elapsed(&'static str),
}

pub(super) enum Target {
    /// At most each contender's figure over its divisor.
    Shares(&'static [(Contender, u32)]),
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Met,
    MetByFloor,
    Missed,
}

impl Launch {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::First => "Start",
            Self::Storm => "Storm",
        }
    }
}

impl Load {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Single(kind) => kind.label(),
            Self::Churn => "Churn",
            Self::DuringStorm => "Pods during a storm",
            Self::DuringMeshWideEdit => "Pods during a mesh-wide edit",
        }
    }
}

impl Measure {
    pub(crate) fn label(self) -> String {
        let (phase, quantity) = match self {
            Self::PeakMemory(Launch::First) => ("Start and changes", "peak memory, MiB"),
            Self::PeakMemory(launch) => (launch.label(), "peak memory, MiB"),
            Self::TimeToReady(launch) => (launch.label(), "time to ready, s"),
            Self::TimeToConfigured(launch) => (launch.label(), "time to configured, s"),
            Self::CpuToConfigured(launch) => (launch.label(), "CPU to configured, s"),
            Self::SentAtLaunch(launch) => (launch.label(), "sent, MiB"),
            Self::GeneratorCpuAtLaunch(launch) => (launch.label(), "generator's CPU, s"),
            Self::Elapsed(name) => (name, "time, ms"),
            Self::IdleMemory => ("Idle", "peak memory, MiB"),
            Self::IdleCpu => ("Idle", "CPU, ms a second"),
            Self::MeanCpu(load) => (load.label(), "mean CPU a change, ms"),
            Self::MedianCpu(load) => (load.label(), "median CPU a change, ms"),
            Self::MedianDelay(load) => (load.label(), "median delay, ms"),
            Self::DelayP99(load) => (load.label(), "delay p99, ms"),
            Self::Sent(load) => (load.label(), "sent a change, KiB"),
            Self::ResourcesSent(load) => (load.label(), "resources sent"),
            Self::GeneratorCpu(load) => (load.label(), "generator's CPU a change, ms"),
        };
        format!("{phase}: {quantity}")
    }

    /// The floor sends each change of a churn on its own, so a server that joins them can cost less.
    pub(super) fn is_bounded_by_floor(self) -> bool {
        self != Self::MeanCpu(Load::Churn)
    }

    pub(super) fn target(self) -> Option<Target> {
        Some(Target::Shares(match self {
            // It costs either side too little to tell from its idle rate.
            Self::MedianCpu(Load::Single(ChangeKind::Irrelevant)) => return None,
            Self::PeakMemory(_) | Self::MedianCpu(_) => &[(IstiodDefault, 10)],
            Self::IdleMemory => &[(IstiodDefault, 5)],
            Self::TimeToConfigured(_) => &[(IstiodTuned, 3)],
            Self::CpuToConfigured(_) => &[(IstiodTuned, 5)],
            Self::DelayP99(Load::Single(_)) => &[(IstiodDefault, 5), (IstiodTuned, 2)],
            Self::MeanCpu(Load::Churn) => &[(IstiodTuned, 10)],
            Self::DelayP99(Load::Churn) => &[(IstiodDefault, 20)],
            Self::DelayP99(Load::DuringStorm | Load::DuringMeshWideEdit) => &[(IstiodTuned, 5)],
            Self::ResourcesSent(_) => return Some(Target::Zero),
            _ => return None,
        }))
    }
}

impl Target {
    pub(super) fn label(&self) -> String {
        let Self::Shares(shares) = self else { return "none sent".into() };
        let shares =
            shares.iter().map(|(contender, divisor)| format!("1/{divisor} of {contender}"));
        shares.collect::<Vec<_>>().join(", ")
    }

    /// There is no verdict unless every figure that the target names was measured.
    pub(super) fn judge(&self, figure: impl Fn(Contender) -> Option<f64>) -> Option<Verdict> {
        let limit = match self {
            Self::Zero => 0.0,
            Self::Shares(shares) => {
                shares.iter().try_fold(f64::INFINITY, |limit, &(peer, divisor)| {
                    Some(limit.min(figure(peer)? / f64::from(divisor)))
                })?
            }
        };
        let ours = figure(Contender::Mizzen)?;
        let floor_allows = |floor| limit < floor && ours <= floor * FLOOR_ALLOWANCE;
        Some(if ours <= limit {
            Verdict::Met
        } else if figure(Contender::Floor).is_some_and(floor_allows) {
            Verdict::MetByFloor
        } else {
            Verdict::Missed
        })
    }
}

impl Verdict {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::MetByFloor => "met by the floor",
            Self::Missed => "missed",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_counts_only_when_the_target_lies_under_it() {
        let judge = |ours, floor| {
            Target::Shares(&[(IstiodDefault, 10)]).judge(|contender| match contender {
                IstiodDefault => Some(100.0),
                IstiodTuned => None,
                Contender::Mizzen => Some(ours),
                Contender::Floor => Some(floor),
            })
        };
        assert_eq!(judge(10.0, 5.0), Some(Verdict::Met));
        assert_eq!(judge(11.0, 9.0), Some(Verdict::Missed));
        assert_eq!(judge(18.0, 12.0), Some(Verdict::MetByFloor));
        assert_eq!(judge(19.0, 12.0), Some(Verdict::Missed));
    }
}

//! Lints over a mesh's objects, each with a stable code. This crate does no I/O.
//!
//! Findings come from three places. A [`Survey`] judges each object as it is written, and keeps what
//! the graph's slim objects lack. The graph reports what it could not use. The lints look across objects.

mod code;
mod finding;
mod graph;
mod injection;
mod lints;
mod members;
mod presence;
mod proxies;
mod stand_ins;
mod survey;

use std::collections::BTreeSet;

use mizzen_api::ObjectRef;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;

pub use self::code::Code;
pub use self::finding::{Finding, Name, Subject};
use self::members::Members;
use self::presence::Presence;
use self::stand_ins::StandIns;
pub use self::survey::{Seen, Survey, kinds};

pub struct Check {
    survey: Survey,
    settings: Settings,
    members: Members,
    stand_ins: StandIns,
    presence: Presence,
}

impl Check {
    /// Adds to `pipeline` the pods that its manifests would make, and connects some of its proxies.
    /// `is_whole` is whether its objects are all that there are, as a cluster's are.
    pub fn new(
        survey: Survey,
        pipeline: &mut Pipeline,
        settings: Settings,
        is_whole: bool,
    ) -> Self {
        let (members, stand_ins) = stand_ins::populate(&survey, pipeline, &settings, is_whole);
        proxies::connect(pipeline, &settings, &members);
        let presence = Presence::new(is_whole, survey.names());
        Self { survey, settings, members, stand_ins, presence }
    }

    /// Those that a cluster must be asked for.
    pub fn secrets(&self, pipeline: &Pipeline) -> BTreeSet<ObjectRef> {
        lints::Linter::new(self, pipeline)
            .credentials()
            .into_iter()
            .flat_map(|it| it.holders)
            .collect()
    }

    /// In order, each once, and without those that their objects ask to be spared.
    pub fn findings(&self, pipeline: &Pipeline) -> Vec<Finding> {
        let mut findings = lints::Linter::new(self, pipeline).run();
        findings.extend(self.survey.findings().cloned());
        graph::add_diagnostics(&mut findings, pipeline, self);
        findings.retain(|finding| !self.survey.is_suppressed(finding));
        findings.sort();
        findings.dedup();
        findings
    }
}

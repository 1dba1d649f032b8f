//! The sources whose last known content is being served.

use mizzen_api::{Diagnostic, Severity, Subject};
use mizzen_source::LAST_GOOD_KEPT;
use mizzen_translate::Pipeline;

/// Their addresses may hold credentials, so they are counted together.
const KEYS: &str = "token keys";

/// Each by its name in the log, with how many it stands for.
pub(super) fn stale_sources(Pipeline { graph, mesh, .. }: &Pipeline) -> Vec<(String, usize)> {
    let view = graph.view();
    let faults = view.all(mesh.inputs.faults.collection()).into_iter();
    let stale = faults.filter(|(source, problems)| problems.iter().any(|it| is_stale(source, it)));
    let keys = view.all(mesh.inputs.fetched_keys.collection());
    let failing_keys = keys.iter().filter(|(_, fetched)| fetched.failure.is_some()).count();
    stale.map(|(source, _)| (source.to_string(), 1)).chain([(KEYS.into(), failing_keys)]).collect()
}

fn is_stale(source: &Subject, problem: &Diagnostic) -> bool {
    match source {
        // A watch that only warns has another way to keep up, or is of a kind that is done without.
        Subject::Named(_) if problem.severity == Severity::Error => true,
        _ => problem.message.contains(LAST_GOOD_KEPT),
    }
}

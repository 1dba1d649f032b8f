//! Leaves out the HTTP rules for which a proxy would reject a whole route table.

use mizzen_api::networking::{Flaw, HttpRoute};
use mizzen_api::{Diagnostic, Kind, ObjectKey};

use crate::Context;

/// A rule, and where it is written.
pub(super) struct Placed<'a> {
    pub(super) rule: HttpRoute,
    pub(super) object: &'a ObjectKey,
    pub(super) position: usize,
}

/// What is usable of a rule that serves the hosts of `root`. A flaw in one of its matches costs only
/// that match.
pub(super) fn vet(
    context: &Context<'_>,
    root: &ObjectKey,
    placed: Placed<'_>,
) -> Option<HttpRoute> {
    let Placed { mut rule, object, position } = placed;
    let report = |path: String, part: &str, Flaw { field, problem }| {
        let merged =
            if object == root { String::new() } else { format!(" once merged into {root}") };
        let error = Diagnostic::error(
            object.of_kind(Kind::VirtualService),
            format!("spec.http[{position}].{path}{field}"),
            format!("it {problem}{merged}, so the {part} is left out"),
        );
        context.report(Diagnostic { departs: true, ..error });
    };
    let is_conditional = !rule.matches.is_empty();
    let mut positions = 0..;
    rule.edit_matches(|matches| {
        matches.retain(|condition| {
            let path = format!("match[{}].", positions.next().unwrap_or_default());
            condition.check().map_err(|flaw| report(path, "match", flaw)).is_ok()
        });
    });
    rule.check().map_err(|flaw| report(String::new(), "rule", flaw)).ok()?;
    (!is_conditional || !rule.matches.is_empty()).then_some(rule)
}

//! What each patch has matched, and what went wrong in applying it.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::{Concern, Diagnostic, Kind, Proxies, Severity};
use mizzen_collections::Collection;
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::{Builder, ByObject, Context, Mesh};

use super::compile::Compiled;
use super::patch::{Patch, PatchId};
use super::proxy::Patched;

/// What one patch comes to among the connected proxies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// Those that it is for.
    pub proxies: u64,
    /// Those of them in which it matches something.
    pub matched_proxies: u64,
    /// The listeners, filters, routes and so on that it matches, summed over the proxies.
    pub matches: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Effects {
    matches: BTreeMap<PatchId, u64>,
    findings: BTreeSet<Finding>,
}

/// It names no resource, so that a patch which fails in a thousand raises one diagnostic.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Finding {
    patch: PatchId,
    field: String,
    message: String,
    is_error: bool,
    departs: bool,
}

impl Finding {
    pub(super) fn warning(patch: &Patch, field: String, message: String) -> Self {
        Self { patch: patch.id.clone(), field, message, is_error: false, departs: false }
    }

    pub(super) fn departure(patch: &Patch, field: String, message: String) -> Self {
        Self { departs: true, ..Self::warning(patch, field, message) }
    }

    /// For an edit that is left out, where istiod fails or sends what Envoy rejects.
    pub(super) fn refusal(patch: &Patch, field: String, message: String) -> Self {
        Self { is_error: true, ..Self::departure(patch, field, message) }
    }
}

impl Effects {
    pub(super) fn count(&mut self, patch: &PatchId, matches: u64) {
        match self.matches.get_mut(patch) {
            Some(count) => *count += matches,
            None => _ = self.matches.insert(patch.clone(), matches),
        }
    }

    pub(super) fn note(&mut self, finding: Finding) {
        self.findings.insert(finding);
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.matches.iter().for_each(|(patch, matches)| self.count(patch, *matches));
        self.findings.extend(other.findings.iter().cloned());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.matches.is_empty()
    }

    pub(super) fn has_matched(&self, patch: &PatchId) -> bool {
        self.matches.contains_key(patch)
    }
}

/// Raises the diagnostics.
pub(super) fn declare(
    builder: &mut Builder,
    mesh: Mesh,
    compiled: ByObject<Compiled>,
    patched: Collection<ProxyId, Patched>,
) {
    let effects = builder.distinct("patch effects", patched, |_, it| [it.effects.clone()]);
    let verdicts = builder.map("patch findings", effects, |context, effects, ()| {
        for Finding { patch, field, message, is_error, departs } in &effects.findings {
            let severity = if *is_error { Severity::Error } else { Severity::Warning };
            let diagnostic = patch.diagnostic(severity, field, message);
            context.report(Diagnostic { departs: *departs, ..diagnostic });
        }
        Some(())
    });
    let verdicts = builder.distinct("patch verdicts", verdicts, |effects, ()| {
        Vec::from_iter(effects.matches.iter().map(|(patch, count)| (patch.clone(), *count > 0)))
    });
    let envoys = builder
        .distinct("some Envoy", mesh.proxies.all, |_, proxy| (!proxy.traits.is_grpc).then_some(()));
    builder.map("idle patches", compiled, move |context, key, object| {
        context.get(envoys, &())?;
        let is_ever =
            |id: &PatchId, matches| context.get(verdicts, &(id.clone(), matches)).is_some();
        let idle = object.ids().filter(|id| !is_ever(id, true));
        let (tried, untried): (Vec<_>, Vec<_>) = idle.partition(|id| is_ever(id, false));
        for id in tried {
            let message = "it matches nothing in the connected proxies that it is for";
            context.report(
                id.diagnostic(Severity::Warning, ".match", message).about(Concern::UnmatchedPatch),
            );
        }
        let message = "it matches nothing, as it is for none of the connected proxies";
        if untried.len() > 1 && untried.len() == object.ids().count() {
            let note = Diagnostic::note(key.of_kind(Kind::EnvoyFilter), "", message)
                .about(Concern::UnmatchedPatch);
            context.report(note.only_for(Proxies::Envoy));
        } else {
            untried.iter().for_each(|id| {
                context.report(
                    id.diagnostic(Severity::Note, "", message).about(Concern::UnmatchedPatch),
                )
            });
        }
        None::<()>
    });
}

pub(super) fn counts(
    view: &Context<'_>,
    compiled: ByObject<Compiled>,
    patched: Collection<ProxyId, Patched>,
) -> Vec<(PatchId, Count)> {
    let ids = view.all(compiled).into_iter().flat_map(|(_, object)| object.ids());
    let mut counts = BTreeMap::from_iter(ids.map(|id| (id, Count::default())));
    for (id, matches) in view.all(patched).into_iter().flat_map(|(_, it)| &it.effects.matches) {
        let count = counts.entry(id).or_default();
        count.proxies += 1;
        count.matched_proxies += u64::from(*matches > 0);
        count.matches += matches;
    }
    counts.into_iter().map(|(id, count)| (id.clone(), count)).collect()
}

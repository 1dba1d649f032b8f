//! The patches of EnvoyFilters.

use mizzen_api::Kind;
use mizzen_api::networking::envoy_filter::{ApplyTo, PatchOperation};

use super::{Linter, finding};
use crate::Code;
use crate::proxies::{scope_of, selector_of};

impl Linter<'_> {
    pub(super) fn patches(&self) {
        use PatchOperation::{Add, InsertAfter, InsertBefore, Remove, Replace};
        for (key, filter) in self.view.all(self.objects.envoy_filters) {
            let message =
                "it depends on the layout of proxies' config, so check it again with each upgrade";
            self.report(finding((Kind::EnvoyFilter, key), Code::InternalApi, "kind", message));
            for (position, patch) in filter.spec.patches.iter().enumerate() {
                let (code, message) = match (patch.apply_to, patch.patch.operation) {
                    (ApplyTo::HttpRoute, Add | Remove) => (
                        Code::PatchOperation,
                        "it works, but Istio's API says that it is ignored for an HTTP_ROUTE",
                    ),
                    (_, Remove | Replace | InsertBefore | InsertAfter)
                        if filter.spec.priority == 0 =>
                    {
                        (
                            Code::PatchOrder,
                            "if it refers to what another EnvoyFilter adds, it needs a priority to come after that one",
                        )
                    }
                    _ => continue,
                };
                let field = format!("spec.configPatches[{position}].patch.operation");
                self.report(finding((Kind::EnvoyFilter, key), code, field, message).note_if(true));
            }
        }
        for (id, count) in self.pipeline.envoy.patches.counts(&self.view) {
            let Some(filter) = self.view.get(self.objects.envoy_filters, &id.object) else {
                continue;
            };
            let selector = selector_of(filter);
            let mut selected =
                self.members.selected(scope_of(&id.object, self.root_namespace), &selector);
            let has_proxies = selected.any(|it| it.mode.has_envoy());
            let message = match count.proxies {
                _ if count.matches > 0 => continue,
                1.. if has_proxies => "it matches nothing in the proxies that it is for",
                // The selector has been reported.
                _ if !has_proxies && !selector.is_empty() => continue,
                _ => "there is no proxy that it is for",
            };
            let field = format!("spec.configPatches[{}].match", id.position);
            let unmatched =
                finding((Kind::EnvoyFilter, &id.object), Code::UnmatchedPatch, field, message);
            self.report_given(unmatched, has_proxies && count.proxies > 0, "such proxies");
        }
    }
}

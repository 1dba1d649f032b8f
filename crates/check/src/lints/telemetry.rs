//! Rules for access logs that may not be for the providers that their author had in mind.

use mizzen_api::Kind;

use super::{Linter, finding};
use crate::Code;

impl Linter<'_> {
    /// The graph reports a rule that inherits no provider at all.
    pub(super) fn telemetry(&self) {
        if !self.view.one(self.mesh.config.whole).default_providers.access_logging.is_empty() {
            return;
        }
        for (key, object) in self.view.all(self.objects.telemetries) {
            let rules = object.spec.access_logging.iter().enumerate();
            for (position, rule) in rules.skip_while(|(_, rule)| rule.providers.is_empty()) {
                if rule.providers.is_empty() && rule.disabled != Some(true) {
                    let field = format!("spec.accessLogging[{position}].providers");
                    let message = "the rule names no provider and mesh config has no default, so it adds no log";
                    self.report(
                        finding((Kind::Telemetry, key), Code::UnusableProvider, field, message)
                            .like(&["IST0157"])
                            .note_if(true),
                    );
                }
            }
        }
    }
}

//! What takes the place of a module that cannot be loaded. It may be what keeps traffic out.

use serde::Deserialize;
use serde_json::Value;

use super::{ExtensionSpec, FailStrategy, Layer};
use crate::Faults;
use crate::record::{Unreadable, readable};
use crate::security::{PolicySelector, TargetRef};

/// A filter that denies all traffic, as the agent gives Envoy for a module that it cannot fetch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Denial {
    /// Absent if the module's `type` cannot be read.
    pub layer: Option<Layer>,
    /// Whether the object may have been meant for more than its selector and targets now say.
    pub is_scope_in_doubt: bool,
}

impl ExtensionSpec {
    /// `parent` is the path of what has the module's fields.
    pub(super) fn check_module(
        &mut self,
        parent: &str,
        faults: &mut Faults,
    ) -> Result<(), Unreadable> {
        let Some(module) = &mut self.wasm else { return Ok(()) };
        let outcome = module.check(parent, faults);
        if outcome.is_ok() || module.fail_strategy == FailStrategy::Open {
            return outcome;
        }
        self.denial = Some(Denial { layer: Some(module.layer), is_scope_in_doubt: false });
        self.wasm = None;
        Ok(())
    }

    /// Absent if `module` fails open. What cannot be read of `spec` narrows nothing.
    pub(super) fn denying(spec: &Value, module: &Value) -> Option<Self> {
        let (target_ref, target_refs) = TargetRef::readable_part(spec);
        let layer = Option::<Layer>::deserialize(&module["type"]).map(Option::unwrap_or_default);
        (readable::<FailStrategy>(&module["failStrategy"]) != FailStrategy::Open).then(|| Self {
            selector: PolicySelector::readable_part(spec),
            target_refs: TargetRef::either(&target_ref, &target_refs).to_vec(),
            phase: readable(&spec["phase"]),
            priority: readable(&spec["priority"]),
            traffic: readable(&spec["match"]),
            denial: Some(Denial { layer: layer.ok(), is_scope_in_doubt: true }),
            ..Self::default()
        })
    }
}

//! A patch that is ready to apply.

use std::hash::{Hash, Hasher};

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchContext, PatchMatch, PatchOperation};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Proxies, Severity};
use mizzen_reflect::{Message, Type};
use mizzen_wire::Resource;

use super::references::References;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PatchId {
    pub object: ObjectKey,
    /// In `configPatches`.
    pub position: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Patch {
    pub id: PatchId,
    pub apply_to: ApplyTo,
    pub operation: PatchOperation,
    pub condition: PatchMatch,
    pub value: Message,
    /// Whether Envoy rejects the value unless a later patch mends it. A merge that is flawed has no
    /// value, and only marks what is to be shut.
    pub is_flawed: bool,
    /// What is then put in its place, for a security filter.
    pub stand_in: Option<Message>,
    /// Whether what it matches must take no traffic without it.
    pub protects: bool,
    pub references: References,
    /// The value, if it is a resource of its own.
    pub added: Option<Resource>,
}

impl Hash for Patch {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.id, self.operation, &self.condition, &self.value).hash(hasher);
    }
}

impl PatchId {
    /// `field` follows the patch's own path.
    pub(super) fn diagnostic(&self, severity: Severity, field: &str, message: &str) -> Diagnostic {
        let field = format!("spec.configPatches[{}]{field}", self.position);
        Diagnostic::new(severity, self.object.of_kind(Kind::EnvoyFilter), field, message)
            .only_for(Proxies::Envoy)
    }
}

impl Patch {
    /// One that shuts what it matches.
    pub(super) fn shutting(id: PatchId, apply_to: ApplyTo, condition: PatchMatch) -> Self {
        Self {
            id,
            apply_to,
            operation: PatchOperation::Merge,
            condition,
            value: Message::default(),
            is_flawed: true,
            stand_in: None,
            protects: true,
            references: References::default(),
            added: None,
        }
    }

    pub(super) fn is(&self, apply_to: ApplyTo, operation: PatchOperation) -> bool {
        (self.apply_to, self.operation) == (apply_to, operation)
    }

    pub(super) fn is_in(&self, context: PatchContext) -> bool {
        [context, PatchContext::Any].contains(&self.condition.context)
    }

    pub(super) fn of_type(&self) -> &'static Type {
        type_of(self.apply_to)
    }
}

pub(super) fn type_of(apply_to: ApplyTo) -> &'static Type {
    apply_to.type_name().and_then(Type::find).expect("a patch without a type is not compiled")
}

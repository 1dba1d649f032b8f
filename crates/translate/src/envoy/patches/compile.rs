//! Reading an EnvoyFilter's patches once, for all the proxies that they apply to.

use mizzen_api::networking::envoy_filter::{
    ApplyTo, ConfigPatch, EnvoyFilter, PatchContext, PatchOperation,
};
use mizzen_api::{Concern, Diagnostic, Kind, ObjectKey, Severity, re2};
use mizzen_collections::Shared;
use mizzen_mesh::Context;
use mizzen_mesh::proxies::Proxy;
use mizzen_reflect::{Fault, Message, Reading, Type, check, from_json};
use regex::Regex;

use super::patch::{Patch, PatchId, type_of};
use super::references::References;
use super::{chain, cluster, guards, resources};
use crate::envoy::node;

/// The usable patches of one object, each with the versions of proxy that it is for.
#[derive(Debug, PartialEq)]
pub(super) struct Compiled(Vec<(Shared<Patch>, Option<Versions>)>);

#[derive(Debug)]
struct Versions(Regex);

impl PartialEq for Versions {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Compiled {
    pub(super) fn new(context: &Context<'_>, key: &ObjectKey, object: &EnvoyFilter) -> Self {
        let compile = |(position, written)| {
            let compiler =
                Compiler { context, id: PatchId { object: key.clone(), position }, written };
            Some((Shared::new(compiler.patch()?), compiler.versions()))
        };
        for (target, position) in object.spec.target_refs.iter().zip(0..) {
            if !["Gateway", "GatewayClass"].contains(&target.kind.as_str()) {
                let (subject, field) =
                    (key.of_kind(Kind::EnvoyFilter), format!("spec.targetRefs[{position}]"));
                let message = "it has no effect: only a Gateway or a GatewayClass can be patched";
                context.report(Diagnostic::warning(subject, field, message));
            }
        }
        Self(object.spec.patches.iter().enumerate().filter_map(compile).collect())
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &PatchId> {
        self.0.iter().map(|(patch, _)| &patch.id)
    }

    pub(super) fn for_proxy<'a>(&'a self, proxy: &'a Proxy) -> impl Iterator<Item = Shared<Patch>> {
        let contexts: &[_] = match &proxy.traits {
            it if it.is_router() => &[PatchContext::Gateway],
            it if it.is_sidecar() || it.is_waypoint() => {
                &[PatchContext::SidecarInbound, PatchContext::SidecarOutbound]
            }
            _ => &[],
        };
        let own = &proxy.claims.istio_version;
        let applies = move |(patch, versions): &&(Shared<Patch>, Option<Versions>)| {
            let mut metadata = patch.condition.proxy.metadata.pairs().iter();
            let has_place = |context: &PatchContext| {
                patch.is_in(*context) || patch.apply_to == ApplyTo::ExtensionConfig
            };
            contexts.iter().any(has_place)
                && versions.as_ref().is_none_or(|it| !own.is_empty() && it.0.is_match(own))
                && metadata.all(|(key, text)| node::has_metadata(&proxy.claims, key, text))
        };
        self.0.iter().filter(applies).map(|(patch, _)| patch.clone())
    }
}

struct Compiler<'a, 'b> {
    context: &'b Context<'a>,
    id: PatchId,
    written: &'b ConfigPatch,
}

impl Compiler<'_, '_> {
    fn patch(&self) -> Option<Patch> {
        let ConfigPatch { apply_to, condition, patch: action, is_unreadable } = self.written;
        if *is_unreadable {
            return self.stand_in(PatchOperation::InsertFirst);
        }
        let operation = self.operation()?;
        let (of, is_merge) = (type_of(*apply_to), operation == PatchOperation::Merge);
        let read = match action.value.is_null() && operation != PatchOperation::Remove {
            true => Err(Fault { field: String::new(), message: "is required".into() }),
            false => from_json(of, &action.value),
        };
        let Reading { message: value, doubts } = match read {
            Ok(reading) => reading,
            Err(fault) => {
                // istiod gives up on every patch of the type when one has no value.
                self.refuse(&fault, action.value.is_null(), "the patch is not applied");
                let is_placed = chain::anchor(*apply_to, condition).is_some();
                return self.stand_in(match operation {
                    PatchOperation::Add => PatchOperation::InsertFirst,
                    PatchOperation::InsertAfter if !is_placed => PatchOperation::InsertFirst,
                    own => own,
                });
            }
        };
        for Fault { field, message } in &doubts {
            self.warn(&format!(".patch.value{field}"), message);
        }
        if is_merge {
            self.note_unmerged(of, &value);
        }
        let is_whole = !is_merge && operation != PatchOperation::Remove;
        let flaw = is_whole.then(|| check(of, &value).err()).flatten();
        // Istio's agent fetches such a module, and hands Envoy a file in its place.
        let flaw = flaw.filter(|flaw| {
            *apply_to != ApplyTo::ExtensionConfig || !flaw.field.contains(".vm_config.code.remote")
        });
        if let Some(flaw) = &flaw {
            if !is_filter(*apply_to) && operation != PatchOperation::Replace {
                self.refuse(flaw, true, "Envoy would reject it, so the patch is not applied");
                return self.shutting();
            }
            self.refuse(flaw, true, "it is not applied unless a later patch mends that");
        }
        let stand_in = flaw.as_ref().and_then(|_| self.denying(operation));
        let references = References::of(of, &value);
        Some(Patch {
            id: self.id.clone(),
            apply_to: *apply_to,
            operation,
            condition: condition.clone(),
            added: is_whole.then(|| resources::added(*apply_to, &value, &references)).flatten(),
            value,
            is_flawed: flaw.is_some(),
            stand_in: stand_in.map(|patch| patch.value),
            protects: guards::protected_by(self.written).is_some(),
            references,
        })
    }

    /// Absent if the patch can do nothing.
    fn operation(&self) -> Option<PatchOperation> {
        use PatchOperation::{Add, Invalid, Merge, Remove, Replace};
        let ConfigPatch { apply_to, condition, patch, .. } = self.written;
        let has_order = is_filter(*apply_to) || *apply_to == ApplyTo::HttpRoute;
        let operation = match patch.operation {
            own @ (Invalid | Merge | Remove | Replace) => own,
            own if has_order => own,
            _ => Add,
        };
        let has_effect = match (apply_to, operation) {
            // These two were reported as the object was read.
            (ApplyTo::Bootstrap, _) => return None,
            _ if condition.context == PatchContext::Waypoint => return None,
            (ApplyTo::Invalid, _) | (_, Invalid) => false,
            (ApplyTo::RouteConfiguration, _) => operation == Merge,
            (ApplyTo::ExtensionConfig, _) => operation == Add,
            (_, Replace) => is_filter(*apply_to) || *apply_to == ApplyTo::VirtualHost,
            _ => true,
        };
        if !has_effect {
            let message = "it has no effect with this applyTo";
            let warning = self.id.diagnostic(Severity::Warning, ".patch.operation", message);
            self.context.report(warning.about(Concern::IdleOperation));
        }
        has_effect.then_some(operation)
    }

    fn stand_in(&self, operation: PatchOperation) -> Option<Patch> {
        self.denying(operation).or_else(|| self.shutting())
    }

    fn shutting(&self) -> Option<Patch> {
        let protected = guards::protected_by(self.written)?;
        Some(Patch::shutting(self.id.clone(), protected, self.written.condition.clone()))
    }

    /// A filter that refuses everything, if the patch is there to add one that refuses something.
    fn denying(&self, operation: PatchOperation) -> Option<Patch> {
        let value = guards::stand_in(self.written)?;
        let message = "it adds a security filter, so where it is not applied one that denies \
                       everything takes its place";
        let diagnostic = self.id.diagnostic(Severity::Error, "", message);
        self.context.report(Diagnostic { departs: true, ..diagnostic });
        Some(Patch {
            id: self.id.clone(),
            apply_to: self.written.apply_to,
            operation,
            condition: self.written.condition.clone(),
            value,
            is_flawed: false,
            stand_in: None,
            protects: false,
            references: References::default(),
            added: None,
        })
    }

    /// Names the fields of a value that Istio's way of merging passes over.
    fn note_unmerged(&self, of: &Type, value: &Message) {
        let (merged, when): (&[&str], _) = match self.written.apply_to {
            ApplyTo::Cluster if value.has(cluster::TRANSPORT_SOCKET) => {
                (&["transport_socket"], "beside a transport_socket")
            }
            own if is_filter(own) => (&["name", "typed_config"], "into a filter"),
            _ => return,
        };
        for field in of.fields.iter().filter(|field| value.has(field.number)) {
            if !merged.contains(&field.name.as_str()) {
                self.warn(
                    &format!(".patch.value.{}", field.name),
                    &format!("is not merged {when}"),
                );
            }
        }
    }

    fn versions(&self) -> Option<Versions> {
        let written = Some(&self.written.condition.proxy.proxy_version).filter(|it| !it.is_empty());
        let compiled = re2::in_common_syntax(written?)
            .and_then(|common| Regex::new(&common).or(Err("is too large".into())));
        let warn = |flaw: &String| {
            self.warn(".match.proxy.proxyVersion", &format!("it {flaw}, and matches any version"));
        };
        compiled.inspect_err(warn).ok().map(Versions)
    }

    fn warn(&self, field: &str, message: &str) {
        self.context.report(self.id.diagnostic(Severity::Warning, field, message));
    }

    fn refuse(&self, Fault { field, message }: &Fault, departs: bool, consequence: &str) {
        let (field, message) =
            (format!(".patch.value{field}"), format!("{message}; {consequence}"));
        let diagnostic = self.id.diagnostic(Severity::Error, &field, &message);
        self.context.report(Diagnostic { departs, ..diagnostic });
    }
}

fn is_filter(apply_to: ApplyTo) -> bool {
    matches!(apply_to, ApplyTo::ListenerFilter | ApplyTo::NetworkFilter | ApplyTo::HttpFilter)
}

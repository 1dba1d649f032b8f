//! Selectors that pick nothing, pick what they have no effect on, or pick what a rival has.

use std::collections::{HashMap, HashSet};

use mizzen_api::names::label;
use mizzen_api::networking::WorkloadSelector;
use mizzen_api::security::{From, PolicySelector, Wildcard};
use mizzen_api::{Age, Kind, Metadata, ObjectKey};
use mizzen_collections::{Labels, Text};

use super::{Linter, finding, spelt};
use crate::Code;
use crate::injection::NAMESPACE_LABEL;
use crate::members::Mode;
use crate::presence::Sort;
use crate::proxies::scope_of;

/// An object that picks workloads by their labels.
struct Picker<'a> {
    kind: Kind,
    key: &'a ObjectKey,
    age: Age,
    /// Empty for all in its scope.
    labels: Labels,
}

impl<'a> Linter<'a> {
    pub(super) fn selectors(&self) {
        let mut pickers = self.pickers();
        pickers.sort_by(|left, right| left.age.cmp(&right.age));
        for picker in &pickers {
            self.unmatched(picker);
            self.ineffective(picker);
        }
        self.rivals(&pickers);
        self.source_namespaces();
    }

    fn pickers(&self) -> Vec<Picker<'a>> {
        let mut found = Vec::new();
        let mut add = |kind, key, metadata: &Metadata, labels: Option<&Labels>| {
            found.push(Picker {
                kind,
                key,
                age: metadata.age(),
                labels: labels.cloned().unwrap_or_default(),
            });
        };
        macro_rules! add_each {
            ($($kind:ident $objects:ident |$spec:ident| $labels:expr $(, unless $targets:expr)?;)*) => {$(
                for (key, object) in self.view.all(self.objects.$objects) {
                    let $spec = &object.spec;
                    $(if !$targets.is_empty() { continue; })?
                    add(Kind::$kind, key, &object.metadata, $labels);
                }
            )*};
        }
        fn plain(selector: &Option<WorkloadSelector>) -> Option<&Labels> {
            selector.as_ref().map(|it| &it.labels)
        }
        let policy = PolicySelector::labels;
        add_each! {
            AuthorizationPolicy authorization_policies |it| policy(&it.selector), unless it.targets();
            RequestAuthentication request_authentications |it| policy(&it.selector), unless it.targets();
            Telemetry telemetries |it| policy(&it.selector), unless it.targets();
            WasmPlugin wasm_plugins |it| policy(&it.selector), unless it.target_refs;
            TrafficExtension traffic_extensions |it| policy(&it.selector), unless it.target_refs;
            EnvoyFilter envoy_filters |it| plain(&it.workload_selector), unless it.target_refs;
            PeerAuthentication peer_authentications |it| policy(&it.selector);
            ProxyConfig proxy_configs |it| policy(&it.selector);
            DestinationRule destination_rules |it| policy(&it.workload_selector);
            Sidecar sidecars |it| plain(&it.workload_selector);
            ServiceEntry service_entries |it| plain(&it.workload_selector);
        }
        // One with no namespace stands in for a policy that cannot be read.
        found.retain(|picker| !picker.key.namespace.is_empty());
        found
    }

    /// Only some kinds select across the mesh from the root namespace.
    fn scope<'b>(&self, picker: &Picker<'b>) -> Option<&'b Text> {
        use Kind::{
            AuthorizationPolicy, EnvoyFilter, RequestAuthentication, TrafficExtension, WasmPlugin,
        };
        match picker.kind {
            AuthorizationPolicy
            | RequestAuthentication
            | WasmPlugin
            | TrafficExtension
            | EnvoyFilter => scope_of(picker.key, self.root_namespace),
            _ => Some(&picker.key.namespace),
        }
    }

    fn unmatched(&self, picker @ Picker { kind, key, labels, .. }: &Picker<'_>) {
        let scope = self.scope(picker);
        if labels.is_empty() && (*kind != Kind::AuthorizationPolicy || scope.is_none()) {
            return;
        }
        let mut selected = self.members.selected(scope, labels);
        let place = scope.map(|it| format!(" in {it}")).unwrap_or_default();
        let having = if labels.is_empty() {
            String::new()
        } else {
            format!(" with the labels {}", spelt(labels))
        };
        let message = match selected.clone().next() {
            None => format!("there is no workload{place}{having}"),
            Some(_)
                if *kind == Kind::ServiceEntry || selected.any(|it| it.mode != Mode::Outside) =>
            {
                return;
            }
            Some(first) => {
                format!("it is only for workloads outside the mesh, such as {}", first.name)
            }
        };
        let missing = finding((*kind, key), Code::UnmatchedSelector, picker.field(), message)
            .like(if *kind == Kind::AuthorizationPolicy { &["IST0127"] } else { &["IST0101"] });
        // A policy for a whole namespace is often made before the first workload.
        self.report_missing(
            missing.note_if(labels.is_empty()),
            Sort::Workload,
            scope.map(Text::as_str),
        );
    }

    fn ineffective(&self, picker @ Picker { kind, key, labels, .. }: &Picker<'_>) -> Option<()> {
        use Kind::{AuthorizationPolicy, RequestAuthentication, Sidecar, Telemetry, WasmPlugin};
        let mut selected = self.members.selected(Some(&key.namespace), labels);
        let (message, is_note) = match (kind, labels.is_empty()) {
            (Sidecar, true) => {
                let namespace = self.namespace_labels(key)?;
                namespace.get(label::DATAPLANE_MODE).filter(|it| *it == "ambient")?;
                let injects = namespace.get(NAMESPACE_LABEL).map(|it| it == "enabled");
                (!injects.unwrap_or(namespace.get(label::REVISION).is_some())).then_some(())?;
                selected.all(|it| it.mode != Mode::Sidecar).then_some(())?;
                (
                    "the namespace is in ambient mode, where a Sidecar has no effect".to_owned(),
                    false,
                )
            }
            (Sidecar, false) => {
                let member = selected.find(|it| it.mode == Mode::Ambient)?;
                (
                    format!("{} is in ambient mode, where a Sidecar has no effect", member.name),
                    false,
                )
            }
            (AuthorizationPolicy | RequestAuthentication | Telemetry | WasmPlugin, false) => {
                let (member, name) =
                    selected.find_map(|it| Some((it, it.labels.get(label::GATEWAY_NAME)?)))?;
                match member.mode != Mode::Waypoint && self.check.settings.selectors_pick_gateways {
                    true => (
                        format!(
                            "it selects the pods of Gateway {name}, which targetRefs is meant for"
                        ),
                        true,
                    ),
                    false => (format!("only targetRefs reaches Gateway {name}"), false),
                }
            }
            _ => return None,
        };
        self.report(
            finding((*kind, key), Code::IneffectiveSelector, picker.field(), message)
                .like(if *kind == Sidecar { &["IST0167"] } else { &["IST0166"] })
                .note_if(is_note),
        );
        Some(())
    }

    /// `pickers` has the oldest first. The graph reports on the defaults of the other kinds.
    fn rivals(&self, pickers: &[Picker<'_>]) {
        use Kind::{PeerAuthentication, ProxyConfig, Sidecar, Telemetry};
        let (mut defaults, mut holders) = (HashMap::new(), HashMap::new());
        for picker @ &Picker { kind, key, ref labels, .. } in pickers {
            let report = |message| {
                let like: &[&str] = match kind {
                    Sidecar if labels.is_empty() => &["IST0111"],
                    Sidecar => &["IST0110"],
                    Telemetry => &["IST0159"],
                    _ => &[],
                };
                self.report(
                    finding((kind, key), Code::Conflict, picker.field(), message).like(like),
                )
            };
            if labels.is_empty() && matches!(kind, Sidecar | ProxyConfig) {
                let winner = *defaults.entry((kind, &key.namespace)).or_insert(key);
                if winner != key {
                    report(format!(
                        "it has no effect, since {} is the namespace's default",
                        winner.of_kind(kind)
                    ));
                }
            } else if !labels.is_empty()
                && matches!(kind, Sidecar | ProxyConfig | PeerAuthentication | Telemetry)
            {
                let mut named = HashSet::new();
                for member in self.members.selected(Some(&key.namespace), labels) {
                    let older = *holders.entry((kind, &member.name)).or_insert(key);
                    if older != key && named.insert(older) {
                        let outcome =
                            if kind == Telemetry { "this overrides it" } else { "prevails" };
                        report(format!(
                            "{} selects {} too, and {outcome}",
                            older.of_kind(kind),
                            member.name
                        ));
                    }
                }
            }
        }
    }

    fn source_namespaces(&self) {
        let all = self.view.all(self.mesh.inputs.namespaces.collection());
        let of_members = self.members.all.iter().map(|it| it.name.namespace.as_str());
        let known = HashSet::<&str>::from_iter(
            all.iter().map(|(key, _)| key.name.as_str()).chain(of_members),
        );
        let exists = |pattern: &str| match Wildcard::parse(pattern) {
            Wildcard::Present => true,
            Wildcard::Suffix(end) => known.iter().any(|it| it.ends_with(end)),
            Wildcard::Prefix(start) => known.iter().any(|it| it.starts_with(start)),
            Wildcard::Exact(name) => known.contains(name) || self.root_namespace == name,
        };
        for (key, policy) in self.view.all(self.objects.authorization_policies) {
            for (rule, from) in policy.spec.rules.iter().map(|it| &it.from).enumerate() {
                for (index, From { source }) in from.iter().enumerate() {
                    for (list, names) in [
                        ("namespaces", &source.namespaces),
                        ("notNamespaces", &source.not_namespaces),
                    ] {
                        for (place, name) in
                            names.iter().enumerate().filter(|(_, name)| !exists(name))
                        {
                            let field =
                                format!("spec.rules[{rule}].from[{index}].source.{list}[{place}]");
                            let message = format!("there is no namespace {name}");
                            let missing = finding(
                                (Kind::AuthorizationPolicy, key),
                                Code::UnknownNamespace,
                                field,
                                message,
                            );
                            self.report_missing(missing, Sort::Namespace, None);
                        }
                    }
                }
            }
        }
    }
}

impl Picker<'_> {
    fn field(&self) -> &'static str {
        match self.kind {
            _ if self.labels.is_empty() => "",
            Kind::Sidecar | Kind::EnvoyFilter | Kind::DestinationRule | Kind::ServiceEntry => {
                "spec.workloadSelector"
            }
            _ => "spec.selector",
        }
    }
}

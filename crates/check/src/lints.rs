//! The lints that look across objects.

mod destination_rules;
mod destinations;
mod gateways;
mod hosts;
mod injection;
mod mtls;
mod patches;
mod secrets;
mod selectors;
mod services;
mod telemetry;
mod virtual_services;
mod webhooks;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use mizzen_api::kubernetes::Service;
use mizzen_api::{Kind, ObjectKey, host};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::{Context, Mesh, Objects};
use mizzen_translate::Pipeline;

use self::hosts::Hosts;
use crate::members::Members;
use crate::presence::Sort;
use crate::{Check, Code, Finding, Name};

pub(crate) struct Linter<'a> {
    check: &'a Check,
    pipeline: &'a Pipeline,
    view: Context<'a>,
    mesh: &'a Mesh,
    objects: Objects,
    members: &'a Members,
    root_namespace: &'a Text,
    findings: RefCell<Vec<Finding>>,
}

/// The Services that select each member.
type Fronts<'a> = HashMap<&'a Name, Vec<(&'a ObjectKey, &'a Arc<Service>)>>;

impl<'a> Linter<'a> {
    pub(crate) fn new(check: &'a Check, pipeline: &'a Pipeline) -> Self {
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let (objects, members) = (mesh.objects, &check.members);
        let root_namespace = view.one(mesh.config.root_namespace);
        Self {
            check,
            pipeline,
            view,
            mesh,
            objects,
            members,
            root_namespace,
            findings: RefCell::default(),
        }
    }

    pub(crate) fn run(self) -> Vec<Finding> {
        let (hosts, fronts) = (Hosts::new(&self), self.fronts());
        self.destinations(&hosts);
        self.destination_rules(&hosts);
        self.mtls(&hosts);
        self.virtual_services();
        self.gateways(&fronts);
        self.secrets();
        self.selectors();
        self.services(&fronts);
        self.telemetry();
        self.patches();
        self.injection();
        self.webhooks();
        self.findings.into_inner()
    }

    fn report(&self, finding: Finding) {
        self.findings.borrow_mut().push(finding);
    }

    fn report_missing(&self, finding: Finding, sort: Sort, namespace: Option<&str>) {
        self.report(self.check.presence.judge(finding, sort, namespace));
    }

    /// For a finding that is sure only if there are some `things`.
    fn report_given(&self, finding: Finding, has_any: bool, things: &str) {
        self.report(if has_any {
            finding
        } else {
            self.check.presence.leave_open(finding, things)
        });
    }

    /// The namespace that a Service with this host would be in.
    fn namespace_of<'b>(&self, host: &'b str) -> Option<&'b str> {
        let path = host.strip_suffix(self.check.settings.domain_suffix.as_str())?;
        Some(path.strip_suffix(".svc.")?.rsplit_once('.')?.1)
    }

    fn qualify(&self, host: &Text, near: &ObjectKey) -> Text {
        host::qualify(host, &near.namespace, &self.check.settings.domain_suffix)
    }

    fn namespace_labels(&self, near: &ObjectKey) -> Option<&'a Labels> {
        self.view.get(self.objects.namespaces, &near.namespace_key()).map(|it| &it.metadata.labels)
    }

    /// Mesh config as it is written.
    fn mesh_config(&self) -> &'a serde_json::Value {
        let key = self.check.settings.installation.mesh_config_key();
        let map = self.view.get(self.mesh.inputs.mesh_configs.collection(), &key);
        map.map_or(&serde_json::Value::Null, |map| &map.written)
    }

    fn fronts(&self) -> Fronts<'a> {
        let mut fronts = Fronts::new();
        for (key, service) in self.view.all(self.objects.services) {
            let selector = &service.spec.selector;
            if !selector.is_empty() {
                for member in self.members.selected(Some(&key.namespace), selector) {
                    fronts.entry(&member.name).or_default().push((key, service));
                }
            }
        }
        fronts
    }
}

fn finding(
    (kind, key): (Kind, &ObjectKey),
    code: Code,
    field: impl Into<String>,
    message: impl Into<String>,
) -> Finding {
    Name::of(kind, key).finding(code, field, message)
}

/// As `app=shop,version=v1`.
fn spelt(labels: &Labels) -> String {
    Vec::from_iter(labels.pairs().iter().map(|(key, value)| format!("{key}={value}"))).join(",")
}

//! Objects as they are written: what is wrong with each alone, and what the graph does not keep of it.

mod annotations;
mod conditions;
mod definitions;
mod validation;
mod webhooks;
mod workload;

use std::collections::BTreeMap;

use mizzen_api::names::label::DATAPLANE_MODE;
use mizzen_api::{Kind, gateway};
use mizzen_validate::IstioKind;
use serde_json::Value;

pub(crate) use self::webhooks::Webhook;
pub(crate) use self::workload::Workload;
use crate::{Code, Finding, Name, Subject};

const INJECTOR_CONFIG: &str = "istio-sidecar-injector";
const ADMISSION: &str = "admissionregistration.k8s.io";
const EXTENSIONS: &str = "apiextensions.k8s.io";
/// The kinds that the graph does not read, each with its group and its plural.
const FURTHER_KINDS: [(&str, &str, &str); 7] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "CronJob", "cronjobs"),
    (ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    (ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    (EXTENSIONS, "CustomResourceDefinition", "customresourcedefinitions"),
];

/// What to list in a cluster, each as a group, a kind and a plural. Of ConfigMaps, only those in
/// the control plane's namespace matter.
pub fn kinds() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    use Kind::{ConfigMap, Gateway, GrpcRoute, HttpRoute, Namespace, Pod, Service};
    let read = [Namespace, ConfigMap, Pod, Service, Gateway, HttpRoute, GrpcRoute].map(Kind::info);
    let read = read.into_iter().map(|kind| (kind.group, kind.name, kind.plural));
    let of_istio = IstioKind::ALL.iter().map(|kind| (kind.group, kind.name, kind.plural));
    read.chain(of_istio).chain(FURTHER_KINDS)
}

/// What is kept of one object.
pub struct Seen {
    pub name: Name,
    findings: Vec<Finding>,
    /// The codes that it asks not to be told of.
    suppressed: Vec<String>,
    is_ambient: bool,
    detail: Option<Detail>,
}

enum Detail {
    Workload(Box<Workload>),
    Webhooks(Vec<Webhook>),
    InjectorConfig(Value),
    Gateway(Value),
}

impl Seen {
    /// Gives nothing for an object that has no bearing on a mesh.
    pub fn of(object: &Value) -> Option<Self> {
        let (metadata, kind) = (&object["metadata"], object["kind"].as_str()?);
        let (group, _) = object["apiVersion"].as_str()?.rsplit_once('/').unwrap_or_default();
        let known = Kind::find(group, kind);
        let is_further = FURTHER_KINDS.iter().any(|it| (it.0, it.1) == (group, kind));
        let pod = mizzen_inject::place_of_pod(object);
        if known.is_none() && !is_further && pod.is_none() && !group.ends_with(".istio.io") {
            return None;
        }
        let is_namespaced =
            known.map_or(![ADMISSION, EXTENSIONS].contains(&group), |it| it.info().namespaced);
        let namespace = metadata["namespace"].as_str().filter(|it| !it.is_empty());
        let name = Name {
            group: group.into(),
            kind: kind.into(),
            namespace: if is_namespaced { namespace.unwrap_or("default") } else { "" }.into(),
            name: metadata["name"].as_str().filter(|it| !it.is_empty())?.into(),
        };
        let mut findings = Vec::new();
        validation::check(&name, object, &mut findings);
        conditions::check(&name, object, &mut findings);
        if matches!(known, Some(Kind::Namespace | Kind::Service))
            || pod.is_some_and(|it| !it.is_empty())
        {
            annotations::check(&name, "", kind, metadata, &mut findings);
        }
        let detail = match (group, known, pod) {
            (_, _, Some(place)) => Workload::of(&name, object, place, &mut findings)
                .map(Box::new)
                .map(Detail::Workload),
            (ADMISSION, ..) => Some(Detail::Webhooks(webhooks::read(&name, object, &mut findings))),
            (EXTENSIONS, ..) => {
                findings.extend(definitions::check(&name, metadata));
                None
            }
            (_, Some(Kind::MeshConfig), _) if name.name.starts_with(INJECTOR_CONFIG) => {
                Some(Detail::InjectorConfig(object.clone()))
            }
            (gateway::GROUP, Some(Kind::Gateway), _) => Some(Detail::Gateway(object.clone())),
            _ => None,
        };
        let labels =
            &object.pointer(pod.unwrap_or_default()).unwrap_or(object)["metadata"]["labels"];
        let is_ambient = labels[DATAPLANE_MODE] == "ambient"
            || object["spec"]["gatewayClassName"] == "istio-waypoint";
        let suppressed =
            text(&metadata["annotations"][annotations::SUPPRESS]).split_terminator(',');
        let suppressed = suppressed.map(|code| code.trim().to_owned()).collect();
        Some(Self { name, findings, suppressed, is_ambient, detail })
    }

    /// What is wrong with its kind or version, if an API server would know neither.
    pub fn unknown_kind(self) -> Option<Finding> {
        self.findings.into_iter().find(|finding| finding.code == Code::UnknownKind)
    }
}

/// Of two objects with one name, the later counts.
pub struct Survey(BTreeMap<Name, Seen>);

impl FromIterator<Seen> for Survey {
    fn from_iter<I: IntoIterator<Item = Seen>>(objects: I) -> Self {
        Self(objects.into_iter().map(|seen| (seen.name.clone(), seen)).collect())
    }
}

impl Survey {
    pub fn object_count(&self) -> usize {
        self.0.len()
    }

    pub fn uses_ambient_mode(&self) -> bool {
        self.0.values().any(|seen| seen.is_ambient)
    }

    /// Each with whether it has pods.
    pub(crate) fn names(&self) -> impl Iterator<Item = (&Name, bool)> {
        self.0.iter().map(|(name, seen)| (name, matches!(seen.detail, Some(Detail::Workload(_)))))
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.values().flat_map(|seen| &seen.findings)
    }

    pub(crate) fn is_suppressed(&self, finding: &Finding) -> bool {
        let Subject::Object(name) = &finding.subject else { return false };
        let mut words = self.0.get(name).into_iter().flat_map(|seen| &seen.suppressed);
        words.any(|word| word == "*" || finding.is_called(word))
    }

    fn details(&self) -> impl Iterator<Item = (&Name, &Detail)> {
        self.0.iter().filter_map(|(name, seen)| Some((name, seen.detail.as_ref()?)))
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = (&Name, &Workload)> {
        self.details().filter_map(|(name, detail)| match detail {
            Detail::Workload(workload) => Some((name, &**workload)),
            _ => None,
        })
    }

    /// Those that inject sidecars.
    pub(crate) fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.details().flat_map(|(_, detail)| match detail {
            Detail::Webhooks(webhooks) => &webhooks[..],
            _ => &[],
        })
    }

    /// Each with its revision.
    pub(crate) fn injector_configs(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.details().filter_map(|(name, detail)| {
            let Detail::InjectorConfig(map) = detail else { return None };
            let suffix = name.name.strip_prefix(INJECTOR_CONFIG)?;
            Some((if suffix.is_empty() { "default" } else { suffix.strip_prefix('-')? }, map))
        })
    }

    /// Those of Gateway API.
    pub(crate) fn gateways(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.details().filter_map(|(name, detail)| match detail {
            Detail::Gateway(gateway) => Some((name, gateway)),
            _ => None,
        })
    }
}

/// Empty for anything but a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each with its position. Empty for anything but a list.
fn items(value: &Value) -> impl Iterator<Item = (usize, &Value)> {
    value.as_array().into_iter().flatten().enumerate()
}

/// Empty for anything but a map.
fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

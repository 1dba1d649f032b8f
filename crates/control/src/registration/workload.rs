//! What a machine's proxy asks for, and the entry that is made of it.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use mizzen_api::ObjectKey;
use mizzen_api::names::annotation::{AUTO_REGISTRATION_GROUP, HEALTH_CHECKS};
use mizzen_api::names::label;
use mizzen_collections::{Labels, Text};
use serde_json::{Value, json};

use super::stored::{Entry, Group, Health};
use crate::mirror;

const LONGEST_NAME: usize = 253;
/// Of the texts that a proxy has copied into its entry.
const MOST_CLAIMED_BYTES: usize = 8 << 10;
/// The agent puts slashes in its value, which Kubernetes refuses.
const LOCALITY_LABEL: &str = label::LOCALITIES[1];

/// The namespace and the account are those of a verified credential. The rest is only claimed.
pub struct Workload {
    pub namespace: Text,
    pub account: Text,
    pub tie: Tie,
}

pub enum Tie {
    /// To an entry that someone has written, by name.
    Entry(Text),
    Group(Application),
}

pub struct Application {
    pub group: Text,
    pub address: IpAddr,
    pub network: Text,
    pub labels: Labels,
    /// Even an empty one takes the place of the template's, as with istiod.
    pub locality: Option<Text>,
    pub has_probe: bool,
    pub accepts_hbone: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is not found")]
    Missing(String),
    #[error("{0}")]
    Denied(String),
    #[error("{account} has registered {limit} WorkloadEntries, which is the limit")]
    Full { account: String, limit: usize },
}

#[derive(Clone)]
pub(super) struct Stream {
    pub(super) number: u64,
    pub(super) workload: Arc<Workload>,
    pub(super) since: Timestamp,
    /// Its last report.
    pub(super) health: Option<Health>,
}

impl Workload {
    pub(super) fn entry_key(&self) -> Result<ObjectKey, Refusal> {
        let name = match &self.tie {
            Tie::Entry(name) => checked_name("WORKLOAD_ENTRY", name)?,
            Tie::Group(application) => application.entry_name()?,
        };
        Ok(mirror::key(self.namespace.clone(), name))
    }

    pub(super) fn application(&self) -> Option<(ObjectKey, &Application)> {
        let Tie::Group(application) = &self.tie else { return None };
        Some((mirror::key(self.namespace.clone(), application.group.clone()), application))
    }

    pub(super) fn lacks_its_object(&self) -> Refusal {
        Refusal::Missing(match &self.tie {
            Tie::Entry(name) => format!("WorkloadEntry {}/{name}", self.namespace),
            Tie::Group(it) => format!("WorkloadGroup {}/{}", self.namespace, it.group),
        })
    }

    /// Whether it would write to `entry`. One that is not registered must ask for health checks.
    pub(super) fn wants(&self, entry: &Entry) -> bool {
        entry.is_checked || (entry.is_registered && matches!(self.tie, Tie::Group(_)))
    }

    /// An empty `owner` stands for every account of the namespace.
    pub(super) fn may_act_for(&self, owner: &Text) -> bool {
        owner.is_empty() || *owner == self.account
    }

    pub(super) fn may_join(&self, group: Option<&Group>) -> Result<(), Refusal> {
        let group = group.filter(|group| group.is_open);
        let (Some((key, application)), Some(group)) = (self.application(), group) else {
            return Err(self.lacks_its_object());
        };
        let claimed = &application.network;
        let problem = if !self.may_act_for(&group.account) {
            format!("serviceAccount is not {}", self.account)
        } else if !(claimed.is_empty() || group.network.is_empty() || *claimed == group.network) {
            format!("network is not {:?}", claimed.as_str())
        } else {
            return Ok(());
        };
        Err(Refusal::Denied(format!("WorkloadGroup {key}: spec.template.{problem}")))
    }
}

impl Application {
    fn entry_name(&self) -> Result<Text, Refusal> {
        let Self { group, address, network, .. } = self;
        checked_name("AUTO_REGISTER_GROUP", group)?;
        if !is_reachable(*address) {
            return Err(Refusal::Invalid(format!("other workloads cannot reach {address}")));
        }
        let labels = self.labels.pairs().iter().flat_map(|(key, value)| [key, value]);
        let claimed = labels.chain([network]).chain(&self.locality);
        if claimed.map(|text| text.len()).sum::<usize>() > MOST_CLAIMED_BYTES {
            let problem = format!("LABELS, NETWORK and locality exceed {MOST_CLAIMED_BYTES} bytes");
            return Err(Refusal::Invalid(problem));
        }
        let mut name = format!("{group}-{}", address.to_string().replace(':', "-"));
        if !network.is_empty() {
            name = format!("{name}-{network}");
        }
        let start = name.floor_char_boundary(name.len().saturating_sub(LONGEST_NAME));
        checked_name("the group, address and network", &name[start..])
    }

    /// Without the annotations that tie it to a replica.
    pub(super) fn entry(&self, name: &str, group: &DynamicObject) -> DynamicObject {
        let (of_group, mut entry) =
            (&group.data["spec"], DynamicObject::new(name, &Entry::resource()));
        let mut spec = of_group["template"].as_object().cloned().unwrap_or_default();
        spec.insert("address".into(), json!(self.address));
        if !self.network.is_empty() {
            spec.insert("network".into(), json!(self.network.as_str()));
        }
        if let Some(locality) = &self.locality {
            spec.insert("locality".into(), json!(locality.as_str()));
        }
        spec.retain(|_, value| value != "");

        let labels = entry.labels_mut();
        labels.extend(texts(&of_group["template"]["labels"]));
        labels.extend(texts(&of_group["metadata"]["labels"]));
        // Where a workload is decides what is routed to it, so a label cannot say otherwise.
        let claimed = self.labels.pairs().iter().filter(|(key, value)| match key.as_str() {
            label::CLUSTER => false,
            label::NETWORK => spec.get("network").is_some_and(|own| own == value.as_str()),
            _ => true,
        });
        labels.extend(claimed.map(|(key, value)| (key.to_string(), value.to_string())));
        if !self.labels.is_empty() {
            labels.remove(LOCALITY_LABEL);
        }
        if self.accepts_hbone {
            labels.entry(label::TUNNEL.into()).or_insert("http".into());
        }
        spec.remove("labels");
        spec.extend((!labels.is_empty()).then(|| ("labels".into(), json!(labels))));

        let annotations = entry.annotations_mut();
        annotations.extend(texts(&of_group["metadata"]["annotations"]));
        annotations.insert(AUTO_REGISTRATION_GROUP.into(), self.group.to_string());
        annotations.extend(self.has_probe.then(|| (HEALTH_CHECKS.into(), "true".into())));

        let kind = Group::resource();
        entry.owner_references_mut().push(OwnerReference {
            api_version: kind.api_version,
            kind: kind.kind,
            name: self.group.to_string(),
            uid: group.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        });
        entry.data(json!({"spec": spec}))
    }
}

fn texts(map: &Value) -> impl Iterator<Item = (String, String)> {
    let pairs = map.as_object().into_iter().flatten();
    pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
}

/// Kubernetes keeps the others out of endpoints too. They would lead a client to its own machine.
fn is_reachable(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_link_local || address.is_unspecified() || address.is_loopback() || address.is_multicast())
}

fn checked_name(source: &str, name: &str) -> Result<Text, Refusal> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|it| it == '-' || is_plain(it))
    };
    if name.len() > LONGEST_NAME || !name.split('.').all(is_part) {
        let shown = format!("{name:.LONGEST_NAME$}");
        return Err(Refusal::Invalid(format!("{shown:?}, from {source}, cannot name an object")));
    }
    Ok(name.into())
}

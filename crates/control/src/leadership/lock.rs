//! istiod's locks, and the two forms in which they are stored.

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::request::resource;

const RECORD_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";
const KEY_ANNOTATION: &str = "leader.istio.io/holder-key";

#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    RootConfigMaps,
    Addresses,
    Statuses,
    IngressStatuses,
    GatewayStatuses,
    GatewayDeployments,
}

/// As a ConfigMap's annotation has it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// Empty if the lock is free.
    pub(super) holder_identity: String,
    /// The holder's revision.
    pub(super) holder_key: String,
    pub(super) lease_duration_seconds: u64,
    pub(super) acquire_time: Value,
    pub(super) renew_time: Value,
    #[serde(alias = "leaseTransitions")]
    pub(super) leader_transitions: u64,
}

impl Lock {
    pub(super) fn name(self, revision: &str) -> String {
        let base = match self {
            Self::RootConfigMaps => "istio-namespace-controller-election",
            Self::Addresses => "istio-ip-autoallocate",
            Self::Statuses => "istio-status-leader",
            Self::IngressStatuses => "istio-leader",
            Self::GatewayStatuses => "istio-gateway-status-leader",
            Self::GatewayDeployments => "istio-gateway-deployment",
        };
        if self.is_per_revision() { format!("{base}-{revision}") } else { base.to_owned() }
    }

    pub(super) fn is_per_revision(self) -> bool {
        matches!(self, Self::GatewayStatuses | Self::GatewayDeployments)
    }

    fn is_lease(self) -> bool {
        self == Self::Statuses || self.is_per_revision()
    }

    pub(super) fn resource(self) -> ApiResource {
        if self.is_lease() {
            resource("coordination.k8s.io", "Lease")
        } else {
            resource("", "ConfigMap")
        }
    }

    /// A record that cannot be read counts as free, since nobody can be renewing it.
    pub(super) fn read(self, object: &DynamicObject) -> Record {
        let annotation = |name| object.annotations().get(name).cloned().unwrap_or_default();
        if self.is_lease() {
            let spec = Record::deserialize(&object.data["spec"]).unwrap_or_default();
            Record { holder_key: annotation(KEY_ANNOTATION), ..spec }
        } else {
            serde_json::from_str(&annotation(RECORD_ANNOTATION)).unwrap_or_default()
        }
    }

    pub(super) fn write(self, object: &mut DynamicObject, record: &Record) {
        let (name, value) = if self.is_lease() {
            object.data["spec"] = json!({
                "holderIdentity": record.holder_identity,
                "leaseDurationSeconds": record.lease_duration_seconds,
                "acquireTime": record.acquire_time,
                "renewTime": record.renew_time,
                "leaseTransitions": record.leader_transitions,
            });
            (KEY_ANNOTATION, record.holder_key.clone())
        } else {
            (RECORD_ANNOTATION, json!(record).to_string())
        };
        object.annotations_mut().insert(name.into(), value);
    }
}

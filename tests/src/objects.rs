//! Writing objects to the cluster. An object with no namespace goes in `default`.

use anyhow::{Context, Result};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::Cluster;

const CLUSTER_SCOPED_KINDS: [&str; 11] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// The documents of a YAML stream, without the empty ones.
pub fn parse_yaml(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// Where the API server keeps an object. What is written there reaches its watchers.
pub fn etcd_key(object: &Value) -> Result<String> {
    let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
    let (group, version) = group.unwrap_or(("", "v1"));
    let kind = GroupVersionKind::gvk(group, version, object["kind"].as_str().context("no kind")?);
    let folder = match ApiResource::from_gvk(&kind).plural.as_str() {
        "nodes" => "minions".into(),
        "services" => "services/specs".into(),
        plural if group.ends_with("istio.io") || group == "gateway.networking.k8s.io" => {
            format!("{group}/{plural}")
        }
        plural => plural.into(),
    };
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().context("an object has no name")?;
    Ok(match metadata["namespace"].as_str() {
        Some(namespace) => format!("/registry/{folder}/{namespace}/{name}"),
        None => format!("/registry/{folder}/{name}"),
    })
}

impl Cluster {
    /// Creates or replaces each object of a YAML stream, in order.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        for object in parse_yaml(yaml)? {
            self.apply_object(object).await?;
        }
        Ok(())
    }

    /// Creates or replaces an object, then merges its `status`, if any, through the subresource.
    /// Gives the object as stored.
    pub async fn apply_object(&self, mut object: Value) -> Result<Value> {
        let (api, name) = self.api_for(&object)?;
        let status = object.as_object_mut().and_then(|fields| fields.remove("status"));
        let parameters = PatchParams::apply("test-bed").force();
        let mut stored = (api.patch(&name, &parameters, &Patch::Apply(&object)).await)
            .with_context(|| format!("applying {} {name}", object["kind"]))?;
        if let Some(status) = status {
            stored = merge_status(&api, &name, status).await?;
        }
        Ok(serde_json::to_value(stored)?)
    }

    /// The stored object that `object` names.
    pub async fn get(&self, object: &Value) -> Result<Option<Value>> {
        let (api, name) = self.api_for(object)?;
        Ok(api.get_opt(&name).await?.map(serde_json::to_value).transpose()?)
    }

    /// Merges `patch` (YAML; `null` removes a field) into the stored object that `object` names.
    pub async fn patch(&self, object: &Value, patch: &str) -> Result<()> {
        let (api, name) = self.api_for(object)?;
        let mut patch: serde_json::Map<String, Value> = serde_saphyr::from_str(patch)?;
        let status = patch.remove("status");
        if !patch.is_empty() {
            api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        if let Some(status) = status {
            merge_status(&api, &name, status).await?;
        }
        Ok(())
    }

    /// Deletes the object with no grace period, since no kubelet would confirm a pod's end.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let (api, name) = self.api_for(object)?;
        api.delete(&name, &DeleteParams::default().grace_period(0)).await?;
        if object["kind"] == "Namespace" {
            // The namespace controller's last step.
            let mut namespace = api.get(&name).await?;
            namespace.data["spec"]["finalizers"] = json!([]);
            api.replace_subresource("finalize", &name, &Default::default(), &namespace).await?;
        }
        Ok(())
    }

    pub async fn create_namespace(&self, name: &str) -> Result<Value> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.apply_object(namespace).await
    }

    pub(crate) fn api_for(&self, object: &Value) -> Result<(Api<DynamicObject>, String)> {
        let object: DynamicObject = serde_json::from_value(object.clone())?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?;
        let resource = ApiResource::from_gvk(&kind);
        let api = if CLUSTER_SCOPED_KINDS.contains(&kind.kind.as_str()) {
            Api::all_with(self.client(), &resource)
        } else {
            let namespace = object.metadata.namespace.as_deref().unwrap_or("default");
            Api::namespaced_with(self.client(), namespace, &resource)
        };
        Ok((api, object.name_any()))
    }
}

async fn merge_status(
    api: &Api<DynamicObject>,
    name: &str,
    status: Value,
) -> Result<DynamicObject> {
    let patch = Patch::Merge(json!({"status": status}));
    (api.patch_status(name, &PatchParams::default(), &patch).await)
        .with_context(|| format!("setting the status of {name}"))
}

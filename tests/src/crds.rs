//! Custom resource definitions for Istio's and Gateway API's kinds.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::{Value, json};

use crate::{Cluster, locate, parse_yaml, wait};

const CHART_FILE: &str = "charts/mizzen/files/crds.yaml";
const GATEWAY_API_KINDS: [&str; 9] = [
    "BackendTLSPolicy",
    "GRPCRoute",
    "Gateway",
    "GatewayClass",
    "HTTPRoute",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
];

pub enum Crds {
    /// The chart's definitions, and ones that store anything for Gateway API's kinds.
    Chart,
    /// The same kinds with no schemas, so that malformed objects are stored too.
    Schemaless,
    /// Every definition in a folder of YAML files.
    Folder(PathBuf),
}

impl Crds {
    /// Istio's and Gateway API's own definitions if the outside test data is at hand.
    pub fn best() -> Self {
        locate::shared("corpus/crds").map_or(Self::Chart, Self::Folder)
    }

    pub fn definitions(&self) -> Result<Vec<Value>> {
        let mut definitions = Vec::new();
        match self {
            Self::Chart => {
                definitions = parse_yaml(&fs::read_to_string(locate::in_workspace(CHART_FILE))?)?;
                definitions.extend(GATEWAY_API_KINDS.map(gateway_api));
            }
            Self::Schemaless => {
                definitions = Self::Chart.definitions()?;
                let versions =
                    definitions.iter_mut().map(|own| own["spec"]["versions"].as_array_mut());
                versions.flatten().flatten().for_each(|version| version["schema"] = open_schema());
            }
            Self::Folder(folder) => {
                for file in fs::read_dir(folder)? {
                    definitions.extend(parse_yaml(&fs::read_to_string(file?.path())?)?);
                }
                definitions.retain(|object| object["kind"] == "CustomResourceDefinition");
            }
        }
        Ok(definitions)
    }
}

impl Cluster {
    /// Installs the definitions and waits until their kinds are served.
    pub async fn install_crds(&self, crds: Crds) -> Result<()> {
        let mut stored = Vec::new();
        for mut definition in crds.definitions()? {
            definition.as_object_mut().and_then(|fields| fields.remove("status"));
            stored.push(self.apply_object(definition).await?);
        }
        for resource in stored.iter().filter_map(served_resource) {
            let api = Api::<DynamicObject>::all_with(self.client(), &resource);
            let what = format!("{} to be served", resource.plural);
            wait::until(&what, async || Ok(api.list(&ListParams::default().limit(1)).await?))
                .await?;
        }
        Ok(())
    }

    /// Deletes the definitions, and so their objects, and waits until they are gone.
    pub async fn remove_crds(&self, crds: Crds) -> Result<()> {
        for definition in crds.definitions()? {
            self.delete(&definition).await?;
            let (api, name) = self.api_for(&definition)?;
            let is_gone = async || {
                ensure!(api.get_metadata_opt(&name).await?.is_none(), "it is still there");
                Ok(())
            };
            wait::until(&format!("{name} to go"), is_gone).await?;
        }
        Ok(())
    }
}

fn served_resource(definition: &Value) -> Option<ApiResource> {
    let spec = &definition["spec"];
    let version = spec["versions"].as_array()?.iter().find(|version| version["served"] == true)?;
    let kind = GroupVersionKind::gvk(
        spec["group"].as_str()?,
        version["name"].as_str()?,
        spec["names"]["kind"].as_str()?,
    );
    Some(ApiResource::from_gvk_with_plural(&kind, spec["names"]["plural"].as_str()?))
}

fn open_schema() -> Value {
    json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}

fn gateway_api(kind: &str) -> Value {
    let group = "gateway.networking.k8s.io";
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)).plural;
    let versions = ["v1", if kind == "TCPRoute" { "v1alpha2" } else { "v1beta1" }].map(|version| {
        json!({
            "name": version,
            "served": true,
            "storage": version == "v1",
            "subresources": {"status": {}},
            "schema": open_schema(),
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            // The API server demands this of groups under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" },
            "versions": versions,
        },
    })
}

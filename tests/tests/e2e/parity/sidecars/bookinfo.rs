//! Istio's sample application, with each of its networking samples in turn.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use mizzen_meshgen::{SidecarMesh, node_of};
use mizzen_testbed::{
    SYSTEM_NAMESPACE,
    controllers::{endpoint_slice_of, pod_of},
    locate, parse_yaml,
};
use serde_json::{Value, json};

use super::case::{Case, Variables};

const APPLICATION: [&str; 4] =
    ["bookinfo.yaml", "bookinfo-details-v2.yaml", "bookinfo-db.yaml", "bookinfo-mysql.yaml"];
/// The subsets that the VirtualServices name. A sample's own rule replaces the one of its name.
const SUBSETS: &str = "networking/destination-rule-all.yaml";

pub(super) fn cases() -> Result<Vec<Case>> {
    let folder = locate::shared("corpus/bookinfo")?;
    let (workloads, proxies) = workloads(&folder.join("kube"))?;
    let mut cases = Vec::new();
    for entry in fs::read_dir(folder.join("networking"))? {
        let path = entry?.path();
        let (sample, mut objects) = (read(&path)?, read(&folder.join(SUBSETS))?);
        let identity = mizzen_meshgen::identity;
        objects.retain(|rule| sample.iter().all(|own| identity(own) != identity(rule)));
        objects.extend(sample.into_iter().filter(|object| object["kind"] != "Ingress"));
        objects.extend(workloads.iter().cloned());
        for (object, second) in objects.iter_mut().zip(0..) {
            let created = format!("2026-01-01T00:{:02}:{:02}Z", second / 60, second % 60);
            object["metadata"]["creationTimestamp"] = created.into();
        }
        let name = path.file_stem().context("a sample has a name")?.display().to_string();
        let mesh = SidecarMesh { objects, proxies: proxies.clone() };
        cases.push(Case { name, variables: Variables::default(), mesh });
    }
    Ok(cases)
}

fn read(path: &Path) -> Result<Vec<Value>> {
    let mut objects = parse_yaml(&fs::read_to_string(path)?)?;
    for object in &mut objects {
        object["metadata"]["uid"] = object["metadata"]["name"].clone();
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = "default".into();
        }
    }
    Ok(objects)
}

/// The objects of the running application, and its proxies.
pub(super) fn workloads(folder: &Path) -> Result<(Vec<Value>, Vec<Value>)> {
    let (mut pods, mut services) = (Vec::new(), Vec::new());
    for file in APPLICATION {
        for mut object in read(&folder.join(file))? {
            if object["kind"] == "Deployment" {
                let mut pod = pod_of(&object, 0x0a00_0001 + u32::try_from(pods.len())?)?;
                pod["metadata"]["uid"] = pod["metadata"]["name"].clone();
                pod["metadata"]["annotations"] = json!({});
                pod["metadata"]["labels"]["security.istio.io/tlsMode"] = "istio".into();
                pods.push(pod);
            } else if object["kind"] == "Service" {
                object["spec"]["clusterIP"] = format!("10.96.1.{}", services.len() + 1).into();
                for port in object["spec"]["ports"].as_array_mut().into_iter().flatten() {
                    (port["targetPort"], port["protocol"]) = (port["port"].clone(), "TCP".into());
                }
                services.push(object);
            }
        }
    }
    let proxies = pods.iter().map(node_of).collect();
    let mut objects = vec![json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "istio", "namespace": SYSTEM_NAMESPACE},
        "data": {"mesh": "defaultProviders: {metrics: [prometheus]}"},
    })];
    for service in &services {
        objects.push(endpoint_slice_of(service, &pods)?);
    }
    objects.extend(pods.into_iter().chain(services));
    Ok((objects, proxies))
}

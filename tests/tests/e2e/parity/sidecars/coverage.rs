//! The random meshes against Istio's CRDs: every field is reached, and every object is accepted.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use mizzen_meshgen::Generator;
use mizzen_testbed::{Bed, Crds, locate};
use serde_json::Value;

use super::{random_case, reference::cluster_with_istio_crds};

const KINDS: [&str; 9] = [
    "AuthorizationPolicy",
    "DestinationRule",
    "PeerAuthentication",
    "RequestAuthentication",
    "ServiceEntry",
    "Sidecar",
    "Telemetry",
    "VirtualService",
    "WorkloadEntry",
];

fn istio_objects(meshes: u64) -> impl Iterator<Item = Value> {
    let extended = |seed| {
        Generator::new(seed).with_extensions(random_case(seed).mesh, |kind| KINDS.contains(&kind))
    };
    let objects = (0..meshes).flat_map(move |seed| extended(seed).objects);
    objects.filter(|object| KINDS.iter().any(|kind| object["kind"] == *kind))
}

/// Adds the paths of the fields that `value` sets, or with none of all that the schema has.
fn collect(path: &str, schema: &Value, value: Option<&Value>, paths: &mut BTreeSet<String>) {
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let field = value.map(|value| &value[name]);
        if field.is_none_or(|field| !field.is_null()) {
            let path = format!("{path}.{name}");
            collect(&path, inner, field, paths);
            paths.insert(path);
        }
    }
    for inner in [&schema["items"], &schema["additionalProperties"]] {
        match value {
            _ if !inner.is_object() => {}
            Some(Value::Array(all)) => {
                all.iter().for_each(|one| collect(path, inner, Some(one), paths))
            }
            Some(Value::Object(all)) => {
                all.values().for_each(|one| collect(path, inner, Some(one), paths))
            }
            _ => collect(path, inner, None, paths),
        }
    }
}

#[test]
fn five_hundred_meshes_reach_every_field() -> Result<()> {
    let objects = Vec::from_iter(istio_objects(500));
    let mut missed = Vec::new();
    for definition in Crds::Folder(locate::shared("corpus/crds")?).definitions()? {
        let spec = &definition["spec"];
        let Some(kind) = KINDS.iter().find(|kind| spec["names"]["kind"] == **kind) else {
            continue;
        };
        let schema = &spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let (mut all, mut reached) = (BTreeSet::new(), BTreeSet::new());
        collect(kind, schema, None, &mut all);
        for object in objects.iter().filter(|object| object["kind"] == *kind) {
            collect(kind, schema, Some(&object["spec"]), &mut reached);
        }
        eprintln!("{kind}: {} of {} fields", reached.len(), all.len());
        missed.extend(all.difference(&reached).cloned());
    }
    assert!(missed.is_empty(), "never set: {missed:?}");
    Ok(())
}

#[test]
fn the_crds_accept_every_object_whole() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = cluster_with_istio_crds(bed).await?;
        cluster.create_namespace("shop").await?;
        let mut refusals = Vec::new();
        for (mut object, number) in istio_objects(60).zip(0..) {
            object["metadata"] =
                serde_json::json!({"name": format!("o{number}"), "namespace": "shop"});
            refusals
                .extend(cluster.apply_object(object).await.err().map(|error| format!("{error:#}")));
        }
        ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
        Ok(())
    })
}

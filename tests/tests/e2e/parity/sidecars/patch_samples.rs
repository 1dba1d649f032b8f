//! The EnvoyFilters in Istio's samples, tests and documentation, on its sample application.

use std::{collections::BTreeSet, env, fs, path::Path};

use anyhow::{Context, Result, ensure};
use mizzen_meshgen::{SidecarMesh, node_of};
use mizzen_testbed::{SYSTEM_NAMESPACE, locate, parse_yaml};
use serde_json::{Value, json};

use super::{
    bookinfo,
    case::{Case, Variables},
    compare_all,
};

const ENDINGS: [&str; 3] = ["yaml", "proto", "md"];
const INGRESS: &str = "
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: ingress, namespace: default, creationTimestamp: '2026-01-01T00:00:00Z'}
spec:
  selector: {istio: ingressgateway}
  servers:
  - {port: {number: 8080, name: http, protocol: HTTP}, hosts: ['*']}
  - {port: {number: 443, name: https, protocol: HTTPS}, hosts: [app.example.com], tls: {mode: ISTIO_MUTUAL}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: ingress, namespace: default, creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {hosts: ['*'], gateways: [ingress], http: [{route: [{destination: {host: productpage}}]}]}";

#[test]
fn show_no_unintended_difference() -> Result<()> {
    let folders = env::var_os("MIZZEN_ISTIO_DOCS").context("MIZZEN_ISTIO_DOCS is not set")?;
    let mut found = Vec::new();
    for folder in env::split_paths(&folders) {
        search(&locate::in_workspace(folder), &mut found)?;
    }
    let mut seen = BTreeSet::new();
    found.retain(|(_, spec)| seen.insert(spec.to_string()));
    ensure!(!found.is_empty(), "there is no EnvoyFilter in {}", folders.display());
    eprintln!("{} different EnvoyFilters", found.len());

    let mesh = mesh()?;
    let cases = found.into_iter().enumerate().map(|(number, (file, spec))| {
        let mut mesh = mesh.clone();
        mesh.objects.push(json!({
            "apiVersion": "networking.istio.io/v1alpha3",
            "kind": "EnvoyFilter",
            "metadata": {"name": "sample", "namespace": SYSTEM_NAMESPACE},
            "spec": spec,
        }));
        Case { name: format!("{file}-{number}"), variables: Variables::default(), mesh }
    });
    compare_all(cases).map(drop)
}

/// With one sidecar and one router.
fn mesh() -> Result<SidecarMesh> {
    let (mut objects, mut proxies) = bookinfo::workloads(&locate::shared("corpus/bookinfo/kube")?)?;
    let mut pod = objects.iter().find(|it| it["kind"] == "Pod").context("no Pod")?.clone();
    pod["metadata"]["labels"] = json!({"istio": "ingressgateway"});
    (pod["metadata"]["name"], pod["metadata"]["uid"]) = ("ingress".into(), "ingress".into());
    pod["status"]["podIP"] = "10.0.1.1".into();
    pod["status"]["podIPs"] = json!([{"ip": "10.0.1.1"}]);
    let mut router = node_of(&pod);
    router["id"] = router["id"].as_str().map(|id| id.replacen("sidecar", "router", 1)).into();
    proxies.truncate(1);
    proxies.push(router);
    objects.extend(parse_yaml(INGRESS)?.into_iter().chain([pod]));
    Ok(SidecarMesh { objects, proxies })
}

/// Finds each EnvoyFilter's patches, with the name of their file. They are taken for every proxy.
fn search(folder: &Path, found: &mut Vec<(String, Value)>) -> Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::path);
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            search(&path, found)?;
        } else if path.extension().is_some_and(|own| ENDINGS.iter().any(|it| own == *it)) {
            let name = path.file_stem().unwrap_or_default().display().to_string();
            for document in documents(&fs::read_to_string(&path).unwrap_or_default()) {
                // Templates and excerpts are not YAML.
                for object in parse_yaml(&document).unwrap_or_default() {
                    let patches = &object["spec"]["configPatches"];
                    let spec = json!({"configPatches": patches});
                    found.extend(patches.is_array().then(|| (name.clone(), spec)));
                }
            }
        }
    }
    Ok(())
}

/// From each `kind: EnvoyFilter` to the end of its document or code block, without the margin that
/// a comment or a list gives it.
fn documents(text: &str) -> Vec<String> {
    let lines = Vec::from_iter(text.lines());
    let starts = lines.iter().enumerate();
    let starts =
        starts.filter_map(|(at, line)| Some((at, line.strip_suffix("kind: EnvoyFilter")?)));
    let document = |(start, margin): (usize, &str)| {
        let inner = lines[start..].iter().map_while(|line| match *line == margin.trim_end() {
            true => Some(""),
            false => line.strip_prefix(margin),
        });
        let is_end =
            |line: &&str| ["---", "```", "EOF", "{{<"].iter().any(|it| line.starts_with(it));
        Vec::from_iter(inner.take_while(|line| !is_end(line))).join("\n")
    };
    starts.map(document).collect()
}

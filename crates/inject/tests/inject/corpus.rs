//! Istio's own cases, each through `mizzen inject`'s way, the webhook's, and the webhook's again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use mizzen_api::yaml;
use mizzen_inject::{Injector, Options};
use mizzen_testbed::pods::{difference, normalized};
use mizzen_testbed::{locate, parse_yaml};
use serde_json::{Value, json};

use crate::support::{admit_at, config_map, injector_config, injector_with, istios_config, parse};

/// Istio's script writes a server address with a space in it. Ours has its own test.
const OWN_SCRIPT: &str = "grpc-simple.yaml";
/// The first keeps a stale proxy for one more round. The second has two containers of one name, so
/// no API server would take it.
const NOT_SETTLED: [&str; 2] = ["merge-probers.yaml", "sidecar-spire.yaml"];

#[test]
fn built_in_templates_give_the_expected_pods() {
    run(&[OWN_SCRIPT], |values| {
        let mut values = values.clone();
        values["global"]["hub"] = "registry.istio.io/testing".into();
        values["global"]["tag"] = "latest".into();
        let config = json!({"templates": values["sidecarInjectorWebhook"]["templates"]});
        Some(injector_config(&config, &values))
    });
}

#[test]
fn istios_templates_give_the_expected_pods() {
    run(&[], istios_config);
}

fn run(with_own_script: &[&str], config_for: impl Fn(&Value) -> Option<Value>) {
    let Ok(folder) = locate::shared("corpus/injection") else { return };
    let cases = parse(include_str!("corpus_cases.yaml"));
    let (mut configs, mut failures) = (HashMap::new(), Vec::new());
    let expected_files = named(&folder, |name| name.strip_suffix(".injected"));
    for (name, path) in &expected_files {
        let case = &cases[name];
        let values = match case["operator"].as_str() {
            Some(file) => {
                let text = fs::read_to_string(folder.join(format!("{file}.iop.yaml"))).unwrap();
                yaml::parse_keeping_nulls(&text).unwrap()["spec"]["values"].take()
            }
            None => case.get("values").cloned().unwrap_or(json!({})),
        };
        let config = configs.entry(values.clone()).or_insert_with(|| config_for(&values));
        let Some(config) = config else { return };
        let input = case["input"].as_str().or(name.split(".yaml").next()).unwrap();
        let (injector, has_own_script) =
            (injector_for(case, config), with_own_script.contains(&name.as_str()));
        let (inputs, outputs) = (objects(&folder.join(format!("{input}.yaml"))), objects(path));
        assert_eq!(inputs.len(), outputs.len(), "{name}");
        for (input, expected) in inputs.iter().zip(&outputs) {
            let outcome = check(
                &injector,
                input,
                expected,
                has_own_script,
                !NOT_SETTLED.contains(&name.as_str()),
            );
            failures.extend(outcome.err().map(|failure| format!("{name}: {failure}")));
        }
    }

    let injector = injector_for(&Value::Null, configs[&json!({})].as_ref().unwrap());
    let refused =
        named(&folder, |name| name.strip_prefix("traffic-annotations-bad-")?.strip_suffix(".yaml"));
    for (name, path) in &refused {
        let error = injector.inject_object(&mut objects(path)[0]).unwrap_err().to_string();
        let annotation = name.replace("ipranges", "outboundipranges");
        assert!(error.to_lowercase().contains(&annotation), "{name}: {error}");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!((expected_files.len(), refused.len()), (117, 5));
}

fn named(folder: &Path, name: impl Fn(&str) -> Option<&str>) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found =
        Vec::from_iter(paths.filter_map(|path| {
            Some((name(path.file_name()?.to_str()?)?.to_owned(), path.clone()))
        }));
    found.sort();
    found
}

fn objects(path: &Path) -> Vec<Value> {
    let documents = parse_yaml(&fs::read_to_string(path).unwrap()).unwrap().into_iter();
    documents
        .flat_map(|it| it["items"].as_array().cloned().unwrap_or_else(|| vec![it.clone()]))
        .collect()
}

fn injector_for(case: &Value, config: &Value) -> Injector {
    let version = if case["old"] == true { "v1.28.0" } else { "v1.33.0" };
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"},
        "status": {"nodeInfo": {"kubeletVersion": version}},
    });
    let annotations = json!({"openshift.io/sa.scc.uid-range": "1000620000/10000"});
    let namespace = json!({
        "apiVersion": "v1", "kind": "Namespace",
        "metadata": {"name": "test-ns", "annotations": annotations},
    });
    let mesh = config_map("istio", json!({"mesh": case["mesh"].to_string()}));
    let options = Options { is_on_openshift: case["openshift"] == true, ..Options::default() };
    injector_with(options, &[config.clone(), mesh, node, namespace])
}

fn check(
    injector: &Injector,
    input: &Value,
    expected: &Value,
    has_own_script: bool,
    is_settled: bool,
) -> Result<(), String> {
    let mut printed = input.clone();
    injector.inject_object(&mut printed).map_err(|error| error.to_string())?;
    let Some(mut wanted) = pod_of(expected) else {
        return difference(&printed, input).map_or(Ok(()), Err);
    };
    let got = pod_of(&printed).ok_or("the pod is gone")?;
    // istioctl leaves a CronJob's pod without its metadata. We put it in both places.
    if let Some(on_job) = expected.pointer("/spec/jobTemplate/metadata") {
        assert_eq!(&printed["spec"]["jobTemplate"]["metadata"], on_job);
        wanted["metadata"] = on_job.clone();
    }
    if has_own_script {
        for key in ["command", "env"] {
            wanted["spec"]["initContainers"][0][key] =
                got["spec"]["initContainers"][0][key].clone();
        }
    }
    let compare = |way: &str, got: &Value, wanted: &Value| {
        difference(&normalized(got), &normalized(wanted))
            .map_or(Ok(()), |it| Err(format!("{way}: {it}")))
    };
    compare("offline", &got, &wanted)?;

    let namespace = input["metadata"]["namespace"].as_str().unwrap_or_default();
    let admit =
        |pod| admit_at(injector, pod, namespace, "/inject").map_err(|error| error.to_string());
    let [created, wanted] =
        [pod_of(input).ok_or("no pod")?, wanted].map(|pod| as_created(pod, input));
    let admitted = admit(&created)?;
    compare("by the webhook", &admitted, &wanted)?;
    if is_settled { compare("when invoked again", &admit(&admitted)?, &admitted) } else { Ok(()) }
}

fn pod_of(object: &Value) -> Option<Value> {
    let places = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
    let pod = places
        .iter()
        .filter_map(|it| object.pointer(it))
        .find(|it| it["spec"]["containers"].is_array())?;
    Some(json!({"metadata": pod["metadata"], "spec": pod["spec"]}))
}

/// With what its controller would add.
fn as_created(mut pod: Value, workload: &Value) -> Value {
    let name = workload["metadata"]["name"].as_str().unwrap();
    let (kind, owner) = match workload["kind"].as_str().unwrap() {
        "Pod" => return pod,
        "Deployment" => ("ReplicaSet", format!("{name}-5d4f")),
        "CronJob" => ("Job", format!("{name}-29000000")),
        kind => (kind, name.to_owned()),
    };
    let metadata = &mut pod["metadata"];
    metadata["labels"]["pod-template-hash"] = "5d4f".into();
    metadata["generateName"] = format!("{owner}-").into();
    metadata["ownerReferences"] = json!([{"apiVersion": workload["apiVersion"], "kind": kind, "name": owner, "controller": true}]);
    pod
}

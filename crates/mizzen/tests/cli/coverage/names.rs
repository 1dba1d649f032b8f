//! Every label and annotation that Istio documents.

use std::collections::BTreeSet;
use std::fs;

use mizzen_api::yaml;
use mizzen_inspect::Dump;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::json;
use serde_json::{Value, json};

use super::{injected, listed, plain_pod, says_it_is_idle, updates};
use crate::support::workspace;

const PROXIES: [&str; 2] = ["sidecar~10.0.0.1~web.shop~shop", "router~10.0.0.2~edge.shop~shop"];

struct Name<'a> {
    /// `labels` or `annotations`.
    map: &'a str,
    key: &'a str,
}

impl Name<'_> {
    fn set_in(&self, mut object: Value, value: &str) -> Value {
        object["metadata"][self.map][self.key] = value.into();
        object
    }

    /// The mesh, with this name set in the first object of a kind.
    fn mesh(&self, kind: &str, value: &str) -> Vec<Value> {
        let mut objects = mesh();
        let object = objects.iter_mut().find(|object| object["kind"] == kind).unwrap();
        *object = self.set_in(object.take(), value);
        objects
    }
}

fn mesh() -> Vec<Value> {
    yaml::parse(include_str!("mesh.yaml")).unwrap().as_array().unwrap().clone()
}

fn evaluate(objects: &[Value]) -> Pipeline {
    let settings = Settings { ambient: true, derives_endpoints: true, ..Settings::default() };
    let proxies = PROXIES.iter().zip(0..).map(|(id, number)| {
        let node = json!({"id": id, "metadata": {"CLUSTER_ID": "Kubernetes"}});
        (number, Some(node::claims(&json::parse(&node).unwrap()).unwrap().into()))
    });
    let mut pipeline = Pipeline::new(&settings);
    pipeline.apply_with_proxies(updates(objects), proxies);
    pipeline
}

/// To a sidecar, a router and ztunnel.
fn sent(objects: &[Value]) -> [Dump; 3] {
    let pipeline = evaluate(objects);
    let for_nodes = Dump::of(&pipeline.graph.view(), pipeline.ztunnel.subscribed());
    [Dump::of_proxy(&pipeline, 0), Dump::of_proxy(&pipeline, 1), for_nodes].map(Result::unwrap)
}

#[test]
fn each_is_honoured_or_reported_and_listed() {
    let (usually_sent, usual_pod) = (sent(&mesh()), injected(&[], plain_pod()).unwrap());
    let (mut failures, mut reported, mut left) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for line in include_str!("names.txt").lines().filter(|line| !line.starts_with('#')) {
        let words = Vec::from_iter(line.split_whitespace());
        let name =
            Name { map: if words[0] == "label" { "labels" } else { "annotations" }, key: words[1] };
        let inject = |value| injected(&[], name.set_in(plain_pod(), value));
        let holds = match words[2..] {
            ["sent", kind, value] => sent(&name.mesh(kind, value)) != usually_sent,
            ["injected", value] => {
                inject(value).is_some_and(|pod| pod != name.set_in(usual_pod.clone(), value))
            }
            ["written"] => usual_pod["metadata"][name.map][name.key].is_string(),
            ["added"] => {
                let Pipeline { graph, mesh, .. } = &evaluate(&mesh());
                graph.view().get(mesh.proxies.all, &0).unwrap().labels.get(name.key).is_some()
            }
            ["cluster", file] => {
                fs::read_to_string(workspace().join(file)).unwrap().contains(name.key)
            }
            ["others"] => {
                left.insert(name.key.to_owned());
                inject("1").is_some_and(|pod| pod["metadata"][name.map][name.key] == "1")
            }
            ["reported", kind] => {
                reported.insert((kind.to_owned(), name.key.to_owned()));
                let pipeline = evaluate(&name.mesh(kind, "1"));
                let mut said = pipeline.graph.diagnostics();
                said.any(|it| it.field.ends_with(name.key) && says_it_is_idle(it))
            }
            _ => false,
        };
        failures.extend((!holds).then_some(line));
    }
    assert!(failures.is_empty(), "these do not hold:\n{}", failures.join("\n"));
    assert_eq!(reported, listed("### Labels and annotations without effect"));
    let for_others = listed("### Labels and annotations for other programs").into_iter();
    assert_eq!(left, for_others.map(|(_, name)| name).collect());
}

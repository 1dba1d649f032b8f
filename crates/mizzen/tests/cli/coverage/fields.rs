//! Every field of Istio's CRDs and of mesh config.
//!
//! A field counts as honoured if its value reaches the graph or an injected pod. What the graph then
//! does with it is for the comparisons with istiod, whose random meshes set the same fields.

use std::collections::BTreeSet;

use mizzen_api::{Diagnostic, Installation, Kind, Object, Record, yaml};
use mizzen_validate::definitions;
use serde_json::{Value, json};

use super::schema::{self, Field};
use super::{injected, listed, plain_pod, says_it_is_idle};

const HEADING: &str = "### Fields without effect";

#[derive(Default)]
struct Tally {
    walked: usize,
    silent: Vec<String>,
    /// By kind and path.
    reported: BTreeSet<(String, String)>,
}

impl Tally {
    /// `read` gives what becomes of a document, unless it is unreadable, and what is said of it.
    fn walk<T: PartialEq>(
        &mut self,
        kind: &str,
        Field { path, with, without }: &Field,
        read: impl Fn(&Value) -> (Option<T>, Vec<Diagnostic>),
    ) {
        self.walked += 1;
        let path = path.trim_start_matches('.');
        let (mut outcomes, mut said) =
            (Vec::from_iter(without.iter().map(|it| read(it).0)), Vec::new());
        let (mut is_readable, mut is_kept) = (false, false);
        for document in with {
            let (outcome, found) = read(document);
            is_readable |= outcome.is_some();
            is_kept =
                outcome.as_ref().is_some_and(|own| outcomes.iter().flatten().any(|it| it != own));
            let is_settled = is_kept && !found.iter().any(Diagnostic::is_about_unhonoured_setting);
            outcomes.push(outcome);
            said.push(found);
            if is_settled {
                break;
            }
        }
        let is_always_reported = |says: fn(&Diagnostic) -> bool| {
            said.iter().all(|found| found.iter().any(|it| says(it) && covers(&it.field, path)))
        };
        if is_always_reported(Diagnostic::is_about_unhonoured_setting)
            || (!is_kept && is_readable && is_always_reported(says_it_is_idle))
        {
            self.reported.insert((kind.to_owned(), path.to_owned()));
        } else if !is_kept {
            self.silent.push(format!("{kind} {path}: {:?}", said[0]));
        }
    }

    /// `is_walked` picks the kinds whose rows this tally can vouch for.
    fn check(self, is_walked: impl Fn(&str) -> bool) {
        assert!(self.silent.is_empty(), "dropped in silence:\n{}", self.silent.join("\n"));
        let mut rows = listed(HEADING);
        rows.retain(|(kind, _)| is_walked(kind));
        let has = |row: &(String, String), field: &(String, String)| {
            row.0 == field.0 && covers(&row.1, &field.1)
        };
        let unlisted = self.reported.iter().filter(|it| !rows.iter().any(|row| has(row, it)));
        let stale = rows.iter().filter(|row| !self.reported.iter().any(|it| has(row, it)));
        let (unlisted, stale) = (Vec::from_iter(unlisted), Vec::from_iter(stale));
        assert!(unlisted.is_empty() && stale.is_empty(), "list {unlisted:#?}, and not {stale:#?}");
    }
}

/// Whether `named` is the field at `path`, or has it as a part.
fn covers(named: &str, path: &str) -> bool {
    let steps = |path: &str| {
        let path = path.strip_prefix("data.mesh.").or(path.strip_prefix("spec.")).unwrap_or(path);
        let steps = path.split(['.', '[', ']']).map(str::to_owned);
        Vec::from_iter(steps.filter(|step| step.starts_with(char::is_alphabetic)))
    };
    named == "spec" || (!named.is_empty() && steps(path).starts_with(&steps(named)))
}

#[test]
fn of_the_definitions() {
    let mut tally = Tally::default();
    let documents = definitions();
    let documents = documents.split("\n---").map(|document| yaml::parse(document).unwrap());
    for definition in documents.filter(Value::is_object) {
        let spec = &definition["spec"];
        let [group, name] = [&spec["group"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap());
        let root = &spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let Some(kind) = Kind::find(group, name) else {
            // It is copied into entries or left to the agent, which takes a cluster to show.
            assert_eq!(name, "WorkloadGroup");
            continue;
        };
        for field in schema::fields(root) {
            tally.walk(name, &field, |spec| {
                let spec = completed(kind, spec.clone());
                let record = Record::from_value(&Installation::default(), kind, &object(&spec));
                (record.object.filter(|_| !record.unreadable), record.diagnostics)
            });
        }
    }
    assert!(tally.walked > 600, "{}", tally.walked);
    tally.check(|kind| kind != "MeshConfig");
}

#[test]
fn of_mesh_config() {
    let mut tally = Tally::default();
    for field in schema::fields(&schema::from_listing(include_str!("mesh_config.txt"))) {
        let reaches_pods = [".defaultConfig.", ".enablePrometheusMerge"];
        let reaches_pods = reaches_pods.iter().any(|start| field.path.starts_with(start));
        tally.walk("MeshConfig", &field, |mesh| {
            let map = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "istio", "namespace": "istio-system"},
                "data": {"mesh": mesh.to_string()},
            });
            let record = Record::from_value(&Installation::default(), Kind::MeshConfig, &map);
            let Some(Object::MeshConfig(read)) = record.object else {
                return (None, record.diagnostics);
            };
            let pod = reaches_pods.then(|| injected(&[map], plain_pod()));
            (Some((read.mesh.clone(), pod)), record.diagnostics)
        });
    }
    assert!(tally.walked > 300, "{}", tally.walked);
    tally.check(|kind| kind == "MeshConfig");
}

/// With what some fields need beside them, though no schema requires it.
fn completed(kind: Kind, mut spec: Value) -> Value {
    if kind == Kind::TrafficExtension && spec["wasm"].is_null() && spec["lua"].is_null() {
        spec["wasm"] = json!({"url": "module"});
    }
    if spec.pointer("/accessLogging/0/filter").is_some() {
        spec["accessLogging"][0]["providers"] = json!([{"name": "envoy"}]);
    }
    spec
}

fn object(spec: &Value) -> Value {
    json!({"metadata": {"name": "case", "namespace": "shop"}, "spec": spec})
}

//! Whatever Istio lets a user set is honoured, or else reported and listed in the manual.

mod fields;
mod names;
mod schema;

use std::collections::BTreeSet;
use std::fs;

use mizzen_api::{Diagnostic, Installation, Update};
use mizzen_inject::{Injector, Options};
use mizzen_source::files::Files;
use serde_json::{Value, json};

use crate::support::workspace;

/// The settings in one table of `docs/compatibility.md`: what its first column says, and each piece
/// of code in its second.
fn listed(heading: &str) -> BTreeSet<(String, String)> {
    let page = fs::read_to_string(workspace().join("docs/compatibility.md")).unwrap();
    let section = page.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let mut found = BTreeSet::new();
    for row in section.lines().filter(|line| line.starts_with("| ")) {
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        let settings = cells[2].split('`').skip(1).step_by(2);
        found.extend(settings.map(|setting| (cells[1].to_owned(), setting.to_owned())));
    }
    found
}

fn says_it_is_idle(diagnostic: &Diagnostic) -> bool {
    diagnostic.is_about_unhonoured_setting() || diagnostic.message.contains("no effect")
}

fn updates(objects: &[Value]) -> Vec<Update> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Files::parse(Installation::default(), "mesh.json", list.to_string().as_bytes())
}

fn plain_pod() -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": 80}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "web",
            "namespace": "shop",
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "90"},
        },
        "spec": {"containers": [{"name": "web", "image": "web", "livenessProbe": probe}]},
    })
}

/// Absent if the pod is refused.
fn injected(settings: &[Value], mut pod: Value) -> Option<Value> {
    let injector = Injector::new(Options::default());
    updates(settings).iter().for_each(|update| drop(injector.apply(update)));
    injector.inject_object(&mut pod).ok()?;
    Some(pod)
}

//! `mizzen render` against recordings of what istiod sent.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use mizzen_inspect::{Dump, compare};
use serde_json::Value;

use crate::support::{ending_in, mizzen, printed_json, shared_cases};

/// Where the resources of each type have their names.
const NAMES: [&[&str]; 4] = [
    &["/workload/uid"],
    &["/service/namespace", "/service/hostname"],
    &["/namespace", "/name"],
    &["/clusterName"],
];
const SHOWN_DIFFERENCES: usize = 5;

#[test]
fn ambient() {
    check_recordings("parity/ambient");
}

#[test]
fn sidecar() {
    check_recordings("parity/sidecar");
}

#[test]
fn gateway() {
    check_recordings("parity/gateway");
}

#[test]
fn extensions() {
    check_recordings("parity/extensions");
}

fn check_recordings(folder: &str) {
    let mut failures = Vec::new();
    for (name, case) in shared_cases(folder, "") {
        let recordings = ending_in(&case, ".json.gz");
        assert_ne!(recordings, [], "{name} has no recording");
        for (proxy, recording) in recordings {
            let theirs = serde_json::from_reader(GzDecoder::new(File::open(recording).unwrap()));
            let differences = compare(&dump(render(&case, &proxy)), &dump(theirs.unwrap()));
            let shown = differences.iter().take(SHOWN_DIFFERENCES);
            failures.extend(shown.map(|difference| format!("{name}, {proxy}: {difference}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn render(case: &Path, proxy: &str) -> Value {
    let about: Value = serde_json::from_slice(&fs::read(case.join("case.json")).unwrap()).unwrap();
    let variables: BTreeMap<String, String> = serde_json::from_value(about["env"].clone()).unwrap();
    let mut render = mizzen(&format!("render -f objects.yaml --node {proxy}.node.json -o json"));
    printed_json(&render.current_dir(case).envs(variables).output().unwrap())
}

fn dump(by_type: Value) -> Dump {
    let by_type: BTreeMap<String, Vec<Value>> = serde_json::from_value(by_type).unwrap();
    let by_name = |(type_url, resources): (String, Vec<Value>)| {
        let count = resources.len();
        let named = BTreeMap::from_iter(resources.into_iter().map(|it| (name_of(&it), it)));
        assert_eq!(named.len(), count, "two resources of {type_url} have one name");
        (type_url, named)
    };
    Dump(by_type.into_iter().map(by_name).collect())
}

fn name_of(resource: &Value) -> String {
    let parts = NAMES.concat().into_iter().filter_map(|at| resource.pointer(at)?.as_str());
    Vec::from_iter(parts).join("/")
}

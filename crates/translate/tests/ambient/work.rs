//! How many transforms a change runs.

use std::collections::BTreeMap;

use mizzen_api::{Update, yaml};

use crate::history::record;
use crate::support::{Mesh, mesh_config, parsed, pod, policy, service, slice};

const PODS_PER_APP: usize = 10;
const PINNED: [&str; 5] = [
    "profiles",
    "pod workloads",
    "workload resources",
    "service resources",
    "authorization resources",
];

fn app_policy(app: &str, port: u16) -> String {
    let rules = format!("rules: [{{to: [{{operation: {{ports: ['{port}']}}}}]}}]");
    policy(&format!("shop/{app}"), &format!("selector: {{matchLabels: {{app: {app}}}}}, {rules}"))
}

fn app_slice(app: &str, pods: usize) -> String {
    let endpoint = |number| {
        let target = format!("{{kind: Pod, namespace: shop, name: {app}-{number}}}");
        format!("{{addresses: [10.0.0.1], targetRef: {target}}}, ")
    };
    slice(&format!("shop/{app}"), app, &String::from_iter((0..pods).map(endpoint)))
}

/// All in one namespace, so that only indexes can keep a change small.
fn mesh_of(pods: usize) -> Mesh {
    let mut records = vec![parsed(&mesh_config("trustDomain: example.org"))];
    for app in (0..pods / PODS_PER_APP).map(|number| format!("app{number}")) {
        let others = [
            service(&format!("shop/{app}"), &app),
            app_policy(&app, 80),
            app_slice(&app, PODS_PER_APP),
        ];
        records.extend(others.iter().map(|document| parsed(document)));
        let mut template = yaml::parse(&pod("shop/pod", &format!("app: {app}"))).unwrap();
        for number in 0..PODS_PER_APP {
            template["metadata"]["name"] = format!("{app}-{number}").into();
            records.push(record(&template));
        }
    }
    let mut mesh = Mesh::of(&[]);
    mesh.0.apply(records.into_iter().map(Update::Changed));
    mesh
}

#[test]
fn a_change_runs_the_same_few_transforms_in_a_mesh_of_any_size() {
    let mut meshes = [100, 5000].map(mesh_of);
    let mut runs = |document: &str| {
        let [small, large] = meshes.each_mut().map(|Mesh(pipeline)| {
            BTreeMap::from_iter(pipeline.apply([Update::Changed(parsed(document))]).runs())
        });
        assert_eq!(small, large, "{document}");
        small
    };
    let moved = pod("shop/app1-0", "app: app1").replace("10.0.0.1", "10.0.0.2");
    for (edit, expected) in [
        (moved.clone(), [0, 1, 1, 0, 0]),
        (pod("shop/another", "app: app1"), [0, 1, 1, 0, 0]),
        (pod("shop/canary", "app: app1, version: v2"), [1, 1, 1, 0, 0]),
        (app_policy("app2", 81), [0, 0, 0, 0, 1]),
        // The pods that it leaves stay members through the slice.
        (service("shop/app3", "app4"), [2, 20, 10, 1, 0]),
        (app_slice("app5", PODS_PER_APP - 1), [0, 1, 0, 0, 0]),
        (mesh_config("{trustDomain: example.org, defaultConfig: {discoveryAddress: x}}"), [0; 5]),
    ] {
        let runs = runs(&edit);
        let pinned = PINNED.map(|name| runs.get(name).copied().unwrap_or(0));
        assert_eq!(pinned, expected, "{edit} ran {runs:?}");
    }
    let irrelevant = "resourceVersion: '2', annotations: {note: hello}, labels:";
    assert_eq!(runs(&moved.replace("labels:", irrelevant)), BTreeMap::new());
}

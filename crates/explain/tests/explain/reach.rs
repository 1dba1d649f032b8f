use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mizzen_api::Kind;
use mizzen_explain::{Focus, Verdict, inputs_of, parties, reach, reach_among};
use mizzen_meshgen::Generator;
use mizzen_translate::Pipeline;
use serde_json::{Value, json};

use crate::support::{Mesh, SHOP, object, policy, request};

#[test]
fn a_rule_on_requests_depends_and_one_on_clients_decides() {
    let rules = "rules: [{from: [{source: {serviceAccounts: [client]}}], to: [{operation: {methods: [GET]}}, {operation: {ports: ['8082']}}]}]";
    let Mesh { pipeline, settings } = Mesh::of(&[SHOP, &policy("web", rules)]);
    let mut copy = Pipeline::new(&settings);
    copy.apply(inputs_of(&pipeline));
    let all = reach(&mut copy, &settings, &Focus::default());
    assert_eq!(
        Vec::from_iter(all.sources.iter().map(|it| &it.name)),
        ["client", "web-v1", "web-v2"]
    );
    let web = all.services.iter().filter(|service| service.name == "web");
    let from = |client| [client, Verdict::Deny, Verdict::Deny];
    let expected = [Verdict::Depends, Verdict::Deny, Verdict::Allow].map(from);
    assert_eq!(Vec::from_iter(web.map(|service| all.verdicts(service))), expected);
}

/// A verdict that was found for one source, and for any request, holds for each in its group.
#[test]
fn grouping_sources_changes_no_verdict() {
    let mut seen = BTreeSet::new();
    for seed in 0..6 {
        let mut generator = Generator::new(seed);
        let objects =
            if seed % 2 == 0 { generator.sidecar_mesh().objects } else { generator.mesh() };
        let documents = Vec::from_iter(objects.iter().map(Value::to_string));
        let mut mesh = Mesh::of(&Vec::from_iter(documents.iter().map(String::as_str)));
        let all = reach(&mut mesh.pipeline, &mesh.settings, &Focus::default());
        for service in all.services.iter().filter(|it| it.host.contains(".svc.")).take(6) {
            for (source, verdict) in all.sources.iter().zip(all.verdicts(service)) {
                let from = format!("{}/{}", source.namespace, source.pod);
                let one = mesh.ask(&request(&from, &service.url)).unwrap();
                let is_settled = verdict != Verdict::Depends && one.verdict != Verdict::Fail;
                assert!(!is_settled || one.verdict == verdict, "seed {seed}: {verdict}, but {one}");
                seen.insert(verdict);
            }
        }
    }
    assert!(seen.contains(&Verdict::Allow) && seen.contains(&Verdict::Deny), "{seen:?}");
}

#[test]
fn a_pod_that_reaches_itself_speaks_for_no_other() {
    let headless = "{apiVersion: v1, kind: Service, metadata: {name: own, namespace: shop},
      spec: {clusterIP: None, selector: {app: client}, ports: [{name: tcp, port: 7000}]}}";
    let closed = object(Kind::AuthorizationPolicy, "closed", "");
    let mut mesh = Mesh::of(&[SHOP, headless, &closed]);
    let all = reach(&mut mesh.pipeline, &mesh.settings, &Focus::default());
    let own = all.services.iter().find(|service| service.name == "own").unwrap();
    assert_eq!(all.verdicts(own), [Verdict::Allow, Verdict::Deny, Verdict::Deny]);
}

#[test]
fn what_is_not_found_out_by_the_deadline_is_unknown() {
    let Mesh { mut pipeline, settings } = Mesh::of(&[SHOP]);
    for (seconds, expected) in [(3600, Verdict::Allow), (0, Verdict::Unknown)] {
        let (sources, mut services) = parties(&pipeline, &settings, &Focus::default());
        services.retain(|service| service.name == "web");
        let deadline = Instant::now() + Duration::from_secs(seconds);
        let found = reach_among(&mut pipeline, &settings, sources, services, deadline);
        assert_eq!(found.verdicts(&found.services[0]), [expected; 3]);
    }
}

#[test]
fn what_would_take_over_a_thousand_proxies_is_unknown() {
    // A proxy whose settings cannot be read counts, and costs nothing to build.
    let unreadable = |number: usize| {
        let metadata = json!({
            "name": format!("pod{number}"),
            "namespace": "ahead",
            "labels": {"security.istio.io/tlsMode": "istio"},
            "annotations": {"proxy.istio.io/config": "]"},
        });
        let status = json!({"podIP": format!("10.1.{}.{}", number / 250, number % 250 + 1)});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}, "status": status})
    };
    let pods = Vec::from_iter((0..998).map(|number| unreadable(number).to_string()));
    let documents = Vec::from_iter([SHOP].into_iter().chain(pods.iter().map(String::as_str)));
    let Mesh { mut pipeline, settings } = Mesh::of(&documents);
    let (sources, mut services) = parties(&pipeline, &settings, &Focus::default());
    services.retain(|service| service.name == "web" && service.port == 80);
    assert_eq!(sources.len(), 1001);
    for (left_out, expected) in [(1, Verdict::Allow), (0, Verdict::Unknown)] {
        let (sources, services) = (sources[left_out..].to_vec(), services.clone());
        let deadline = Instant::now() + Duration::from_secs(3600);
        let found = reach_among(&mut pipeline, &settings, sources, services, deadline);
        let client = found.sources.iter().position(|source| source.name == "client").unwrap();
        assert_eq!(found.verdicts(&found.services[0])[client], expected);
    }
}

#[test]
fn a_ready_pod_stands_for_its_workload_and_one_of_another_identity_for_itself() {
    let pods = [(1, "old", "False"), (2, "new", "True"), (3, "new", "True"), (4, "next", "True")];
    let pods = pods.map(|(number, account, ready)| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
        let name = format!("db-{number}");
        let metadata = json!({"name": name, "generateName": "db-", "namespace": "shop", "ownerReferences": [owner]});
        let status = json!({"podIP": format!("10.0.1.{number}"), "conditions": [{"type": "Ready", "status": ready}]});
        let spec = json!({ "serviceAccountName": account });
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}).to_string()
    });
    let Mesh { pipeline, settings } = Mesh::of(&pods.each_ref().map(String::as_str));
    let (sources, _) = parties(&pipeline, &settings, &Focus::default());
    let names = Vec::from_iter(sources.iter().map(|it| [&it.name, &it.pod]));
    assert_eq!(names, [["db", "db-2"], ["db-4", "db-4"]]);
}

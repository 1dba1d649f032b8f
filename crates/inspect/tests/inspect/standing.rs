//! No object changes what is sent to a proxy that it is said not to affect.

use std::collections::BTreeSet;

use mizzen_api::{Installation, Record, Update};
use mizzen_inspect::standing::may_affect;
use mizzen_inspect::{object_of, objects_in};
use mizzen_mesh::Settings;
use mizzen_meshgen::Generator;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::{Version, json};
use serde_json::{Value, json};

/// For each proxy, and then for ztunnel.
fn versions(pipeline: &Pipeline, proxies: usize) -> Vec<Vec<Version>> {
    let view = pipeline.graph.view();
    let of_envoy = |id: usize| {
        let sent = pipeline.envoy.sent(&view, id as _).into_iter();
        sent.flat_map(|(_, all)| all).map(|resource| resource.version()).collect()
    };
    let feeds = pipeline.ztunnel.subscribed().into_iter().flat_map(|(_, all)| view.all(all));
    (0..proxies).map(of_envoy).chain([feeds.map(|(_, it)| it.version()).collect()]).collect()
}

#[test]
fn taking_an_object_away_reaches_only_the_proxies_that_it_may_affect() {
    let mut spared = BTreeSet::new();
    for seed in 0..6 {
        let mut generator = Generator::new(seed);
        let (sidecars, routers) = (generator.sidecar_mesh(), generator.router_mesh());
        let plain = match seed % 3 {
            0 => generator.with_waypoints(sidecars.clone()),
            1 => generator.gateway_api_mesh(["", ""]),
            _ => routers,
        };
        let mut mesh = generator.with_extensions(plain, |_| true);
        mesh.proxies.extend(sidecars.proxies);
        let claims = |node: &Value| node::claims(&json::parse(node).unwrap()).unwrap();
        let kind =
            |node: &Value| node["id"].as_str().unwrap().split('~').next().unwrap().to_owned();
        let mut proxies =
            Vec::from_iter(mesh.proxies.iter().map(|it| (kind(it), claims(it).namespace)));
        proxies.push(("ztunnel".to_owned(), "kube-system".into()));

        let list = json!({"apiVersion": "v1", "kind": "List", "items": mesh.objects}).to_string();
        let settings = Settings { ambient: true, alpha_gateway_api: true, ..Settings::default() };
        let mut pipeline = Pipeline::new(&settings);
        let connected = (0..).zip(&mesh.proxies).map(|(id, it)| (id, Some(claims(it).into())));
        let updates = Files::parse(Installation::default(), "mesh.json", list.as_bytes());
        pipeline.apply_with_proxies(updates, connected);
        let root = pipeline.graph.view().one(pipeline.mesh.config.root_namespace).clone();
        let whole = versions(&pipeline, mesh.proxies.len());

        for name in objects_in(&pipeline) {
            let is_spared =
                |at: &usize| !may_affect(&name, &root, &proxies[*at].0, &proxies[*at].1);
            let unaffected = Vec::from_iter((0..proxies.len()).filter(is_spared));
            if unaffected.is_empty() {
                continue;
            }
            let (object, absent) = (object_of(&pipeline, &name), Record::absent(name.clone()));
            pipeline.apply([Update::Changed(absent.clone())]);
            let without = versions(&pipeline, mesh.proxies.len());
            for at in unaffected {
                let [before, after] = [&whole, &without]
                    .map(|all| BTreeSet::from_iter(all[at].iter().map(Version::to_string)));
                assert_eq!(before, after, "seed {seed}: {name} reaches {:?}", proxies[at]);
            }
            pipeline.apply([Update::Changed(Record { object, ..absent })]);
            spared.insert(name.kind);
        }
    }
    assert!(spared.len() >= 12, "only {spared:?} were tried");
}

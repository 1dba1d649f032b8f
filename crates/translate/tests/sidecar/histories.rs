//! What a sidecar is sent depends on the current objects and its own Node only: not on what happened
//! before, nor on which other proxies are connected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use mizzen_api::Update;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_meshgen::Generator;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::{Resource, json};

use crate::history::History;

const SEEDS: u64 = 8;
const COMMITS: usize = 60;
/// A history draws its objects and proxies from so many meshes, which share most names.
const MESHES: usize = 3;
const CONNECTIONS: ProxyId = 4;

/// Parts of encoded resources that the histories must all produce.
const FEATURES: &[&str] = &[
    "/virtual-service/",
    "/destination-rule/",
    "|v1|",
    "inbound|",
    "one.example.com",
    "envoy.filters.http.rbac",
    "envoy.filters.http.jwt_authn",
    "connect_terminate",
    "block_all",
    "10.0.0.",
    "10.0.1.",
];

fn sent(pipeline: &Pipeline, proxy: ProxyId) -> BTreeMap<(&str, &str), &Resource> {
    let types = pipeline.envoy.sent(&pipeline.graph.view(), proxy).into_iter();
    let named = types
        .flat_map(|(url, all)| all.into_iter().map(move |one| ((url, one.name().as_str()), one)));
    named.collect()
}

fn assert_same(kept: &Pipeline, made: &Pipeline, proxy: ProxyId, moment: &str) {
    let [kept, made] = [kept, made].map(|pipeline| sent(pipeline, proxy));
    for name in BTreeSet::from_iter(kept.keys().chain(made.keys())) {
        let [kept, made] =
            [&kept, &made].map(|all| all.get(name).map(|it| (it.version(), it.body())));
        assert!(kept == made, "{moment}, proxy {proxy}: {name:?} differs");
    }
}

#[test]
fn after_every_commit_each_proxy_has_what_a_fresh_pipeline_gives_it() {
    let mut unreached = FEATURES.to_vec();
    for seed in 0..SEEDS {
        let settings = Settings {
            ambient: seed % 2 == 0,
            dual_stack: seed % 3 == 0,
            persistent_sessions: true,
            sidecar_ingress_tls: true,
            derives_endpoints: seed % 4 == 1,
            ..Settings::default()
        };
        let mut generator = Generator::new(seed);
        let meshes = [(); MESHES].map(|()| generator.sidecar_mesh());
        let nodes = meshes.iter().flat_map(|mesh| &mesh.proxies);
        let claims = Vec::from_iter(
            nodes.map(|node| Arc::new(node::claims(&json::parse(node).unwrap()).unwrap())),
        );
        let objects = Vec::from_iter(meshes.into_iter().flat_map(|mesh| mesh.objects));
        let mut random = Rng::with_seed(seed);
        let mut draws = random.fork();
        let mut history = History::new(seed, move |_| draws.choice(&objects).unwrap().clone());
        let mut pipeline = history.evaluated_afresh(&settings);
        let empty_sizes = Vec::from_iter(pipeline.graph.sizes());
        let mut connected = BTreeMap::<ProxyId, Option<Arc<ProxyClaims>>>::new();

        for commit in 0..COMMITS {
            let moment = format!("seed {seed}, commit {commit}");
            let change = random.bool().then(|| {
                let stays = random.u8(..4) > 0;
                (random.u64(..CONNECTIONS), random.choice(&claims).filter(|_| stays).cloned())
            });
            connected.extend(change.clone());
            pipeline.apply_with_proxies(history.next_batch(), change);

            // The first to connect is alone, so it shares nothing that was built for another.
            let mut fresh = history.evaluated_afresh(&settings);
            let mut order = Vec::from_iter(connected.clone());
            random.shuffle(&mut order);
            for (proxy, claims) in order {
                fresh.apply_with_proxies([], [(proxy, claims)]);
                assert_same(&pipeline, &fresh, proxy, &moment);
                for resource in sent(&fresh, proxy).values().take_while(|_| commit % 5 == 4) {
                    let text = String::from_utf8_lossy(&resource.body()).into_owned();
                    unreached.retain(|feature| !text.contains(feature));
                }
            }
            let [kept, made] =
                [&pipeline, &fresh].map(|it| BTreeSet::from_iter(it.graph.diagnostics()));
            assert_eq!(kept, made, "{moment}");
            assert_eq!(
                made.iter().find(|it| it.message.contains("internal fault")),
                None,
                "{moment}"
            );
        }

        while let Some(record) = history.delete() {
            pipeline.apply([Update::Changed(record)]);
        }
        pipeline.apply_with_proxies([], connected.into_keys().map(|proxy| (proxy, None)));
        assert_eq!(Vec::from_iter(pipeline.graph.sizes()), empty_sizes, "seed {seed}");
        assert_eq!(pipeline.graph.diagnostics().len(), 0, "seed {seed}");
    }
    assert!(unreached.is_empty(), "never produced: {unreached:?}");
}

//! Over several clusters too, output depends on the current objects only.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mizzen_api::{ObjectRef, Record, Update};
use mizzen_collections::Text;
use mizzen_mesh::Settings;
use mizzen_meshgen::Generator;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::{Resource, json};
use serde_json::Value;

use crate::clusters::{LOCAL, change, record_in, settings};

const SEEDS: u64 = 3;
const COMMITS: usize = 12;
const REMOTES: [&str; 2] = ["far", "near"];

/// Parts of resources, as they are encoded, that the histories must all produce.
const FEATURES: [&str; 7] = [
    "near//Pod/",
    "near/networking.istio.io/WorkloadEntry/",
    "west/SplitHorizonWorkload/",
    "NetworkGateway/west/192.0.2.2/0",
    "set_dst_address",
    "request-source-filter-state",
    "\u{12}\u{f}192.0.2.2:15008",
];

#[derive(Default)]
struct State {
    members: BTreeSet<Text>,
    objects: BTreeMap<ObjectRef, Record>,
}

impl State {
    fn write(&mut self, record: Record) -> Vec<Update> {
        let id = record.name.key.cluster.clone();
        let joins = id != LOCAL && self.members.insert(id.clone());
        self.objects.insert(record.name.clone(), record.clone());
        let joining = joins.then_some(Update::Cluster { id, is_member: true });
        joining.into_iter().chain(change(record)).collect()
    }

    fn delete(&mut self, random: &mut Rng) -> Option<Update> {
        let name = random.choice(self.objects.keys())?.clone();
        self.objects.remove(&name);
        change(Record::absent(name))
    }

    fn leave(&mut self, id: &str) -> Update {
        self.members.retain(|member| *member != id);
        self.objects.retain(|name, _| name.key.cluster != id);
        Update::Cluster { id: id.into(), is_member: false }
    }

    fn evaluated_afresh(&self, settings: &Settings, proxies: &[Value]) -> Pipeline {
        let members =
            self.members.iter().map(|id| Update::Cluster { id: id.clone(), is_member: true });
        let objects = self.objects.values().cloned().filter_map(change);
        let claims = proxies.iter().map(|it| node::claims(&json::parse(it).unwrap()).unwrap());
        let mut pipeline = Pipeline::new(settings);
        pipeline.apply_with_proxies(
            members.chain(objects),
            (0..).zip(claims.map(|it| Some(it.into()))),
        );
        pipeline
    }
}

/// A local cluster, and a remote one on each network.
fn draw(generator: &mut Generator) -> (Vec<Record>, Vec<Value>) {
    let [two, one] = [true, false].map(|has_two| generator.tangled_spanning_mesh(has_two));
    let clusters =
        [(LOCAL, &two.clusters[0]), (REMOTES[0], &two.clusters[1]), (REMOTES[1], &one.clusters[1])];
    let records =
        clusters.into_iter().flat_map(|(id, all)| all.iter().map(move |it| record_in(id, it)));
    (records.collect(), two.proxies.clone())
}

fn sent(pipeline: &Pipeline, proxies: u64) -> Vec<&Resource> {
    let view = pipeline.graph.view();
    let of_ztunnel = pipeline.ztunnel.subscribed().map(|(_, all)| view.all(all));
    let mut sent = Vec::from_iter(of_ztunnel.into_iter().flatten().map(|(_, it)| it));
    for (_, mut resources) in (0..proxies).flat_map(|id| pipeline.envoy.sent(&view, id)) {
        resources.sort_by_key(|resource| resource.name());
        sent.extend(resources);
    }
    sent
}

#[test]
fn after_every_commit_the_output_equals_that_of_a_fresh_pipeline() {
    let mut unreached = FEATURES.to_vec();
    for seed in 0..SEEDS {
        let settings = Settings {
            allow_waypoints: seed % 2 == 0,
            ingress_crosses_networks: seed % 2 == 1,
            ..settings()
        };
        let (mut generator, mut random) = (Generator::new(seed), Rng::with_seed(seed));
        let ((first, proxies), (second, _)) = (draw(&mut generator), draw(&mut generator));
        let mut state = State::default();
        let mut pipeline = state.evaluated_afresh(&settings, &proxies);
        let empty_sizes = Vec::from_iter(pipeline.graph.sizes());
        pipeline.apply(Vec::from_iter(first.iter().flat_map(|it| state.write(it.clone()))));

        let pool = [first, second].concat();
        for commit in 0..COMMITS {
            let batch = (0..random.usize(1..16)).flat_map(|_| match random.u8(..120) {
                0 => vec![state.leave(REMOTES[random.usize(..REMOTES.len())])],
                1..24 => Vec::from_iter(state.delete(&mut random)),
                _ => state.write(pool[random.usize(..pool.len())].clone()),
            });
            pipeline.apply(Vec::from_iter(batch));
            let fresh = state.evaluated_afresh(&settings, &proxies);
            let [kept, made] = [&pipeline, &fresh].map(|it| {
                let resources = sent(it, proxies.len() as u64).into_iter();
                let resources = Vec::from_iter(resources.map(|it| (it.name(), it.body())));
                (resources, BTreeSet::from_iter(it.graph.diagnostics()))
            });
            assert!(kept == made, "seed {seed}, commit {commit}");
            let panic = made.1.iter().find(|it| it.message.contains("internal fault"));
            assert_eq!(panic, None, "seed {seed}, commit {commit}");
            unreached.retain(|it| {
                !made.0.iter().any(|(_, body)| String::from_utf8_lossy(body).contains(it))
            });
        }

        pipeline.apply(REMOTES.map(|id| state.leave(id)));
        pipeline.apply(Vec::from_iter(std::iter::from_fn(|| state.delete(&mut random))));
        assert_eq!(Vec::from_iter(pipeline.graph.sizes()), empty_sizes, "seed {seed}");
    }
    assert!(unreached.is_empty(), "never produced: {unreached:?}");
}

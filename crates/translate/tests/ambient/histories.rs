//! Output depends on the current objects only, whatever happened before.

use std::collections::BTreeSet;

use bytes::Bytes;
use mizzen_api::{Diagnostic, Update};
use mizzen_collections::Text;
use mizzen_mesh::Settings;
use mizzen_meshgen::Generator;
use mizzen_translate::Pipeline;
use mizzen_wire::{Resource, json};

use crate::history::History;

const SEEDS: u64 = 24;
const COMMITS: usize = 40;

/// Parts of resources in proto-JSON, or of diagnostics, that the histories must all produce.
const FEATURES: &[&str] = &[
    "//Pod/",
    "/WorkloadEntry/",
    "/ServiceEntry/",
    "/EndpointSlice/",
    "NetworkGateway/",
    "\"networkGateway\"",
    "\"waypoint\"",
    "\"applicationTunnel\"",
    "\"ingressUseWaypoint\"",
    "\"locality\"",
    "\"loadBalancing\"",
    "\"trustDomain\"",
    "\"services\"",
    "\"dryRun\"",
    "\"UNHEALTHY\"",
    "/istio_allow_waypoint_",
    "/converted_peer_authentication_",
    "istio-system/istio_converted_static_strict",
    "shop/istio_converted_static_strict",
    "takes precedence",
    "defines it, not this",
    "does not admit this namespace",
    "denies all connections in its scope",
    "it is STRICT until",
];

fn resources(pipeline: &Pipeline) -> Vec<(&'static str, &Resource)> {
    let view = pipeline.graph.view();
    let types = pipeline.ztunnel.subscribed().into_iter();
    types.flat_map(|(url, all)| view.all(all).into_iter().map(move |(_, one)| (url, one))).collect()
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Output<'a> {
    Resource { name: &'a Text, version: String, body: Bytes },
    Diagnostic(&'a Diagnostic),
}

fn output(pipeline: &Pipeline) -> BTreeSet<Output<'_>> {
    let sent = resources(pipeline).into_iter();
    let sent = sent.map(|(_, one)| Output::Resource {
        name: one.name(),
        version: one.version().to_string(),
        body: one.body(),
    });
    sent.chain(pipeline.graph.diagnostics().map(Output::Diagnostic)).collect()
}

fn as_text(pipeline: &Pipeline) -> String {
    let sent = resources(pipeline).into_iter();
    let sent = sent.map(|(url, one)| json::from_encoded(url, &one.body()).unwrap().to_string());
    sent.chain(pipeline.graph.diagnostics().map(Diagnostic::to_string)).collect()
}

#[test]
fn after_every_commit_the_output_equals_that_of_a_fresh_pipeline() {
    let (mut unreached, mut has_hidden_a_pod) = (FEATURES.to_vec(), false);
    for seed in 0..SEEDS {
        let settings = Settings {
            allow_waypoints: seed % 2 == 0,
            dry_run_authorizations: seed % 3 == 0,
            ..Settings::default()
        };
        let mut history = History::new(seed, Generator::object);
        let mut pipeline = history.evaluated_afresh(&settings);
        let empty_sizes = Vec::from_iter(pipeline.graph.sizes());

        for commit in 0..COMMITS {
            pipeline.apply(history.next_batch());
            let fresh = history.evaluated_afresh(&settings);
            let (kept, made) = (output(&pipeline), output(&fresh));
            let differing = Vec::from_iter(kept.symmetric_difference(&made));
            assert!(differing.is_empty(), "seed {seed}, commit {commit}: {differing:#?}");
            let panic = fresh.graph.diagnostics().find(|it| it.message.contains("internal fault"));
            assert_eq!(panic, None, "seed {seed}, commit {commit}");

            if !unreached.is_empty() && commit % 5 == 4 {
                let text = as_text(&pipeline);
                unreached.retain(|feature| !text.contains(feature));
            }
            let (view, mesh) = (pipeline.graph.view(), pipeline.mesh);
            has_hidden_a_pod |=
                view.all(mesh.objects.pods).len() < view.all(mesh.inputs.pods.collection()).len();
        }

        while let Some(record) = history.delete() {
            pipeline.apply([Update::Changed(record)]);
        }
        assert_eq!(Vec::from_iter(pipeline.graph.sizes()), empty_sizes, "seed {seed}");
        assert_eq!(pipeline.graph.diagnostics().len(), 0, "seed {seed}");
    }
    assert!(unreached.is_empty() && has_hidden_a_pod, "never produced: {unreached:?}");
}

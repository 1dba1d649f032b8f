//! What each patch of each EnvoyFilter matches.

use mizzen_translate::Pipeline;
use serde_json::{Value, json};

pub(super) fn counts(pipeline: &Pipeline) -> Vec<Value> {
    let counts = pipeline.envoy.patches.counts(&pipeline.graph.view()).into_iter();
    Vec::from_iter(counts.map(|(patch, count)| {
        json!({
            "envoyFilter": format!("{}/{}", patch.object.namespace, patch.object.name),
            "patch": patch.position,
            "proxies": count.proxies,
            "matchedProxies": count.matched_proxies,
            "matches": count.matches,
        })
    }))
}

//! Telling the differences in which istiod's side, by its own content, is one that Envoy rejects.

use mizzen_api::Casualty;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::{CLUSTER, LISTENER};
use serde_json::Value;

use crate::{Difference, Dump};

pub(crate) fn mark(pipeline: &Pipeline, theirs: &Dump, differences: &mut [Difference]) {
    for resource in
        differences.chunk_by_mut(|a, b| (&a.type_url, &a.name) == (&b.type_url, &b.name))
    {
        let absent_collector = resource.iter().find_map(|it| absent_collector(pipeline, it));
        for difference in resource.iter_mut().filter(|it| it.intended.is_none()) {
            let field = &difference.field;
            let is_of_tracing = field.split('.').any(|step| step == "tracing")
                || field.ends_with(".useRequestIdForTraceSampling");
            difference.intended = (absent_collector.clone().filter(|_| is_of_tracing))
                .or_else(|| nameless_forward_proxy(difference, theirs));
        }
    }
}

fn absent_collector(pipeline: &Pipeline, difference: &Difference) -> Option<String> {
    let is_left_out = difference.type_url == LISTENER && difference.ours.is_none();
    let theirs = difference.theirs.as_ref().filter(|_| is_left_out)?;
    // A patch may have given both sides other settings for tracing.
    let is_provider = difference.field.ends_with(".tracing.provider");
    let config = &(if is_provider { theirs } else { theirs.get("provider")? })["typedConfig"];
    let places = [&config["collectorCluster"], &config["collectorService"]["httpUri"]["cluster"]];
    let cluster = places.into_iter().find_map(Value::as_str)?;
    let casualty = Some(Casualty::Collector(cluster.into()));
    pipeline.graph.diagnostics().find(|found| found.casualty == casualty).map(ToString::to_string)
}

fn nameless_forward_proxy(difference: &Difference, theirs: &Dump) -> Option<String> {
    let is_added = difference.type_url == CLUSTER
        && difference.field.ends_with(".upstreamHttpProtocolOptions")
        && difference.theirs.is_none();
    let cluster: &Value = theirs.0.get(CLUSTER).filter(|_| is_added)?.get(&difference.name)?;
    let is_refused = cluster["clusterType"]["name"] == "envoy.clusters.dynamic_forward_proxy"
        && cluster["clusterType"]["typedConfig"]["allowInsecureClusterOptions"].is_null();
    is_refused.then(|| "Envoy rejects a DYNAMIC_DNS cluster whose HTTP options lack this".into())
}

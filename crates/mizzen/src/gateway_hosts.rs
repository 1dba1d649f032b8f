//! Resolving the host names of network gateways for commands that run the graph once.

use mizzen_source::hosts;
use mizzen_translate::Pipeline;

/// Makes one attempt at each wanted name that has had none.
pub(crate) async fn resolve_once(pipeline: &mut Pipeline) {
    let untried = {
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let wanted = view.all(mesh.networks.wanted_hosts).into_iter().map(|(host, ())| host);
        let known = mesh.inputs.resolved_hosts.collection();
        wanted.filter(|host| view.get(known, host).is_none()).cloned().collect()
    };
    let updates = hosts::snapshot(untried).await;
    pipeline.apply(updates);
}

//! Moving traffic to a new subset while dropping the old one loses no request.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::sleep;

use super::{gate::Gate, mesh::Mesh, steady::Traffic};
use crate::support::objects::{server_routes, server_rule};

const EDITS: u64 = 100;
const LONGEST_GAP_MILLISECONDS: u64 = 200;

pub(super) async fn check(mesh: &Mesh<'_>, gate: &Gate) -> Result<()> {
    for object in edit(0)? {
        mesh.put(&object).await?;
    }
    mesh.until_answered_by("/", &[], &[version(0)]).await?;

    let traffic = Traffic::start(mesh.clients.iter().map(|client| client.host.clone()));
    for number in 1..=EDITS {
        // Both are stored before either arrives, so that a slow API server adds nothing to the gap.
        let mut kinds = ["virtualservices", "destinationrules"];
        for (kind, object) in kinds.into_iter().zip(edit(number)?) {
            gate.hold(kind);
            mesh.put(&object).await?;
        }
        gate.until_keeping_each_waiting().await?;
        if number % 2 == 0 {
            kinds.reverse();
        }
        // Each order meets every gap, from none to the longest.
        let gap = (number - 1) / 2 * LONGEST_GAP_MILLISECONDS / (EDITS / 2 - 1);
        gate.release(kinds[0]);
        sleep(Duration::from_millis(gap)).await;
        gate.release(kinds[1]);
        (traffic.until_answered_by(version(number)).await)
            .with_context(|| format!("edit {number}: {} first, by {gap} ms", kinds[0]))?;
    }
    let replaced = format!("outbound|80|edit-{}|server.shop.svc.cluster.local", EDITS - 1);
    for client in &mesh.clients {
        client.envoy.until_listed("clusters", &replaced, false).await?;
    }
    let answered = traffic.stop(version(EDITS)).await?;
    println!("{answered} requests were answered during {EDITS} edits");

    for object in edit(EDITS)? {
        mesh.remove(&object).await?;
    }
    mesh.until_answered_by("/", &[], &["v1", "v2"]).await
}

fn version(edit: u64) -> &'static str {
    if edit.is_multiple_of(2) { "v1" } else { "v2" }
}

/// Retries are off, because they would hide a lost request.
fn edit(number: u64) -> Result<[Value; 2]> {
    let (subset, version) = (format!("edit-{number}"), version(number));
    let route = format!("[{{destination: {{host: server, subset: {subset}}}}}]");
    Ok([
        server_routes(&format!("{{route: {route}, retries: {{attempts: 0}}}}"))?,
        server_rule(&format!("subsets: [{{name: {subset}, labels: {{version: {version}}}}}]"))?,
    ])
}

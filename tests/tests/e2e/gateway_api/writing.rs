//! Statuses on a real API server.

use anyhow::{Context, Result};
use mizzen_testbed::{Bed, Cluster, Crds, parse_yaml};
use serde_json::{Value, json};

use super::inputs::{key_pair, service};
use crate::support::stored::{self, mizzen_with_least_rights};

const VERSION: &str = "gateway.networking.k8s.io/v1";
const FINE: &str = "Accepted ResolvedRefs";
const ROUTED: &str = "Accepted ResolvedRefs ResolvedWaypoints";

/// The reasons of the object's own conditions, and then those of each listener or parent.
fn outline(object: &Value) -> Value {
    let reasons = |holder: &Value| {
        let conditions = holder["conditions"].as_array()?.iter();
        let reasons = Vec::from_iter(conditions.filter_map(|it| it["reason"].as_str())).join(" ");
        Some(
            holder
                .get("attachedRoutes")
                .map_or(reasons.clone(), |count| format!("{count} {reasons}")),
        )
    };
    let status = &object["status"];
    let lists = ["listeners", "parents", "ancestors"].map(|list| status[list].as_array());
    [status].into_iter().chain(lists.into_iter().flatten().flatten()).filter_map(reasons).collect()
}

async fn until(cluster: &Cluster, object: &Value, expected: &[&str]) -> Result<Value> {
    stored::until(cluster, object, outline, json!(expected)).await
}

#[test]
fn statuses_are_written_when_they_change_and_at_no_other_time() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        cluster.create_namespace("shop").await?;
        let mut stored = Vec::new();
        for object in parse_yaml(include_str!("objects.yaml"))? {
            stored.push(cluster.apply_object(object).await?);
        }
        let [gateway, set, route, raw, policy] = &stored.try_into().ok().context("five objects")?;
        let launch = mizzen_with_least_rights(bed, &cluster).await?;
        let launch = launch.env("PILOT_ENABLE_ALPHA_GATEWAY_API", "true");
        let plane = launch.start(bed).await?;

        let open = "1 Accepted NoConflicts Programmed ResolvedRefs";
        let shut = "0 Accepted NoConflicts Invalid InvalidCertificateRef";
        until(&cluster, gateway, &["Accepted AddressNotUsable", open, shut]).await?;
        until(&cluster, policy, &["TargetNotFound ResolvedRefs"]).await?;
        let early =
            until(&cluster, route, &["Theirs", "Accepted BackendNotFound ResolvedWaypoints"])
                .await?;

        let ports = [("http", 80, 8080), ("https", 443, 8443), ("tcp", 9000, 9000)];
        for name in ["door", "cart"] {
            for object in service(("shop", name), ["", "10.1.0.1"], &ports) {
                cluster.apply_object(object).await?;
            }
        }
        let ([certificate, key], mut secret) =
            (key_pair()?, stored::name("v1", "Secret", "shop", "cert"));
        secret["stringData"] = json!({"tls.crt": certificate, "tls.key": key});
        cluster.apply_object(secret).await?;
        let class =
            json!({"apiVersion": VERSION, "kind": "GatewayClass", "metadata": {"name": "istio"}});
        let idle = "0 Accepted NoConflicts Programmed ResolvedRefs";
        let settled = [
            until(&cluster, gateway, &["Accepted Programmed", open, idle]).await?,
            until(&cluster, route, &["Theirs", ROUTED]).await?,
            until(&cluster, set, &["Accepted Programmed", open]).await?,
            until(&cluster, raw, &[ROUTED]).await?,
            until(&cluster, policy, &[FINE; 3]).await?,
            until(&cluster, &class, &["Accepted"]).await?,
        ];
        let status = &settled[0]["status"];
        assert_eq!(status["addresses"][0]["value"], "door.shop.svc.cluster.local");
        assert_eq!(status["attachedListenerSets"], 1);
        assert_eq!(settled[1]["status"]["parents"][0], route["status"]["parents"][0]);

        // A new leader starts its writes in order, and this policy comes last.
        plane.terminate().await?;
        let mut last = stored::name(VERSION, "BackendTLSPolicy", "shop", "zz");
        last["spec"] = policy["spec"].clone();
        let last = cluster.apply_object(last).await?;
        let _plane = launch.start(bed).await?;
        until(&cluster, &last, &["Conflicted ResolvedRefs"; 3]).await?;
        for object in &settled {
            assert_eq!(cluster.get(object).await?.as_ref(), Some(object));
        }

        cluster.patch(route, "spec: {hostnames: [cart.example.com]}").await?;
        let accepted = |route: &Value| route["status"]["parents"][1]["conditions"][0].clone();
        let generation = |route: &Value| accepted(route)["observedGeneration"].clone();
        let late = stored::until(&cluster, route, generation, json!(2)).await?;
        assert_eq!(accepted(&late)["lastTransitionTime"], accepted(&early)["lastTransitionTime"]);

        cluster.delete(route).await?;
        until(&cluster, gateway, &["Accepted Programmed", idle, idle]).await.map(drop)
    })
}

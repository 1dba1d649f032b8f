//! What Envoy rejects is traced to its object, in the log, the metrics and events.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Cluster, ControlPlane, http, locate, wait};
use serde_json::{Value, json};

use super::{mesh::Mesh, plugins::extension};
use crate::support::{
    objects::{authorization_policy, server_routes},
    shop_cluster,
    source::Source,
};

const TRACED: &str = "a rejection was traced";
const RIGHTS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: events, namespace: shop}
rules: [{apiGroups: [''], resources: [events], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: events, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: events}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]";

fn script(name: &str, code: &str) -> Value {
    extension("TrafficExtension", name, json!({"lua": {"inlineCode": code}}))
}

pub(super) fn lua_patch(namespace: &str, name: &str, code: &str) -> Value {
    let config = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
        "default_source_code": {"inline_string": code},
    });
    json!({
        "apiVersion": "networking.istio.io/v1alpha3",
        "kind": "EnvoyFilter",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"configPatches": [{
            "applyTo": "HTTP_FILTER",
            "match": {"context": "SIDECAR_INBOUND"},
            "patch": {"operation": "INSERT_FIRST", "value": {"name": name, "typed_config": config}},
        }]},
    })
}

async fn events(cluster: &Cluster) -> Result<Vec<Value>> {
    let request = ::http::Request::get("/api/v1/events?fieldSelector=source%3Dmizzen");
    let list: Value = cluster.client().request(request.body(Vec::new())?).await?;
    Ok(list["items"].as_array().cloned().unwrap_or_default())
}

/// Stores an object and waits until it alone is blamed for a resource of this type. Gives its UID.
async fn blamed(mesh: &Mesh<'_>, object: &Value, short_type: &str) -> Result<Value> {
    let stored = cluster_of(mesh)?.apply_object(object.clone()).await?;
    let [kind, namespace, name] = mizzen_meshgen::identity(object);
    let objects = format!("objects=\"{kind} {namespace}/{name}\"");
    mesh.plane.process.logged(&[TRACED, short_type, &objects]).await?;
    let labels = [short_type, &kind, &name].map(|value| format!("\"{value}\""));
    let (metrics, labels) = (mesh.plane.metrics().await?, labels.each_ref().map(String::as_str));
    ensure!(http::metric(&metrics, "mizzen_xds_traced_rejections_total", &labels) >= 1.0);
    ensure!(http::metric(&metrics, "mizzen_xds_rejecting_proxies", &[]) >= 1.0);
    Ok(stored["metadata"]["uid"].clone())
}

fn cluster_of<'a>(mesh: &'a Mesh<'_>) -> Result<&'a Cluster> {
    let Source::Cluster(cluster) = &mesh.source else { anyhow::bail!("the mesh is in files") };
    Ok(cluster)
}

#[test]
fn are_traced_to_their_objects_and_flood_nothing() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply(&format!("{}\n---{RIGHTS}", include_str!("rejections/rights.yaml"))).await?;
        let kubeconfig = cluster.kubeconfig_as(bed, "control-plane")?;
        let launch = ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig);
        let innocents = [
            script("sound", "function envoy_on_request(it) end"),
            lua_patch("shop", "sound", "function envoy_on_response(it) end"),
            authorization_policy("shop", "open", "{rules: [{}]}")?,
            server_routes("{route: [{destination: {host: server}}]}")?,
        ];
        for object in innocents {
            cluster.apply_object(object).await?;
        }
        let mesh = Mesh::start(bed, Source::Cluster(Box::new(cluster)), &launch).await?;
        mesh.rejected_nothing().await?;

        // It has no right to record an event in this namespace.
        let patch = lua_patch("istio-system", "unclosed", "function envoy_on_request(it)");
        blamed(&mesh, &patch, "Listener").await?;
        mesh.plane.process.logged(&["an event is not recorded", "forbidden"]).await?;
        mesh.remove(&patch).await?;

        let plugin = extension("WasmPlugin", "lost", json!({"url": "file:///no/module.wasm"}));
        let mut uids = vec![blamed(&mesh, &plugin, "TypedExtensionConfig").await?];
        mesh.remove(&plugin).await?;
        uids.push(blamed(&mesh, &script("broken", "this is not Lua"), "Listener").await?);
        let recorded = wait::until("an event for each", async || {
            let events = events(cluster_of(&mesh)?).await?;
            let about = Vec::from_iter(events.iter().map(|it| &it["involvedObject"]["uid"]));
            ensure!(uids.iter().all(|uid| about.contains(&uid)), "{events:?}");
            ensure!(about.iter().all(|uid| uids.contains(uid)), "{events:?}");
            Ok(events.len())
        })
        .await?;

        // Each of these edits sends the script again, and has it rejected again.
        let rejections = async || {
            let metrics = mesh.plane.metrics().await?;
            anyhow::Ok(http::metric(&metrics, "mizzen_xds_rejections_total", &["Listener"]))
        };
        let lines = || anyhow::Ok(mesh.plane.process.log()?.matches("reject").count());
        let logged = lines()?;
        for port in 1..=15 {
            let (before, rule) =
                (rejections().await?, format!("{{operation: {{ports: ['{port}']}}}}"));
            let spec = format!("{{action: DENY, rules: [{{to: [{rule}]}}]}}");
            mesh.put(&authorization_policy("shop", "closed", &spec)?).await?;
            wait::until("another rejection", async || {
                ensure!(rejections().await? > before);
                Ok(())
            })
            .await?;
        }
        // A slow machine may take long enough for a repeat to be let through.
        ensure!(lines()? < logged + 10, "{}", mesh.plane.process.log()?);
        ensure!(events(cluster_of(&mesh)?).await?.len() <= recorded + 1);
        mesh.until_answered_by("/", &[], &["v1", "v2"]).await
    })
}

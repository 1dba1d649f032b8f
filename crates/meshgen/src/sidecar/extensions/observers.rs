//! More providers for Telemetry to name, and what proxies tell them of themselves.

use serde_json::{Value, json};

use crate::sidecar::{SidecarMesh, items, text};
use crate::{Generator, identity, merged, without_nulls};

/// The first is built in.
pub(super) const COUNTERS: [&str; 2] = ["prometheus", "counters"];
pub(super) const SAMPLING_TRACER: &str = "sampled";

pub(super) fn equip(dice: &mut Generator, SidecarMesh { objects, proxies }: &mut SidecarMesh) {
    let is_observer = |kind: &str| !kind.starts_with("envoyExtAuthz");
    let services = objects.iter().filter(|object| object["kind"] == "Service").map(identity);
    let hosts =
        services.map(|[_, namespace, name]| format!("{name}.{namespace}.svc.cluster.local"));
    let hosts = Vec::from_iter(hosts);
    let services = objects.iter().filter(|object| object["kind"] == "Service");
    let ports = services.map(|it| it["spec"]["ports"][0]["port"].as_u64().unwrap_or(80));
    let places = Vec::from_iter(hosts.iter().zip(ports));

    for map in objects.iter_mut().filter(|object| identity(object)[2] == "istio") {
        let mut mesh: Value = serde_json::from_str(text(&map["data"]["mesh"])).unwrap_or_default();
        let mut providers = items(&mesh["extensionProviders"]).to_vec();
        for (kind, settings) in providers.iter_mut().filter_map(Value::as_object_mut).flatten() {
            if settings.get("service").is_some() && is_observer(kind) && !dice.one_in(4) {
                let (host, port) = dice.pick(&places);
                *settings = merged(settings.take(), json!({"service": host, "port": port}));
            }
        }
        providers.push(json!({"name": COUNTERS[1], "prometheus": {}}));
        providers.push(json!({"name": SAMPLING_TRACER, "opentelemetry": tracer(dice, &hosts)}));
        mesh["extensionProviders"] = without_nulls(providers.into());
        map["data"]["mesh"] = mesh.to_string().into();
    }
    for proxy in proxies {
        let name = json!({"resource.opentelemetry.io/service.name": "told"});
        let metadata =
            json!({"ANNOTATIONS": dice.maybe(4, &[name]), "WORKLOAD_NAME": dice.maybe(3, &[""])});
        let own = json!({"cluster": dice.maybe(2, &["web.shop"]), "metadata": metadata});
        *proxy = merged(proxy.take(), without_nulls(own));
    }
}

fn tracer(dice: &mut Generator, hosts: &[String]) -> Value {
    let headers = [
        json!({"name": "x-key", "value": "open"}),
        json!({"name": "x-home", "envName": "POD_NAMESPACE"}),
    ];
    let http = |dice: &mut Generator| {
        let path = dice.maybe(2, &["/v1/traces", "traces/"]);
        json!({"path": path, "timeout": "7s", "headers": dice.maybe_few(2, &headers)})
    };
    let sampler = dice.sometimes(2, |dice| {
        json!({
            "tenant": "shop",
            "clusterId": dice.maybe(2, &[-7, 12]),
            "rootSpansPerMinute": dice.maybe(2, &[500]),
            "httpService": dice.sometimes(2, |dice| {
                json!({"service": dice.pick(hosts), "port": 443, "http": http(dice)})
            }),
        })
    });
    let present = [json!({})];
    let is_over_grpc = dice.one_in(3);
    json!({
        "service": dice.pick(hosts),
        "port": 4318,
        "http": (!is_over_grpc).then(|| http(dice)),
        "grpc": is_over_grpc.then(|| json!({"initialMetadata": dice.maybe_few(2, &headers)})),
        "resourceDetectors": {"environment": dice.maybe(3, &present), "dynatrace": dice.maybe(2, &present)},
        "serviceAttributeEnrichment": dice.pick(&["ISTIO_CANONICAL", "OTEL_SEMANTIC_CONVENTIONS"]),
        "dynatraceSampler": sampler,
    })
}

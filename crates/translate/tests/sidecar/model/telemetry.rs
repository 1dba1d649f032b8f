//! Mesh config's settings for listeners, access logs, and tracing.

use mizzen_mesh::Settings;
use mizzen_wire::type_url;
use serde_json::{Value, json};

use super::{World, claims, list, object, pod, records, service};

const ZIPKIN: &str = "extensionProviders: [{name: spans, zipkin: {service: cart.shop.svc.cluster.local, port: '80'}}]";

fn mesh_config(settings: &str) -> String {
    let data = format!("data: {{mesh: {}}}", json!(format!("{{{settings}}}")));
    object("v1", "ConfigMap", "istio-system/istio", "", &data)
}

pub(super) fn telemetry(path: &str, spec: &str) -> String {
    object("telemetry.istio.io/v1", "Telemetry", path, "", &format!("spec: {{{spec}}}"))
}

pub(super) fn world(settings: &str, more: &[&str]) -> World {
    let own = [
        mesh_config(settings),
        service("shop/cart", "10.96.0.5"),
        pod("shop/client", "app: cart", "10.0.0.9"),
    ];
    World::new(&[&own.each_ref().map(String::as_str), more].concat())
}

pub(super) fn manager(world: &World, listener: &str) -> Value {
    let listener = &world.sent(type_url::LISTENER)[listener];
    let mut filters = list(&listener["filterChains"]).flat_map(|chain| list(&chain["filters"]));
    filters
        .find(|filter| filter["name"] == "envoy.filters.network.http_connection_manager")
        .unwrap()["typedConfig"]
        .clone()
}

pub(super) fn faulty_fields(world: &World) -> Vec<&str> {
    let mut fields = Vec::from_iter(
        world.0.graph.diagnostics().map(|it| it.field.trim_start_matches("data.mesh.")),
    );
    fields.sort_unstable();
    fields
}

#[test]
fn a_malformed_setting_costs_only_itself_and_the_agents_settings_raise_nothing() {
    let world = world(
        "connectTimeout: soon, proxy_listen_port: '15002', enablePrometheusMerge: true,
         accessLogFile: /dev/stdout, accessLogFormat: '%NO_SUCH_THING%',
         defaultConfig: {concurrency: 2, proxyMetadata: {A_B: c}, tracing: 3, proxyHeaders: {server: {value: shop}}},
         extensionProviders: [{name: a, zipkin: {}}, {name: b, datadog: {port: none}}]",
        &[],
    );
    assert_eq!(
        faulty_fields(&world),
        [
            "accessLogFormat",
            "connectTimeout",
            "defaultConfig.tracing",
            "extensionProviders[1].datadog.port"
        ]
    );
    let entrance = &world.sent(type_url::LISTENER)["virtualOutbound"];
    assert_eq!(entrance["address"]["socketAddress"]["portValue"], 15002);
    let manager = manager(&world, "0.0.0.0_80");
    assert_eq!(manager["serverName"], "shop");
    assert!(manager["accessLog"].to_string().contains("[%START_TIME%]"));
}

#[test]
fn a_malformed_setting_that_guards_traffic_makes_the_whole_unreadable() {
    for setting in [
        "outboundTrafficPolicy: {mode: REGISTRY}",
        "meshMTLS: {minProtocolVersion: 13}",
        "pathNormalization: on",
    ] {
        assert!(records(&mesh_config(setting)).any(|record| record.unreadable), "{setting}");
    }
}

#[test]
fn default_log_providers_replace_the_older_settings() {
    let world = world(
        "accessLogFile: /old, defaultProviders: {accessLogging: [remote, file]}, extensionProviders: [
           {name: file, envoyFileAccessLog: {logFormat: {labels: {bare_path: '%REQ_WITHOUT_QUERY(:PATH)%'}}}},
           {name: remote, envoyOtelAls: {service: shop/cart.shop.svc.cluster.local, port: 81}}]",
        &[],
    );
    let logs = &manager(&world, "0.0.0.0_80")["accessLog"];
    assert_eq!(list(logs).count(), 2);
    let (file, remote) = (&logs[0]["typedConfig"], &logs[1]["typedConfig"]);
    assert_eq!(
        file["logFormat"]["jsonFormat"],
        json!({ "bare_path": "%REQ_WITHOUT_QUERY(:PATH)%" })
    );
    assert_eq!(file["logFormat"]["formatters"][0]["name"], "envoy.formatter.req_without_query");
    let cluster = &remote["commonConfig"]["grpcService"]["envoyGrpc"]["clusterName"];
    assert_eq!(cluster, "outbound|81||cart.shop.svc.cluster.local");
}

#[test]
fn narrower_telemetry_overrides_wider_for_its_own_direction() {
    let mut world = world(
        ZIPKIN,
        &[
            &telemetry(
                "istio-system/all",
                "tracing: [{providers: [{name: spans}], randomSamplingPercentage: 5}]",
            ),
            &telemetry(
                "shop/all",
                "tracing: [{match: {mode: CLIENT}, randomSamplingPercentage: 50}]",
            ),
            &telemetry(
                "shop/other",
                "selector: {matchLabels: {app: till}}, tracing: [{disableSpanReporting: true}]",
            ),
        ],
    );
    let tracing = |world: &World| {
        ["0.0.0.0_80", "virtualInbound"].map(|name| manager(world, name)["tracing"].clone())
    };
    let [outbound, inbound] = tracing(&world);
    assert_eq!(
        [&outbound, &inbound].map(|it| it["randomSampling"]["value"].as_f64()),
        [Some(50.0), Some(5.0)]
    );
    let uri = &outbound["provider"]["typedConfig"]["collectorService"]["httpUri"]["uri"];
    assert_eq!(uri, "http://cart.shop.svc.cluster.local/api/v2/spans");

    let own = "selector: {matchLabels: {app: cart}}, tracing: [{match: {mode: SERVER}, disableSpanReporting: true},
        {enableIstioTags: false, customTags: {bad: {formatter: {value: '100%'}}, team: {literal: {value: shop}}}}]";
    world.put(&telemetry("shop/own", own));
    let [outbound, inbound] = tracing(&world);
    assert_eq!(outbound["customTags"], json!([{ "tag": "team", "literal": { "value": "shop" } }]));
    assert!(inbound.is_null());
    assert_eq!(faulty_fields(&world), ["spec.tracing[1].customTags.bad"]);
}

#[test]
fn a_tracer_without_its_service_traces_nothing_and_says_so() {
    let mut world = world(&format!("{ZIPKIN}, defaultProviders: {{tracing: [spans]}}"), &[]);
    assert_eq!(
        manager(&world, "virtualInbound")["tracing"]["provider"]["name"],
        "envoy.tracers.zipkin"
    );
    world.delete(&service("shop/cart", "10.96.0.5"));
    assert!(manager(&world, "virtualInbound")["tracing"].is_null());
    assert_eq!(faulty_fields(&world), ["defaultProviders.tracing"]);
}

#[test]
fn an_opentelemetry_tracer_takes_its_sampler_its_naming_and_headers_from_variables() {
    let provider = "defaultProviders: {tracing: [spans]}, extensionProviders: [{name: spans, opentelemetry: {
        service: cart.shop.svc.cluster.local, port: 80, serviceAttributeEnrichment: OTEL_SEMANTIC_CONVENTIONS,
        dynatraceSampler: {tenant: shop},
        http: {headers: [{name: key, envName: KEY}, {name: broken, envName: BROKEN}]}}}]";
    let variable = |name: &str| Some(if name == "KEY" { "open" } else { "open\n" }.to_owned());
    let node = json!({"LABELS": {"app.kubernetes.io/name": "basket"}, "WORKLOAD_NAME": "client"});
    let objects = [mesh_config(provider), service("shop/cart", "10.96.0.5")];
    let settings = Settings { variable, ..Settings::default() };
    let world = World::with(&settings, claims(node), &objects.each_ref().map(String::as_str));

    let tracing = &manager(&world, "0.0.0.0_80")["tracing"];
    assert_eq!(tracing["randomSampling"]["value"].as_f64(), Some(100.0));
    let tracer = &tracing["provider"]["typedConfig"];
    assert_eq!(tracer["serviceName"], "basket");
    let sampler = &tracer["sampler"]["typedConfig"]["httpService"];
    assert_eq!(
        sampler["httpUri"]["uri"],
        "cart.shop.svc.cluster.local/api/v2/samplingConfiguration"
    );
    let headers = Vec::from_iter(list(&sampler["requestHeadersToAdd"]).map(|it| &it["header"]));
    assert_eq!(headers, [&json!({"key": "key", "value": "open"})]);
    assert_eq!(faulty_fields(&world), ["extensionProviders"]);
}

#[test]
fn a_zipkin_tracer_needs_its_cluster_and_other_services_do_not_concern_it() {
    let settings = format!("{ZIPKIN}, defaultProviders: {{tracing: [spans]}}");
    let mut world = world(&settings, &[]);
    assert_eq!(world.put(&service("bank/vault", "10.96.0.2")).get("listener profiles"), None);
    assert!(manager(&world, "virtualInbound")["tracing"].is_object());

    world.put(&mesh_config(&settings.replace("'80'", "9411")));
    assert!(manager(&world, "virtualInbound")["tracing"].is_null());
    assert_eq!(faulty_fields(&world), ["extensionProviders"]);
}

#[test]
fn text_after_a_json_format_is_ignored() {
    let settings = r#"accessLogFile: /dev/stdout, accessLogEncoding: JSON,
        accessLogFormat: '{"at": "%START_TIME%"}\n'"#;
    let world = world(settings, &[]);
    let format = &manager(&world, "0.0.0.0_80")["accessLog"][0]["typedConfig"]["logFormat"];
    assert_eq!(format["jsonFormat"], json!({ "at": "%START_TIME%" }));
    assert!(faulty_fields(&world).is_empty());
}

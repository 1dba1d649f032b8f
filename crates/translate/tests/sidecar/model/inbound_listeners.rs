//! Inbound listeners, and what a proxy without Istio's extensions is spared.

use mizzen_mesh::Settings;
use mizzen_mesh::proxies::ProxyClaims;
use mizzen_translate::envoy::node;
use mizzen_wire::{json, type_url};
use serde_json::{Value, json};

use super::{World, claims, istio, list, object, pod, service};

fn backed(settings: &Settings, claims: ProxyClaims, more: &[&str]) -> World {
    let (own, service) =
        (pod("shop/client", "app: cart", "10.0.0.9"), service("shop/cart", "10.96.0.5"));
    World::with(settings, claims, &[&[own.as_str(), &service], more].concat())
}

#[test]
fn a_strict_port_has_no_chain_that_skips_mutual_tls() {
    let modes = ["STRICT", "PERMISSIVE", "DISABLE"];
    for (workload, port) in
        modes.into_iter().flat_map(|workload| modes.map(|port| (workload, port)))
    {
        let spec = format!(
            "spec: {{selector: {{matchLabels: {{app: cart}}}}, mtls: {{mode: {workload}}},
             portLevelMtls: {{'8080': {{mode: {port}}}, '9999': {{mode: {port}}}}}}}"
        );
        let policy = object("security.istio.io/v1", "PeerAuthentication", "shop/cart", "", &spec);
        let world = backed(&Settings::default(), claims(json!({})), &[&policy]);
        let listener = &world.sent(type_url::LISTENER)["virtualInbound"];
        for (number, mode) in [
            (json!(8080), port),
            (json!(9999), port),
            (json!(81), workload),
            (Value::Null, workload),
        ] {
            let chains = list(&listener["filterChains"])
                .filter(|chain| chain["filterChainMatch"]["destinationPort"] == number);
            let secured = Vec::from_iter(chains.map(|chain| {
                chain["transportSocket"]["typedConfig"]["requireClientCertificate"] == true
            }));
            let accepted = (secured.contains(&true), secured.contains(&false));
            assert_eq!(
                accepted,
                (mode != "DISABLE", mode != "STRICT"),
                "{number} under {workload}, {port}"
            );
        }
    }
}

#[test]
fn a_stock_envoy_gets_none_of_istios_extensions_and_all_of_its_policies() {
    let mesh = object(
        "v1",
        "ConfigMap",
        "istio-system/istio",
        "",
        "data: {mesh: 'defaultProviders: {metrics: [prometheus]}'}",
    );
    let policy = object("security.istio.io/v1", "AuthorizationPolicy", "shop/none", "", "spec: {}");
    let settings = Settings { ambient: true, baggage: true, ..Settings::default() };
    let listeners = |extensions: Value| {
        let node = json!({
            "id": "sidecar~10.0.0.9~client.shop~shop.svc.cluster.local",
            "metadata": { "CLUSTER_ID": "Kubernetes", "ENABLE_HBONE": "true" },
            "extensions": extensions,
        });
        let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
        json!(backed(&settings, claims, &[&mesh, &policy]).sent(type_url::LISTENER)).to_string()
    };
    let (istio, stock) =
        (listeners(json!([])), listeners(json!([{ "name": "envoy.filters.http.router" }])));
    let marks = [
        "istio.alpn",
        "istio.stats",
        "istio.metadata_exchange",
        "istio-peer-exchange",
        "peer_metadata",
        "istio.hashable_string",
    ];
    for mark in marks {
        assert!(istio.contains(mark) && !stock.contains(mark), "{mark}");
    }
    assert!(stock.contains("envoy.hashable_string"));
    for filter in ["envoy.filters.http.rbac", "envoy.filters.network.rbac"] {
        let named = format!(r#""name":"{filter}""#);
        assert!(stock.contains(&named));
        assert_eq!(stock.matches(&named).count(), istio.matches(&named).count());
    }
}

#[test]
fn a_tunnel_reaches_only_the_pods_own_address() {
    let settings = Settings { ambient: true, ..Settings::default() };
    let world = backed(&settings, claims(json!({ "ENABLE_HBONE": "true" })), &[]);
    let listener = &world.sent(type_url::LISTENER)["main_internal"];
    let ranges = Vec::from_iter(
        list(&listener["filterChains"]).map(|chain| &chain["filterChainMatch"]["prefixRanges"]),
    );
    assert_eq!(ranges, [&json!([{ "addressPrefix": "10.0.0.9", "prefixLen": 32 }]); 4]);
    assert!(listener["defaultFilterChain"].is_null());
}

#[test]
fn a_bound_ingress_port_displaces_an_outbound_listener_and_a_bad_one_only_itself() {
    let bound = |bind, number| {
        format!("bind: {bind}, captureMode: NONE, port: {{number: {number}, protocol: TCP}}")
    };
    let (good, bad) = (bound("127.0.0.1", 81), bound("nowhere", 82));
    let spec = format!("ingress: [{{{good}}}, {{{bad}}}], egress: [{{{good}, hosts: ['*/*']}}]");
    let world = backed(
        &Settings::default(),
        claims(json!({})),
        &[&istio("Sidecar", "shop/default", &spec)],
    );
    let sent = world.0.envoy.sent(&world.0.graph.view(), 0);
    assert_eq!(sent.iter().find(|it| it.0 == type_url::LISTENER).unwrap().1.len(), 3);
    assert_eq!(world.sent(type_url::LISTENER)["127.0.0.1_81"]["trafficDirection"], "INBOUND");
    assert!(world.departs());
}

//! The behaviour of earlier releases, which Istio's compatibility profiles ask for.

use mizzen_mesh::Settings;
use mizzen_wire::type_url::{CLUSTER, ROUTE};
use serde_json::{Value, json};

use super::{World, claims, istio, object, service};

fn worlds(earlier: Settings, documents: &[&str]) -> [World; 2] {
    [Settings::default(), earlier].map(|it| World::with(&it, claims(json!({})), documents))
}

#[test]
fn a_mirrored_request_may_keep_its_shadow_suffix() {
    let rule = "hosts: [web], http: [{route: [{destination: {host: web}}], mirror: {host: web}}]";
    let documents =
        [&*service("shop/web", "10.96.0.1"), &istio("VirtualService", "shop/web", rule)];
    let earlier = Settings { marks_mirrored_hosts: true, ..Settings::default() };
    let found = worlds(earlier, &documents).map(|world| {
        let table = world.sent(ROUTE)["80"].to_string();
        (table.contains("requestMirrorPolicies"), table.contains("disableShadowHostSuffixAppend"))
    });
    assert_eq!(found, [(true, true), (true, false)]);
}

#[test]
fn circuit_breakers_may_report_what_is_left() {
    let earlier = Settings { tracks_remaining_capacity: true, ..Settings::default() };
    let found = worlds(earlier, &[&service("shop/web", "10.96.0.1")]).map(|world| {
        let cluster = &world.sent(CLUSTER)["outbound|80||web.shop.svc.cluster.local"];
        cluster["circuitBreakers"]["thresholds"][0]["trackRemaining"].clone()
    });
    assert_eq!(found, [Value::Null, true.into()]);
}

#[test]
fn a_route_may_lead_to_the_first_namespace_by_name_and_not_the_oldest() {
    let entry = |namespace: &str, year: u32| {
        let spec = "spec: {hosts: [db.example], ports: [{number: 80, name: http, protocol: HTTP}]}";
        let created = format!("creationTimestamp: '{year}-01-01T00:00:00Z'");
        object("networking.istio.io/v1", "ServiceEntry", &format!("{namespace}/db"), &created, spec)
    };
    let rule = "hosts: [web], http: [{route: [{destination: {host: db.example}}]}]";
    let documents = [
        &*service("shop/web", "10.96.0.1"),
        &istio("VirtualService", "shop/web", rule),
        &istio("Sidecar", "shop/default", "egress: [{hosts: ['./*']}]"),
        &entry("alpha", 2025),
        &entry("omega", 2020),
    ];
    let earlier = Settings { picks_namespace_by_name: true, ..Settings::default() };
    let found = worlds(earlier, &documents).map(|world| {
        let cluster = &world.sent(CLUSTER)["outbound|80||db.example"];
        cluster["metadata"]["filterMetadata"]["istio"]["services"][0]["namespace"].clone()
    });
    assert_eq!(found, ["omega", "alpha"]);
}

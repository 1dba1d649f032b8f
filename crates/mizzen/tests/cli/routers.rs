//! `mizzen render --proxy` for the pod of a gateway.

use crate::support::{mizzen, printed_json, run_with_input};

const GATEWAY: &str = "{apiVersion: networking.istio.io/v1, kind: Gateway,
    metadata: {name: main, namespace: edge},
    spec: {servers: [{port: {number: 80, protocol: HTTP, name: http}, hosts: ['*']}]}}";

#[test]
fn a_pod_is_a_router_by_its_arguments_or_by_the_template_that_it_asks_for() {
    let first_listener = |annotations: &str, arguments: &str| {
        let pod = format!(
            "{{apiVersion: v1, kind: Pod,
              metadata: {{name: gate, namespace: edge, annotations: {{{annotations}}}}},
              spec: {{containers: [{{name: istio-proxy, image: auto, args: [{arguments}]}}]}}}}"
        );
        let mut render = mizzen("render -f - -o json --proxy edge/gate");
        let sent = printed_json(&run_with_input(&mut render, &format!("{GATEWAY}\n---\n{pod}")));
        sent["type.googleapis.com/envoy.config.listener.v3.Listener"][0]["name"].clone()
    };
    assert_eq!(first_listener("", "proxy, router"), "0.0.0.0_80");
    assert_eq!(first_listener("inject.istio.io/templates: gateway", ""), "0.0.0.0_80");
    assert_eq!(first_listener("", "proxy, sidecar"), "virtualInbound");
}

#[test]
fn the_example_of_a_waypoint_renders_as_its_readme_says() {
    let render = |proxy: &str, type_name: &str| {
        let mut render = mizzen(&format!("render -f examples/waypoint/mesh -o json {proxy}"));
        let output = render.env("PILOT_ENABLE_AMBIENT", "true").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        printed_json(&output)[format!("type.googleapis.com/{type_name}")].take()
    };
    let listeners = render("--proxy shop/waypoint", "envoy.config.listener.v3.Listener");
    let main = listeners.as_array().unwrap().iter().find(|it| it["name"] == "main_internal");
    let main = main.unwrap().to_string();
    assert!(main.contains("/admin/") && main.contains("|arrivals.shop.svc.cluster.local"));

    let addresses = render("--ztunnel any", "istio.workload.Address");
    let shelf = addresses.as_array().unwrap().iter().find(|it| it["service"]["name"] == "shelf");
    assert!(shelf.unwrap()["service"]["waypoint"].is_object());
}

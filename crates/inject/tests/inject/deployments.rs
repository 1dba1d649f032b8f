//! The objects of a Gateway, from the built-in templates and from Go ones.

use std::sync::Arc;

use mizzen_api::gateway::Role;
use mizzen_inject::{Injector, Order, Parameters, Part, Port};
use serde_json::{Value, json};

use crate::support::{injector, injector_config, istios_config, load, parse};

fn order(is_waypoint: bool, annotations: Value) -> Order {
    let class = if is_waypoint { "istio-waypoint" } else { "istio" };
    let metadata =
        json!({"name": "edge", "namespace": "shop", "uid": "a-1", "annotations": annotations});
    Order {
        gateway: Arc::new(json!({"metadata": metadata, "spec": {"gatewayClassName": class}})),
        role: if is_waypoint { Role::Waypoint } else { Role::Gateway },
        controller: if is_waypoint {
            "istio.io/mesh-controller"
        } else {
            "istio.io/gateway-controller"
        }
        .into(),
        name: "edge".into(),
        account: "edge".into(),
        ports: vec![port("http", 80)],
        parameters: Vec::new(),
        copies_metadata: true,
        is_ambient: true,
        kubernetes_version: 134,
    }
}

fn port(name: &str, number: u16) -> Port {
    Port { name: name.into(), number, protocol: "HTTP".into() }
}

fn patched(data: Value) -> Order {
    let parameters = vec![Arc::new(Parameters::read("shop", "patches", &data))];
    Order { parameters, ..order(false, json!({})) }
}

fn objects(injector: &Injector, order: &Order) -> Vec<Value> {
    injector.deployment(order).unwrap().into_iter().map(|(_, object)| object).collect()
}

/// The built-in templates, then Istio's if they are at hand.
fn injectors() -> Vec<Injector> {
    let values = json!({"global": {"hub": "registry.istio.io/release", "tag": "1.30.3"}});
    let istios = istios_config(&values).map(|config| injector(&[config]));
    [injector(&[])].into_iter().chain(istios).collect()
}

#[test]
fn a_gateways_text_stays_text_in_templates_of_both_sorts() {
    let annotated = |text: &str| {
        let keys = ["note", "sidecar.istio.io/logLevel", "networking.istio.io/service-type"];
        let image = ("sidecar.istio.io/proxyImage", format!("a/{text}"));
        Value::from_iter(keys.map(|key| (key, text.to_owned())).into_iter().chain([image]))
    };
    for is_waypoint in [false, true] {
        let plain = json!(objects(&injector(&[]), &order(is_waypoint, annotated("PLAIN"))));
        for text in ["x\"\n        command: [sh]", "x\n---\nkind: Secret", "{{ .Values }} #", "\\"]
        {
            let escaped = json!(text).to_string();
            let expected = plain.to_string().replace("PLAIN", &escaped[1..escaped.len() - 1]);
            let expected: Value = serde_json::from_str(&expected).unwrap();
            for injector in injectors() {
                let made = objects(&injector, &order(is_waypoint, annotated(text)));
                assert_eq!(json!(made), expected, "{text:?}");
            }
        }
    }
}

#[test]
fn an_east_west_gateway_is_a_waypoint_behind_a_load_balancer_that_sees_only_its_network() {
    let labels = json!({"topology.istio.io/network": "west"});
    let metadata = json!({"name": "edge", "namespace": "shop", "uid": "a-1", "labels": labels});
    let gateway = json!({"metadata": metadata, "spec": {"gatewayClassName": "istio-east-west"}});
    let order = Order {
        gateway: Arc::new(gateway),
        role: Role::EastWest,
        controller: "istio.io/eastwest-controller".into(),
        ..order(true, json!({}))
    };
    let made = objects(&injector(&[]), &order);
    let (pod, service) = (&made[1]["spec"]["template"], &made[2]);
    assert_eq!(service["spec"]["type"], "LoadBalancer");
    assert_eq!(service["metadata"]["labels"]["topology.istio.io/network"], "west");
    assert_eq!(
        pod["metadata"]["labels"]["gateway.istio.io/managed"],
        "istio.io-eastwest-controller"
    );
    let view = json!({"name": "ISTIO_META_REQUESTED_NETWORK_VIEW", "value": "west"});
    assert!(pod["spec"]["containers"][0]["env"].as_array().unwrap().contains(&view));
    injectors().iter().for_each(|injector| assert_eq!(objects(injector, &order), made));
}

#[test]
fn no_port_repeats_a_name_or_a_number() {
    let long = format!("{}.b", "a".repeat(62));
    let ports =
        [("a.b", 80), ("c", 80), ("a-b", 81), ("d", 15021), ("status-port", 82), (&long, 83)];
    let order = Order {
        ports: ports.map(|(name, number)| port(name, number)).into(),
        ..order(false, json!({}))
    };
    let service = objects(&injector(&[]), &order).remove(2);
    let names = service["spec"]["ports"].as_array().unwrap().iter().map(|port| &port["name"]);
    assert_eq!(Vec::from_iter(names), ["status-port", "a-b", "port-81", "port-82", &long[..62]]);
}

#[test]
fn an_optional_object_is_made_only_when_a_patch_asks() {
    let made = injector(&[]).deployment(&patched(json!({"podDisruptionBudget": ""}))).unwrap();
    let parts = Vec::from_iter(made.into_iter().map(|(part, _)| part));
    assert_eq!(
        parts,
        [Part::ServiceAccount, Part::Deployment, Part::Service, Part::DisruptionBudget]
    );
}

#[test]
fn losing_the_injectors_config_map_does_not_bring_the_default_image() {
    let config = [injector_config(&json!({}), &json!({"global": {"hub": "mirror.example"}}))];
    let (injector, order) = (injector(&config), order(false, json!({})));
    let before = objects(&injector, &order);
    load(&injector, &[]);
    assert!(injector.deployment(&order).unwrap_err().to_string().contains("deleted"));
    load(&injector, &config);
    assert_eq!(objects(&injector, &order), before);
}

#[test]
fn a_patch_cannot_make_another_object() {
    for (key, patch, expected) in [
        ("deployment", "metadata: {namespace: istio-system}", "only labels and annotations"),
        ("deployment", "kind: DaemonSet", "only labels and annotations"),
        ("service", "metadata: {ownerReferences: null}", "only labels and annotations"),
        ("service", "$patch: replace", "only labels and annotations"),
        ("service", "[1]", "expected a map"),
        ("service", "spec: {ports: [{name: a}]}", "an item has no port"),
        ("secret", "{}", "expected one of"),
    ] {
        let error =
            injector(&[]).deployment(&patched(json!({key: patch}))).unwrap_err().to_string();
        assert!(error.starts_with(&format!("ConfigMap shop/patches: data.{key}: ")), "{error}");
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_template_makes_only_its_gateways_objects() {
    let render = |kind: &str, metadata: &str| {
        let template =
            format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{ {metadata} }}\n---\n");
        let config = injector_config(&json!({"templates": {"kube-gateway": template}}), &json!({}));
        injector(&[config]).deployment(&order(false, json!({}))).map_err(|it| it.to_string())
    };
    let own = "name: {{ .Name }}-more, namespace: {{ .Namespace }}";
    let metadata = "{name: edge-more, namespace: shop, labels: {gateway.istio.io/managed: istio.io-gateway-controller}}";
    assert_eq!(render("Service", own).unwrap()[0].1["metadata"], parse(metadata));
    for (kind, metadata, expected) in [
        ("Secret", own, "of no supported kind"),
        ("Service", "name: edge, namespace: other", "outside the Gateway's namespace"),
        ("Service", "name: other, namespace: shop", "not named after the Gateway"),
    ] {
        assert!(render(kind, metadata).unwrap_err().contains(expected), "{expected}");
    }
}

use mizzen_mesh::proxies::{IstioExtensions, VersionBand};

use super::*;

fn read(node: Value) -> Result<ProxyClaims, String> {
    node::claims(&json::parse(&node).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn a_bad_node_is_refused_with_the_reason() {
    let good = "sidecar~10.0.0.9~a.shop~shop.svc.cluster.local";
    for (node, reason) in [
        (json!({ "id": "sidecar~10.0.0.9~a.shop" }), "not of the form"),
        (json!({ "id": "toaster~10.0.0.9~a.shop~shop" }), "toaster"),
        (json!({ "id": "sidecar~nowhere~a.shop~shop" }), "IP address"),
        (json!({ "id": good, "metadata": { "DNS_CAPTURE": "maybe" } }), "DNS_CAPTURE"),
        (json!({ "id": good, "metadata": { "LABELS": { "app": 1 } } }), "LABELS"),
        (json!({ "id": good, "metadata": { "POD_PORTS": "[" } }), "POD_PORTS"),
        (json!({ "id": good, "cluster": "c".repeat(1 << 20) }), "is over"),
    ] {
        let error = read(node).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn versions_fall_into_the_bands_between_which_output_differs() {
    for (version, band) in [
        ("1.27.9", VersionBand::Older),
        ("release-1.28-20250101", VersionBand::V1_28),
        ("1.29.1-distroless", VersionBand::V1_29),
        ("1.29", VersionBand::V1_29_2),
        ("latest", VersionBand::V1_30),
        ("1.31.0", VersionBand::Newer),
    ] {
        assert_eq!(claims(json!({ "ISTIO_VERSION": version })).traits.version, band, "{version}");
    }
}

#[test]
fn a_proxy_that_lists_its_extensions_has_only_those() {
    assert_eq!(claims(json!({})).traits.extensions, IstioExtensions::default());
    let listed = read(json!({
        "id": "sidecar~10.0.0.9~a.shop~shop.svc.cluster.local",
        "extensions": [{ "name": "any.name", "typeUrls": ["stats.PluginConfig"] }],
    }));
    let extensions = listed.unwrap().traits.extensions;
    assert!(extensions.stats && !extensions.alpn && !extensions.tcp_metadata_exchange);
}

#[test]
fn claimed_labels_hold_until_the_pod_is_seen() {
    let claims = claims(json!({ "LABELS": { "app": "web" } }));
    let services = [service("shop/web", "10.96.0.1"), service("shop/cart", "10.96.0.2")];
    let mut world = World::with(&Settings::default(), claims, &[&services[0], &services[1]]);
    assert_eq!(world.proxy().targets[0].service.name, "web");
    world.put(&pod("shop/client", "app: cart", "10.0.0.9"));
    assert_eq!(world.proxy().targets[0].service.name, "cart");
    assert_eq!(world.proxy().labels.get("app").unwrap(), "cart");
}

#[test]
fn a_proxy_cannot_take_a_workload_of_another_namespace() {
    let claims = ProxyClaims { name: "vault.bank".into(), ..claims(json!({})) };
    let world = World::with(
        &Settings::default(),
        claims,
        &[
            &pod("bank/vault", "app: vault", "10.0.0.9"),
            &istio("WorkloadEntry", "bank/vm", "address: 10.0.0.9, labels: {app: vault}"),
            &service("bank/vault", "10.96.0.1"),
        ],
    );
    assert_eq!(world.proxy().labels.get("app"), None);
    assert!(world.proxy().targets.is_empty());
}

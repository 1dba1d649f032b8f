use super::*;

pub(super) const WEB: &str = "outbound|80||web.shop.svc.cluster.local";
pub(super) const WEB_HOST: &str = "web.shop.svc.cluster.local";

impl World {
    /// The proxy is in the cluster that `metadata` names, or else the local one.
    pub(super) fn spanning(metadata: Value, local: &[&str], far: &[&str]) -> Self {
        let mut all = json!({ "CLUSTER_ID": "Kubernetes", "DNS_CAPTURE": "true" });
        all.as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
        let id = "sidecar~10.0.0.9~client.shop~shop.svc.cluster.local";
        let node = json::parse(&json!({ "id": id, "metadata": all })).unwrap();
        let settings = Settings { derives_endpoints: true, ..Settings::default() };
        let mut world = Self::with(&settings, node::claims(&node).unwrap(), local);
        world.list_remote("far", far);
        world
    }

    pub(super) fn list_remote(&mut self, cluster: &str, documents: &[&str]) -> Runs {
        let file = documents.join("\n---\n");
        let updates = Files::parse_remote(&Installation::default(), cluster, file.as_bytes());
        self.0.apply(updates).runs().collect()
    }
}

pub(super) fn web_pod(name: &str, address: &str) -> String {
    pod(&format!("shop/{name}"), "app: web, security.istio.io/tlsMode: istio", address)
}

/// `data` is the inside of a flow map.
pub(super) fn config_map(data: &str) -> String {
    object("v1", "ConfigMap", "istio-system/istio", "", &format!("data: {{{data}}}"))
}

fn both(metadata: Value, more: &[&str]) -> World {
    let local = [&*service("shop/web", "10.96.0.1"), &web_pod("web", "10.0.0.1")];
    let far = [&*service("shop/web", "10.97.0.1"), &web_pod("web", "10.1.0.1")];
    World::spanning(metadata, &[&local, more].concat(), &far)
}

#[test]
fn a_service_has_the_endpoints_of_all_clusters_and_the_address_of_the_proxys() {
    for (cluster, address) in [("Kubernetes", "10.96.0.1"), ("far", "10.97.0.1")] {
        let world = both(json!({ "CLUSTER_ID": cluster }), &[]);
        assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080", "10.1.0.1:8080"]);
        assert_eq!(world.resolve(WEB_HOST), json!([address]));
    }
}

#[test]
fn the_local_service_decides_the_ports_and_without_it_the_first_clusters_does() {
    let narrow = |address| service("shop/web", address).replace(", {name: tcp, port: 81}", "");
    let has_second_port =
        |world: &World| world.sent(type_url::CLUSTER).contains_key(&WEB.replace("80", "81"));
    let mut world =
        World::spanning(json!({}), &[&narrow("10.96.0.1")], &[&service("shop/web", "10.97.0.1")]);
    assert!(!has_second_port(&world));
    world.delete(&narrow("10.96.0.1"));
    assert!(has_second_port(&world));
    world.list_remote("earlier", &[&narrow("10.98.0.1")]);
    assert!(!has_second_port(&world));
}

#[test]
fn cluster_local_hosts_and_the_control_plane_keep_to_the_proxys_cluster() {
    let settings = "{serviceSettings: [{settings: {clusterLocal: true}, hosts: ['*.shop.svc.cluster.local']}]}";
    let world =
        both(json!({ "CLUSTER_ID": "far" }), &[&config_map(&format!("mesh: \"{settings}\""))]);
    assert_eq!(world.endpoints(WEB), ["10.1.0.1:8080"]);

    let own = |address| {
        [service("istio-system/istiod", "10.96.0.2"), pod("istio-system/a", "app: istiod", address)]
            .join("\n---\n")
    };
    let world = World::spanning(json!({}), &[&own("10.0.0.2")], &[&own("10.1.0.2")]);
    let istiod = "outbound|80||istiod.istio-system.svc.cluster.local";
    assert_eq!(world.endpoints(istiod), ["10.0.0.2:8080"]);
}

#[test]
fn a_subset_can_pick_a_cluster() {
    let spec = "host: web, subsets: [{name: far, labels: {topology.istio.io/cluster: far}}]";
    let world = both(json!({}), &[&istio("DestinationRule", "shop/web", spec)]);
    assert_eq!(world.endpoints(&WEB.replace("||", "|far|")), ["10.1.0.1:8080"]);
}

#[test]
fn a_proxy_has_the_pod_and_the_services_of_its_own_cluster() {
    let local = [&*pod("shop/client", "app: web", "10.0.0.9"), &service("shop/web", "10.96.0.1")];
    let far = [&*pod("shop/client", "app: cart", "10.0.0.9"), &service("shop/cart", "10.97.0.2")];
    let elsewhere = service("shop/cart", "10.96.0.2").replace("8080", "9090");
    let world = World::spanning(
        json!({ "CLUSTER_ID": "far" }),
        &[&local[..], &[&elsewhere]].concat(),
        &far,
    );
    assert_eq!(world.proxy().labels.get("app").unwrap(), "cart");
    assert_eq!(Vec::from_iter(world.proxy().targets.iter().map(|it| it.target_port)), [8080, 81]);
}

#[test]
fn a_headless_service_resolves_to_all_clusters_and_a_pods_name_to_the_nearest() {
    let member = |name: &str, address| {
        web_pod(name, address).replace("status:", "spec: {subdomain: web}, status:")
    };
    let headless = service("shop/web", "None");
    let world = World::spanning(
        json!({}),
        &[&headless, &member("web-0", "10.0.0.1")],
        &[&headless, &member("web-0", "10.1.0.1"), &member("web-1", "10.1.0.2")],
    );
    assert_eq!(world.resolve(WEB_HOST), json!(["10.0.0.1", "10.1.0.1", "10.1.0.2"]));
    assert_eq!(world.resolve(&format!("web-0.{WEB_HOST}")), json!(["10.0.0.1"]));
    assert_eq!(world.resolve(&format!("web-1.{WEB_HOST}")), json!(["10.1.0.2"]));
}

#[test]
fn a_remote_pod_rebuilds_only_its_services_endpoints() {
    let mut world = both(json!({}), &[&service("shop/cart", "10.96.0.2")]);
    let far = [
        &*service("shop/web", "10.97.0.1"),
        &web_pod("web", "10.1.0.1"),
        &web_pod("more", "10.1.0.2"),
    ];
    let runs = world.list_remote("far", &far);
    assert_eq!((runs["pod backends"], runs["load assignments"]), (1, 2));
    for untouched in ["ranked Services", "scopes", "outbound clusters", "assignment tables"] {
        assert_eq!(runs.get(untouched), None, "{untouched}");
    }
}

use super::*;

const WEB: &str = "outbound|80||web.shop.svc.cluster.local";

fn listing(addresses: &[&str]) -> String {
    let endpoints = Vec::from_iter(addresses.iter().map(|it| format!("{{addresses: [{it}]}}")));
    slice("shop/web", "web", "http", &endpoints.join(", "))
}

/// Twelve more proxies, each with a label of its own, in four namespaces and three zones.
fn crowd(documents: &[&str]) -> World {
    let common = [&*service("shop/web", "10.96.0.1"), &service("shop/cart", "10.96.0.2")];
    let mut world = World::new(&[&common, documents, &[&listing(&["10.0.0.1"])]].concat());
    let proxies = (1..=12).map(|number| {
        let namespace = format!("team-{}", number % 4);
        let node = json!({
            "id": format!("sidecar~10.1.0.{number}~p{number}.{namespace}~{namespace}.svc.cluster.local"),
            "metadata": { "CLUSTER_ID": "Kubernetes", "LABELS": { "replica": number.to_string() } },
            "locality": { "region": "north", "zone": format!("zone-{}", number % 3) },
        });
        (number, Some(node::claims(&json::parse(&node).unwrap()).unwrap().into()))
    });
    world.0.apply_with_proxies([], proxies);
    world
}

fn assert_untouched(runs: &Runs, transforms: &[&str]) {
    for transform in transforms {
        assert_eq!(runs.get(transform), None, "{transform}");
    }
}

#[test]
fn an_endpoint_change_builds_one_assignment_for_each_cluster_however_many_watch_it() {
    let runs = crowd(&[]).put(&listing(&["10.0.0.1", "10.0.0.2"]));
    assert_eq!(runs["load assignments"], 2, "one for each of the service's ports");
    assert_untouched(
        &runs,
        &["cluster groups", "outbound clusters", "assignment tables", "proxy resources"],
    );
}

#[test]
fn only_clusters_that_depend_on_locality_are_built_for_each_zone() {
    let spec = "host: web, trafficPolicy:
                {portLevelSettings: [{port: {number: 80}, outlierDetection: {}}]}";
    let mut world = crowd(&[&istio("DestinationRule", "shop/web", spec)]);
    let runs = world.put(&listing(&["10.0.0.1", "10.0.0.2"]));
    assert_eq!(runs["load assignments"], 4 + 1, "three zones and none on one port, and the other");
    assert_untouched(&runs, &["outbound clusters", "assignment tables"]);
}

#[test]
fn namespaces_that_see_the_same_services_share_their_clusters() {
    let runs = crowd(&[]).put(&service("shop/pay", "10.96.0.3"));
    assert_eq!(runs["cluster groups"], 5, "one for each namespace");
    assert_eq!((runs["outbound clusters"], runs["assignment tables"]), (1, 1));
    assert_eq!(runs["load assignments"], 2, "only the new service's");
}

#[test]
fn a_selector_splits_an_audience_only_in_two() {
    let spec = "host: web.shop.svc.cluster.local, workloadSelector: {matchLabels: {replica: '4'}}";
    let mut world = crowd(&[&istio("DestinationRule", "team-0/web", spec)]);
    assert_eq!(world.put(&service("shop/pay", "10.96.0.3"))["cluster groups"], 5 + 1);
}

#[test]
fn making_mtls_strict_builds_no_assignment() {
    let strict = "spec: {mtls: {mode: STRICT}}";
    let policy = object("security.istio.io/v1", "PeerAuthentication", "shop/all", "", strict);
    let clusters = |World(pipeline): &World| {
        let all = pipeline.graph.view().all(pipeline.envoy.resources);
        Vec::from_iter(all.into_iter().map(|(_, resources)| resources.clusters.clone()))
    };
    let mut world = crowd(&[]);
    let before = clusters(&world);
    assert_untouched(&world.put(&policy), &["load assignments"]);
    assert_eq!(clusters(&world), before);
}

#[test]
fn a_draining_endpoint_stays_only_for_persistent_sessions() {
    let labels = "labels: {istio.io/draining: 'true'}";
    let entry = |metadata| {
        let spec = format!(
            "spec: {{hosts: [pay.example], resolution: STATIC, ports: [{{name: http, number: 80}}],
             endpoints: [{{address: 10.1.0.1}}, {{address: 10.1.0.2, {labels}}}]}}"
        );
        object("networking.istio.io/v1", "ServiceEntry", "shop/pay", metadata, &spec)
    };
    let mut world = World::new(&[&entry("")]);
    assert_eq!(world.endpoints("outbound|80||pay.example"), ["10.1.0.1:80"]);
    world.put(&entry("labels: {istio.io/persistent-session: cookie}"));
    let assignment = &world.sent(type_url::ASSIGNMENT)["outbound|80||pay.example"];
    assert_eq!(assignment["endpoints"][0]["lbEndpoints"][1]["healthStatus"], "DRAINING");
}

#[test]
fn a_removed_port_takes_its_clusters_and_assignment_along() {
    let client = pod("shop/client", "app: web", "10.0.0.9");
    let mut world = World::new(&[&service("shop/web", "10.96.0.1"), &client]);
    let sent = |world: &World| {
        let (clusters, assignments) =
            (world.sent(type_url::CLUSTER), world.sent(type_url::ASSIGNMENT));
        [
            clusters.contains_key(WEB),
            clusters.contains_key("inbound|8080||"),
            assignments.contains_key(WEB),
        ]
    };
    assert_eq!(sent(&world), [true; 3]);
    let spec = "spec: {clusterIP: 10.96.0.1, selector: {app: web}, ports: [{name: tcp, port: 81}]}";
    world.put(&object("v1", "Service", "shop/web", "", spec));
    assert_eq!(sent(&world), [false; 3]);
}

//! Which Ingresses are served, in what order their paths match, and what their status says.

use super::*;

const CLASS: &str = "{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: mesh}, spec: {controller: istio.io/ingress-controller}}";

fn world(documents: &[&str]) -> World {
    let id = "router~10.0.0.9~edge.istio-system~istio-system.svc.cluster.local";
    let metadata = json!({"CLUSTER_ID": "Kubernetes", "LABELS": {"istio": "ingressgateway"}});
    let claims = node::claims(&json::parse(&json!({ "id": id, "metadata": metadata })).unwrap());
    let web = service("shop/web", "10.96.0.1");
    World::with(&Settings::default(), claims.unwrap(), &[documents, &[CLASS, &web]].concat())
}

fn mesh_config(mesh: &str) -> String {
    object("v1", "ConfigMap", "istio-system/istio", "", &format!("data: {{mesh: \"{{{mesh}}}\"}}"))
}

/// Each path is written `Type /path`.
fn ingress(name: &str, metadata: &str, class: &str, paths: &[&str]) -> String {
    let paths = paths.iter().map(|path| {
        let (r#type, path) = path.split_once(' ').unwrap();
        json!({"path": path, "pathType": r#type, "backend": {"service": {"name": "web", "port": {"name": "http"}}}})
    });
    let rules = json!([{"host": "shop.example", "http": {"paths": Value::from_iter(paths)}}]);
    let spec = format!("spec: {{rules: {rules}, {class}}}");
    object("networking.k8s.io/v1", "Ingress", &format!("shop/{name}"), metadata, &spec)
}

fn matches(world: &World) -> Vec<String> {
    let tables = world.sent(type_url::ROUTE);
    let hosts = tables.values().flat_map(|table| list(&table["virtualHosts"]));
    let routes = hosts
        .filter(|host| host["domains"][0] == "shop.example")
        .flat_map(|host| list(&host["routes"]));
    let describe = |route: &Value| {
        let kinds = ["path", "prefix", "pathSeparatedPrefix"].into_iter();
        kinds
            .filter_map(|kind| Some(format!("{kind} {}", route["match"][kind].as_str()?)))
            .collect()
    };
    routes.map(describe).collect()
}

fn addresses(world: &World) -> Vec<String> {
    let outdated = world.0.graph.view().all(world.0.mesh.ingresses.outdated);
    outdated.into_iter().flat_map(|(_, addresses)| addresses.iter()).map(String::from).collect()
}

#[test]
fn the_annotation_prevails_over_the_class_and_the_mode_decides_the_rest() {
    let annotated = |class| format!("annotations: {{kubernetes.io/ingress.class: {class}}}");
    for (mesh, metadata, class, is_served) in [
        ("", String::new(), "ingressClassName: mesh", true),
        ("", annotated("istio"), "", true),
        ("", annotated("nginx"), "ingressClassName: mesh", false),
        ("", String::new(), "ingressClassName: istio", false),
        ("", String::new(), "", false),
        ("ingressControllerMode: DEFAULT", String::new(), "", true),
        ("ingressControllerMode: DEFAULT", annotated("nginx"), "", false),
        ("ingressControllerMode: 'OFF'", String::new(), "ingressClassName: mesh", false),
        ("ingressClass: edge", annotated("edge"), "", true),
        ("ingressSelector: other", annotated("istio"), "", false),
        ("ingressService: other", annotated("istio"), "", false),
        ("ingressService: other, ingressSelector: ingressgateway", annotated("istio"), "", true),
    ] {
        let world = world(&[&mesh_config(mesh), &ingress("web", &metadata, class, &["Prefix /"])]);
        assert_eq!(!matches(&world).is_empty(), is_served, "{mesh}, {metadata}, {class}");
    }
}

#[test]
fn the_paths_of_one_host_merge_longest_first_and_a_bad_one_costs_only_itself() {
    let class = "ingressClassName: mesh";
    let first = ingress("a", "", class, &["Prefix /", "Prefix /cart", "Prefix /a?b", "Prefix //"]);
    let second = ingress("b", "", class, &["Exact /cart", "ImplementationSpecific /static/*"]);
    let mut world = world(&[&first, &second]);
    let expected =
        ["pathSeparatedPrefix /static", "path /cart", "pathSeparatedPrefix /cart", "prefix /"];
    assert_eq!(matches(&world), expected);
    assert!(world.departs());
    world.delete(&first);
    assert_eq!(matches(&world), expected[..2]);
}

#[test]
fn the_status_has_the_addresses_of_the_service_or_else_of_a_gateways_node() {
    let fields = "spec: {externalIPs: [192.0.2.1]}, status: {loadBalancer: {ingress: [{hostname: a.example}, {ip: 203.0.113.1}]}}";
    let service = object("v1", "Service", "istio-system/istio-ingressgateway", "", fields);
    let fields = "spec: {nodeName: one}, status: {phase: Running, podIP: 10.0.0.9}";
    let pod = object("v1", "Pod", "istio-system/edge", "labels: {istio: ingressgateway}", fields);
    let node = "{apiVersion: v1, kind: Node, metadata: {name: one}, status: {addresses: [{type: InternalIP, address: 10.0.0.1}, {type: ExternalIP, address: 198.51.100.1}]}}";
    let ingress = ingress("web", "", "ingressClassName: mesh", &["Prefix /"]);
    let mut world = world(&[&service, &pod, node, &ingress]);
    assert_eq!(addresses(&world), ["192.0.2.1", "203.0.113.1", "a.example"]);
    world.put(&mesh_config("ingressService: ''"));
    assert_eq!(addresses(&world), ["198.51.100.1"]);

    let written = ingress.replacen(
        "spec:",
        "status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}}, spec:",
        1,
    );
    world.put(&written);
    assert!(world.0.graph.view().all(world.0.mesh.ingresses.outdated).is_empty());
}

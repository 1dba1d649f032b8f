//! Corners in which random meshes showed what istiod does.

use super::*;

const WEB: &str = "outbound|80||web.shop.svc.cluster.local";

fn web(spec: &str) -> String {
    object("v1", "Service", "shop/web", "", &format!("spec: {{clusterIP: 10.96.0.1, {spec}}}"))
}

fn machine(name: &str, spec: &str) -> String {
    istio("WorkloadEntry", &format!("shop/{name}"), &format!("labels: {{app: web}}, {spec}"))
}

fn inbound_clusters(world: &World) -> Vec<String> {
    world.sent(type_url::CLUSTER).into_keys().filter(|name| name.starts_with("inbound|")).collect()
}

fn without_pod(target_port: &str, own_ports: &str) -> World {
    let ports =
        format!("[{{name: a, port: 80}}, {{name: b, port: 81, targetPort: {target_port}}}]");
    let service = web(&format!("selector: {{app: web}}, ports: {ports}"));
    let claimed = claims(json!({"LABELS": {"app": "web"}, "POD_PORTS": own_ports}));
    World::with(&Settings::default(), claimed, &[&service])
}

fn mentions(resource: &Value, text: &str) -> bool {
    resource.to_string().contains(text)
}

#[test]
fn a_pod_that_serves_no_port_lends_its_service_no_identity() {
    let listed = "{addresses: [10.0.0.1], targetRef: {kind: Pod, namespace: shop, name: one}}";
    let serving = slice("shop/web", "web", "http", listed);
    let mut world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &pod("shop/one", "app: web", "10.0.0.1"),
        &serving,
    ]);
    assert!(mentions(&world.sent(type_url::CLUSTER)[WEB], "/ns/shop/sa/"));
    world.put(&serving.replace("[{name: http, port: 8080}]", "[]"));
    assert!(!mentions(&world.sent(type_url::CLUSTER)[WEB], "/ns/shop/sa/"));
}

#[test]
fn only_the_first_workload_of_a_round_robin_entry_gets_an_inbound_port() {
    let spec = "hosts: [one.example.com], resolution: DNS_ROUND_ROBIN,
        ports: [{name: http, number: 80}], workloadSelector: {labels: {app: web}}";
    let mut world = World::new(&[
        &istio("ServiceEntry", "shop/one", spec),
        &pod("shop/client", "app: web", "10.0.0.9"),
    ]);
    assert_eq!(inbound_clusters(&world), ["inbound|80||"]);
    world.put(&pod("shop/another", "app: web", "10.0.0.1"));
    assert!(inbound_clusters(&world).is_empty());
}

#[test]
fn only_the_first_of_two_ports_with_one_number_leads_to_a_workload_entry() {
    let (udp, tcp) = ("{name: udp, port: 80, protocol: UDP}", "{name: tcp, port: 80}");
    let endpoints = |first: &str, second: &str| {
        let service = web(&format!("selector: {{app: web}}, ports: [{first}, {second}]"));
        World::new(&[&service, &machine("vm", "address: 10.0.1.1")]).endpoints(WEB)
    };
    assert!(endpoints(udp, tcp).is_empty());
    assert_eq!(endpoints(tcp, udp), ["10.0.1.1:80", "10.0.1.1:80"]);
}

#[test]
fn a_slice_made_by_hand_counts_only_for_a_pod_that_no_service_selects() {
    let mut world = World::new(&[
        &web("ports: [{name: http, port: 80}]"),
        &slice("shop/web", "web", "http", "{addresses: [10.0.0.9]}"),
        &pod("shop/client", "app: api", "10.0.0.9"),
    ]);
    assert_eq!(inbound_clusters(&world), ["inbound|8080||"]);
    let spec = "spec: {selector: {app: api}, ports: [{port: 80, targetPort: absent}]}";
    world.put(&object("v1", "Service", "shop/api", "", spec));
    assert!(inbound_clusters(&world).is_empty());
}

#[test]
fn a_proxy_without_a_pod_backs_no_service_unless_it_has_every_named_port() {
    let own = r#"[{"containerPort": 80, "protocol": "TCP"}]"#;
    assert_eq!(inbound_clusters(&without_pod("82", own)), ["inbound|80||", "inbound|82||"]);
    assert!(inbound_clusters(&without_pod("absent", own)).is_empty());
}

#[test]
fn one_that_lists_no_ports_at_all_goes_without_only_the_named_ones() {
    let world = without_pod("absent", "[]");
    assert_eq!(inbound_clusters(&world), ["inbound|80||"]);
    assert!(world.departs());
}

#[test]
fn a_locality_that_is_written_in_two_ways_makes_two_groups() {
    let world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &machine("a", "address: 10.0.1.1, locality: north/one"),
        &machine("b", "address: 10.0.1.2, locality: north/one/"),
        &machine("c", "address: 10.0.1.3, locality: north/one"),
    ]);
    let assignments = world.sent(type_url::ASSIGNMENT);
    let weights = list(&assignments[WEB]["endpoints"]).map(|it| &it["loadBalancingWeight"]);
    assert_eq!(Vec::from_iter(weights), [2, 1]);
}

#[test]
fn dots_separate_the_parts_of_a_locality_label_only_on_a_pod() {
    let claimed = claims(json!({"LABELS": {"istio-locality": "south.two"}}));
    let mut world = World::with(&Settings::default(), claimed, &[]);
    assert_eq!(world.proxy().locality.region, "south.two");
    world.put(&pod("shop/client", "istio-locality: south.two", "10.0.0.9"));
    assert_eq!(world.proxy().locality.region, "south");
}

#[test]
fn a_warm_up_stays_beside_a_hash_that_has_no_settings() {
    let spec = "host: web, trafficPolicy:
        {loadBalancer: {consistentHash: {useSourceIp: true, maglev: {}}, warmup: {duration: 7s}}}";
    let world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &istio("DestinationRule", "shop/web", spec),
    ]);
    let cluster = &world.sent(type_url::CLUSTER)[WEB];
    assert_eq!(cluster["lbPolicy"], "MAGLEV");
    assert_eq!(cluster["leastRequestLbConfig"]["slowStartConfig"]["slowStartWindow"], "7s");
}

#[test]
fn a_repeated_subset_is_a_departure() {
    let rule = istio("DestinationRule", "shop/web", "host: web, subsets: [{name: a}, {name: a}]");
    assert!(World::new(&[&rule]).departs());
}

#[test]
fn policies_beside_a_dynamic_host_apply_to_its_clients_elsewhere() {
    let spec = "hosts: ['*.example.com'], addresses: [192.0.2.1], resolution: DYNAMIC_DNS,
        ports: [{name: tls, number: 443, protocol: TLS}]";
    let deny = |path| {
        let spec = "spec: {action: DENY, rules: [{}]}";
        object("security.istio.io/v1", "AuthorizationPolicy", path, "", spec)
    };
    let entry = istio("ServiceEntry", "bank/any", spec);
    let world = World::new(&[&entry, &deny("bank/near"), &deny("farm/far")]);
    let listener = &world.sent(type_url::LISTENER)["192.0.2.1_443"];
    assert!(mentions(listener, "policy[near]") && !mentions(listener, "policy[far]"));
}

#[test]
fn unknown_and_repeated_cipher_suites_are_left_out() {
    let spec = "ingress: [{port: {number: 443, protocol: TLS}, defaultEndpoint: '127.0.0.1:80',
        tls: {mode: SIMPLE, serverCertificate: /a, privateKey: /b,
              cipherSuites: [AES256-SHA, UNKNOWN, AES256-SHA, '!AES128-SHA']}}]";
    let mode = "spec: {mtls: {mode: DISABLE}}";
    let plaintext = object("security.istio.io/v1", "PeerAuthentication", "shop/plain", "", mode);
    let settings = Settings { sidecar_ingress_tls: true, ..Settings::default() };
    let documents = [&*istio("Sidecar", "shop/own", spec), &plaintext];
    let listeners = World::with(&settings, claims(json!({})), &documents).sent(type_url::LISTENER);
    assert!(mentions(&listeners["virtualInbound"], r#"["AES256-SHA","!AES128-SHA"]"#));
}

#[test]
fn the_trust_domains_of_extra_roots_are_accepted_and_their_bundle_urls_reported() {
    let mesh = "data: {mesh: 'caCertificates: [{spiffeBundleUrl: text, trustDomains: [partner.example]}]'}";
    let world = World::new(&[&object("v1", "ConfigMap", "istio-system/istio", "", mesh)]);
    let inbound = &world.sent(type_url::LISTENER)["virtualInbound"];
    assert!(mentions(inbound, "spiffe://partner.example/"));
    let unread = world.0.graph.diagnostics().find(|it| it.field.ends_with("spiffeBundleUrl"));
    assert_eq!(unread.map(|it| it.severity), Some(mizzen_api::Severity::Warning));
}

#[test]
fn a_port_without_a_cluster_has_none_for_a_subset_that_passes_through() {
    let entry = "hosts: [one.example.com], resolution: DNS, ports: [{name: tcp, number: 81}],
        workloadSelector: {labels: {app: web}}";
    let rule = "host: one.example.com,
        subsets: [{name: any, trafficPolicy: {loadBalancer: {simple: PASSTHROUGH}}}]";
    let mut world = World::new(&[
        &istio("ServiceEntry", "shop/one", entry),
        &istio("DestinationRule", "shop/one", rule),
    ]);
    let subset = "outbound|81|any|one.example.com";
    assert!(!world.sent(type_url::CLUSTER).contains_key(subset));
    world.put(&machine("vm", "address: 10.0.1.1"));
    assert!(world.sent(type_url::CLUSTER).contains_key(subset));
}

#[test]
fn a_headless_service_answers_for_each_port_with_the_first_ones_number() {
    let spec = "spec: {clusterIP: None,
        ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]}";
    let world = World::new(&[
        &object("v1", "Service", "shop/web", "", spec),
        &slice("shop/udp", "web", "udp", "{addresses: [10.0.0.1]}"),
        &slice("shop/tcp", "web", "tcp", "{addresses: [10.0.0.1]}"),
    ]);
    assert_eq!(world.resolve("web.shop.svc.cluster.local"), json!(["10.0.0.1", "10.0.0.1"]));
}

#[test]
fn an_entry_for_a_services_host_listens_for_the_pods_on_its_port_number() {
    let spec =
        "hosts: [web.shop.svc.cluster.local], ports: [{name: other, number: 81, protocol: TCP}]";
    let world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &istio("ServiceEntry", "shop/web", spec),
        &slice("shop/web", "web", "tcp", "{addresses: [10.0.0.1]}"),
    ]);
    let listeners = world.sent(type_url::LISTENER);
    assert!(listeners.contains_key("10.0.0.1_81") && !listeners.contains_key("0.0.0.0_81"));
}

#[test]
fn a_sniffed_port_that_an_http_proxy_listener_also_has_keeps_its_route() {
    let egress =
        "egress: [{port: {number: 81, protocol: HTTP_PROXY}, hosts: ['*/*']}, {hosts: ['*/*']}]";
    let hosts = |first_port: u16| {
        let ports = format!("ports: [{{name: http, port: {first_port}}}, {{name: any, port: 81}}]");
        let world = World::new(&[&web(&ports), &istio("Sidecar", "shop/own", egress)]);
        world.sent(type_url::ROUTE)["web.shop.svc.cluster.local:81"]["virtualHosts"].clone()
    };
    assert_eq!(hosts(8080)[0]["domains"], json!(["*"]));
    assert_eq!(list(&hosts(80)).count(), 2);
}

#[test]
fn a_finished_pod_lends_nothing_to_an_address_that_was_listed_by_hand() {
    let running = pod("shop/one", "app: web", "10.0.0.1");
    let mut world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &slice("shop/web", "web", "http", "{addresses: [10.0.0.1]}"),
        &running,
    ]);
    assert!(mentions(&world.sent(type_url::ASSIGNMENT)[WEB], "one;shop;"));
    world.put(&running.replace("podIP:", "phase: Succeeded, podIP:"));
    assert!(!mentions(&world.sent(type_url::ASSIGNMENT)[WEB], "one;shop;"));
}

#[test]
fn a_cluster_with_no_names_to_resolve_is_not_sent_just_to_fail() {
    let entry = "hosts: [one.example.com], resolution: DNS, ports: [{name: tcp, number: 81}],
        workloadSelector: {labels: {app: web}}";
    let rule = "host: one.example.com, trafficPolicy: {tls: {mode: SIMPLE, credentialName: keys}}";
    let world = World::new(&[
        &istio("ServiceEntry", "shop/one", entry),
        &istio("DestinationRule", "shop/one", rule),
    ]);
    assert!(!world.sent(type_url::CLUSTER).contains_key("outbound|81||one.example.com"));
}

#[test]
fn a_pod_that_lacks_the_first_port_is_named_only_under_the_service_itself() {
    let spec = "spec: {clusterIP: None, ports: [{name: a, port: 80}, {name: b, port: 81}]}";
    let listed = "{addresses: [10.0.0.1], targetRef: {kind: Pod, namespace: shop, name: one}}";
    let resolves = |subdomain: &str| {
        let under = format!("spec: {{subdomain: {subdomain}}}, status:");
        let world = World::new(&[
            &object("v1", "Service", "shop/web", "", spec),
            &slice("shop/web", "web", "b", listed),
            &pod("shop/one", "", "10.0.0.1").replacen("status:", &under, 1),
        ]);
        !world.resolve(&format!("one.{subdomain}.shop.svc.cluster.local")).is_null()
    };
    assert!(resolves("web") && !resolves("other"));
}

#[test]
fn a_host_with_capitals_takes_wildcard_rules_only_beside_its_lower_case() {
    let entry = |name: &str, host: &str, port: u16| {
        let spec = format!("hosts: [{host}], ports: [{{name: a, number: {port}, protocol: HTTP}}]");
        istio("ServiceEntry", name, &spec)
    };
    let rules =
        istio("VirtualService", "shop/all", "hosts: ['*.com'], http: [{redirect: {uri: /moved}}]");
    let mut world = World::new(&[&entry("shop/a", "One.Example.com", 81), &rules]);
    assert!(!mentions(&world.sent(type_url::ROUTE)["81"], "/moved"));
    world.put(&entry("shop/b", "one.example.com", 82));
    assert!(mentions(&world.sent(type_url::ROUTE)["81"], "/moved"));
}

#[test]
fn the_routes_of_an_outbound_listener_go_when_an_ingress_listener_takes_its_place() {
    let ingress =
        "ingress: [{port: {number: 80, protocol: TCP}, bind: 0.0.0.0, captureMode: NONE}]";
    let mut world = World::new(&[&service("shop/web", "10.96.0.1")]);
    assert!(world.sent(type_url::ROUTE).contains_key("80"));
    world.put(&istio("Sidecar", "shop/own", ingress));
    assert!(!world.sent(type_url::ROUTE).contains_key("80"));
}

#[test]
fn an_entry_that_is_imported_port_by_port_keeps_every_target_port() {
    let entry = "hosts: [one.example.com], ports: [{name: a, number: 81, protocol: TCP},
        {name: b, number: 82, protocol: TCP, targetPort: 8082}]";
    let egress = "egress: [{port: {number: 81, protocol: TCP}, hosts: ['*/*']}, {hosts: ['*/*']}]";
    let world = World::new(&[
        &istio("ServiceEntry", "shop/one", entry),
        &istio("Sidecar", "shop/own", egress),
    ]);
    let cluster = &world.sent(type_url::CLUSTER)["outbound|82||one.example.com"];
    assert_eq!(cluster["originalDstLbConfig"]["upstreamPortOverride"], 8082);
}

#[test]
fn an_entry_without_ports_gives_a_proxy_no_labels() {
    let region = |ports: &str| {
        let spec = format!(
            "hosts: [one.example.com], resolution: STATIC, ports: [{ports}],
            endpoints: [{{address: 10.0.0.9, locality: north}}]"
        );
        World::new(&[&istio("ServiceEntry", "shop/one", &spec)]).proxy().locality.region.clone()
    };
    assert_eq!(region("{name: a, number: 81}"), "north");
    assert_eq!(region(""), "");
}

#[test]
fn a_slice_without_its_service_goes_to_an_entry_for_that_host_in_its_namespace() {
    let spec = "hosts: [db.shop.svc.cluster.local], resolution: STATIC,
        ports: [{name: sql, number: 3306, protocol: TCP}], endpoints: [{address: 10.0.1.1}]";
    let orphan = slice("shop/db-0", "db", "sql", "{addresses: [10.0.0.1]}");
    let endpoints = |entry: &str| {
        World::new(&[&istio("ServiceEntry", entry, spec), &orphan])
            .endpoints("outbound|3306||db.shop.svc.cluster.local")
    };
    assert_eq!(endpoints("shop/db"), ["10.0.0.1:8080", "10.0.1.1:3306"]);
    assert_eq!(endpoints("bank/db"), ["10.0.1.1:3306"]);
}

#[test]
fn a_listener_that_a_tcp_route_cannot_have_is_blamed_on_that_route() {
    let entry = "hosts: [one.example.com], ports: [{name: a, number: 15001, protocol: TCP}]";
    let spec = "spec: {parentRefs: [{group: networking.istio.io, kind: ServiceEntry, name: one}],
        rules: [{backendRefs: [{name: web, port: 81}]}]}";
    let route = object("gateway.networking.k8s.io/v1alpha2", "TCPRoute", "shop/loop", "", spec);
    let settings = Settings { alpha_gateway_api: true, ..Settings::default() };
    let documents =
        [&*istio("ServiceEntry", "shop/one", entry), &service("shop/web", "10.96.0.1"), &route];
    let world = World::with(&settings, claims(json!({})), &documents);
    let departures = world.0.graph.diagnostics().filter(|it| it.departs);
    assert_eq!(Vec::from_iter(departures.map(|it| it.subject.to_string())), ["TCPRoute shop/loop"]);
}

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
fn the_first_of_two_ports_with_one_number_gives_a_workload_entry_its_target() {
    let ports = "[{name: udp, port: 80, protocol: UDP, targetPort: 53}, {name: tcp, port: 80}]";
    let world = World::new(&[
        &web(&format!("selector: {{app: web}}, ports: {ports}")),
        &machine("vm", "address: 10.0.1.1"),
    ]);
    assert_eq!(world.endpoints(WEB), ["10.0.1.1:53"]);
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
    let world = |ports: &str| {
        let ports = format!("[{{name: a, port: 80}}, {{name: b, port: 81, targetPort: {ports}}}]");
        let service = web(&format!("selector: {{app: web}}, ports: {ports}"));
        World::with(&Settings::default(), claims(json!({"LABELS": {"app": "web"}})), &[&service])
    };
    assert_eq!(inbound_clusters(&world("82")), ["inbound|80||", "inbound|82||"]);
    assert!(inbound_clusters(&world("absent")).is_empty());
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
fn the_trust_domains_of_extra_roots_are_accepted_and_their_certificates_reported() {
    let mesh = "data: {mesh: 'caCertificates: [{pem: text, trustDomains: [partner.example]}]'}";
    let world = World::new(&[&object("v1", "ConfigMap", "istio-system/istio", "", mesh)]);
    let inbound = &world.sent(type_url::LISTENER)["virtualInbound"];
    assert!(mentions(inbound, "spiffe://partner.example/"));
    let unread = world.0.graph.diagnostics().find(|it| it.field.ends_with("pem"));
    assert_eq!(unread.map(|it| it.severity), Some(mizzen_api::Severity::Warning));
}

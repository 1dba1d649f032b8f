//! What routers are sent for Istio's Gateways.

mod faults;
mod modes;
mod work;

use super::*;

const MESH_ALPN: &str = "istio-peer-exchange";

/// That of `edge/gate` at 10.0.0.7.
fn router(mut metadata: Value) -> ProxyClaims {
    metadata["CLUSTER_ID"] = "Kubernetes".into();
    metadata["LABELS"] = json!({ "app": "gate" });
    let id = "router~10.0.0.7~gate.edge~edge.svc.cluster.local";
    node::claims(&json::parse(&json!({ "id": id, "metadata": metadata })).unwrap()).unwrap()
}

fn world(documents: &[&str]) -> World {
    World::with(&Settings::default(), router(json!({})), documents)
}

/// `servers` is the inside of a flow list.
fn gateway(path: &str, servers: &str) -> String {
    istio("Gateway", path, &format!("selector: {{app: gate}}, servers: [{servers}]"))
}

fn server(port: u32, protocol: &str, hosts: &str, more: &str) -> String {
    format!(
        "{{port: {{number: {port}, protocol: {protocol}, name: p{port}}}, hosts: [{hosts}], {more}}}"
    )
}

/// It is bound to `edge/main`.
fn routes(path: &str, hosts: &str, rules: &str) -> String {
    istio("VirtualService", path, &format!("hosts: [{hosts}], gateways: [edge/main], {rules}"))
}

fn http_to(host: &str) -> String {
    format!("http: [{{route: [{{destination: {{host: {host}, port: {{number: 80}}}}}}]}}]")
}

impl World {
    fn listeners(&self) -> Vec<String> {
        self.sent(type_url::LISTENER).into_keys().collect()
    }

    fn chains(&self, listener: &str) -> Vec<Value> {
        list(&self.sent(type_url::LISTENER)[listener]["filterChains"]).cloned().collect()
    }

    /// Of each chain, joined by commas and in order.
    fn server_names(&self, listener: &str) -> Vec<String> {
        let mut names = Vec::from_iter(self.chains(listener).iter().map(|chain| {
            let own = list(&chain["filterChainMatch"]["serverNames"]).filter_map(Value::as_str);
            Vec::from_iter(own).join(",")
        }));
        names.sort();
        names
    }

    /// By domain.
    fn hosts(&self, table: &str) -> BTreeMap<String, Value> {
        let all = self.sent(type_url::ROUTE).remove(table).unwrap();
        let by_domain = list(&all["virtualHosts"]).flat_map(|host| {
            list(&host["domains"]).map(|domain| (domain.as_str().unwrap().into(), host.clone()))
        });
        by_domain.collect()
    }

    /// Apart from what the validation webhook would say.
    fn complaints(&self) -> Vec<String> {
        let all = self.0.graph.diagnostics().map(ToString::to_string);
        all.filter(|complaint| !complaint.contains("validation webhook")).collect()
    }
}

#[test]
fn a_route_attaches_only_where_the_hosts_admit_its_namespace() {
    let hosts = "shop/shop.example.com, './*.example.org', open.example.com";
    let mut world = world(&[&gateway("edge/main", &server(80, "HTTP", hosts, ""))]);
    let wanted = "shop.example.com, a.example.org, open.example.com";
    for (namespace, admitted) in [
        ("bank", &["open.example.com"][..]),
        ("shop", &["open.example.com", "shop.example.com"]),
        ("edge", &["a.example.org", "open.example.com"]),
    ] {
        let own = routes(&format!("{namespace}/all"), wanted, &http_to("web"));
        world.put(&own);
        assert_eq!(Vec::from_iter(world.hosts("http.80").into_keys()), admitted, "{namespace}");
        world.delete(&own);
    }
    assert_eq!(world.hosts("http.80")["*"]["name"], "blackhole:80");
}

#[test]
fn tls_and_tcp_routes_attach_by_the_same_rule() {
    let servers = [
        server(443, "TLS", "'shop/*'", "tls: {mode: PASSTHROUGH}"),
        server(9000, "TCP", "'shop/*'", ""),
    ];
    let mut world = world(&[&gateway("edge/main", &servers.join(","))]);
    let to = "route: [{destination: {host: db}}]";
    let rules =
        format!("tcp: [{{{to}}}], tls: [{{match: [{{sniHosts: [db.example.com]}}], {to}}}]");
    world.put(&routes("bank/db", "db.example.com", &rules));
    assert_eq!(world.listeners(), [""; 0]);
    world.put(&routes("shop/db", "db.example.com", &rules));
    assert_eq!(world.listeners(), ["0.0.0.0_443", "0.0.0.0_9000"]);
}

#[test]
fn sets_for_one_host_are_joined_with_their_catch_alls_last() {
    let narrow = "http: [{match: [{uri: {prefix: /cart}}], route: [{destination: {host: cart}}]}]";
    let world = world(&[
        &gateway("edge/main", &server(80, "HTTP", "'*'", "")),
        &routes("shop/a", "one.example.com, two.example.com, three.example.com", &http_to("web")),
        &routes("shop/b", "ONE.example.com", narrow),
    ]);
    let hosts = world.hosts("http.80");
    let prefixes = list(&hosts["one.example.com"]["routes"]).map(|it| &it["match"]["prefix"]);
    assert_eq!(Vec::from_iter(prefixes), ["/cart", "/"]);
    assert_eq!(
        hosts["two.example.com"]["domains"],
        json!(["three.example.com", "two.example.com"])
    );
}

#[test]
fn a_port_is_translated_by_the_service_unless_its_label_says_not_to() {
    let main = gateway("edge/main", &server(80, "HTTP", "'*'", ""));
    let mut world = world(&[&main]);
    assert_eq!(world.listeners(), ["0.0.0.0_80"]);
    let translating = service("edge/gate", "10.96.0.7");
    world.put(&translating);
    assert_eq!(world.listeners(), ["0.0.0.0_8080"]);
    assert_eq!(world.hosts("http.8080")["*"]["name"], "blackhole:80");
    let label = "labels: {experimental.istio.io/disable-gateway-port-translation: 'true'}";
    world.put(&translating.replace("namespace: edge,", &format!("namespace: edge, {label}")));
    assert_eq!(world.listeners(), ["0.0.0.0_80"]);
}

#[test]
fn auto_passthrough_lists_its_destinations_and_reaches_only_workloads_with_proxies() {
    let endpoint = |name: &str, address: &str| {
        format!(
            "{{addresses: [{address}], targetRef: {{kind: Pod, namespace: shop, name: {name}}}}}"
        )
    };
    let endpoints = [endpoint("meshed", "10.0.0.1"), endpoint("bare", "10.0.0.2")].join(",");
    let relay = server(
        15443,
        "TLS",
        "'*.shop.svc.cluster.local', '*.com'",
        "tls: {mode: AUTO_PASSTHROUGH}",
    );
    let outside =
        "hosts: [example.com], resolution: DNS, ports: [{number: 443, name: tls, protocol: TLS}]";
    let world = world(&[
        &gateway("edge/main", &relay),
        &service("shop/web", "10.96.0.1"),
        &service("bank/vault", "10.96.0.2"),
        &istio("ServiceEntry", "shop/outside", outside),
        &slice("shop/web", "web", "http", &endpoints),
        &pod("shop/meshed", "security.istio.io/tlsMode: istio", "10.0.0.1"),
        &pod("shop/bare", "", "10.0.0.2"),
    ]);
    let clusters = [80, 81].map(|port| format!("outbound_.{port}_._.web.shop.svc.cluster.local"));
    assert_eq!(world.server_names("0.0.0.0_15443"), clusters);
    assert_eq!(world.sent(type_url::LISTENER)["0.0.0.0_15443"]["defaultFilterChain"], Value::Null);
    for chain in world.chains("0.0.0.0_15443") {
        assert!(list(&chain["filterChainMatch"]["applicationProtocols"]).any(|it| it == MESH_ALPN));
    }
    assert_eq!(world.endpoints(&clusters[0]), ["10.0.0.1:8080"]);
    assert_eq!(world.endpoints("outbound|80||web.shop.svc.cluster.local").len(), 2);
}

#[test]
fn policies_guard_both_http_and_tcp() {
    let servers = [server(80, "HTTP", "'*'", ""), server(9000, "TCP", "'*'", "")].join(",");
    let mut world = world(&[
        &gateway("edge/main", &servers),
        &routes("shop/db", "'*'", "tcp: [{route: [{destination: {host: db}}]}]"),
    ]);
    let guarded = |world: &World| {
        let http = world.chains("0.0.0.0_80")[0]["filters"][0]["typedConfig"]["httpFilters"].take();
        [http, world.chains("0.0.0.0_9000")[0]["filters"].take()]
            .map(|filters| list(&filters).any(|it| it["name"].as_str().unwrap().ends_with(".rbac")))
    };
    assert_eq!(guarded(&world), [false; 2]);
    world.put(&object("security.istio.io/v1", "AuthorizationPolicy", "edge/none", "", "spec: {}"));
    assert_eq!(guarded(&world), [true; 2]);
}

#[test]
fn the_topology_decides_whom_a_router_believes() {
    let topology = json!({ "numTrustedProxies": 2, "forwardClientCertDetails": "FORWARD_ONLY", "proxyProtocol": {} });
    let claims = router(json!({ "PROXY_CONFIG": { "gatewayTopology": topology } }));
    let main = gateway("edge/main", &server(80, "HTTP", "'*'", ""));
    let world = World::with(&Settings::default(), claims, &[&main]);
    let listener = &world.sent(type_url::LISTENER)["0.0.0.0_80"];
    assert_eq!(listener["listenerFilters"][0]["name"], "envoy.filters.listener.proxy_protocol");
    let manager = &listener["filterChains"][0]["filters"][0]["typedConfig"];
    assert_eq!(manager["xffNumTrustedHops"], 2);
    assert_eq!(manager["forwardClientCertDetails"], "FORWARD_ONLY");
}

#[test]
fn filtered_clusters_follow_the_routes() {
    let settings = Settings { filters_gateway_clusters: true, ..Settings::default() };
    let main = gateway("edge/main", &server(80, "HTTP", "'*'", ""));
    let (web, cart) = (service("shop/web", "10.96.0.1"), service("shop/cart", "10.96.0.2"));
    let mut world = World::with(&settings, router(json!({})), &[&main, &web, &cart]);
    assert_eq!(Vec::from_iter(world.sent(type_url::CLUSTER).into_keys()), ["BlackHoleCluster"]);
    world.put(&routes("shop/cart", "'*'", &http_to("cart")));
    let wanted = [80, 81].map(|port| format!("outbound|{port}||cart.shop.svc.cluster.local"));
    assert_eq!(Vec::from_iter(world.sent(type_url::CLUSTER).into_keys())[1..], wanted);
}

#[test]
fn a_reference_is_verified_only_for_routers_of_the_gateways_namespace() {
    let https = |secret: &str| {
        let tls = format!("tls: {{mode: MUTUAL, credentialName: 'kubernetes-gateway://{secret}'}}");
        server(443, "HTTPS", &secret.replace('/', "."), &tls)
    };
    let world = world(&[
        &gateway("edge/main", &https("edge/own")),
        &gateway("edge/greedy", &https("bank/foreign")),
        &gateway("bank/main", &https("bank/vault")),
        &gateway("bank/lending", &https("edge/other")),
    ]);
    let served = world.0.graph.view().get(world.0.mesh.gateways.served, &0).unwrap();
    let own = ["kubernetes-gateway://edge/own", "kubernetes-gateway://edge/own-cacert"];
    assert_eq!(Vec::from_iter(served.verified_for("edge", "any").map(|it| it.as_str())), own);
    assert_eq!(served.verified_for("bank", "any").count(), 0);
}

#[test]
fn relays_never_tunnel_and_cover_every_port_of_a_dynamic_host() {
    let dynamic = "hosts: ['*.example.org'], location: MESH_INTERNAL, resolution: DYNAMIC_DNS, \
        ports: [{number: 80, name: tcp, protocol: TCP}]";
    let documents = [
        gateway("edge/main", &server(15443, "TLS", "'*.local'", "tls: {mode: AUTO_PASSTHROUGH}")),
        service("shop/web", "10.96.0.1"),
        istio("ServiceEntry", "shop/any", dynamic),
    ];
    let settings = Settings { ambient: true, ..Settings::default() };
    let world =
        World::with(&settings, router(json!({})), &documents.each_ref().map(String::as_str));
    let clusters = world.sent(type_url::CLUSTER);
    let sockets = |name: &str| list(&clusters[name]["transportSocketMatches"]).count();
    assert_eq!(sockets("outbound|80||web.shop.svc.cluster.local"), 3);
    assert_eq!(sockets("outbound_.80_._.web.shop.svc.cluster.local"), 0);
    assert_eq!(clusters["outbound_.80_._.*.example.org"]["type"], "EDS");
}

#[test]
fn a_relay_keeps_the_locality_of_a_workload_without_a_proxy_unless_labels_rank_endpoints() {
    let endpoint = "{addresses: [10.0.0.2], targetRef: {kind: Pod, namespace: shop, name: bare}}";
    let web = service("shop/web", "10.96.0.1");
    let mut world = world(&[
        &gateway("edge/main", &server(15443, "TLS", "'*.local'", "tls: {mode: AUTO_PASSTHROUGH}")),
        &web,
        &slice("shop/web", "web", "http", endpoint),
        &pod("shop/bare", "", "10.0.0.2"),
    ]);
    let localities = |world: &World| {
        let name = "outbound_.80_._.web.shop.svc.cluster.local";
        world.sent(type_url::ASSIGNMENT)[name]["endpoints"].clone()
    };
    assert_eq!(localities(&world), json!([{ "locality": {} }]));
    world.put(&web.replace("spec: {", "spec: {trafficDistribution: PreferSameZone, "));
    assert_eq!(localities(&world), Value::Null);
}

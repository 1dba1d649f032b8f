use super::clusters::{WEB, config_map, web_pod};
use super::*;

fn system_namespace(network: &str) -> String {
    let metadata =
        format!("{{name: istio-system, labels: {{topology.istio.io/network: {network}}}}}");
    format!("{{apiVersion: v1, kind: Namespace, metadata: {metadata}}}")
}

/// `ingress` is the inside of its load balancer's list.
fn gateway(ingress: &str) -> String {
    let spec =
        "spec: {type: LoadBalancer, clusterIP: 10.97.0.9, ports: [{name: tls, port: 15443}]}";
    let fields = format!("{spec}, status: {{loadBalancer: {{ingress: [{ingress}]}}}}");
    let labels = "labels: {topology.istio.io/network: west}";
    object("v1", "Service", "istio-system/eastwest", labels, &fields)
}

/// One pod in the east, and in the west three with sidecars and one without.
fn far(more: &[&str]) -> Vec<String> {
    let mut all = vec![system_namespace("west"), service("shop/web", "10.97.0.1")];
    all.extend(
        (1..=3).map(|number| web_pod(&format!("web-{number}"), &format!("10.1.0.{number}"))),
    );
    all.push(pod("shop/plain", "app: web", "10.1.0.4"));
    all.into_iter().chain(more.iter().map(|&it| it.into())).collect()
}

fn two_networks(metadata: Value, local: &[&str], remote: &[&str]) -> World {
    let own =
        [system_namespace("east"), service("shop/web", "10.96.0.1"), web_pod("web", "10.0.0.1")];
    let own = Vec::from_iter(own.iter().map(String::as_str).chain(local.iter().copied()));
    World::spanning(metadata, &own, &[&far(remote).join("\n---\n")])
}

fn east() -> Value {
    json!({ "NETWORK": "east" })
}

/// Each as `priority address weight`.
fn weights(world: &World) -> Vec<String> {
    let assignment = &world.sent(type_url::ASSIGNMENT)[WEB];
    let mut all = Vec::from_iter(list(&assignment["endpoints"]).flat_map(|group| {
        list(&group["lbEndpoints"]).map(|it| {
            let address = it["endpoint"]["address"]["socketAddress"]["address"].as_str().unwrap();
            let priority = group["priority"].as_u64().unwrap_or_default();
            format!("{priority} {address} {}", it["loadBalancingWeight"])
        })
    }));
    all.sort();
    all
}

#[test]
fn gateways_share_the_weight_of_the_endpoints_that_accept_mutual_tls() {
    let world = two_networks(east(), &[], &[&gateway("{ip: 192.0.2.1}, {ip: 192.0.2.2}")]);
    assert_eq!(weights(&world), ["0 10.0.0.1 2", "0 192.0.2.1 3", "0 192.0.2.2 3"]);
    assert_eq!(world.endpoints(WEB)[1], "192.0.2.1:15443");
}

#[test]
fn a_network_with_no_gateway_is_reached_directly_and_one_out_of_view_is_not() {
    assert_eq!(two_networks(east(), &[], &[]).endpoints(WEB).len(), 5);
    let narrow = json!({ "NETWORK": "east", "REQUESTED_NETWORK_VIEW": "east" });
    let world = two_networks(narrow, &[], &[&gateway("{ip: 192.0.2.1}")]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
}

#[test]
fn a_label_moves_a_gateways_port() {
    let labels = "labels: {networking.istio.io/gatewayPort: '443', ";
    let moved = gateway("{ip: 192.0.2.1}").replace("15443", "443").replace("labels: {", labels);
    assert_eq!(two_networks(east(), &[], &[&moved]).endpoints(WEB)[1], "192.0.2.1:443");
}

#[test]
fn a_gateway_for_hbone_alone_is_nothing_to_a_sidecar_and_a_warning_for_a_router() {
    let tunnels = gateway("{ip: 192.0.2.1}").replace("15443", "15008");
    let mut world = two_networks(east(), &[], &[&tunnels]);
    assert_eq!((world.endpoints(WEB).len(), world.0.graph.diagnostics().len()), (5, 0));
    let node =
        json!({ "id": "router~10.0.0.8~edge.shop~shop.svc.cluster.local", "metadata": east() });
    let router = node::claims(&json::parse(&node).unwrap()).unwrap();
    world.0.apply_with_proxies([], [(1, Some(router.into()))]);
    assert!(world.0.graph.diagnostics().any(|it| it.message.contains("only HBONE")));
}

#[test]
fn a_gateway_of_the_wrong_family_hides_its_network() {
    let world = two_networks(east(), &[], &[&gateway("{ip: '2001:db8::1'}")]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
}

#[test]
fn failover_priority_puts_the_other_networks_gateway_second() {
    let spec = "host: web, trafficPolicy: {outlierDetection: {},
                loadBalancer: {localityLbSetting: {failoverPriority: [topology.istio.io/network]}}}";
    let rule = istio("DestinationRule", "shop/web", spec);
    let world = two_networks(east(), &[&rule], &[&gateway("{ip: 192.0.2.1}")]);
    assert_eq!(weights(&world), ["0 10.0.0.1 1", "1 192.0.2.1 3"]);
}

#[test]
fn a_gateways_host_name_is_asked_for_and_stands_for_its_addresses() {
    let mut world = two_networks(east(), &[], &[&gateway("{hostname: gate.example.com}")]);
    let wanted = world.0.graph.view().all(world.0.mesh.networks.wanted_hosts);
    let [(host, ())] = wanted[..] else { panic!("{wanted:?}") };
    assert_eq!(host, "gate.example.com");
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"], "the west is not dialled directly");
    let (host, resolved) = (host.clone(), Some(vec![[192, 0, 2, 7].into()]));
    world.0.apply([Update::Addresses { host, resolved }]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080", "192.0.2.7:15443"]);
}

#[test]
fn mesh_networks_place_endpoints_by_range_and_cluster_and_name_gateways() {
    let networks = "{networks: {
        west: {endpoints: [{fromRegistry: far}], gateways: [{registryServiceName: gate.shop.svc.cluster.local, port: 443}]},
        lab: {endpoints: [{fromCidr: 10.0.5.0/24}, {fromCidr: nonsense}], gateways: [{address: 192.0.2.5, port: 15443}]}}}";
    let nodes = "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: edge}},
                  status: {addresses: [{type: ExternalIP, address: 192.0.2.8}]}}\n---\n\
                 {apiVersion: v1, kind: Node, metadata: {name: b},
                  status: {addresses: [{type: ExternalIP, address: 192.0.2.9}]}}";
    let selector = r#"annotations: {traffic.istio.io/nodeSelector: '{"pool": "edge"}'}"#;
    let spec =
        "spec: {type: NodePort, clusterIP: 10.97.0.9, ports: [{port: 443, nodePort: 30443}]}";
    let web = service("shop/web", "10.96.0.1");
    let world = World::spanning(
        east(),
        &[&config_map(&format!("meshNetworks: '{networks}'")), &web, &web_pod("web", "10.0.5.1")],
        &[
            &web,
            &web_pod("web", "10.1.0.1"),
            nodes,
            &object("v1", "Service", "shop/gate", selector, spec),
        ],
    );
    assert_eq!(world.endpoints(WEB), ["192.0.2.5:15443", "192.0.2.8:30443"]);
    let fields = Vec::from_iter(world.0.graph.diagnostics().map(|it| &*it.field));
    assert_eq!(fields, ["data.meshNetworks.networks.lab.endpoints[1].fromCidr"]);
}

#[test]
fn mesh_networks_that_cannot_be_parsed_make_the_config_map_unreadable() {
    let installation = Installation::default();
    let read = |networks: &str| {
        let map = mizzen_api::yaml::parse(&config_map(&format!("meshNetworks: '{networks}'")));
        Record::from_value(&installation, mizzen_api::Kind::MeshConfig, &map.unwrap()).unreadable
    };
    assert_eq!(
        ["", "networks: {}", "networks: [", "networks: [a]"].map(read),
        [false, false, true, true]
    );
}

#[test]
fn a_grpc_client_goes_through_the_gateway_too() {
    let mut world = two_networks(east(), &[], &[&gateway("{ip: 192.0.2.1}")]);
    let mut client = claims(json!({ "GENERATOR": "grpc", "NETWORK": "east" }));
    client.requested.clusters = vec![WEB.into()];
    world.0.apply_with_proxies([], [(0, Some(client.into()))]);
    assert_eq!(weights(&world), ["0 10.0.0.1 1", "0 192.0.2.1 3"]);
}

#[test]
fn a_grpc_client_gets_a_gateway_once_and_no_priority_without_endpoints() {
    let in_zone = |pod: String, zone| {
        pod.replacen("app: web", &format!("app: web, istio-locality: r.{zone}"), 1)
    };
    let others = [
        in_zone(web_pod("web-4", "10.1.0.5"), "b"),
        in_zone(pod("shop/bare", "app: web", "10.1.0.6"), "a"),
    ];
    let rule = "host: web, trafficPolicy: {outlierDetection: {consecutive5xxErrors: 1}}";
    let rule = istio("DestinationRule", "shop/web", rule);
    let mut world =
        two_networks(east(), &[&rule], &[&gateway("{ip: 192.0.2.1}"), &others[0], &others[1]]);
    let labels =
        json!({ "topology.kubernetes.io/region": "r", "topology.kubernetes.io/zone": "a" });
    let mut client = claims(json!({ "GENERATOR": "grpc", "NETWORK": "east", "LABELS": labels }));
    client.requested.clusters = vec![WEB.into()];
    world.0.apply_with_proxies([], [(0, Some(client.into()))]);
    assert_eq!(weights(&world), ["0 192.0.2.1 4", "1 10.0.0.1 1"]);
}

#[test]
fn a_gateway_that_moves_rebuilds_only_the_endpoints_behind_it() {
    let cart = [service("shop/cart", "10.96.0.2"), pod("shop/cart", "app: cart", "10.0.0.2")];
    let mut world = two_networks(east(), &[&cart[0], &cart[1]], &[&gateway("{ip: 192.0.2.1}")]);
    let runs = world.list_remote("far", &[&far(&[&gateway("{ip: 192.0.2.2}")]).join("\n---\n")]);
    assert_eq!(runs["load assignments"], 2, "one for each port of web");
    assert_eq!(runs.get("cluster groups"), None);
}

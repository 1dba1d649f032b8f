//! Comparing what routers are sent.

use super::sidecars::excused_for;

const ROUTER: &str = "router~10.0.0.1~web.default~default.svc.cluster.local";

/// The first server on 443 and the TLS route `second` depart.
const MESH: &str = "
- apiVersion: networking.istio.io/v1
  kind: Gateway
  metadata: {name: main}
  spec:
    servers:
    - {port: {number: 80, protocol: HTTP, name: plain}, hosts: ['*']}
    - port: {number: 443, protocol: HTTPS, name: a}
      hosts: [a.example.com]
      tls: {mode: MUTUAL, credentialName: front-a, verifyCertificateHash: [abc]}
    - port: {number: 443, protocol: HTTPS, name: b}
      hosts: [b.example.com]
      tls: {mode: SIMPLE, credentialName: front-b}
    - port: {number: 8443, protocol: HTTPS, name: c}
      hosts: [a.example.com]
      tls: {mode: SIMPLE, credentialName: front-c}
    - {port: {number: 9443, protocol: TLS, name: d}, hosts: ['*.example.org'], tls: {mode: PASSTHROUGH}}
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: web}
  spec: {hosts: ['*.example.com'], gateways: [main], http: [{timeout: 1s, route: [{destination: {host: web}}]}]}
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: first}
  spec:
    hosts: ['*.example.org']
    gateways: [main]
    tls: [{match: [{sniHosts: [one.example.org]}], route: [{destination: {host: db-one}}]}]
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: second}
  spec:
    hosts: ['*.example.org']
    gateways: [main]
    tls: [{match: [{sniHosts: ['t*.example.org', two.example.org]}], route: [{destination: {host: db-two}}]}]
";

fn excused(written: &str, edited: &str) -> Vec<bool> {
    excused_for(ROUTER, MESH, written, edited)
}

#[test]
fn a_server_that_is_left_out_excuses_its_filter_chain_and_its_table() {
    assert_eq!(excused(", verifyCertificateHash: [abc]", ""), [true]);
}

#[test]
fn it_also_excuses_the_config_of_a_module_that_only_it_would_load() {
    let plugin = "
- {apiVersion: extensions.istio.io/v1alpha1, kind: WasmPlugin, metadata: {name: guard},
   spec: {url: 'file:///guard.wasm', match: [{ports: [{number: 443}]}]}}";
    let mesh = MESH.replace("443, protocol: HTTPS, name: b", "444, protocol: HTTPS, name: b");
    assert_eq!(excused_for(ROUTER, &(mesh + plugin), ", verifyCertificateHash: [abc]", ""), [true]);
}

#[test]
fn it_excuses_no_other_server_and_no_route() {
    for (written, edited) in [("front-b", "other"), ("front-c", "other"), ("1s", "2s")] {
        assert_eq!(excused(written, edited), [false], "{written}");
    }
}

#[test]
fn a_tls_route_that_loses_a_name_excuses_only_the_chains_for_its_names() {
    assert_eq!(excused("db-two", "other"), [true]);
    assert_eq!(excused("db-one", "other"), [false]);
}

#[test]
fn a_setting_that_is_left_out_excuses_only_the_tls_of_its_own_server() {
    let mesh = MESH.replace("front-c}", "front-c, subjectAltNames: [client]}");
    let excused = |written, edited| excused_for(ROUTER, &mesh, written, edited);
    assert_eq!(
        excused("SIMPLE, credentialName: front-c", "MUTUAL, credentialName: front-c"),
        [true]
    );
    assert_eq!(excused("protocol: HTTPS, name: c", "protocol: HTTPS, name: other"), [false]);
}

#[test]
fn a_table_that_loses_its_last_host_on_purpose_may_answer_404() {
    let mesh = MESH.replace("timeout: 1s", "match: [{uri: {regex: '('}}]");
    assert_eq!(excused_for(ROUTER, &mesh, "'('", "'a'"), [true]);
}

/// istiod sends two chains for all connections, and starts the table anew for the last server.
#[test]
fn a_plain_server_that_repeats_a_listener_excuses_its_own_table_and_no_other() {
    let servers = "hosts: ['*']}
    - {port: {number: 80, protocol: HTTP, name: e}, hosts: ['*'], bind: 10.0.0.1}
    - {port: {number: 80, protocol: GRPC, name: f}, hosts: [f.example.com]}";
    let mesh = MESH.replace("hosts: ['*']}", servers);
    let excused = |written, edited| excused_for(ROUTER, &mesh, written, edited);
    assert_eq!(excused("plain}, hosts: ['*']", "plain}, hosts: [f.example.com]"), [true]);
    assert_eq!(excused("['*'], bind", "[f.example.com], bind"), [false]);
}

#[test]
fn an_entry_that_departs_excuses_the_endpoints_that_are_relayed_to() {
    let mesh = "
- {apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: main}, spec: {servers: [
    {port: {number: 15443, protocol: TLS, name: a}, hosts: ['*'], tls: {mode: AUTO_PASSTHROUGH}}]}}
- {apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: db}, spec: {
    hosts: [db.example.com], addresses: [192.0.2.1, 192.0.2.2], location: MESH_INTERNAL,
    ports: [{name: http, number: 80, protocol: HTTP}],
    resolution: STATIC, endpoints: [{address: 10.0.1.1, serviceAccount: db}]}}";
    assert_eq!(excused_for(ROUTER, mesh, "10.0.1.1", "10.0.1.2"), [true]);
}

#[test]
fn a_listener_of_gateway_api_that_loses_its_name_excuses_its_chain_and_its_table() {
    let mesh = "
- {apiVersion: v1, kind: Service, metadata: {name: main-istio}, spec: {clusterIP: 10.1.0.1,
    selector: {app: web}, ports: [{name: https, port: 443}]}}
- {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: main}, spec: {
    gatewayClassName: istio, listeners: [
      {name: a, port: 443, protocol: HTTPS, hostname: a.example.com, TLS},
      {name: b, port: 443, protocol: HTTPS, hostname: '*b.example.com', TLS}]}}"
        .replace("TLS", "tls: {options: {gateway.istio.io/tls-terminate-mode: ISTIO_MUTUAL}}");
    assert_eq!(excused_for(ROUTER, &mesh, "*b.example.com", "*.example.com"), [true]);
    assert_eq!(excused_for(ROUTER, &mesh, "a.example.com", "c.example.com"), [false]);
}

/// The router has no Pod and tells of no ports, so istiod takes the name for port 0.
#[test]
fn a_target_port_that_nothing_names_excuses_only_the_servers_for_it() {
    let service = "
- {apiVersion: v1, kind: Service, metadata: {name: front}, spec: {clusterIP: 10.1.0.1,
    selector: {app: web}, ports: [{name: http, port: 80, targetPort: plain}]}}";
    let mesh = format!("{MESH}{service}");
    let excused = |written, edited| excused_for(ROUTER, &mesh, written, edited);
    assert_eq!(
        excused("80, protocol: HTTP, name: plain", "80, protocol: TCP, name: plain"),
        [true]
    );
    assert_eq!(excused("front-b", "other"), [false]);
}

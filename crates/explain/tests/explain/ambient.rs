use mizzen_api::Kind;

use crate::support::{Mesh, SHOP, object, policy};

fn ambient() -> String {
    SHOP.replace(
        ", security.istio.io/tlsMode: istio}",
        "}, annotations: {ambient.istio.io/redirection: enabled}",
    )
}

#[test]
fn a_rule_keeps_its_position_though_ztunnel_lacks_an_earlier_one() {
    let (http, port) =
        ("{to: [{operation: {methods: [GET]}}]}", "{to: [{operation: {ports: ['8081']}}]}");
    let mut mesh = Mesh::of(&[&ambient(), &policy("web", &format!("rules: [{http}, {port}]"))]);
    assert!(
        mesh.text("shop/client", "tcp://web:81")
            .contains("allowed, by AuthorizationPolicy shop/web spec.rules[1]")
    );
    let expected = "\
DENIED: no ALLOW rule matches
  nearest   AuthorizationPolicy shop/web spec.rules[1]
  but       the port is 8080; the rule wants 8081";
    assert_eq!(mesh.ending("shop/client", "web"), expected);

    let mut mesh = Mesh::of(&[&ambient(), &policy("web", &format!("rules: [{http}]"))]);
    assert!(mesh.ending("shop/client", "web").ends_with("which only a waypoint can enforce"));
}

#[test]
fn a_waypoint_routes_and_judges() {
    let routes = "parentRefs: [{group: '', kind: Service, name: web}], rules: [
      {matches: [{path: {value: /new}}], backendRefs: [{name: web, port: 80}]},
      {name: rest, backendRefs: [{name: web, port: 80}]}]";
    let guard = "targetRefs: [{group: '', kind: Service, name: web}], rules: [{to: [{operation: {notPaths: [/admin]}}]}]";
    let mut mesh = Mesh::of(&[
        &ambient()
            .replace("{name: web, ", "{name: web, labels: {istio.io/use-waypoint: waypoint}, "),
        include_str!("../../../../examples/waypoint/mesh/waypoint.yaml"),
        &object(Kind::HttpRoute, "web", routes),
        &object(Kind::AuthorizationPolicy, "guard", guard),
    ]);
    let expected = "\
GET http://web/old from shop/client

ztunnel shop/client
  service   web.shop.svc.cluster.local:80
  endpoint  10.0.0.9:15008
  tls       an HBONE tunnel, as cluster.local/ns/shop/sa/client
waypoint shop/waypoint
  policy    allowed, by AuthorizationPolicy shop/guard spec.rules[0]
  route     HTTPRoute shop/web spec.rules[1]
  timeout   none
  retries   2, on connect-failure, refused-stream, unavailable, cancelled
  cluster   inbound-vip|80|http|web.shop.svc.cluster.local
  endpoint  10.0.0.2:8080, 10.0.0.3:8080
  tls       an HBONE tunnel, as cluster.local/ns/shop/sa/waypoint
ztunnel shop/web-v1, shop/web-v2
  mtls      PERMISSIVE
  policy    none refuses it

ALLOWED: it reaches the application on port 8080
";
    assert_eq!(mesh.text("shop/client", "web/old"), expected);
    assert!(mesh.text("shop/client", "web/new").contains("HTTPRoute shop/web spec.rules[0]"));
    assert!(mesh.ending("shop/client", "web/admin").starts_with("DENIED (403)"));
}

#[test]
fn ztunnel_refuses_its_own_ports() {
    let mut mesh = Mesh::of(&[&ambient()]);
    assert!(mesh.ending("shop/client", "tcp://10.0.0.2:15002").starts_with("ALLOWED"));
    assert!(mesh.ending("shop/client", "tcp://10.0.0.2:15001").contains("ztunnel's own"));
}

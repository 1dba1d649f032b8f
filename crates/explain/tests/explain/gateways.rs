use mizzen_api::Kind;
use mizzen_explain::{Request, Verdict};

use crate::support::{Mesh, SHOP, object, request};

fn with_routes(http: &str) -> Mesh {
    let gateway = "selector: {app: edge}, servers: [
      {port: {name: http, number: 80, protocol: HTTP}, hosts: [shop.example]},
      {port: {name: https, number: 443, protocol: HTTPS}, hosts: [shop.example],
       tls: {mode: SIMPLE, serverCertificate: /cert, privateKey: /key}}]";
    let routes = format!("gateways: [door], hosts: [shop.example], http: [{http}]");
    Mesh::of(&[
        SHOP,
        &object(Kind::IstioGateway, "door", gateway),
        &object(Kind::VirtualService, "shop", &routes),
    ])
}

#[test]
fn a_gateway_ends_tls_and_goes_on_as_itself() {
    let mut mesh = with_routes(
        "{rewrite: {uri: /v1/}, route: [{destination: {host: web, port: {number: 80}}}]}",
    );
    let expected = "\
GET https://shop.example/cart from 203.0.113.1

outside 203.0.113.1
  service   shop/edge, balanced by Kubernetes
  endpoint  10.0.0.4:8443
gateway shop/edge
  tls       ended here, for \"shop.example\"
  route     VirtualService shop/shop spec.http[0]
  timeout   none
  retries   2, on connect-failure, refused-stream, unavailable, cancelled
  rewrite   shop.example/v1/cart
  cluster   outbound|80||web.shop.svc.cluster.local
  endpoint  10.0.0.2:8080, 10.0.0.3:8080
  tls       mutual, as cluster.local/ns/shop/sa/edge
sidecar shop/web-v1, shop/web-v2
  mtls      PERMISSIVE
  policy    none refuses it

ALLOWED: it reaches the application on port 8080
";
    for source in ["gateway/shop/door", "gateway/shop/edge", "shop/edge"] {
        assert_eq!(mesh.text(source, "https://shop.example/cart"), expected);
    }
    let ending = mesh.ending("shop/edge", "https://other.example");
    assert_eq!(ending, "FAILS: no server on that port takes TLS for \"other.example\"");
}

#[test]
fn routes_that_lead_back_come_to_an_end() {
    let mut mesh = with_routes("{route: [{destination: {host: edge, port: {number: 80}}}]}");
    assert!(
        mesh.ending("shop/edge", "http://shop.example").ends_with("its routes lead in a circle")
    );
}

#[test]
fn a_gateway_says_who_its_client_is_whatever_that_claims() {
    let mut mesh = with_routes(
        "{match: [{headers: {x-envoy-external-address: {exact: 198.51.100.7}}}],
          route: [{destination: {host: web, port: {number: 80}}}]}",
    );
    let mut verdict = |from, claimed: &str| {
        let headers = vec![("x-envoy-external-address".into(), claimed.into())];
        let via = Some("shop/edge".into());
        mesh.ask(&Request { via, headers, ..request(from, "shop.example") }).unwrap().verdict
    };
    assert_eq!(verdict("198.51.100.7", "192.0.2.9"), Verdict::Allow);
    assert_eq!(verdict("192.0.2.9", "198.51.100.7"), Verdict::Fail);
}

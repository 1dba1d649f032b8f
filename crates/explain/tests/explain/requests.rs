use mizzen_explain::Request;

use crate::support::{Mesh, SHOP, request};

#[test]
fn bad_input_is_refused_by_name() {
    let to = |url| request("shop/client", url);
    let with = |name: &str, value: &str| Request {
        headers: vec![(name.into(), value.into())],
        ..to("web")
    };
    let mut mesh = Mesh::of(&[SHOP]);
    for (request, expected) in [
        (
            request("shop/nobody", "web"),
            "no pod shop/nobody; shop has client, edge, web-v1, web-v2",
        ),
        (request("client", "web"), "\"client\" is not NAMESPACE/NAME"),
        (request("gateway/shop/none", "web"), "shop/none is no gateway; the mesh has shop/edge"),
        (request("192.0.2.1", "shop.example"), "name the gateway that shop.example leads to"),
        (to(""), "the URL \"\""),
        (to("ftp://web"), "is not http, https, grpc, tls or tcp"),
        (to("tcp://web"), "needs a port"),
        (to("http://web:99999"), "the URL \"http://web:99999\""),
        (to("http://a b/"), "is not valid"),
        (Request { method: "GET".into(), ..to("tcp://web:81") }, "takes no method"),
        (Request { method: "G T".into(), ..to("web") }, "is not a method"),
        (with("a b", "c"), "is not the name of a header"),
        (with("a", "b\nc"), "holds a control character"),
        (with("x-token", "{jwt}"), "needs the token's claims"),
    ] {
        let error = mesh.ask(&request).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_service_has_all_its_names() {
    let alias = "{apiVersion: v1, kind: Service, metadata: {name: www, namespace: shop},
      spec: {type: ExternalName, externalName: web.shop.svc.cluster.local}}";
    let mut mesh = Mesh::of(&[SHOP, alias]);
    for host in
        ["web", "WEB.shop", "web.shop.svc", "web.shop.svc.cluster.local.", "10.96.0.1", "www"]
    {
        let text = mesh.text("shop/client", host);
        assert!(text.contains("outbound|80||web.shop.svc.cluster.local"), "{text}");
    }
}

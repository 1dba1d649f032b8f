//! What each of a server's TLS settings asks of a client.

use super::*;

#[test]
fn a_redirecting_server_answers_for_its_hosts_with_a_route_or_without() {
    let redirecting =
        server(80, "HTTP", "a.example.com, b.example.com", "tls: {httpsRedirect: true}");
    let open = server(80, "HTTP", "c.example.com", "").replace("p80", "open");
    let world = world(&[
        &gateway("edge/main", &format!("{redirecting}, {open}")),
        &routes("shop/web", "a.example.com, c.example.com", &http_to("web")),
    ]);
    let demands = world.hosts("http.80").into_values().map(|mut host| host["requireTls"].take());
    assert_eq!(Vec::from_iter(demands), [json!("ALL"), json!("ALL"), Value::Null]);
}

#[test]
fn each_mode_has_its_certificate_its_roots_and_its_demand() {
    let (own, roots) = ("kubernetes://front", Some("kubernetes://front-cacert"));
    for (tls, certificate, roots, demands_one) in [
        ("SIMPLE, credentialName: front", own, None, false),
        ("MUTUAL, credentialName: front", own, roots, true),
        ("OPTIONAL_MUTUAL, credentialName: front", own, roots, false),
        ("ISTIO_MUTUAL", "default", Some("ROOTCA"), true),
    ] {
        let secure = server(443, "HTTPS", "a.example.com", &format!("tls: {{mode: {tls}}}"));
        let chain = &world(&[&gateway("edge/main", &secure)]).chains("0.0.0.0_443")[0];
        let context = &chain["transportSocket"]["typedConfig"];
        let common = &context["commonTlsContext"];
        assert_eq!(common["tlsCertificateSdsSecretConfigs"][0]["name"], certificate, "{tls}");
        let source = &common["combinedValidationContext"]["validationContextSdsSecretConfig"];
        assert_eq!(source["name"].as_str(), roots, "{tls}");
        assert_eq!(context["requireClientCertificate"] == true, demands_one, "{tls}");
    }
}

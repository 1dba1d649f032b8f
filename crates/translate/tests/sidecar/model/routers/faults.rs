//! A bad server or route costs only itself.

use super::*;

const SIMPLE: &str = "tls: {mode: SIMPLE, credentialName: front}";

#[test]
fn an_invalid_server_is_named_and_harms_no_other() {
    let sound = [server(80, "HTTP", "'*'", ""), server(443, "HTTPS", "a.example.com", SIMPLE)];
    let sound = sound.join(",");
    let expected = world(&[&gateway("edge/main", &sound)]).sent(type_url::LISTENER);
    let rival = |hosts: &str, tls: &str| server(443, "HTTPS", hosts, tls).replace("p443", "rival");
    let mutual = |more: &str| format!("tls: {{mode: MUTUAL, credentialName: front, {more}}}");
    for bad in [
        "{hosts: ['*']}".to_owned(),
        server(70_000, "HTTP", "'*'", ""),
        server(81, "HTTP", "'*'", "bind: localhost"),
        server(81, "HTTP", "'*'", "bind: 'unix:///gate'"),
        server(80, "TCP", "'*'", ""),
        server(80, "HTTP", "'*'", "bind: 0.0.0.0"),
        server(443, "HTTPS", "b.example.com", SIMPLE),
        rival("a.example.com", SIMPLE),
        rival("shop/A.example.com", SIMPLE),
        rival("'b*.example.com'", SIMPLE),
        rival("b.example.com", &mutual("verifyCertificateHash: [abc]")),
        rival("b.example.com", &mutual("verifyCertificateSpki: [abc]")),
        rival("b.example.com", &mutual("minProtocolVersion: TLSV1_3, maxProtocolVersion: TLSV1_2")),
    ] {
        let world = world(&[&gateway("edge/main", &format!("{sound}, {bad}"))]);
        assert!(world.sent(type_url::LISTENER) == expected, "{bad}");
        let complaints = world.complaints();
        let names_it = |it: &String| it.starts_with("Gateway edge/main: spec.servers[2]: ");
        assert!(complaints.len() == 1 && names_it(&complaints[0]), "{bad}: {complaints:?}");
    }
}

#[test]
fn a_server_that_lost_takes_over_when_the_older_goes() {
    let older = gateway("edge/a", &server(80, "TCP", "'*'", ""));
    let mut world = world(&[&older, &gateway("edge/main", &server(80, "HTTP", "'*'", ""))]);
    assert_eq!((world.listeners().len(), world.complaints().len()), (0, 1));
    world.delete(&older);
    assert_eq!((world.listeners().len(), world.complaints().len()), (1, 0));
}

#[test]
fn an_invalid_route_is_named_and_harms_no_other() {
    let mut world = world(&[
        &gateway("edge/main", &server(80, "HTTP", "'*'", "")),
        &routes("shop/web", "web.example.com", &http_to("web")),
    ]);
    let expected = world.sent(type_url::ROUTE);
    let refused = "http: [{match: [{uri: {regex: '(?=a)'}}], route: [{destination: {host: web}}]}]";
    for bad in [
        routes("shop/bad", "web.example.com, bad.example.com", refused),
        routes("shop/bad", r#""bad\nexample.com""#, &http_to("web")),
    ] {
        world.put(&bad);
        assert!(world.sent(type_url::ROUTE) == expected, "{bad}");
        assert!(world.departs() && world.complaints().iter().all(|it| it.contains("shop/bad")));
    }
}

#[test]
fn tls_routes_share_out_their_server_names() {
    let tls = |names: &str| {
        format!(
            "tls: [{{match: [{{sniHosts: [{names}]}}], route: [{{destination: {{host: db}}}}]}}]"
        )
    };
    let servers = [
        server(443, "HTTPS", "a.example.com", SIMPLE),
        server(443, "TLS", "'*.example.com'", "tls: {mode: PASSTHROUGH}"),
    ];
    let world = world(&[
        &gateway("edge/main", &servers.join(",")),
        &routes("shop/first", "'*'", &tls("a.example.com, b.example.com")),
        &routes("shop/second", "'*'", &tls("b.example.com")),
        &routes("shop/third", "'*'", &tls("c.example.com, 'd*.example.com'")),
    ]);
    assert_eq!(
        world.server_names("0.0.0.0_443"),
        ["a", "b", "c"].map(|it| format!("{it}.example.com"))
    );
    assert_eq!(world.complaints().len(), 3, "{:?}", world.complaints());
}

#[test]
fn a_router_opens_no_port_that_it_cannot() {
    let servers = [80, 8080, 15021].map(|port| server(port, "HTTP", "'*'", "")).join(",");
    let claims = router(json!({ "UNPRIVILEGED_POD": "true", "ENVOY_STATUS_PORT": 15021 }));
    let world = World::with(&Settings::default(), claims, &[&gateway("edge/main", &servers)]);
    assert_eq!(world.listeners(), ["0.0.0.0_8080"]);
    assert_eq!(world.complaints().len(), 2);
}

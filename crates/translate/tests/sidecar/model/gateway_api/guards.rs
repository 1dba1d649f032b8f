//! What Gateway API's objects may not reach, and what a bad one falls back to.

use super::*;

const WEB: &str = "{name: web, port: 80, protocol: HTTP}";

fn gateway_with(fields: &str, listeners: &str) -> String {
    gateway(listeners).replace("spec: {", &format!("spec: {{{fields}, "))
}

/// On the second port of the router's Service.
fn https(name: &str, certificate: &str) -> String {
    let tls = format!("tls: {{certificateRefs: [{{{certificate}}}]}}");
    format!("{{name: {name}, hostname: {name}.example, port: 81, protocol: HTTPS, {tls}}}")
}

fn grant(from: &str, namespace: &str, to: &str) -> String {
    let from =
        format!("{{group: gateway.networking.k8s.io, kind: {from}, namespace: {namespace}}}");
    let spec = format!("spec: {{from: [{from}], to: [{{group: '', kind: {to}}}]}}");
    object(VERSION, "ReferenceGrant", "bank/open", "", &spec)
}

impl World {
    fn open_ports(&self) -> Vec<String> {
        self.sent(type_url::LISTENER).keys().map(|name| name.replace("0.0.0.0_", "")).collect()
    }

    fn acceptance(&self) -> String {
        let door = Installation::default().key("shop".into(), "door".into()).of_kind(Kind::Gateway);
        let status = self.0.graph.view().get(self.0.mesh.gateway_api.outdated, &door).unwrap();
        let accepted = status.wanted.verdicts.iter().find(|it| it.topic == Topic::Accepted);
        accepted.unwrap().reason.to_string()
    }
}

#[test]
fn a_route_attaches_only_from_a_namespace_that_allowed_routes_admit() {
    let namespace = |name: &str, team: &str| {
        format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{team: {team}}}}}}}"
        )
    };
    let from = |namespace: &str| {
        let (path, host) = (format!("{namespace}/r"), format!("{namespace}.example"));
        route(&path, "{name: door, namespace: shop}", &host, &format!("{{{}}}", to_service("web")))
    };
    let names = ["bank", "mall", "shop"];
    let mut world = router(&[&namespace("bank", "money"), &namespace("mall", "retail")]);
    names.iter().for_each(|name| drop(world.put(&from(name))));
    let served =
        |world: &World| names.map(|it| !world.routes_of(&format!("{it}.example")).is_empty());
    for (allowed, expected) in [
        ("", [false, false, true]),
        ("from: All", [true; 3]),
        ("from: Selector", [false; 3]),
        ("from: Selector, selector: {matchLabels: {team: retail}}", [false, true, false]),
    ] {
        world.put(&gateway(
            &WEB.replace('}', &format!(", allowedRoutes: {{namespaces: {{{allowed}}}}}}}")),
        ));
        assert_eq!(served(&world), expected, "{allowed}");
    }
    world.put(&namespace("mall", "money"));
    assert_eq!(served(&world), [false; 3]);
}

#[test]
fn a_listener_with_an_unusable_certificate_gets_its_status_and_harms_no_other() {
    let broken = object("v1", "Secret", "shop/broken", "", "stringData: {tls.crt: a, tls.key: b}");
    let sound = format!("{WEB}, {}", https("sound", "name: pair"));
    let mut world = router(&[
        &gateway(&sound),
        &broken,
        &secrets::secret("shop/pair"),
        &secrets::secret("bank/pair"),
    ]);
    let expected = world.sent(type_url::LISTENER);
    assert_eq!(expected.len(), 2);
    for (certificate, reason) in [
        ("name: none", "InvalidCertificateRef"),
        ("name: broken", "InvalidCertificateRef"),
        ("name: pair, kind: ConfigMap", "InvalidCertificateRef"),
        ("name: pair, namespace: bank", "RefNotPermitted"),
    ] {
        world.put(&gateway(&format!("{sound}, {}", https("bad", certificate))));
        assert!(world.sent(type_url::LISTENER) == expected, "{certificate}");
        let faults = [(Topic::Programmed, "Invalid".into()), (Topic::ResolvedRefs, reason.into())];
        assert_eq!(world.faults(Kind::Gateway, "door"), faults, "{certificate}");
    }
}

#[test]
fn a_deployed_gateways_secret_goes_only_to_its_own_account() {
    let world = router(&[&gateway(&https("web", "name: pair")), &secrets::secret("shop/pair")]);
    let served = world.0.graph.view().get(world.0.mesh.gateways.served, &0).unwrap();
    let counts = ["door-istio", "default"].map(|it| served.verified_for("shop", it).count());
    assert_eq!(counts, [1, 0]);
}

#[test]
fn a_listener_set_needs_its_gateways_consent_and_a_grant_of_its_own() {
    let listener = https("own", "name: pair, namespace: bank");
    let spec =
        format!("spec: {{parentRef: {{name: door, namespace: shop}}, listeners: [{listener}]}}");
    let allowing = |from: &str| {
        gateway_with(&format!("allowedListeners: {{namespaces: {{from: {from}}}}}"), WEB)
    };
    let mut world = router(&[
        &allowing("All"),
        &object(VERSION, "ListenerSet", "tenant/more", "", &spec),
        &secrets::secret("bank/pair"),
        &grant("Gateway", "shop", "Secret"),
    ]);
    assert_eq!(world.open_ports(), ["8080"]);
    world.put(&grant("ListenerSet", "tenant", "Secret"));
    assert_eq!(world.open_ports(), ["8080", "81"]);
    for closed in [allowing("Same"), gateway(WEB)] {
        world.put(&closed);
        assert_eq!(world.open_ports(), ["8080"]);
    }
}

#[test]
fn every_kind_of_route_needs_a_grant_for_its_own_kind() {
    let listeners =
        format!("{WEB}, {{name: tls, port: 81, protocol: TLS, tls: {{mode: Passthrough}}}}");
    let spec = "spec: {parentRefs: [{name: door}], hostnames: [a.example], \
        rules: [{backendRefs: [{name: vault, namespace: bank, port: 80}]}]}";
    for kind in ["GRPCRoute", "TLSRoute"] {
        let mut world = router(&[
            &gateway(&listeners),
            &service("bank/vault", "10.96.0.1"),
            &object(VERSION, kind, "shop/heist", "", spec),
            &grant("HTTPRoute", "shop", "Service"),
        ]);
        let is_reached = |world: &World| {
            let sent = json!([world.sent(type_url::LISTENER), world.sent(type_url::ROUTE)]);
            sent.to_string().contains("outbound|80||vault.bank")
        };
        assert!(!is_reached(&world), "{kind}");
        world.put(&grant(kind, "shop", "Service"));
        assert!(is_reached(&world), "{kind}");
    }
}

#[test]
fn a_backend_policy_that_cannot_be_read_or_has_no_roots_never_means_plaintext() {
    for validation in [
        "{hostname: a.example, caCertificateRefs: [{group: '', kind: ConfigMap, name: none}]}",
        "{hostname: a.example, wellKnownCACertificates: System, subjectAltNames: [{type: Email}]}",
        "{hostname: a.example, wellKnownCACertificates: example.com/private}",
        "System",
    ] {
        let target = "{group: '', kind: Service, name: web}";
        let spec = format!("spec: {{targetRefs: [{target}], validation: {validation}}}");
        let policy = object(VERSION, "BackendTLSPolicy", "shop/web", "", &spec);
        let documents = [policy, service("shop/web", "10.96.0.1"), gateway(WEB)];
        let documents = documents.each_ref().map(String::as_str);
        let [router, sidecar] = [router(&documents), World::new(&documents)].map(|world| {
            assert!(world.departs());
            world.sent(type_url::CLUSTER).remove("outbound|80||web.shop.svc.cluster.local").unwrap()
        });
        assert!(router["transportSocket"].to_string().contains("invalid://"), "{router}");
        assert!(sidecar["type"] == "STATIC" && sidecar["loadAssignment"].is_null(), "{sidecar}");
    }
}

#[test]
fn a_listener_that_checks_clients_in_the_old_way_stays_closed() {
    let plain = https("guarded", "name: pair");
    let mut world = router(&[&gateway(&plain), &secrets::secret("shop/pair")]);
    assert_eq!(world.open_ports().len(), 1);
    let validation = "frontendValidation: {caCertificateRefs: [{kind: ConfigMap, name: roots}]}";
    world.put(&gateway(&plain.replace("tls: {", &format!("tls: {{{validation}, "))));
    assert_eq!(world.open_ports(), [""; 0]);
    let fault = (Topic::ResolvedRefs, "InvalidCertificateRef".into());
    assert!(world.faults(Kind::Gateway, "door").contains(&fault));
}

#[test]
fn requests_that_are_to_pass_an_unsupported_check_fall_to_no_other_rule() {
    let web = to_service("web");
    let places = |name| {
        let filters = format!("filters: [{{type: {name}}}]");
        [format!("{filters}, {web}"), web.replace("80", &format!("80, {filters}"))]
    };
    for guarded in ["ExternalAuth", "ExtensionRef"].into_iter().flat_map(places) {
        let rule = format!("{{matches: [{{path: {{value: /admin}}}}], {guarded}}}");
        let world = router(&[
            &gateway(WEB),
            &service("shop/web", "10.96.0.1"),
            &route("shop/admin", "{name: door}", "a.example", &rule),
            &route("shop/open", "{name: door}", "a.example", &format!("{{{web}}}")),
        ]);
        let routes = world.routes_of("a.example");
        assert_eq!(routes[0]["match"]["pathSeparatedPrefix"], "/admin");
        assert_eq!(routes[0]["directResponse"]["status"], 500);
        assert!(routes[1]["route"].is_object() && world.departs());
        let fault = (Topic::ResolvedRefs, "InvalidFilter".into());
        assert_eq!(world.faults(Kind::HttpRoute, "admin"), [fault]);
    }
}

#[test]
fn bad_parameters_show_in_the_gateways_status_and_close_no_listener() {
    let naming = |kind: &str| {
        let reference = format!("{{group: '', kind: {kind}, name: shape}}");
        gateway_with(&format!("infrastructure: {{parametersRef: {reference}}}"), WEB)
    };
    let map =
        |data: &str| object("v1", "ConfigMap", "shop/shape", "", &format!("data: {{{data}}}"));
    let mut world = router(&[]);
    for (document, reason) in [
        (naming("ConfigMap"), "InvalidParameters"),
        (map("deployment: 'spec: {replicas: 2}', service: ''"), "Accepted"),
        (map("daemonSet: ''"), "InvalidParameters"),
        (map("deployment: 'spec: ['"), "InvalidParameters"),
        (map("deployment: '[]'"), "InvalidParameters"),
        (map(""), "Accepted"),
        (naming("Secret"), "InvalidParameters"),
        // Nothing is deployed for this one.
        (
            naming("Secret")
                .replace("spec: {", "spec: {addresses: [{type: Hostname, value: door-istio}], "),
            "Accepted",
        ),
    ] {
        world.put(&document);
        assert_eq!((&*world.acceptance(), world.open_ports().len()), (reason, 1), "{document}");
    }
}

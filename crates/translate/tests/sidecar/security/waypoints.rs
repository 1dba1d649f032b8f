//! Which policies reach a waypoint or a gateway, and what they then let through.

use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::json;
use serde_json::{Value, json};

use super::verdict::{CLERK, Request, Transport};
use super::{HTTP, TCP, Web, items, object, parsed};

const WAYPOINT: &str = "
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
 metadata: {name: gate, namespace: shop, labels: {istio.io/waypoint-for: all}},
 spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE,
   allowedRoutes: {namespaces: {from: All}}}]},
 status: {addresses: [{type: Hostname, value: gate.shop.svc.cluster.local}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: gate, namespace: shop},
 spec: {clusterIP: 10.96.0.9, selector: {app: gate}, ports: [{port: 15008}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {istio.io/use-waypoint: gate}},
 spec: {clusterIP: 10.96.0.1, ports: [{name: http, port: 8080}, {name: tcp, port: 9090}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: bank,
   labels: {istio.io/use-waypoint: gate, istio.io/use-waypoint-namespace: shop}},
 spec: {clusterIP: 10.96.0.2, ports: [{name: http, port: 8080}, {name: tcp, port: 9090}]}}
---
{apiVersion: networking.istio.io/v1, kind: ServiceEntry,
 metadata: {name: web, namespace: shop, labels: {istio.io/use-waypoint: gate}},
 spec: {hosts: [example.com], addresses: [192.0.2.1], resolution: DNS,
   ports: [{name: http, number: 8080, protocol: HTTP}, {name: tcp, number: 9090, protocol: TCP}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {istio.io/use-waypoint: gate}},
 status: {podIP: 10.0.0.1}}
---
{apiVersion: v1, kind: Service, metadata: {name: other, namespace: shop},
 spec: {clusterIP: 10.96.0.3, ports: [{name: http, port: 8080}]}}";

const SERVICE: &str = "10.96.0.1";
const FOREIGN_SERVICE: &str = "10.96.0.2";
const ENTRY: &str = "192.0.2.1";
const POD: &str = "10.0.0.1";
const ALL: [&str; 4] = [SERVICE, FOREIGN_SERVICE, ENTRY, POD];

const ON_SERVICE: &str = "{kind: Service, name: web}";
const ON_ENTRY: &str = "{group: networking.istio.io, kind: ServiceEntry, name: web}";
const ON_GATEWAY: &str = "{group: gateway.networking.k8s.io, kind: Gateway, name: gate}";
const ON_CLASS: &str =
    "{group: gateway.networking.k8s.io, kind: GatewayClass, name: istio-waypoint}";
const TUNNELLED: Request<'_> = Request { transport: Transport::Tunnel, ..CLERK };

impl Web {
    fn waypoint(documents: &[&str]) -> Self {
        Self::proxy("waypoint", Some("gate"), &Settings::default(), documents)
    }

    /// `gateway` is the value of the label that names its Gateway.
    fn proxy(kind: &str, gateway: Option<&str>, settings: &Settings, documents: &[&str]) -> Self {
        let mut labels = json!({ "app": "gate" });
        if let Some(name) = gateway {
            labels["gateway.networking.k8s.io/gateway-name"] = name.into();
        }
        let node = json!({
            "id": format!("{kind}~10.0.0.9~gate.shop~shop.svc.cluster.local"),
            "metadata": { "NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "LABELS": labels },
        });
        let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
        let mut pipeline = Pipeline::new(&Settings { ambient: true, ..settings.clone() });
        let objects = parsed(&[&[WAYPOINT], documents].concat().join("\n---\n"));
        pipeline.apply_with_proxies(objects, [(0, Some(claims.into()))]);
        Self(pipeline)
    }

    /// The network and HTTP filters that a request for `address` meets, if a chain takes it.
    fn filters_for(&self, address: &str, request: Request<'_>) -> Option<Vec<Value>> {
        let listener = self.listener("main_internal");
        let by_address = &listener["filterChainMatcher"]["matcherTree"]["customMatch"];
        let branch = items(&by_address["typedConfig"]["rangeMatchers"])
            .find(|branch| items(&branch["ranges"]).any(|it| it["addressPrefix"] == address))?;
        let mut choice = &branch["onMatch"];
        while let Some(matcher) = choice.get("matcher") {
            let offered = match matcher["matcherTree"]["input"]["name"].as_str() {
                Some("port") => request.port.to_string(),
                _ if request.port == HTTP => "'http/1.1'".into(),
                _ => String::new(),
            };
            let branches = &matcher["matcherTree"]["exactMatchMap"]["map"];
            choice = branches.get(offered).or(matcher.get("onNoMatch"))?;
        }
        let mut chains = items(&listener["filterChains"]);
        let chain = chains.find(|chain| chain["name"] == choice["action"]["name"]).unwrap();
        let network = || items(&chain["filters"]);
        let http = network().flat_map(|filter| items(&filter["typedConfig"]["httpFilters"]));
        Some(network().chain(http).cloned().collect())
    }

    fn passes_on(&self, address: &str, request: Request<'_>) -> bool {
        self.filters_for(address, request).is_some_and(|filters| {
            filters.iter().all(|filter| request.passes(&filter["typedConfig"]["rules"]))
        })
    }

    /// The addresses that are closed, which must be the same for HTTP and for TCP.
    fn closed(&self) -> Vec<&'static str> {
        let [http, tcp] = [HTTP, TCP].map(|port| {
            let is_closed =
                |address: &&str| !self.passes_on(address, Request { port, ..TUNNELLED });
            Vec::from_iter(ALL.into_iter().filter(is_closed))
        });
        assert_eq!(http, tcp);
        http
    }

    fn policy_names(&self) -> Vec<String> {
        let (view, mesh) = (self.0.graph.view(), &self.0.mesh);
        let proxy = view.get(mesh.proxies.all, &0).unwrap();
        let policies = mesh.policies.of_workload(&view, &proxy.namespace, &proxy.labels);
        policies.access.iter().map(|policy| policy.name.to_string()).collect()
    }
}

fn denial(path: &str, attachment: &str) -> String {
    object("AuthorizationPolicy", path, &format!("action: DENY, rules: [{{}}], {attachment}"))
}

fn on(target: &str) -> String {
    format!("targetRefs: [{target}]")
}

#[test]
fn a_policy_closes_only_what_it_targets() {
    let elsewhere = ON_GATEWAY.replace("gate}", "gate, namespace: bank}");
    let cases: &[(&str, String, &[&str])] = &[
        ("shop", on(ON_SERVICE), &[SERVICE]),
        ("shop", format!("targetRef: {ON_SERVICE}"), &[SERVICE]),
        ("bank", on(ON_SERVICE), &[FOREIGN_SERVICE]),
        ("istio-system", on(ON_SERVICE), &[]),
        ("shop", on(ON_ENTRY), &[ENTRY]),
        ("shop", on(&format!("{ON_SERVICE}, {ON_ENTRY}")), &[SERVICE, ENTRY]),
        ("shop", on(ON_GATEWAY), &ALL),
        ("shop", on(&elsewhere), &[]),
        ("shop", on(&ON_GATEWAY.replace("gate}", "door}")), &[]),
        ("bank", on(ON_GATEWAY), &[]),
        ("istio-system", on(ON_CLASS), &ALL),
        ("shop", on(ON_CLASS), &[]),
        // These are for ztunnel and sidecars.
        ("shop", String::new(), &[]),
        ("istio-system", String::new(), &[]),
        ("shop", "selector: {matchLabels: {app: gate}}".into(), &[]),
    ];
    for (namespace, attachment, closed) in cases {
        let waypoint = Web::waypoint(&[&denial(&format!("{namespace}/policy"), attachment)]);
        assert_eq!(waypoint.closed(), *closed, "{attachment} in {namespace}");
    }
}

#[test]
fn a_waypoint_passes_on_nothing_that_does_not_use_it() {
    let waypoint = Web::waypoint(&[]);
    assert!(waypoint.passes_on(SERVICE, TUNNELLED));
    assert!(!waypoint.passes_on("10.96.0.3", TUNNELLED));
    assert!(!waypoint.passes_on(SERVICE, Request { port: 1, ..TUNNELLED }));
}

#[test]
fn rules_see_the_client_behind_the_tunnel() {
    let rule = "{from: [{source: {principals: [cluster.local/ns/shop/sa/clerk]}}]}";
    let allowed = format!("{}, rules: [{rule}]", on(ON_SERVICE));
    let waypoint = Web::waypoint(&[&object("AuthorizationPolicy", "shop/clerk", &allowed)]);
    for port in [HTTP, TCP] {
        let stranger = "spiffe://cluster.local/ns/shop/sa/gate";
        assert!(waypoint.passes_on(SERVICE, Request { port, ..TUNNELLED }));
        assert!(!waypoint.passes_on(SERVICE, Request { port, identity: stranger, ..TUNNELLED }));
    }
}

#[test]
fn a_path_rule_never_opens_a_tcp_port() {
    for (action, verdicts) in [("DENY", [false, true, false]), ("ALLOW", [true, false, false])] {
        let rule = "{to: [{operation: {paths: [/admin/*]}}]}";
        let spec = format!("{}, action: {action}, rules: [{rule}]", on(ON_SERVICE));
        let waypoint = Web::waypoint(&[&object("AuthorizationPolicy", "shop/admin", &spec)]);
        let requests = [(HTTP, "/admin/keys"), (HTTP, "/"), (TCP, "/")];
        let verdict =
            |(port, path)| waypoint.passes_on(SERVICE, Request { port, path, ..TUNNELLED });
        assert_eq!(requests.map(verdict), verdicts, "{action}");
    }
}

#[test]
fn an_unreadable_policy_closes_all_that_it_may_have_been_for() {
    let cases: &[(&str, String, &[&str])] = &[
        ("shop", format!("{}, rules: 7", on(ON_SERVICE)), &[SERVICE]),
        ("bank", "targetRefs: [{name: web}]".into(), &[FOREIGN_SERVICE]),
        ("shop", "targetRefs: web".into(), &ALL),
        ("shop", "targetRefs: [{gruop: x, kind: Gateway, name: waypoint}]".into(), &ALL),
        ("istio-system", "targetRefs: web".into(), &ALL),
        ("shop", "selector: {matchLabels: {app: web}}, rules: 7".into(), &[]),
    ];
    for (namespace, spec, closed) in cases {
        let policy = object("AuthorizationPolicy", &format!("{namespace}/policy"), spec);
        assert_eq!(Web::waypoint(&[&policy]).closed(), *closed, "{spec} in {namespace}");
    }
}

#[test]
fn a_waypoint_without_the_label_of_its_gateway_still_guards_its_services() {
    let policy = denial("shop/policy", &on(ON_SERVICE));
    let waypoint = Web::proxy("waypoint", None, &Settings::default(), &[&policy]);
    assert_eq!(waypoint.closed(), [SERVICE]);
}

#[test]
fn tokens_are_checked_once_and_only_for_the_target() {
    let targets = on(&format!("{ON_SERVICE}, {ON_SERVICE}"));
    let spec =
        format!("{targets}, jwtRules: [{{issuer: login, jwksUri: 'https://login.invalid'}}]");
    let waypoint = Web::waypoint(&[&object("RequestAuthentication", "shop/login", &spec)]);
    let providers = ALL.map(|address| {
        let filters = waypoint.filters_for(address, TUNNELLED).unwrap();
        let all = filters.iter().filter_map(|it| it["typedConfig"]["providers"].as_object());
        all.flatten().count()
    });
    assert_eq!(providers, [1, 0, 0, 0]);
    assert_eq!(waypoint.0.graph.view().all(waypoint.0.mesh.policies.wanted_keys).len(), 1);
}

#[test]
fn a_gateway_has_what_selects_it_and_what_targets_its_gateway() {
    let policies = [
        denial("shop/selecting", "selector: {matchLabels: {app: gate}}"),
        denial("shop/targeting", &on(ON_GATEWAY)),
        denial("shop/of-service", &on(ON_SERVICE)),
        denial("istio-system/of-class", &on(ON_CLASS)),
    ];
    let names = |gateway, selectors_pick_gateways| {
        let settings = Settings { selectors_pick_gateways, ..Settings::default() };
        Web::proxy("router", gateway, &settings, &policies.each_ref().map(String::as_str))
            .policy_names()
    };
    assert_eq!(names(Some("gate"), true), ["selecting", "targeting"]);
    assert_eq!(names(Some("gate"), false), ["targeting"]);
    assert_eq!(names(Some("door"), true), ["selecting"]);
    assert_eq!(names(None, false), ["selecting"]);
}

#[test]
fn layered_policies_judge_the_tunnel_itself() {
    let rule = "{from: [{source: {namespaces: [shop]}}]}";
    let policy = object("AuthorizationPolicy", "shop/own", &format!("rules: [{rule}]"));
    let stranger = Request { identity: "spiffe://cluster.local/ns/bank/sa/clerk", ..CLERK };
    for waypoints_guard_tunnels in [false, true] {
        let settings = Settings { waypoints_guard_tunnels, ..Settings::default() };
        let waypoint = Web::proxy("waypoint", Some("gate"), &settings, &[&policy]);
        let listener = waypoint.listener("connect_terminate");
        let filters = &listener["filterChains"][0]["filters"][0]["typedConfig"]["httpFilters"];
        let opens = |request: Request<'_>| {
            items(filters).all(|filter| request.passes(&filter["typedConfig"]["rules"]))
        };
        assert_eq!([opens(CLERK), opens(stranger)], [true, !waypoints_guard_tunnels]);
    }
}

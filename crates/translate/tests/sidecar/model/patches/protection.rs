//! What a patch was to protect takes no traffic while the patch cannot be applied.

use super::*;

const TLS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3";
const SHUTS: &str = "configPatches[0]: it protects traffic";

fn per_route(rules: &str) -> String {
    let config = format!("'@type': {HTTP}.rbac.v3.RBACPerRoute, rbac: {{rules: {{{rules}}}}}");
    format!("typed_per_filter_config: {{{RBAC}: {{{config}}}}}")
}

fn socket(context: &str, common: &str) -> String {
    let config = format!("'@type': {TLS}.{context}, common_tls_context: {{{common}}}");
    format!("transport_socket: {{name: envoy.transport_sockets.tls, typed_config: {{{config}}}}}")
}

/// Whether each route for `web` answers 403.
fn refusals(world: &World) -> BTreeSet<bool> {
    let table = &world.sent(type_url::ROUTE)["80"];
    let web =
        list(&table["virtualHosts"]).filter(|host| host["name"] == "web.shop.svc.cluster.local:80");
    let routes = web.flat_map(|host| list(&host["routes"]));
    routes.map(|it| it["directResponse"]["status"] == 403 && it["route"].is_null()).collect()
}

#[test]
fn a_guard_within_a_wrapper_gives_way_to_one_that_denies() {
    let guard = format!("'@type': {HTTP}.ext_authz.v3.ExtAuthz, grpc_service: {{}}");
    let wrapper = "type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher";
    let inner = format!("extension_config: {{name: inner, typed_config: {{{guard}}}}}");
    let value = format!("name: own, typed_config: {{'@type': {wrapper}, {inner}}}");
    assert_eq!(world(&[first(&value)]).http_filter_names()[0], STAND_IN);
}

#[test]
fn routes_answer_403_without_their_guards_settings() {
    let outbound = "context: SIDECAR_OUTBOUND";
    for (apply_to, operation, more) in [
        ("ROUTE_CONFIGURATION", "MERGE", ""),
        ("VIRTUAL_HOST", "MERGE", ""),
        ("HTTP_ROUTE", "MERGE", ""),
        ("HTTP_ROUTE", "INSERT_FIRST", "match: {prefix: /admin}, route: {cluster: admin},"),
    ] {
        let with = |rules| {
            world(&[patch(apply_to, outbound, operation, &format!("{more} {}", per_route(rules)))])
        };
        assert_eq!(refusals(&with("action: DENY")), [false].into(), "{apply_to}");
        for unusable in ["action: Deny", "policies: {a: {}}"] {
            let world = with(unusable);
            assert_eq!(refusals(&world), [true].into(), "{apply_to} {unusable}");
            world.says_of_patch(Severity::Error, SHUTS);
        }
    }
}

#[test]
fn an_exemption_that_is_lost_shuts_nothing() {
    let of_authorizer = format!("{HTTP}.ext_authz.v3.ExtAuthzPerRoute");
    let untyped = "type.googleapis.com/xds.type.v3.TypedStruct";
    for (config, is_shut) in [
        (format!("'@type': {of_authorizer}, disabled: true"), false),
        (
            format!("'@type': {untyped}, type_url: {of_authorizer}, value: {{disabled: true}}"),
            false,
        ),
        (format!("'@type': {HTTP}.rbac.v3.RBACPerRoute"), false),
        ("rbac: {}".into(), true),
    ] {
        let value = format!("name: [], typed_per_filter_config: {{{RBAC}: {{{config}}}}}");
        let world = world(&[patch("HTTP_ROUTE", "", "MERGE", &value)]);
        assert_eq!(refusals(&world), [is_shut].into(), "{config}");
    }
}

#[test]
fn a_host_that_is_added_to_a_table_is_shut_with_it() {
    let host = "name: own, domains: [own], routes: [{match: {prefix: /}, route: {cluster: own}}]";
    let table = patch("ROUTE_CONFIGURATION", "", "merge", &per_route("action: DENY"));
    let sent = world(&[table, patch("VIRTUAL_HOST", "", "ADD", host)]).sent(type_url::ROUTE);
    let own = list(&sent["80"]["virtualHosts"]).find(|host| host["name"] == "own").unwrap();
    assert_eq!(own["routes"][0]["directResponse"]["status"], 403);
}

#[test]
fn a_cluster_or_a_chain_does_not_fall_back_to_plaintext() {
    let entry = "hosts: [db.example.com], resolution: DNS, ports: [{name: tcp, number: 99}]";
    let (db, entry) = ("outbound|99||db.example.com", istio("ServiceEntry", "shop/db", entry));
    for unusable in [
        "tls_params: {tls_minimum_protocol_version: TLSv1.2}",
        "validation_context: {trusted_ca: {filename: ''}}",
    ] {
        let of_clusters = socket("UpstreamTlsContext", unusable);
        let mut shut =
            world(&[patch("CLUSTER", "context: SIDECAR_OUTBOUND", "MERGE", &of_clusters)]);
        shut.put(&entry);
        let clusters = shut.sent(type_url::CLUSTER);
        assert_eq!(clusters[db], json!({ "name": db }));
        assert_eq!(clusters[WEB], world(&[]).sent(type_url::CLUSTER)[WEB], "it has the mesh's TLS");
        shut.says_of_patch(Severity::Error, SHUTS);

        let of_chains = socket("DownstreamTlsContext", unusable);
        let shut = world(&[patch("FILTER_CHAIN", "context: SIDECAR_INBOUND", "MERGE", &of_chains)]);
        let listener = &shut.sent(type_url::LISTENER)["virtualInbound"];
        let kinds = list(&listener["filterChains"])
            .map(|it| (it["transportSocket"].is_object(), it["filters"][0]["name"] == STAND_IN));
        assert_eq!(BTreeSet::from_iter(kinds), [(false, true), (true, false)].into());
    }
}

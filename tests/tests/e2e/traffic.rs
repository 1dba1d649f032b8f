//! Stock ztunnels carry traffic under Mizzen's config and certificates.

mod mesh;

use anyhow::Result;
use mizzen_testbed::{Bed, http};
use serde_json::Value;

use self::mesh::{
    EVERY_PATH, Mesh,
    Path::{Mtls, Plaintext, Service},
};
use crate::support::{
    objects::{authorization_policy, peer_authentication},
    source::Source,
};

#[test]
fn from_a_cluster() -> Result<()> {
    Bed::run(async |bed| obeys_policy(Mesh::start(bed, Source::cluster(bed).await?).await?).await)
}

#[test]
fn from_files() -> Result<()> {
    Bed::run(async |bed| obeys_policy(Mesh::start(bed, Source::Files).await?).await)
}

async fn obeys_policy(mesh: Mesh<'_>) -> Result<()> {
    carries_mtls(&mesh).await?;
    follows_ordinary_policies(&mesh).await?;
    closes_what_istiod_leaves_open(&mesh).await
}

async fn carries_mtls(mesh: &Mesh<'_>) -> Result<()> {
    mesh.until_open(&EVERY_PATH).await?;
    let metrics = mesh.server_ztunnel.metrics().await?;
    let labels = [
        r#"connection_security_policy="mutual_tls""#,
        r#"source_principal="spiffe://cluster.local/ns/shop/sa/client""#,
        r#"destination_principal="spiffe://cluster.local/ns/shop/sa/server""#,
    ];
    assert!(http::metric(&metrics, "istio_tcp_connections_opened_total", &labels) >= 3.0);
    Ok(())
}

async fn follows_ordinary_policies(mesh: &Mesh<'_>) -> Result<()> {
    let client = "{source: {principals: [cluster.local/ns/shop/sa/client]}}";
    let deny_client = on_server("DENY", &format!("{{from: [{client}]}}"))?;
    mesh.under(&[deny_client], &[Plaintext(8080), Plaintext(9090)]).await?;

    let one_port = format!("{{from: [{client}], to: [{{operation: {{ports: ['8080']}}}}]}}");
    mesh.under(&[on_server("ALLOW", &one_port)?], &[Service, Mtls(8080)]).await?;

    let strict = peer_authentication("shop", "strict", "mtls: {mode: STRICT}")?;
    mesh.under(&[strict], &[Service, Mtls(8080), Mtls(9090)]).await?;

    let lax_port = server_modes("STRICT", "'8080': {mode: PERMISSIVE}")?;
    mesh.under(&[lax_port], &[Service, Mtls(8080), Mtls(9090), Plaintext(8080)]).await
}

async fn closes_what_istiod_leaves_open(mesh: &Mesh<'_>) -> Result<()> {
    // ztunnel cannot see a method, so a DENY rule counts it as matched.
    mesh.under(&[on_server("DENY", "to: [{operation: {methods: [POST]}}]")?], &[]).await?;

    let from_domain = |domain| format!("from: [{{source: {{trustDomains: [{domain}]}}}}]");
    let deny_ours = on_server("DENY", &from_domain("cluster.local"))?;
    mesh.under(&[deny_ours], &[Plaintext(8080), Plaintext(9090)]).await?;
    let allow_ours = on_server("ALLOW", &from_domain("cluster.local"))?;
    mesh.under(&[allow_ours], &[Service, Mtls(8080), Mtls(9090)]).await?;
    mesh.under(&[on_server("ALLOW", &from_domain("other.example"))?], &[]).await?;

    let empty_selector = "{selector: {}, action: DENY, rules: [{}]}";
    mesh.under(&[authorization_policy("shop", "policy", empty_selector)?], &[]).await?;

    // In each order, the first policy alone would leave other paths open.
    let mesh_strict = peer_authentication("istio-system", "mesh", "mtls: {mode: STRICT}")?;
    let only_9090_lax = [Service, Mtls(8080), Mtls(9090), Plaintext(9090)];
    let strict_port = server_modes("PERMISSIVE", "'8080': {mode: STRICT}")?;
    mesh.under(&[mesh_strict.clone(), strict_port], &only_9090_lax).await?;
    let lax_port = server_modes("UNSET", "'9090': {mode: PERMISSIVE}")?;
    mesh.under(&[lax_port, mesh_strict], &only_9090_lax).await
}

const SERVER: &str = "selector: {matchLabels: {app: server}}";

fn on_server(action: &str, rule: &str) -> Result<Value> {
    authorization_policy(
        "shop",
        "policy",
        &format!("{{{SERVER}, action: {action}, rules: [{rule}]}}"),
    )
}

fn server_modes(mode: &str, ports: &str) -> Result<Value> {
    let spec = format!("{{{SERVER}, mtls: {{mode: {mode}}}, portLevelMtls: {{{ports}}}}}");
    peer_authentication("shop", "server", &spec)
}

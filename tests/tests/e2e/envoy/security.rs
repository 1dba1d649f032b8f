//! What authentication and authorization policies do to real requests.

use anyhow::{Result, ensure};
use mizzen_testbed::wait;
use serde_json::Value;

use super::{
    application::CALLER_HEADER,
    issuer::Issuer,
    mesh::{Mesh, always, call},
};
use crate::support::objects::{authorization_policy, peer_authentication, request_authentication};

const SERVER: &str = "selector: {matchLabels: {app: server}}";

pub(super) async fn check(mesh: &Mesh<'_>) -> Result<()> {
    follows_mtls_modes(mesh).await?;
    judges_principals(mesh).await?;
    judges_paths(mesh).await?;
    judges_claims(mesh).await?;
    mesh.remove(&on_server("ALLOW", "")?).await?;
    mesh.until_status("/", &[], 200).await
}

pub(super) fn on_server(action: &str, rule: &str) -> Result<Value> {
    let spec = format!("{{{SERVER}, action: {action}, rules: [{{{rule}}}]}}");
    authorization_policy("shop", "policy", &spec)
}

pub(super) fn server_mode(mode: &str) -> Result<Value> {
    peer_authentication("shop", "server", &format!("{{{SERVER}, mtls: {{mode: {mode}}}}}"))
}

async fn follows_mtls_modes(mesh: &Mesh<'_>) -> Result<()> {
    mesh.until_plaintext_is(true).await?;
    for (mode, admits_plaintext) in [("STRICT", false), ("PERMISSIVE", true)] {
        mesh.put(&server_mode(mode)?).await?;
        mesh.until_plaintext_is(admits_plaintext).await?;
        mesh.until("the server to know its caller", async |client| {
            let reply = call(client, "/", &[]).await?;
            let caller = reply.header(CALLER_HEADER);
            ensure!(caller.contains("URI=spiffe://cluster.local/ns/shop/sa/"), "{reply:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn judges_principals(mesh: &Mesh<'_>) -> Result<()> {
    let from_alice = "from: [{source: {principals: [cluster.local/ns/shop/sa/alice]}}]";
    for (action, statuses) in [("ALLOW", [200, 403]), ("DENY", [403, 200])] {
        mesh.put(&on_server(action, from_alice)?).await?;
        wait::until(&format!("{action} to single out one client"), async || {
            for (client, status) in mesh.clients.iter().zip(statuses) {
                always(&client.host, "/", &[], status).await?;
            }
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn judges_paths(mesh: &Mesh<'_>) -> Result<()> {
    for (action, inside, outside) in [("ALLOW", 200, 403), ("DENY", 403, 200)] {
        mesh.put(&on_server(action, "to: [{operation: {paths: ['/admin/*']}}]")?).await?;
        mesh.until_status("/admin/users", &[], inside).await?;
        mesh.until_status("/public", &[], outside).await?;
        mesh.until_status("/public/../admin/users", &[], inside).await?;
    }
    Ok(())
}

async fn judges_claims(mesh: &Mesh<'_>) -> Result<()> {
    let (inline, fetched) = (Issuer::new("inline.example")?, Issuer::new("fetched.example")?);
    let rules = format!(
        "{{issuer: {}, jwks: '{}'}}, {{issuer: {}, jwksUri: '{}'}}",
        inline.name,
        inline.key_set(),
        fetched.name,
        fetched.publish(&mesh.outsider)?,
    );
    let spec = format!("{{{SERVER}, jwtRules: [{rules}]}}");
    mesh.put(&request_authentication("tokens", &spec)?).await?;

    let until_status = async |issuer: &Issuer, group: &str, status: u16| {
        mesh.until_status("/", &[("authorization", &issuer.bearer(group)?)], status).await
    };
    let is_staff = "when: [{key: 'request.auth.claims[groups]', values: [staff]}]";
    for (action, staff, others) in [("ALLOW", 200, 403), ("DENY", 403, 200)] {
        mesh.put(&on_server(action, is_staff)?).await?;
        mesh.until_status("/", &[], others).await?;
        for issuer in [&inline, &fetched] {
            until_status(issuer, "staff", staff).await?;
            until_status(issuer, "guests", others).await?;
        }
    }
    for issuer in [&inline, &fetched] {
        let with_another_key = Issuer::new(issuer.name)?;
        until_status(&with_another_key, "guests", 401).await?;
    }
    Ok(())
}

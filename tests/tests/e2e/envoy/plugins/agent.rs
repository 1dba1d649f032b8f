//! A real pilot-agent pulls a module with its Secret, and follows its fail strategy.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Response, header};
use http_body_util::Empty;
use mizzen_testbed::{BED_ADDRESS, Bed, wait};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use crate::envoy::{
    agent::Agent,
    mesh::{Mesh, call},
    web,
};

/// `carol:hush`
const LOGIN: &str = "Y2Fyb2w6aHVzaA==";

#[test]
fn logs_in_to_the_registry_and_fails_as_told() -> Result<()> {
    Bed::run(async |bed| {
        let mut mesh = Mesh::on_files(bed).await?;
        let agent = Agent::start(&mut mesh).await?;
        // It asks for a login, and has no image.
        let (registry, logged_in) = (format!("{BED_ADDRESS}:5000"), watch::Sender::new(false));
        let seen = logged_in.subscribe();
        web::serve(TcpListener::bind(&registry).await?, move |request| {
            let login = request.headers().get(header::AUTHORIZATION);
            let is_known = login.is_some_and(|login| *login == format!("Basic {LOGIN}"));
            logged_in.send_modify(|so_far| *so_far |= is_known);
            let answer = Response::builder()
                .status(if is_known { 404 } else { 401 })
                .header(header::WWW_AUTHENTICATE, "Basic");
            std::future::ready(answer.body(Empty::<Bytes>::new()).map_err(anyhow::Error::from))
        });
        let config = json!({"auths": {&registry: {"auth": LOGIN}}});
        mesh.put(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "pull", "namespace": "shop"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config.to_string()},
        }))
        .await?;

        for (strategy, status) in [("FAIL_CLOSE", 403), ("FAIL_OPEN", 200), ("FAIL_RELOAD", 403)] {
            mesh.put(&json!({
                "apiVersion": "extensions.istio.io/v1alpha1",
                "kind": "WasmPlugin",
                "metadata": {"name": "guard", "namespace": "shop"},
                "spec": {
                    "selector": {"matchLabels": {"app": "carol"}},
                    "url": format!("oci://{registry}/guard:1"),
                    "imagePullSecret": "pull",
                    "failStrategy": strategy,
                },
            }))
            .await?;
            wait::until(&format!("{status} under {strategy}"), async || {
                let reply = call(&agent.host, "/", &[]).await?;
                ensure!(reply.status == status, "{reply:?}");
                Ok(())
            })
            .await?;
        }
        ensure!(*seen.borrow(), "the agent never logged in");
        mesh.rejected_nothing().await
    })
}

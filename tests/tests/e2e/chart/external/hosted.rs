//! Mizzen's pods in one cluster, serving another.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::{BED_ADDRESS, Cluster, SYSTEM_NAMESPACE, wait};
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use super::{AUDIENCE, PAGE, install_config_cluster, serves_config_cluster};
use crate::chart::{documented, get, had_enough_rights, with_mizzen};
use crate::support::stored;

#[test]
#[ignore = "two API servers and the controllers are slow to start"]
fn pods_in_a_host_cluster_serve_the_config_cluster_and_read_only_remote_secrets_at_home()
-> Result<()> {
    with_mizzen(async |host| {
        let config = Cluster::start_remote(host.bed, 1).await?;
        host.shell(&documented(PAGE, "Make Mizzen reachable")?).await?;
        let address = wait::until("a load balancer", async || {
            let service = get(host, "-n istio-system service istiod-external").await?;
            let address = service["status"]["loadBalancer"]["ingress"][0]["ip"].as_str();
            Ok(address.context("there is none")?.to_owned())
        })
        .await?;
        install_config_cluster(host.bed, &config, &address).await?;

        let mut secret = stored::name("v1", "Secret", SYSTEM_NAMESPACE, "istio-kubeconfig");
        secret["stringData"] = json!({"config": kubeconfig_for_pods(&config).await?});
        host.cluster.apply_object(secret).await?;
        let commands = documented(PAGE, "In the host cluster")?;
        host.shell(&format!("cp {:?} .\n{commands}", host.bed.path("mesh.yaml"))).await?;
        serves_config_cluster(&config).await?;

        host.cluster.apply_object(config.remote_secret("east").await?).await?;
        wait::until("the host cluster's remote secret to be read", async || {
            ensure!(host.logs("istiod")?.contains("cluster east "));
            Ok(())
        })
        .await?;
        had_enough_rights(host, SYSTEM_NAMESPACE, "istiod")?;
        for call in host.api_calls(SYSTEM_NAMESPACE, "istiod")? {
            assert!(call.uri.contains("/istio-system/secrets"), "{call:?}");
        }
        Ok(())
    })
}

/// With the rights of the account `istiod`. The API server listens on loopback, so pods get a relay.
async fn kubeconfig_for_pods(cluster: &Cluster) -> Result<String> {
    let token = cluster.token_for_audience(AUDIENCE, SYSTEM_NAMESPACE, "istiod", None).await?;
    let secret = cluster.remote_secret_with("main", &token)?;
    let encoded = secret["data"]["main"].as_str().context("no kubeconfig")?;
    let mut kubeconfig: Value = serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?;
    let entry = &mut kubeconfig["clusters"][0]["cluster"];
    let server = entry["server"].as_str().unwrap_or_default().trim_start_matches("https://");
    let (server, relay) =
        (server.parse::<SocketAddr>()?, TcpListener::bind((BED_ADDRESS, 0)).await?);
    entry["server"] = json!(format!("https://{}", relay.local_addr()?));
    entry["tls-server-name"] = json!("kubernetes");
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = relay.accept().await {
            tokio::spawn(async move {
                copy_bidirectional(&mut pod, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    Ok(kubeconfig.to_string())
}

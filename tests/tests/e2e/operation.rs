//! What an operator sees of the process: ports, probes, metrics, logs and its exit.

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, ControlPlane,
    control_plane::{HTTP_PORT, PLAINTEXT_PORT},
    http, locate, wait,
};
use mizzen_wire::type_url::AUTHORIZATION;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::support::{ads::Ads, mizzen, objects::authorization_policy, shop_cluster};

#[test]
fn the_plaintext_port_is_off_unless_asked_for() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let _plane = mizzen(&cluster)?.without_plaintext().start(bed).await?;
        let refused = TcpStream::connect(("127.0.0.1", PLAINTEXT_PORT)).await.map_err(|e| e.kind());
        assert_eq!(refused.err(), Some(std::io::ErrorKind::ConnectionRefused));
        Ok(())
    })
}

#[test]
fn it_is_not_ready_and_serves_nothing_until_it_has_read_the_policies() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply_object(authorization_policy("shop", "closed", "{}")?).await?;
        let grant = async |groups: &str| {
            cluster.apply(&include_str!("operation/rights.yaml").replace("$more", groups)).await
        };
        grant("networking.istio.io").await?;
        let kubeconfig = cluster.kubeconfig_as(bed, "control-plane")?;
        let mut plane = ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig).spawn(bed)?;

        plane.process.logged(&["authorizationpolicies", "forbidden"]).await?;
        let probe = http::get(&format!("http://127.0.0.1:{HTTP_PORT}/ready")).await;
        assert!(probe.is_err_and(|error| error.to_string().contains("503")));
        // It may refuse the connection or leave it waiting, but must not answer without the policy.
        let early = Ads::ztunnel();
        let mending = async {
            grant("networking.istio.io, security.istio.io").await?;
            plane.until_ready().await
        };
        let (early, mended) = tokio::join!(early, mending);
        mended?;
        for ads in early.into_iter().chain([Ads::ztunnel().await?]) {
            assert_eq!(ads.names(AUTHORIZATION), ["shop/closed"]);
        }
        Ok(())
    })
}

#[test]
fn metrics_count_connected_proxies() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let until_connected = async |count: f64| {
            let counted = async || {
                let metrics = plane.metrics().await?;
                ensure!(http::metric(&metrics, "mizzen_xds_streams", &[]) == count, "{metrics}");
                Ok(())
            };
            wait::until(&format!("{count} connections"), counted).await
        };

        let (_first, second) = (Ads::ztunnel().await?, Ads::ztunnel().await?);
        until_connected(2.0).await?;
        drop(second);
        until_connected(1.0).await
    })
}

#[test]
fn every_log_line_is_json_when_asked() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let plane = mizzen(&cluster)?.args(["--log_as_json"]).start(bed).await?;
        let _ads = Ads::ztunnel().await?;
        plane.process.logged(&["proxy.istio-system"]).await?;
        for line in plane.process.log()?.lines() {
            let entry: Value = serde_json::from_str(line).unwrap_or_default();
            assert!(entry["level"].is_string(), "not a JSON entry: {line}");
        }
        Ok(())
    })
}

#[test]
fn sigterm_ends_open_streams_and_exits_with_zero() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let _connected = Ads::ztunnel().await?;
        plane.terminate().await
    })
}

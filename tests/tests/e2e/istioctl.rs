//! The real istioctl. Its commands exit with 0 on most failures, so their output is what counts.

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Network, Program, SYSTEM_NAMESPACE, control_plane::TLS_PORT, locate, wait,
};
use serde_json::json;

use crate::{
    debug::page,
    support::{ads::Ads, mizzen, objects::service, shop_cluster},
};

#[test]
fn proxy_status_version_and_internal_debug_work() -> Result<()> {
    Bed::run(async |bed| {
        // istioctl puts one of the machine's addresses in its node.
        let (_network, cluster) = (Network::new(bed)?, shop_cluster(bed).await?);
        cluster.apply_object(service("server", "10.96.0.20")?).await?;
        // It asks for a token of this account, which no controller has made.
        cluster.token(SYSTEM_NAMESPACE, "default", None).await?;
        let _plane = mizzen(&cluster)?.env("POD_NAME", "istiod-1").start(bed).await?;
        let _proxies = [Ads::sidecar("web", "10.0.0.9").await?, Ads::ztunnel().await?];
        let envoy_dump = page("config_dump?proxyID=web.default").await?.to_string();
        bed.write("same.json", &envoy_dump)?;
        bed.write("other.json", envoy_dump.replace("PassthroughCluster;", "Renamed;"))?;

        let istioctl = Program::new(locate::istioctl()?).env("HOME", bed.path(""));
        let istioctl = istioctl.flag("--kubeconfig", cluster.kubeconfig());
        let version = format!("control plane version: {}", env!("CARGO_PKG_VERSION"));
        let [same, other] = ["same.json", "other.json"]
            .map(|file| format!("proxy-status web.default --file {}", bed.path(file).display()));
        for (command, expected) in [
            (
                "proxy-status",
                &[
                    "web.default",
                    "istiod-1 4 (CDS,LDS,EDS,RDS)",
                    "proxy.istio-system",
                    "istiod-1 2 (WADS,WDS)",
                ][..],
            ),
            ("proxy-status -v 1 -n default", &["web.default", "SYNCED"]),
            (&same, &["Clusters Match Listeners Match Routes Match"]),
            (&other, &["Clusters Don't Match", "Renamed;", "Routes Match"]),
            ("x version", &[&version, "(2 proxies)"]),
            ("x internal-debug syncz", &["\"proxy\": \"web.default\""]),
            ("x internal-debug config_dump?proxyID=web.default", &["outbound|80||server.shop.svc"]),
            ("x internal-debug --list", &["\"ambientz\""]),
            ("x internal-debug absent", &["please check all supported", "\"registryz\""]),
        ] {
            let program = istioctl.clone().args(command.split(' '));
            let program = program.flag("--xds-address", format!("127.0.0.1:{TLS_PORT}"));
            wait::until(command, async || {
                let printed = Vec::from_iter(program.stdout()?.split_whitespace()).join(" ");
                ensure!(
                    expected.iter().all(|part| printed.contains(part)),
                    "it printed: {printed:.2000}"
                );
                Ok(())
            })
            .await?;
        }
        Ok(())
    })
}

/// One API server stands for both clusters.
#[test]
fn a_secret_from_create_remote_secret_is_read_under_the_charts_rights() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let reader = Program::new(locate::tool("helm")?)
            .env("HOME", bed.path(""))
            .args(["template", "--namespace", SYSTEM_NAMESPACE])
            .args(["--set=global.multiCluster.clusterName=east", "-s", "templates/reader.yaml"])
            .args([locate::in_workspace("charts/mizzen")]);
        cluster.apply(&reader.stdout()?).await?;
        // As the token controller would.
        let (account, audience) =
            ("istio-reader-service-account", "https://kubernetes.default.svc.cluster.local");
        let token = cluster.token_for_audience(audience, SYSTEM_NAMESPACE, account, None).await?;
        let roots = std::fs::read_to_string(bed.path("api-server/apiserver.crt"))?;
        let annotations = json!({"kubernetes.io/service-account.name": account});
        let filled = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/service-account-token",
            "metadata": {"name": "reader", "namespace": SYSTEM_NAMESPACE, "annotations": annotations},
            "stringData": {"token": token, "ca.crt": roots},
        });
        cluster.apply_object(filled).await?;

        let create = Program::new(locate::istioctl()?)
            .env("HOME", bed.path(""))
            .flag("--kubeconfig", cluster.kubeconfig())
            .args(["create-remote-secret", "--name=east", "--create-service-account=false"])
            .args(["--server=https://127.0.0.1:6443"]);
        cluster.apply(&create.stdout()?).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;
        let secret = "istio-system/istio-remote-secret-east";
        let expected = json!({"id": "east", "secretName": secret, "syncStatus": "synced"});
        assert_eq!(page("clusterz").await?[1], expected);
        let log = plane.process.log()?;
        ensure!(!log.contains("forbidden"), "{log}");
        Ok(())
    })
}

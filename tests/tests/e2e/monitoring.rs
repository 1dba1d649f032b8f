//! The metrics that Istio's dashboard and our own dashboard and alerts ask for.

mod shipped;

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Cluster, ControlPlane, SYSTEM_NAMESPACE, http::metric, wait};
use mizzen_wire::type_url::AUTHORIZATION;

use crate::certificates::test_ca::TestCa;
use crate::support::{ads::Ads, mizzen, objects::authorization_policy, shop_cluster, stored};
use crate::validation::validating;

/// Those of Istio 1.30's control plane dashboard that come from istiod, but not from Go's runtime.
const ON_THE_DASHBOARD: [&str; 14] = [
    "galley_validation_failed",
    "galley_validation_passed",
    "istio_build",
    "pilot_k8s_cfg_events",
    "pilot_k8s_reg_events",
    "pilot_push_triggers",
    "pilot_total_xds_internal_errors",
    "pilot_total_xds_rejects",
    "pilot_xds",
    "pilot_xds_config_size_bytes_bucket",
    "pilot_xds_push_time_bucket",
    "pilot_xds_pushes",
    "sidecar_injection_failure_total",
    "sidecar_injection_success_total",
];

#[test]
fn every_metric_of_the_dashboards_and_alerts_is_served_and_counts() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        plug_in_a_ca(bed)?;
        let plane = validating(bed, &cluster, mizzen(&cluster)?).await?;
        let before = plane.metrics().await?;
        let mut ztunnel = Ads::ztunnel().await?;
        let policy = cluster.apply_object(authorization_policy("shop", "closed", "{}")?).await?;
        ztunnel.expect(AUTHORIZATION, "shop/closed", "{name: closed}").await?;
        cluster.delete(&policy).await?;
        ztunnel.expect_removal("shop/closed").await?;
        let invalid = authorization_policy("shop", "invalid", "{action: CUSTOM}")?;
        assert!(cluster.apply_object(invalid).await.is_err());
        let after = plane.metrics().await?;

        let policies = "type=\"AuthorizationPolicy\"";
        for (name, labels, growth) in [
            ("pilot_xds", &[][..], 1.0),
            ("pilot_xds_pushes", &["\"wads\""], 3.0),
            ("pilot_xds_config_size_bytes_count", &[AUTHORIZATION], 3.0),
            ("pilot_xds_push_time_count", &["\"wds\""], 1.0),
            ("pilot_k8s_cfg_events", &[policies, "\"add\""], 1.0),
            ("pilot_k8s_cfg_events", &[policies, "\"delete\""], 1.0),
            ("galley_validation_failed", &["authorizationpolicies"], 1.0),
            ("pilot_push_triggers", &["\"config\""], 2.0),
        ] {
            assert_eq!(
                metric(&after, name, labels) - metric(&before, name, labels),
                growth,
                "{name}"
            );
        }
        assert_eq!(metric(&after, "istio_build", &["component=\"pilot\""]), 1.0);

        let served = spoil_sources(&cluster, &plane).await?;
        for name in shipped::metrics()?.iter().map(String::as_str).chain(ON_THE_DASHBOARD) {
            let is_sample = |line: &str| line.split(['{', ' ']).next() == Some(name);
            // It has no series before its first rejection, and `envoy::rejections` reads one.
            let is_traced = name == "mizzen_xds_traced_rejections_total";
            ensure!(is_traced || served.lines().any(is_sample), "{name} is not served");
        }
        Ok(())
    })
}

/// Only such a CA has an intermediate to report on.
fn plug_in_a_ca(bed: &Bed) -> Result<()> {
    let root = TestCa::root("root")?;
    let signer = root.intermediate("signer")?;
    let files = [
        ("tls.crt", signer.certificate()),
        ("tls.key", signer.key()),
        ("ca.crt", root.certificate()),
    ];
    files
        .into_iter()
        .try_for_each(|(name, pem)| bed.write(format!("etc/cacerts/{name}"), pem).map(drop))
}

/// Breaks the mesh config and adds a cluster that refuses its token. Gives the metrics that show both.
async fn spoil_sources(cluster: &Cluster, plane: &ControlPlane) -> Result<String> {
    assert_eq!(metric(&plane.metrics().await?, "mizzen_stale_sources", &[]), 0.0);
    let mut mesh = stored::name("v1", "ConfigMap", SYSTEM_NAMESPACE, "istio");
    for text in ["enableTracing: true", "defaultConfig: ["] {
        mesh["data"]["mesh"] = text.into();
        cluster.apply_object(mesh.clone()).await?;
    }
    cluster.apply_object(cluster.remote_secret_with("east", "expired")?).await?;
    wait::until("both to be reported", async || {
        let metrics = plane.metrics().await?;
        ensure!(metric(&metrics, "mizzen_stale_sources", &["istio-system/istio"]) == 1.0);
        ensure!(metrics.contains("mizzen_remote_cluster_up{cluster_id=\"east\"} 0"));
        Ok(metrics)
    })
    .await
}

//! The metrics that existing dashboards and alerts ask for.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, http::metric};
use mizzen_wire::type_url::AUTHORIZATION;

use crate::support::{ads::Ads, mizzen, objects::authorization_policy, shop_cluster};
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
fn every_metric_of_istios_dashboard_is_served_and_counts() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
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
        for name in ON_THE_DASHBOARD.into_iter().chain(["citadel_server_csr_count"]) {
            let is_sample = |line: &str| line.split(['{', ' ']).next() == Some(name);
            ensure!(after.lines().any(is_sample), "{name} is not served");
        }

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
        Ok(())
    })
}

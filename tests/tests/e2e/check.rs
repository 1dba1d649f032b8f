//! `mizzen check` on a cluster that has no control plane.

mod with_istio;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use mizzen_testbed::{Bed, Program, locate};
use serde_json::Value;

use crate::support::shop_cluster;

fn check() -> Result<Program> {
    Ok(Program::new(locate::mizzen()?).args(["check", "-o", "json"]))
}

fn findings(check: &Program) -> Result<Vec<Value>> {
    let output = check.output()?;
    let report: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok(report["findings"].as_array().context("no findings")?.clone())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn a_cluster_is_checked_with_its_secrets_and_under_narrow_rights() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply(include_str!("check/cluster.yaml")).await?;
        let summary = |kubeconfig| -> Result<BTreeSet<String>> {
            let found = findings(&check()?.flag("--kubeconfig", kubeconfig))?;
            let found = found.iter().filter(|it| it["severity"] != "note");
            let name =
                |it: &Value| text(it.get("source").unwrap_or(&it["object"]["name"])).to_owned();
            Ok(found
                .map(|it| format!("{} {} {}", text(&it["code"]), name(it), text(&it["field"])))
                .collect())
        };
        let mut expected = BTreeSet::from(
            [
                "not-injected cart ",
                "reserved-user till spec.template.spec.securityContext.runAsUser",
                "unknown-host door spec.http[0].route[0].destination.host",
                "unusable-secret door spec.servers[0].tls.credentialName",
                "unusable-secret door spec.servers[1].tls.credentialName",
            ]
            .map(String::from),
        );
        assert_eq!(summary(cluster.kubeconfig().to_owned())?, expected);

        // What may not be read is neither passed over in silence nor taken for missing.
        let narrow = summary(cluster.kubeconfig_as(bed, "reader")?)?;
        expected
            .retain(|it| !it.starts_with("unusable-secret") && !it.starts_with("reserved-user"));
        let (gaps, rest): (BTreeSet<_>, _) =
            narrow.into_iter().partition(|it| it.starts_with("unreadable"));
        assert!(gaps.contains("unreadable Deployment "), "{gaps:?}");
        assert_eq!(rest, expected);
        Ok(())
    })
}

//! The same beside the real istiod, and on Istio's own chart.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, Program, control_plane::PLAINTEXT_PORT, locate};
use serde_json::json;

use super::{command, follows};
use crate::support::shop_cluster;

const VARIABLES: [(&str, &str); 4] = [
    ("DISABLE_SHADOW_HOST_SUFFIX", "false"),
    ("DISABLE_TRACK_REMAINING_CB_METRICS", "false"),
    ("PILOT_SIDECAR_PICK_BEST_SERVICE_NAMESPACE", "false"),
    ("SHARED_MESH_CONFIG", "shared"),
];

#[test]
fn compare_follows_istiod() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        follows(bed, &cluster, ControlPlane::discovery(locate::istiod()?, &cluster)).await
    })
}

#[test]
fn the_compatibility_variables_and_shared_mesh_config_do_what_they_do_to_istiod() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.apply(include_str!("earlier.yaml")).await?;
        let istiod = ControlPlane::discovery(locate::istiod()?, &cluster);
        let istiod = VARIABLES.iter().fold(istiod, |launch, (name, value)| launch.env(name, value));
        let _istiod = istiod.start(bed).await?;
        let node = json!({
            "id": "sidecar~10.0.9.9~client.shop~shop.svc.cluster.local",
            "metadata": {"NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "ENABLE_HBONE": "true"},
        });
        let compare = command(&cluster, &format!("compare --against 127.0.0.1:{PLAINTEXT_PORT}"))?
            .env("PILOT_ENABLE_AMBIENT", "true")
            .flag("--node", bed.write("node.json", node.to_string())?);
        for left_out in VARIABLES.map(|(name, _)| name).into_iter().chain([""]) {
            let given = VARIABLES.iter().filter(|(name, _)| *name != left_out);
            let output =
                given.fold(compare.clone(), |it, (name, value)| it.env(name, value)).output()?;
            let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
            let expected = i32::from(!left_out.is_empty());
            ensure!(output.status.code() == Some(expected), "without {left_out:?}: {printed}");
        }
        Ok(())
    })
}

#[test]
fn preflight_passes_istios_chart_under_its_profiles_and_not_without_authentication() -> Result<()> {
    Bed::run(async |bed| {
        let chart = locate::istio_source()?.join("manifests/charts/istio-control/istio-discovery");
        let helm = Program::new(locate::tool("helm")?).env("HOME", bed.path(""));
        let helm = helm.args(["template", "istiod", "--namespace=istio-system"]).args([chart]);
        let earlier = (25..=29).map(|minor| (format!("compatibilityVersion=1.{minor}"), 0));
        let profiles =
            ["ambient", "demo", "preview", "stable"].map(|name| (format!("profile={name}"), 0));
        let others = [
            ("global.logAsJson=true", 0),
            ("global.platform=openshift", 0),
            ("global.externalIstiod=true", 0),
            ("env.XDS_AUTH=0", 1),
        ];
        for (setting, expected) in
            earlier.chain(profiles).chain(others.map(|(it, code)| (it.to_owned(), code)))
        {
            let manifests =
                bed.write("istio.yaml", helm.clone().flag("--set", &setting).stdout()?)?;
            let output = Program::new(locate::mizzen()?)
                .args(["preflight"])
                .flag("--file", manifests)
                .output()?;
            let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
            ensure!(
                output.status.code() == Some(expected) && !printed.contains("not checked"),
                "{setting}: {printed}"
            );
        }
        Ok(())
    })
}

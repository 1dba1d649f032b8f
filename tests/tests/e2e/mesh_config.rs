//! Settings from mounted files and from a shared ConfigMap, under flags that istiod takes.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, wait};
use mizzen_wire::type_url::ADDRESS;
use serde_json::json;

use crate::{
    debug::page,
    support::{ads::Ads, mizzen, objects::mesh_config, shop_cluster, shop_pod},
};

const ISTIOD_FLAGS: &str = "--log_output_level=all:info,ads:debug --log_as_json=false --log_caller=all \
    --cniNamespace=kube-system --keepaliveMaxServerConnectionAge 0s --keepaliveInterval 1m30s \
    --domain wrong --domain cluster.local --registries=Kubernetes --profile --kubernetesApiQPS 200";

#[test]
fn a_file_takes_the_config_maps_place_over_the_shared_one_and_follows_edits() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let pod = shop_pod(&cluster, "web", 1).await?.uid();
        cluster.apply_object(mesh_config("istio", "trustDomain: unread.example")).await?;
        let shared = "{trustDomain: shared.example, trustDomainAliases: [a]}";
        cluster.apply_object(mesh_config("shared", shared)).await?;
        // istiod's default path, under the working folder.
        let write = |content: &str| bed.write("etc/istio/config/mesh", content);
        write("\u{feff}trustDomain: file.example\r\n")?;
        let template =
            |text| bed.write("var/lib/istio/inject/config", format!("templates: {{own: {text}}}"));
        template("first")?;
        bed.write("var/lib/istio/inject/values", "{}")?;
        let launch = mizzen(&cluster)?.env("SHARED_MESH_CONFIG", "shared");
        let plane = launch.args(ISTIOD_FLAGS.split_whitespace()).start(bed).await?;
        let mut ztunnel = Ads::ztunnel().await?;
        ztunnel.check(ADDRESS, &pod, "{workload: {trustDomain: file.example}}")?;

        assert_eq!(page("inject").await?["own"], "first");
        template("second")?;

        let networks = "networks: {west: {gateways: [{address: 192.0.2.1, port: 15443}]}}";
        bed.write("etc/istio/config/meshNetworks", networks)?;
        wait::until("the gateway in the second file", async || {
            ensure!(page("networkz").await?[0]["Addr"] == "192.0.2.1");
            Ok(())
        })
        .await?;

        write("trustDomain: [broken")?;
        plane.process.logged(&["etc/istio/config/mesh", "last good version"]).await?;
        cluster.apply_object(mesh_config("shared", &shared.replace("[a]", "[b]"))).await?;
        wait::until("the other edits", async || {
            let mesh = page("mesh").await?;
            ensure!(
                mesh == json!({"trustDomain": "file.example", "trustDomainAliases": ["b"]}),
                "{mesh}"
            );
            ensure!(page("inject").await?["own"] == "second");
            Ok(())
        })
        .await?;

        write("# Edited\n---\nconnectTimeout: 3s\n---\n")?;
        ztunnel.expect(ADDRESS, &pod, "{workload: {trustDomain: shared.example}}").await
    })
}

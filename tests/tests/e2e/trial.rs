//! Trying Mizzen beside a control plane that stays in charge: `preflight` and `compare --every`.

mod with_istio;

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Cluster, Program,
    control_plane::{Launch, MONITORING_PORT},
    locate, wait,
};
use serde_json::Value;

use crate::support::{mizzen, objects::authorization_policy, shop_cluster};

fn command(cluster: &Cluster, words: &str) -> Result<Program> {
    let program = Program::new(locate::mizzen()?).args(words.split(' '));
    Ok(program.flag("--kubeconfig", cluster.kubeconfig()))
}

#[test]
fn preflight_reads_a_live_installation() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let preflight = command(&cluster, "preflight")?;
        assert_eq!(preflight.output()?.status.code(), Some(2), "there is no istiod yet");
        let [harmless, blocking] =
            [include_str!("trial/istiod.yaml"), include_str!("trial/blockers.yaml")];
        cluster.apply(harmless).await?;
        assert_eq!(preflight.stdout()?, "Nothing was found that would stop working.\n");

        cluster.apply(blocking).await?;
        let output = preflight.output()?;
        let printed = String::from_utf8(output.stdout)?;
        let subjects = Vec::from_iter(printed.lines().filter_map(|line| line.split(": ").nth(1)));
        let expected = ["Gateway shop/agents", "Pod shop/client", "Secret istio-system/east"];
        assert_eq!((&subjects[..], output.status.code()), (&expected[..], Some(1)), "{printed}");
        Ok(())
    })
}

#[test]
fn compare_keeps_reporting_through_changes_and_a_restart() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        follows(bed, &cluster, mizzen(&cluster)?).await
    })
}

/// The peer is the default revision, so it does not see a policy of the revision `canary`.
async fn follows(bed: &Bed, cluster: &Cluster, peer: Launch) -> Result<()> {
    let plane = peer.start(bed).await?;
    let words = format!("compare --debug --against 127.0.0.1:{MONITORING_PORT} --revision canary");
    let compare = command(cluster, &words)?.args(["--every=100ms", "--output=json"]).spawn(bed)?;
    let until_reported = async |names: &[&str]| {
        wait::until(&format!("differences in {names:?}"), async || {
            let log = compare.log()?;
            let report: Value = serde_json::from_str(log.lines().last().unwrap_or_default())?;
            let found = report["differences"].as_array().into_iter().flatten();
            ensure!(Vec::from_iter(found.map(|it| it["name"].clone())) == names, "{report}");
            Ok(())
        })
        .await
    };
    until_reported(&[]).await?;
    let lists = cluster.lists_served("pods").await?;
    let mut policy = authorization_policy("shop", "ours-alone", "{}")?;
    policy["metadata"]["labels"]["istio.io/rev"] = "canary".into();
    let policy = cluster.apply_object(policy).await?;
    until_reported(&["shop/ours-alone"]).await?;
    assert_eq!(cluster.lists_served("pods").await?, lists, "a round lists nothing");

    drop(plane);
    compare.logged(&["trying again"]).await?;
    cluster.delete(&policy).await?;
    let _plane = peer.start(bed).await?;
    until_reported(&[]).await?;
    assert_eq!(compare.terminate().await?.code(), Some(1), "a difference stood for a while");
    Ok(())
}

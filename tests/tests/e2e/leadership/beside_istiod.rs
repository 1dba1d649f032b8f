//! The same locks and the same CA, shared with a real istiod.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Cluster, ControlPlane, Crds, locate, wait};

use super::{SECOND_REPLICA, every_writer_works, locks, replica, until_all_held_by};
use crate::support::stored::mizzen_with_least_rights;

/// Waits until `holder` has renewed every lock, which leaves a rival time to try for them.
async fn keeps_the_locks(cluster: &Cluster, holder: &str) -> Result<()> {
    let before = until_all_held_by(cluster, holder).await?;
    let after = wait::until("a renewal of each lock", async || {
        let after = locks(cluster).await?;
        ensure!(before.iter().zip(&after).all(|(old, new)| old["renewTime"] != new["renewTime"]));
        Ok(after)
    });
    for (old, new) in before.iter().zip(&after.await?) {
        assert_eq!(new["holderIdentity"], holder);
        assert_eq!(new["acquireTime"], old["acquireTime"]);
    }
    Ok(())
}

#[test]
fn each_waits_for_the_other_and_carries_on_its_work() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        cluster.create_namespace("shop").await?;
        let istiod = ControlPlane::discovery(locate::istiod()?, &cluster).env("POD_NAME", "istiod");
        let mizzen = replica(&mizzen_with_least_rights(bed, &cluster).await?, "mizzen");

        let theirs = istiod.start(bed).await?;
        until_all_held_by(&cluster, "istiod").await?;
        let ours = mizzen.with_port_offset(SECOND_REPLICA).start(bed).await?;
        every_writer_works(&cluster, 1).await?;
        keeps_the_locks(&cluster, "istiod").await?;
        assert!(!ours.process.log()?.contains("leading"));

        theirs.terminate().await?;
        until_all_held_by(&cluster, "mizzen").await?;
        let theirs = istiod.start(bed).await?;
        theirs.process.logged(&["attempting to acquire", "istio-status-leader"]).await?;
        every_writer_works(&cluster, 2).await?;
        keeps_the_locks(&cluster, "mizzen").await?;
        assert!(!theirs.process.log()?.contains("lock obtained: istio-namespace-controller"));

        ours.terminate().await?;
        until_all_held_by(&cluster, "istiod").await?;
        every_writer_works(&cluster, 3).await
    })
}

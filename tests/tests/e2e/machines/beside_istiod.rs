//! Mizzen and a real istiod write the same entries, and take over each other's.

use anyhow::Result;
use mizzen_testbed::{Bed, ControlPlane, Crds, locate};
use serde_json::Value;

use super::{
    CONNECTED, DB, SECOND_REPLICA, entry, health, lasting_part, proxy::Machine, put_checked_entry,
    put_group, replica, until_gone, until_healthy_is, until_with,
};
use crate::support::{mizzen, shop_cluster_with};

const FULL: &str = "{template: {serviceAccount: db, address: 10.9.9.9, network: east, weight: 3,
    locality: us/b/c, labels: {istio-locality: us.b}}}";
const BARE: &str = "{template: {serviceAccount: db}}";

/// With only the names of its times.
fn timeless_health(entry: &Value) -> Value {
    let mut condition = health(entry);
    for time in ["lastProbeTime", "lastTransitionTime"] {
        condition[time] = condition[time].is_string().into();
    }
    condition
}

#[test]
fn each_writes_what_the_other_would_and_takes_over_its_entries() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::best()).await?;
        for (name, spec) in [("db", DB), ("full", FULL), ("bare", BARE)] {
            put_group(&cluster, name, spec).await?;
        }
        put_checked_entry(&cluster).await?;
        let istiod = ControlPlane::discovery(locate::istiod()?, &cluster);
        let _istiod = replica(&istiod, "istiod", "2s").start(bed).await?;
        let ours = replica(&mizzen(&cluster)?, "mizzen", "2s").with_port_offset(SECOND_REPLICA);
        let _mizzen = ours.start(bed).await?;
        let db = Machine::of_account(&cluster, "db").await?;

        let probed = "{AUTO_REGISTER_GROUP: db, NETWORK: west, ENABLE_HBONE: 'true',
            LABELS: {tier: front, istio-locality: eu/a},
            PROXY_CONFIG: {readinessProbe: {tcpSocket: {port: 1}}}}";
        let of_full = |address| db.claiming(address, "{AUTO_REGISTER_GROUP: full}");
        for (name, machine) in [
            ("db-10.1.0.1-west", db.claiming("10.1.0.1", probed)?.in_zone("eu", "a")),
            ("bare-2001-db8--1", db.claiming("2001:db8::1", "{AUTO_REGISTER_GROUP: bare}")?),
            ("full-10.1.0.2", of_full("10.1.0.2")?),
            ("full-10.1.0.3", of_full("10.1.0.3")?.in_zone("", "")),
        ] {
            let mut first = machine.connect().await?;
            until_with(&cluster, name, "istiod", CONNECTED).await?;
            first.report_health(Some("down"))?;
            let theirs = until_healthy_is(&cluster, name, Some("False")).await?;

            let mut second = machine.with_port_offset(SECOND_REPLICA).connect().await?;
            let taken = until_with(&cluster, name, "mizzen", CONNECTED).await?;
            assert_eq!(taken["metadata"]["uid"], theirs["metadata"]["uid"]);
            drop(first);
            second.report_health(Some("down"))?;
            cluster.delete(&entry(name)).await?;
            let ours = until_healthy_is(&cluster, name, Some("False")).await?;
            assert_eq!(lasting_part(&ours), lasting_part(&theirs), "{name}");
            assert_eq!(timeless_health(&ours), timeless_health(&theirs), "{name}");

            let mut third = machine.connect().await?;
            until_with(&cluster, name, "istiod", CONNECTED).await?;
            drop(second);
            third.report_health(None)?;
            let returned = until_healthy_is(&cluster, name, Some("True")).await?;
            assert_eq!(returned["metadata"]["uid"], ours["metadata"]["uid"]);
            drop(third);
            until_gone(&cluster, name).await?;
        }

        let tied = db.claiming("10.1.0.9", "{WORKLOAD_ENTRY: checked}")?;
        let mut left = Vec::new();
        for offset in [0, SECOND_REPLICA] {
            let mut stream = tied.with_port_offset(offset).connect().await?;
            until_with(&cluster, "checked", ["istiod", "mizzen"][left.len()], CONNECTED).await?;
            stream.report_health(None)?;
            let healthy = until_healthy_is(&cluster, "checked", Some("True")).await?;
            drop(stream);
            let after = until_healthy_is(&cluster, "checked", None).await?;
            left.push((lasting_part(&healthy), timeless_health(&healthy), after["status"].clone()));
        }
        assert_eq!(left[0], left[1]);
        Ok(())
    })
}

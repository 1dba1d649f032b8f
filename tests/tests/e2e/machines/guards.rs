//! What a machine's proxy cannot get by asking.

use anyhow::{Result, ensure};
use mizzen_testbed::{Cluster, ControlPlane, wait};
use serde_json::json;
use tonic::Code;

use super::{
    CONNECTED, DB, entry, lasting_part, proxy::Machine, put_group, until_gone, until_with,
};
use crate::support::{ads::Ads, dial::Dial, stored};

/// How many entries an account may have.
pub(super) const LIMIT: usize = 2;

async fn until_refused(machine: Machine, expected: Code) -> Result<()> {
    wait::until(&format!("{expected:?}"), async || {
        let code = machine.refusal().await?;
        ensure!(code == expected, "it is {code:?}");
        Ok(())
    })
    .await
}

/// The account `db` has the entry `db-10.1.0.1`. Gives the stream of its second, `db-10.1.0.2`.
pub(super) async fn hold(cluster: &Cluster, plane: &ControlPlane, db: &Machine) -> Result<Ads> {
    cluster.create_namespace("bank").await?;
    let mut foreign = stored::name(super::API_VERSION, "WorkloadGroup", "bank", "db");
    foreign["spec"] = json!({"template": {}});
    cluster.apply_object(foreign).await?;
    put_group(cluster, "east", "{template: {serviceAccount: db, network: east}}").await?;
    put_group(cluster, "open", "{template: {}}").await?;
    let [cart, till] =
        [Machine::of_account(cluster, "cart").await?, Machine::of_account(cluster, "till").await?];

    let claims = "{AUTO_REGISTER_GROUP: open, CLUSTER_ID: elsewhere,
        LABELS: {topology.istio.io/cluster: elsewhere, topology.istio.io/network: east}}";
    let _own = cart.claiming("10.2.0.1", claims)?.connect().await?;
    let made = until_with(cluster, "open-10.2.0.1", "a", CONNECTED).await?;
    assert_eq!(made["spec"], json!({"address": "10.2.0.1"}));
    assert_eq!(lasting_part(&made)["labels"], json!(null));

    let mut anonymous = db.claiming("10.2.0.2", "{AUTO_REGISTER_GROUP: open}")?;
    anonymous.dial = Dial::plaintext();
    let _unverified = anonymous.connect().await?;
    let unwritable = "{AUTO_REGISTER_GROUP: open, LABELS: {app: not a label}}";
    let _served = till.claiming("10.2.0.3", unwritable)?.connect().await?;
    plane.process.logged(&["cannot write WorkloadEntry shop/open-10.2.0.3"]).await?;
    assert_eq!(cluster.get(&entry("open-10.2.0.2")).await?, None);

    let denied = Code::PermissionDenied;
    for (machine, address, claims, expected) in [
        (db, "10.1.0.5", "{AUTO_REGISTER_GROUP: db, NAMESPACE: bank}", denied),
        (db, "10.1.0.5", "{AUTO_REGISTER_GROUP: db, NAMESPACE: bank, CLUSTER_ID: east}", denied),
        (db, "10.1.0.5", "{AUTO_REGISTER_GROUP: east, NETWORK: west}", denied),
        (&cart, "10.1.0.5", "{AUTO_REGISTER_GROUP: db}", denied),
        (&cart, "10.1.0.5", "{AUTO_REGISTER_GROUP: db, SERVICE_ACCOUNT: db}", denied),
        (&cart, "10.1.0.1", "{AUTO_REGISTER_GROUP: db}", denied),
        (&cart, "10.1.0.1", "{WORKLOAD_ENTRY: db-10.1.0.1}", denied),
        (&cart, "10.1.0.9", "{WORKLOAD_ENTRY: checked}", denied),
        (&till, "10.2.0.1", "{AUTO_REGISTER_GROUP: open}", denied),
        (db, "10.1.0.5", "{AUTO_REGISTER_GROUP: absent}", Code::FailedPrecondition),
        (db, "10.1.0.5", "{WORKLOAD_ENTRY: absent}", Code::FailedPrecondition),
        (db, "10.1.0.5", "{WORKLOAD_ENTRY: ../checked}", Code::InvalidArgument),
        (db, "127.0.0.1", "{AUTO_REGISTER_GROUP: db}", Code::InvalidArgument),
    ] {
        until_refused(machine.claiming(address, claims)?, expected).await?;
    }

    let stream = joins_a_later_group(cluster, db).await?;
    let third = db.claiming("10.1.0.5", "{AUTO_REGISTER_GROUP: east}")?;
    until_refused(third, Code::ResourceExhausted).await?;
    Ok(stream)
}

/// No controller runs here, so this deletes the entry as Kubernetes would after its group.
async fn joins_a_later_group(cluster: &Cluster, db: &Machine) -> Result<Ads> {
    const NAME: &str = "db-10.1.0.2";
    let stream = db.claiming("10.1.0.2", "{AUTO_REGISTER_GROUP: db}")?.connect().await?;
    until_with(cluster, NAME, "a", CONNECTED).await?;
    cluster.delete(&put_group(cluster, "db", DB).await?).await?;
    cluster.delete(&entry(NAME)).await?;
    let newcomer = db.claiming("10.1.0.5", "{AUTO_REGISTER_GROUP: db}")?;
    until_refused(newcomer, Code::FailedPrecondition).await?;
    until_gone(cluster, NAME).await?;

    let group = put_group(cluster, "db", DB).await?;
    let again = until_with(cluster, NAME, "a", CONNECTED).await?;
    assert_eq!(again["metadata"]["ownerReferences"][0]["uid"], group["metadata"]["uid"]);
    Ok(stream)
}

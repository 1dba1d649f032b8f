//! The same over two clusters. Even seeds have one network, and odd seeds two.

use anyhow::{Result, ensure};
use mizzen_meshgen::{Generator, SpanningMesh};
use mizzen_testbed::{Bed, Cluster, Crds};
use serde_json::{Value, json};

use super::{ZTUNNEL, compare, switches};
use crate::{parity::sidecars::store::Store, support::number_from};

const SPANS: (&str, bool) = ("AMBIENT_ENABLE_MULTI_NETWORK", true);

#[test]
fn ztunnels_show_no_unintended_difference() -> Result<()> {
    for_each_mesh(Generator::tangled_spanning_mesh, async |bed, cluster, seed, _| {
        let switches = [&switches(seed / 2)[..], &[SPANS]].concat();
        compare(bed, cluster, &switches, &ZTUNNEL).await
    })
}

/// A waypoint, an east-west gateway, an ingress gateway and a sidecar.
#[test]
fn envoys_show_no_unintended_difference() -> Result<()> {
    for_each_mesh(Generator::spanning_mesh, async |bed, cluster, seed, mesh| {
        let switches = [
            SPANS,
            ("PILOT_ENABLE_AMBIENT", true),
            ("AMBIENT_ENABLE_MULTI_NETWORK_INGRESS", seed / 2 % 2 == 0),
            ("AMBIENT_ENABLE_MULTI_NETWORK_WAYPOINT", seed / 2 % 5 != 4),
            ("AMBIENT_ENABLE_BAGGAGE", seed / 2 % 3 == 1),
        ];
        let mut flags = Vec::new();
        for (number, node) in mesh.proxies.iter().enumerate() {
            let path = bed.write(format!("node-{number}.json"), node.to_string())?;
            flags.push(format!("--node={}", path.display()));
        }
        compare(bed, cluster, &switches, &Vec::from_iter(flags.iter().map(String::as_str))).await
    })
}

/// An API server chooses a Service's family when it is written, and not always when it is read.
fn as_stored(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(address) = object.pointer("/spec/clusterIP").cloned() {
        let spec = &mut object["spec"];
        (spec["clusterIPs"], spec["ipFamilies"]) = (json!([address]), json!(["IPv4"]));
    }
    object
}

fn for_each_mesh(
    draw: fn(&mut Generator, bool) -> SpanningMesh,
    judge: impl AsyncFn(&Bed, &Cluster, u64, &SpanningMesh) -> Result<Result<String>> + Sync,
) -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 4)?);
    let differing = Bed::run(async |bed| {
        let (local, remote) = tokio::try_join!(Cluster::start(bed), Cluster::start_remote(bed, 1))?;
        tokio::try_join!(local.install_crds(Crds::best()), remote.install_crds(Crds::best()))?;
        local.apply_object(remote.remote_secret("far").await?).await?;
        let mut stores = [Store::connect(&local.etcd_url())?, Store::connect(&remote.etcd_url())?];
        let mut differing = Vec::new();
        for seed in first..first + count {
            let mesh = draw(&mut Generator::new(seed), seed % 2 == 1);
            for (store, objects) in stores.iter_mut().zip(&mesh.clusters) {
                store.clear().await?;
                store.put(Vec::from_iter(objects.iter().map(as_stored)).iter()).await?;
            }
            match judge(bed, &local, seed, &mesh).await? {
                Ok(summary) => eprintln!("seed {seed}: {summary}"),
                Err(error) => {
                    eprintln!("seed {seed}: {error:#}\n{}", json!(mesh.clusters));
                    differing.push(seed);
                }
            }
            for (cluster, objects) in [&local, &remote].into_iter().zip(&mesh.clusters) {
                for node in objects.iter().filter(|object| object["kind"] == "Node") {
                    cluster.delete(node).await?;
                }
            }
        }
        Ok(differing)
    })?;
    ensure!(differing.is_empty(), "these seeds differ: {differing:?}");
    Ok(())
}

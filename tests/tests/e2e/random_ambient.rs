//! `mizzen compare` beside a real istiod, on random ambient meshes.

mod clusters;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Client, Config};
use mizzen_meshgen::Generator;
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, Program, control_plane::PLAINTEXT_PORT, etcd_key, locate,
    wait,
};
use serde_json::{Value, json};

use crate::support::number_from;

/// istiod says that it is ready a moment before all that it derives has settled.
const SETTLING: Duration = Duration::from_secs(5);

/// Otherwise istiod writes to the objects while they are being compared.
const WRITERS: [&str; 5] = [
    "AMBIENT_ENABLE_STATUS",
    "PILOT_ENABLE_IP_AUTOALLOCATE",
    "PILOT_ENABLE_GATEWAY_API_STATUS",
    "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER",
    "PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER",
];

const ZTUNNEL: [&str; 2] = ["--ztunnel", "node-a"];

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 4)?);
    let differing = Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        let mut differing = Vec::new();
        for seed in first..first + count {
            let mesh = Generator::new(seed).mesh();
            create(&cluster, &mesh).await?;
            match compare(bed, &cluster, &switches(seed), &ZTUNNEL).await? {
                Ok(summary) => eprintln!("seed {seed}: {summary}"),
                Err(error) => {
                    eprintln!("seed {seed}: {error:#}\n{}", json!(mesh));
                    differing.push(seed);
                }
            }
            delete(&cluster, &mesh).await?;
        }
        Ok(differing)
    })?;
    ensure!(differing.is_empty(), "these seeds differ: {differing:?}");
    Ok(())
}

fn switches(seed: u64) -> [(&'static str, bool); 2] {
    [
        ("PILOT_AUTO_ALLOW_WAYPOINT_POLICY", seed % 2 == 1),
        ("AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY", seed % 3 == 1),
    ]
}

/// Each mesh gets a new istiod, since its output depends on the order in which it sees objects.
async fn compare(
    bed: &Bed,
    cluster: &Cluster,
    switches: &[(&str, bool)],
    proxies: &[&str],
) -> Result<Result<String>> {
    let mut istiod = ControlPlane::discovery(locate::istiod()?, cluster);
    let mut compare = Program::new(locate::mizzen()?)
        .args(["compare"])
        .args(proxies)
        .flag("--against", format!("127.0.0.1:{PLAINTEXT_PORT}"))
        .flag("--kubeconfig", cluster.kubeconfig());
    for (name, value) in
        WRITERS.map(|name| (name, false)).into_iter().chain(switches.iter().copied())
    {
        istiod = istiod.env(name, value.to_string());
        compare = compare.env(name, value.to_string());
    }
    let _istiod = istiod.start(bed).await?;
    let agrees = async || {
        let output = compare.output()?;
        let printed = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "{printed}{}", String::from_utf8(output.stderr)?);
        Ok(printed.lines().last().unwrap_or_default().to_owned())
    };
    Ok(wait::until_within(SETTLING, "agreement", agrees).await)
}

async fn create(cluster: &Cluster, mesh: &[Value]) -> Result<()> {
    let mut uids = BTreeMap::new();
    for written in mesh {
        let mut object = written.clone();
        let [uid, created] =
            ["uid", "creationTimestamp"].map(|field| object["metadata"][field].take());
        let endpoints = object.get_mut("endpoints").and_then(Value::as_array_mut);
        for uid in endpoints.into_iter().flatten().filter_map(|at| at.pointer_mut("/targetRef/uid"))
        {
            *uid = uids.get(&uid.to_string()).unwrap_or(&*uid).clone();
        }
        let stored = cluster.apply_object(object).await?;
        uids.insert(uid.to_string(), stored["metadata"]["uid"].clone());
        backdate(cluster, stored, created).await?;
    }
    Ok(())
}

async fn delete(cluster: &Cluster, mesh: &[Value]) -> Result<()> {
    for object in mesh.iter().filter(|object| object["kind"] != "Namespace") {
        cluster.delete(object).await?;
    }
    Ok(())
}

/// istiod breaks ties of age at random, and only etcd takes a creation time from a client.
async fn backdate(cluster: &Cluster, mut stored: Value, created: Value) -> Result<()> {
    if !stored["apiVersion"].as_str().is_some_and(|version| version.contains(".istio.io/")) {
        return Ok(());
    }
    stored["metadata"]["creationTimestamp"] = created;
    stored["metadata"]["resourceVersion"].take();
    let entry = json!({
        "key": BASE64_STANDARD.encode(etcd_key(&stored)?),
        "value": BASE64_STANDARD.encode(stored.to_string()),
    });
    let request = http::Request::post("/v3/kv/put").body(entry.to_string().into_bytes())?;
    Client::try_from(Config::new(cluster.etcd_url().parse()?))?.request_text(request).await?;
    Ok(())
}

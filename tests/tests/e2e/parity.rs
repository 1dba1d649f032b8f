//! `mizzen compare` beside a real istiod, on Istio's sample application.

mod command;
pub(crate) mod sidecars;
mod validation;

use std::{fs, process::Output};

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, Program, SYSTEM_NAMESPACE,
    control_plane::{HTTP_PORT, Launch, PLAINTEXT_PORT, TLS_PORT},
    controllers::NODE,
    locate, parse_yaml,
};
use mizzen_wire::type_url::ADDRESS;

use crate::support::{
    ads::Ads,
    objects::{authorization_policy, peer_authentication},
};

const BOOKINFO: [&str; 4] = [
    "kube/bookinfo.yaml",
    "kube/bookinfo-versions.yaml",
    "networking/destination-rule-all.yaml",
    "networking/egress-rule-google-apis.yaml",
];

/// With its pods.
async fn bookinfo_cluster(bed: &Bed) -> Result<(Cluster, Vec<serde_json::Value>)> {
    let cluster = Cluster::start(bed).await?;
    cluster.install_crds(Crds::best()).await?;
    let zone = "{topology.kubernetes.io/region: north, topology.kubernetes.io/zone: north-a}";
    let node =
        format!("{{apiVersion: v1, kind: Node, metadata: {{name: {NODE}, labels: {zone}}}}}");
    cluster.apply(&node).await?;

    let viewer = "{source: {principals: [cluster.local/ns/default/sa/bookinfo-productpage]}}";
    let reviews =
        format!("{{selector: {{matchLabels: {{app: reviews}}}}, rules: [{{from: [{viewer}]}}]}}");
    let mut objects = vec![
        authorization_policy("default", "reviews", &reviews)?,
        peer_authentication(SYSTEM_NAMESPACE, "mesh", "mtls: {mode: STRICT}")?,
    ];
    for file in BOOKINFO {
        let path = locate::shared("corpus/bookinfo")?.join(file);
        objects.extend(parse_yaml(&fs::read_to_string(path)?)?);
    }
    let pods = cluster.deploy(objects, [10, 0, 0, 1].into()).await?;
    assert_eq!(pods.len(), 6);
    Ok((cluster, pods))
}

fn istiod(cluster: &Cluster) -> Result<Launch> {
    // Otherwise it writes to ServiceEntries while they are being compared.
    Ok(ControlPlane::discovery(locate::istiod()?, cluster)
        .env("PILOT_ENABLE_IP_AUTOALLOCATE", "false"))
}

fn compare(cluster: &Cluster, scheme: &str, port: u16) -> Result<Program> {
    Ok(Program::new(locate::mizzen()?)
        .args(["compare", "--ztunnel", NODE])
        .flag("--against", format!("{scheme}://127.0.0.1:{port}"))
        .flag("--kubeconfig", cluster.kubeconfig()))
}

/// Gives what it printed.
fn exits_with(code: i32, program: Program) -> Result<String> {
    let Output { status, stdout, stderr } = program.output()?;
    let printed = String::from_utf8([stdout, stderr].concat())?;
    ensure!(status.code() == Some(code), "{program:?} ended with {status}:\n{printed}");
    Ok(printed)
}

#[test]
fn bookinfo_shows_no_difference_by_any_way_in() -> Result<()> {
    Bed::run(async |bed| {
        let (cluster, _) = bookinfo_cluster(bed).await?;
        let _istiod = istiod(&cluster)?.start(bed).await?;
        let mut ztunnel = Ads::ztunnel().await?;
        let reviews = "default/reviews.default.svc.cluster.local";
        ztunnel.expect(ADDRESS, reviews, "service: {ports: [{servicePort: 9080}]}").await?;

        exits_with(0, compare(&cluster, "http", PLAINTEXT_PORT)?)?;
        exits_with(0, compare(&cluster, "http", HTTP_PORT)?.args(["--debug"]))?;

        let root = cluster.root_certificate(SYSTEM_NAMESPACE).await?;
        let token = cluster.token(SYSTEM_NAMESPACE, "ztunnel", None).await?;
        let over_tls = compare(&cluster, "https", TLS_PORT)?
            .flag("--root-cert", bed.write("root-cert.pem", root)?)
            .flag("--token-file", bed.write("token", token)?);
        exits_with(0, over_tls).map(drop)
    })
}

#[test]
fn a_difference_exits_with_one_and_an_absent_peer_with_two() -> Result<()> {
    Bed::run(async |bed| {
        let (cluster, _) = bookinfo_cluster(bed).await?;
        exits_with(2, compare(&cluster, "http", PLAINTEXT_PORT)?)?;

        let _istiod = istiod(&cluster)?.args(["--domain=other.example"]).start(bed).await?;
        let printed = exits_with(1, compare(&cluster, "http", PLAINTEXT_PORT)?)?;
        assert!(printed.contains("reviews.default.svc.other.example"), "{printed}");
        Ok(())
    })
}

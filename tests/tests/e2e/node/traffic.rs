//! A whole ambient mesh: Mizzen's control plane and agents, and a stock ztunnel on each of two nodes.

use std::{
    cell::Cell,
    net::{SocketAddr, UdpSocket},
};

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Crds, SYSTEM_NAMESPACE, Ztunnel,
    cni::{Machine, Sandbox, Site},
    http, locate, wait,
};
use tokio::io::AsyncReadExt;

use super::{PROBED, ambient_namespace, app, direct, greeting, pod, run, set_mode, until_marked};
use crate::support::{
    mizzen,
    objects::{authorization_policy, peer_authentication, service},
};

const SERVICE: ([u8; 4], u16) = ([10, 96, 0, 10], 80);

/// ztunnel accepts every connection, and closes those that it denies.
async fn reaches(from: &Sandbox, to: impl Into<SocketAddr>) -> bool {
    greeting(&from.host, to).await.is_ok_and(|reply| reply == direct(from))
}

async fn until_reaches(from: &Sandbox, to: &Sandbox, is_open: bool) -> Result<()> {
    let what = format!("the way from {} to be open: {is_open}", from.metadata("name"));
    wait::until(&what, async || {
        ensure!(reaches(from, app(to)).await == is_open, "it is not so");
        Ok(())
    })
    .await
}

/// No name server runs, so only ztunnel can give one.
fn dns_answer(from: &Sandbox, name: &str) -> Result<Vec<u8>> {
    let mut query = vec![0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in name.split('.') {
        query.extend([label.len() as u8].iter().chain(label.as_bytes()));
    }
    query.extend([0, 0, 1, 0, 1]);
    let socket = from.host.within(|| Ok(UdpSocket::bind("0.0.0.0:0")?))?;
    socket.set_read_timeout(Some(wait::DEADLINE))?;
    socket.connect("10.96.0.53:53")?;
    socket.send(&query)?;
    let mut answer = [0; 512];
    let length = socket.recv(&mut answer)?;
    Ok(answer[..length].to_vec())
}

/// With the pod that it runs in.
async fn ztunnel(site: &Site<'_>, machine: &Machine, name: &str) -> Result<(Ztunnel, Sandbox)> {
    let own = machine.run(&site.cluster, pod(SYSTEM_NAMESPACE, name)).await?;
    let root = site.cluster.root_certificate(SYSTEM_NAMESPACE).await?;
    let token = site.daemon_token(machine, (SYSTEM_NAMESPACE, "ztunnel"), "istio-ca").await?;
    Ok((Ztunnel::start_shared(site.bed, machine, &own, &root, &token).await?, own))
}

#[test]
fn pods_on_two_nodes_talk_over_mtls_and_obey_policy() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let (one, two) = (&site.add_machine(1, false).await?, &site.add_machine(2, false).await?);
        let (cluster, binary) = (&site.cluster, &locate::mizzen()?);
        cluster.install_crds(Crds::Chart).await?;
        ambient_namespace(cluster, "shop").await?;
        let launch = mizzen(cluster)?.env("CA_TRUSTED_NODE_ACCOUNTS", "istio-system/ztunnel");
        let _plane = launch.without_plaintext().start(bed).await?;

        // The server runs before its node has an agent.
        let server = run(two, cluster, pod("shop", "server")).await?;
        cluster.apply_object(service("server", "10.96.0.10")?).await?;
        let _first_agent = site.start_agent(one, binary).await?;
        let mut agent = site.start_agent(two, binary).await?;
        let _first_ztunnel = ztunnel(&site, one, "ztunnel-1").await?;
        let (old, _old_pod) = ztunnel(&site, two, "ztunnel-2").await?;
        until_marked(cluster, &server, Some("enabled")).await?;
        let client = run(one, cluster, pod("shop", "client")).await?;
        let other = run(one, cluster, pod("shop", "other")).await?;
        let outsider = run(one, cluster, pod("default", "outsider")).await?;

        until_reaches(&outsider, &server, true).await?;
        cluster.apply_object(peer_authentication("shop", "all", "mtls: {mode: STRICT}")?).await?;
        until_reaches(&outsider, &server, false).await?;
        until_reaches(&client, &server, true).await?;
        until_reaches(&other, &server, true).await?;
        assert!(reaches(&client, SERVICE).await);
        assert!(dns_answer(&client, "server.shop.svc.cluster.local")?.ends_with(&SERVICE.0));
        assert_eq!(greeting(&two.host, app(&server)).await?, PROBED);
        let labels = [
            r#"connection_security_policy="mutual_tls""#,
            r#"source_principal="spiffe://cluster.local/ns/shop/sa/client""#,
            r#"destination_principal="spiffe://cluster.local/ns/shop/sa/server""#,
        ];
        let metrics = old.metrics().await?;
        assert!(http::metric(&metrics, "istio_tcp_connections_opened_total", &labels) >= 2.0);

        let only_client =
            "rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/client]}}]}]";
        cluster.apply_object(authorization_policy("shop", "policy", only_client)?).await?;
        until_reaches(&other, &server, false).await?;

        // No call or probe fails while the server's agent restarts and its ztunnel is replaced.
        let is_done = Cell::new(false);
        let calls = async {
            while !is_done.get() {
                ensure!(reaches(&client, app(&server)).await, "a call failed");
                ensure!(greeting(&two.host, app(&server)).await? == PROBED, "a probe failed");
                ensure!(!reaches(&other, app(&server)).await, "a denied call got through");
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            Ok(())
        };
        let changes = async {
            assert!(agent.stop().await?.success());
            let agent = site.start_agent(two, binary).await?;
            agent.logged(&["a ztunnel has its snapshot", "pods=1"]).await?;
            let new = ztunnel(&site, two, "ztunnel-3").await?;
            old.terminate().await?;
            is_done.set(true);
            anyhow::Ok((agent, new))
        };
        let ((), _running) = tokio::try_join!(calls, changes)?;
        assert!(reaches(&client, app(&server)).await);

        // A pod that leaves hears that its connections are closed.
        let listener = server.host.listen(9090)?;
        let mut idle = client.host.connect((server.addresses[0], 9090).into()).await?;
        let _accepted = wait::once("the connection", listener.accept()).await??;
        set_mode(cluster, &client.pod, Some("none")).await?;
        assert!(wait::once("it to be closed", idle.read_u8()).await?.is_err());
        set_mode(cluster, &server.pod, Some("none")).await?;
        until_marked(cluster, &server, None).await?;
        until_reaches(&outsider, &server, true).await?;
        until_reaches(&other, &server, true).await
    })
}

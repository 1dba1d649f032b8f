//! Pods join and leave the ambient mesh.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Cluster,
    cni::{Machine, Sandbox, Site, StandIn},
    http, locate, wait,
};
use serde_json::json;
use tokio::net::TcpSocket;

use super::{
    APP_PORT, DNS, INBOUND, OUTBOUND, PROBED, ambient_namespace, annotated, app, direct, greeting,
    greeting_through, mark, pod, refusal, rules, run, set_mode, socket_for, until_marked,
    until_rules_are, until_serving,
};

const NAME_SERVER: (Ipv4Addr, u16) = (Ipv4Addr::new(10, 96, 0, 10), 53);

struct Scene<'a> {
    cluster: &'a Cluster,
    machine: &'a Machine,
    ztunnel: StandIn,
    outsider: Sandbox,
}

#[test]
fn pods_follow_their_labels() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = site.add_machine(1, true).await?;
        let _agent = site.start_agent(&machine, &locate::mizzen()?).await?;
        let scene = Scene {
            cluster: &site.cluster,
            machine: &machine,
            ztunnel: StandIn::start(machine.ztunnel_socket(), true).await?,
            outsider: run(&machine, &site.cluster, pod("default", "outsider")).await?,
        };
        scene.running_pods_join_and_leave().await?;
        scene.a_new_pod_is_in_the_mesh_when_add_returns().await?;
        scene.options_are_honoured().await?;

        let metrics = machine.agent_page("metrics").await?;
        assert_eq!(http::metric(&metrics, "mizzen_node_removals_total", &[]), 2.0);
        assert_eq!(http::metric(&metrics, "mizzen_node_ztunnels", &[]), 1.0);
        Ok(())
    })
}

impl Scene<'_> {
    async fn running_pods_join_and_leave(&self) -> Result<()> {
        let Self { cluster, machine, ztunnel, outsider } = self;
        let shop = cluster.create_namespace("shop").await?;
        let cart = run(machine, cluster, pod("shop", "cart")).await?;
        let till = run(machine, cluster, pod("shop", "till")).await?;
        let untouched = rules(&cart.host)?;
        self.assert_outside(&cart).await?;

        set_mode(cluster, &shop, Some("ambient")).await?;
        for sandbox in [&cart, &till] {
            until_marked(cluster, sandbox, Some("enabled")).await?;
            self.assert_captured(sandbox).await?;
        }
        assert_eq!(ztunnel.pods(), ["cart", "till"]);
        assert_eq!(mark(cluster, outsider).await?, None);
        self.ztunnel_calls_the_application_as_the_client(&cart).await?;

        set_mode(cluster, &cart.pod, Some("none")).await?;
        until_serving(ztunnel, &["till"]).await?;
        assert_eq!(mark(cluster, &cart).await?, None);
        until_rules_are(&cart.host, &untouched).await?;
        self.assert_outside(&cart).await?;
        self.assert_captured(&till).await?;

        set_mode(cluster, &shop, None).await?;
        until_serving(ztunnel, &[]).await?;
        until_rules_are(&till.host, &untouched).await?;
        wait::until("the node to forget their addresses", async || {
            ensure!(!rules(&machine.host)?.contains("elements"), "it has some");
            Ok(())
        })
        .await
    }

    async fn a_new_pod_is_in_the_mesh_when_add_returns(&self) -> Result<()> {
        let Self { cluster, machine, ztunnel, .. } = self;
        ambient_namespace(cluster, "bank").await?;
        let mut first = machine.create(cluster, pod("bank", "vault")).await?;
        machine.chain("ADD", &mut first).await?;
        assert_eq!(ztunnel.pods(), ["vault"]);
        assert_eq!(mark(cluster, &first).await?.as_deref(), Some("enabled"));
        assert_eq!(greeting(&first.host, app(&self.outsider)).await?, OUTBOUND);
        machine.chain("CHECK", &mut first).await?;

        let (plugin, once) = (machine.plugins()?.remove(1), rules(&first.host)?);
        machine.call("ADD", plugin.clone(), &mut first).await?;
        assert_eq!(rules(&first.host)?, once);
        let versions = machine.call("VERSION", plugin, &mut first).await?;
        assert_eq!(versions["supportedVersions"][3], "1.0.0");
        first.host.load_rules("flush ruleset")?;
        let message = refusal(machine.chain("CHECK", &mut first)).await?;
        assert!(message.contains("bank/vault: its rules are missing"), "{message}");

        // A late DEL of the pod's old sandbox must not take the new one along.
        let mut second = machine.sandbox_for(first.pod.clone())?;
        machine.chain("ADD", &mut second).await?;
        machine.chain("DEL", &mut first).await?;
        machine.chain("CHECK", &mut second).await?;
        for _ in 0..2 {
            machine.chain("DEL", &mut second).await?;
            assert!(ztunnel.pods().is_empty());
        }

        // No DEL comes for these.
        let job = run(machine, cluster, pod("bank", "job")).await?;
        let lost = run(machine, cluster, pod("bank", "lost")).await?;
        cluster.patch(&job.pod, "status: {phase: Succeeded}").await?;
        cluster.delete(&lost.pod).await?;
        until_serving(ztunnel, &[]).await
    }

    async fn options_are_honoured(&self) -> Result<()> {
        let Self { cluster, machine, outsider, .. } = self;
        let options = json!({
            "ambient.istio.io/bypass-inbound-capture": "true",
            "ambient.istio.io/dns-capture": "false",
        });
        let gate = run(machine, cluster, annotated(pod("bank", "gate"), options)).await?;
        assert_eq!(greeting(&outsider.host, app(&gate)).await?, direct(outsider));
        assert_eq!(greeting(&gate.host, NAME_SERVER).await?, OUTBOUND);

        let rerouted = |names| json!({"istio.io/reroute-virtual-interfaces": names});
        let patch = json!({"metadata": {"annotations": rerouted("docker0, no such, eth+")}});
        cluster.patch(&gate.pod, &patch.to_string()).await?;
        wait::until("what comes in to count as outbound", async || {
            ensure!(greeting(&outsider.host, app(&gate)).await? == OUTBOUND, "it does not");
            Ok(())
        })
        .await?;

        let odd = annotated(pod("bank", "odd"), rerouted("a\" accept"));
        let mut odd = machine.create(cluster, odd).await?;
        let message = refusal(machine.chain("ADD", &mut odd)).await?;
        assert!(message.contains("annotation istio.io/reroute-virtual-interfaces"), "{message}");

        // A reload of the node's firewall is mended at the next change, if not before.
        machine.host.load_rules("flush ruleset")?;
        let next = run(machine, cluster, pod("bank", "next")).await?;
        assert_eq!(greeting(&machine.host, app(&next)).await?, PROBED);

        ambient_namespace(cluster, "kube-system").await?;
        self.assert_outside(&run(machine, cluster, pod("kube-system", "dns")).await?).await
    }

    async fn assert_outside(&self, sandbox: &Sandbox) -> Result<()> {
        assert_eq!(greeting(&sandbox.host, app(&self.outsider)).await?, direct(sandbox));
        assert_eq!(greeting(&self.outsider.host, app(sandbox)).await?, direct(&self.outsider));
        Ok(())
    }

    async fn assert_captured(&self, sandbox: &Sandbox) -> Result<()> {
        let Self { machine, outsider, .. } = self;
        let probed = [PROBED, "app, to fd16:9254:7127:1337:ffff:ffff:ffff:ffff"];
        assert_eq!(sandbox.addresses.len(), 2);
        for ((&own, &other), probed) in
            sandbox.addresses.iter().zip(&outsider.addresses).zip(probed)
        {
            assert_eq!(greeting(&sandbox.host, (other, APP_PORT)).await?, OUTBOUND);
            assert_eq!(greeting(&sandbox.host, (other, 53)).await?, DNS);
            assert_eq!(greeting(&outsider.host, (own, APP_PORT)).await?, INBOUND);
            assert_eq!(greeting(&sandbox.host, (own, APP_PORT)).await?, format!("app, to {own}"));
            assert_eq!(greeting(&machine.host, (own, APP_PORT)).await?, probed);
        }
        // What the node only forwards is no probe.
        assert_eq!(greeting_through(TcpSocket::new_v4()?, app(sandbox)).await?, INBOUND);

        let bind = |address: &str| sandbox.host.within(|| Ok(UdpSocket::bind(address)?));
        let (proxy, client) = (bind("127.0.0.1:15053")?, bind("0.0.0.0:0")?);
        client.send_to(b"query", NAME_SERVER)?;
        proxy.set_read_timeout(Some(wait::DEADLINE))?;
        assert_eq!(proxy.recv(&mut [0; 16])?, 5);
        Ok(())
    }

    /// The application's replies must come back to ztunnel, and not go to the client.
    async fn ztunnel_calls_the_application_as_the_client(&self, sandbox: &Sandbox) -> Result<()> {
        for (&own, &client) in sandbox.addresses.iter().zip(&self.outsider.addresses) {
            let socket = socket_for(&sandbox.host, own)?;
            let options = socket2::SockRef::from(&socket);
            options.set_mark(1337)?;
            match own {
                IpAddr::V4(_) => options.set_ip_transparent_v4(true)?,
                IpAddr::V6(_) => options.set_ip_transparent_v6(true)?,
            }
            socket.bind((client, 0).into())?;
            let reply = greeting_through(socket, (own, APP_PORT).into()).await?;
            assert_eq!(reply, format!("app, to {client}"));
        }
        Ok(())
    }
}

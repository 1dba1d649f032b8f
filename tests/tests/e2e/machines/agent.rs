//! A real pilot-agent on a machine, with the files that the real istioctl makes for it.

use std::fs;

use anyhow::{Context, Result};
use mizzen_testbed::{
    BED_ADDRESS, Bed, Cluster, ControlPlane, Host, Network, Program, SYSTEM_NAMESPACE,
    control_plane::{Launch, TLS_PORT},
    locate,
};
use tempfile::TempDir;

use super::{
    CONNECTED, SECOND_REPLICA, entry, lasting_part, put_group, replica, until_endpoint_is,
    until_gone, until_healthy_is, until_with,
};
use crate::support::{ads::Ads, agent, objects::service, shop_cluster};

const GROUP: &str = "{metadata: {labels: {app: db}},
    template: {serviceAccount: db, ports: {tcp: 9090}, locality: us/b},
    probe: {tcpSocket: {port: 9090}, periodSeconds: 1}}";

struct VirtualMachine {
    host: Host,
    agent: Program,
    /// Its entry's.
    name: String,
    _folder: TempDir,
}

/// With the chart's rights, and its ConfigMaps, which are what istioctl reads of an installation.
async fn installed_cluster(bed: &Bed) -> Result<Cluster> {
    let cluster = shop_cluster(bed).await?;
    let objects = Program::new(locate::tool("helm")?)
        .args(["template", "istiod"])
        .args([locate::in_workspace("charts/mizzen")])
        .flag("--namespace", SYSTEM_NAMESPACE)
        .flag("--show-only", "templates/rbac.yaml")
        .flag("--show-only", "templates/mesh-config.yaml")
        .flag("--show-only", "templates/injector-config.yaml");
    cluster.apply(&objects.stdout()?).await?;
    cluster.apply_object(service("db", "10.96.0.20")?).await?;
    put_group(&cluster, "db", GROUP).await?;
    // That makes the account.
    cluster.token("shop", "db", None).await?;
    Ok(cluster)
}

fn mizzen(bed: &Bed, cluster: &Cluster) -> Result<Launch> {
    let kubeconfig = cluster.kubeconfig_as(bed, "system:serviceaccount:istio-system:istiod")?;
    Ok(ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig))
}

impl VirtualMachine {
    async fn configure(bed: &Bed, cluster: &Cluster, network: &mut Network) -> Result<Self> {
        let (host, folder) = (network.add_host()?, tempfile::tempdir()?);
        cluster.root_certificate("shop").await?;
        Program::new(locate::istioctl()?)
            .env("HOME", bed.path(""))
            .flag("--kubeconfig", cluster.kubeconfig())
            .args("x workload entry configure --name=db --namespace=shop --autoregister".split(' '))
            .args(["--capture-dns=false"])
            .flag("--ingressIP", BED_ADDRESS.to_string())
            .flag("--output", bed.path("machine"))
            .succeed()?;
        let read = |name: &str| fs::read_to_string(bed.path("machine").join(name));
        assert_eq!(read("hosts")?, format!("{BED_ADDRESS} istiod.istio-system.svc\n"));
        fs::create_dir_all(folder.path().join("etc/istio/config"))?;
        fs::write(folder.path().join("etc/istio/config/mesh"), read("mesh.yaml")?)?;

        let mut agent =
            agent::sidecar(folder.path(), read("istio-token")?, read("root-cert.pem")?)?
                .env("POD_NAME", "machine")
                .env("INSTANCE_IP", host.address.to_string());
        for line in read("cluster.env")?.lines() {
            let (name, value) = line.split_once('=').context("not a variable")?;
            agent = agent.env(name, value.trim_matches('\''));
        }
        Ok(Self { name: format!("db-{}", host.address), host, agent, _folder: folder })
    }

    /// Leads its next connection to the control plane with this offset, as a Service would.
    fn lead_to(&self, offset: u16) -> Result<()> {
        let rule = format!("tcp dport {TLS_PORT} dnat to {BED_ADDRESS}:{}", TLS_PORT + offset);
        let chain = format!("chain out {{ type nat hook output priority -100; {rule}; }}");
        self.host.load_rules(&format!("flush ruleset; table ip replicas {{ {chain}; }}"))
    }
}

#[test]
fn registers_turns_healthy_moves_and_is_cleaned_up() -> Result<()> {
    Bed::run(async |bed| {
        let (mut network, cluster) = (Network::new(bed)?, installed_cluster(bed).await?);
        let first = replica(&mizzen(bed, &cluster)?, "a", "2s").with_port_offset(SECOND_REPLICA);
        let first = first.start(bed).await?;
        let _second = replica(&mizzen(bed, &cluster)?, "b", "2s").start(bed).await?;
        let mut client = Ads::sidecar("web", "10.0.0.9").await?;
        cluster.create_namespace("bank").await?;
        for (variable, claim, complaint) in [
            ("POD_NAMESPACE", "bank", "the credential is not that of"),
            ("ISTIO_META_CLUSTER_ID", "elsewhere", "code = Unauthenticated"),
        ] {
            let machine = VirtualMachine::configure(bed, &cluster, &mut network).await?;
            let agent = machine.host.spawn(&machine.agent.clone().env(variable, claim), bed)?;
            agent.logged(&[complaint]).await?;
            assert_eq!(cluster.get(&entry(&machine.name)).await?, None);
        }

        let machine = VirtualMachine::configure(bed, &cluster, &mut network).await?;
        let (name, address) = (&machine.name, machine.host.address.to_string());
        machine.lead_to(SECOND_REPLICA)?;
        let agent = machine.host.spawn(&machine.agent, bed)?;
        let made = until_with(&cluster, name, "a", CONNECTED).await?;
        until_healthy_is(&cluster, name, Some("False")).await?;
        let application = machine.host.listen(9090)?;
        until_endpoint_is(&mut client, Some(&address)).await?;

        machine.lead_to(0)?;
        first.terminate().await?;
        until_with(&cluster, name, "b", CONNECTED).await?;
        drop(application);
        until_endpoint_is(&mut client, None).await?;
        let _application = machine.host.listen(9090)?;
        until_endpoint_is(&mut client, Some(&address)).await?;
        let kept = until_healthy_is(&cluster, name, Some("True")).await?;
        assert_eq!(kept["metadata"]["uid"], made["metadata"]["uid"]);

        drop(agent);
        until_gone(&cluster, name).await?;
        until_endpoint_is(&mut client, None).await
    })
}

mod beside_istiod {
    use super::*;

    #[test]
    fn gets_the_same_entry_from_both() -> Result<()> {
        Bed::run(async |bed| {
            let (mut network, cluster) = (Network::new(bed)?, installed_cluster(bed).await?);
            let istiod = ControlPlane::discovery(locate::istiod()?, &cluster);
            let istiod = replica(&istiod, "istiod", "1h").start(bed).await?;
            let ours =
                replica(&mizzen(bed, &cluster)?, "mizzen", "1h").with_port_offset(SECOND_REPLICA);
            let _ours = ours.start(bed).await?;
            let machine = VirtualMachine::configure(bed, &cluster, &mut network).await?;
            let _application = machine.host.listen(9090)?;
            let _agent = machine.host.spawn(&machine.agent, bed)?;
            let theirs = until_with(&cluster, &machine.name, "istiod", CONNECTED).await?;

            machine.lead_to(SECOND_REPLICA)?;
            drop(istiod);
            until_with(&cluster, &machine.name, "mizzen", CONNECTED).await?;
            let taken = until_healthy_is(&cluster, &machine.name, Some("True")).await?;
            assert_eq!(taken["metadata"]["uid"], theirs["metadata"]["uid"]);
            cluster.delete(&taken).await?;
            let ours = until_healthy_is(&cluster, &machine.name, Some("True")).await?;
            assert_eq!(lasting_part(&ours), lasting_part(&theirs));
            Ok(())
        })
    }
}

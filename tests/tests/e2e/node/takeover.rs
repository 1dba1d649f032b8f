//! The agent takes istio-cni's place under running pods.

use std::fs;

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, Program,
    cni::{Machine, Sandbox, Site, StandIn},
    locate, wait,
};
use serde_json::{Value, json};

use super::{
    INBOUND, OUTBOUND, PROBED, ambient_namespace, annotated, app, direct, greeting, pod, rules,
    run, set_mode, until_marked,
};

fn shell(sandbox: &Sandbox, script: &str) -> Result<String> {
    sandbox.host.within(|| Program::new("sh").args(["-ec", script]).stdout())
}

fn every_rule(sandbox: &Sandbox) -> Result<String> {
    Ok(rules(&sandbox.host)? + &shell(sandbox, "iptables-legacy-save; ip6tables-legacy-save")?)
}

/// Waits until only our rules are left, shows that they work, and that they go when the pod leaves.
async fn is_taken_over(
    site: &Site<'_>,
    machine: &Machine,
    sandbox: &Sandbox,
    outsider: &Sandbox,
) -> Result<()> {
    wait::until("Istio's rules to go", async || {
        let rules = every_rule(sandbox)?;
        ensure!(!rules.to_lowercase().contains("istio"), "{rules}");
        Ok(())
    })
    .await?;
    assert_eq!(shell(sandbox, "ip rule")?.matches("lookup 100").count(), 1);
    assert_eq!(greeting(&sandbox.host, app(outsider)).await?, OUTBOUND);
    assert_eq!(greeting(&outsider.host, app(sandbox)).await?, INBOUND);
    assert_eq!(greeting(&machine.host, app(sandbox)).await?, PROBED);
    set_mode(&site.cluster, &sandbox.pod, Some("none")).await?;
    until_marked(&site.cluster, sandbox, None).await?;
    assert_eq!(greeting(&sandbox.host, app(outsider)).await?, direct(sandbox));
    wait::until("the routes to go", async || {
        ensure!(!every_rule(sandbox)?.contains("lookup 100"), "they are there");
        Ok(())
    })
    .await
}

#[test]
fn rules_of_each_backend_give_way_and_the_pods_own_stay() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = &site.add_machine(1, false).await?;
        ambient_namespace(&site.cluster, "shop").await?;
        let outsider = run(machine, &site.cluster, pod("default", "outsider")).await?;
        let enabled = json!({"ambient.istio.io/redirection": "enabled"});
        let cart = run(machine, &site.cluster, annotated(pod("shop", "cart"), enabled)).await?;
        let script = "
            for tables in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do
                nat=\"$tables -t nat\"
                $nat -N ISTIO_PRERT; $nat -A PREROUTING -j ISTIO_PRERT
                $nat -N ISTIO_OUTPUT; $nat -A OUTPUT -j ISTIO_OUTPUT
                $nat -A ISTIO_OUTPUT -p tcp -j REDIRECT --to-ports 15001
                $nat -N OWN; $nat -A OUTPUT -j OWN
            done
            nft add table inet istio-ambient-nat
            ip rule add priority 32764 fwmark 0x111/0xfff lookup 100";
        let lock = bed.path("xtables.lock");
        shell(&cart, &format!("export XTABLES_LOCKFILE={}; {script}", lock.display()))?;
        let mut config: Value = serde_json::from_slice(&fs::read(machine.config_path())?)?;
        config["plugins"] = json!([config["plugins"][0], {"type": "istio-cni"}]);
        fs::write(machine.config_path(), config.to_string())?;

        let _agent = site.start_agent(machine, &locate::mizzen()?).await?;
        let _ztunnel = StandIn::start(machine.ztunnel_socket(), true).await?;
        assert!(!fs::read_to_string(machine.config_path())?.contains("istio-cni"));
        is_taken_over(&site, machine, &cart, &outsider).await?;
        let rules = every_rule(&cart)?;
        assert_eq!(rules.matches("jump OWN").count() + rules.matches("-j OWN").count(), 4);
        Ok(())
    })
}

#[test]
fn an_agent_whose_socket_is_taken_stops_and_leaves_the_plugin() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = &site.add_machine(1, false).await?;
        let agent = site.start_agent(machine, &locate::mizzen()?).await?;
        fs::rename(bed.write("other", "")?, machine.ztunnel_socket())?;
        agent.logged(&["another agent has taken ztunnel's socket"]).await?;
        assert!(fs::read_to_string(machine.config_path())?.contains("mizzen-cni"));
        Ok(())
    })
}

mod with_istio_cni {
    use super::*;

    #[test]
    fn ztunnel_keeps_its_pods() -> Result<()> {
        Bed::run(async |bed| {
            let mut site = Site::start(bed, &[]).await?;
            ambient_namespace(&site.cluster, "shop").await?;
            for (number, uses_nftables) in [(1, false), (2, true)] {
                let machine = &site.add_machine(number, false).await?;
                let cluster = &site.cluster;
                let named = |namespace| pod(namespace, &format!("app-{number}"));
                let outsider = run(machine, cluster, named("default")).await?;
                let binary = locate::istio_cni()?;
                let istio = site.start_istio_cni(machine, &binary, uses_nftables).await?;
                let ztunnel = StandIn::start(machine.ztunnel_socket(), true).await?;
                let cart = run(machine, cluster, named("shop")).await?;
                let sign = if uses_nftables { "istio-ambient-nat" } else { "ISTIO_PRERT" };
                assert!(every_rule(&cart)?.contains(sign));

                let program = site.agent(machine, &locate::mizzen()?).await?;
                let mut agent = machine.host.spawn(&program, bed)?;
                agent.logged(&["waiting for the agent that holds ztunnel's socket"]).await?;
                istio.terminate().await?;
                agent.until_ready(async || machine.agent_page("readyz").await.map(drop)).await?;
                agent.logged(&["a ztunnel has its snapshot", "pods=1"]).await?;
                assert!(ztunnel.dropped().is_empty());
                is_taken_over(&site, machine, &cart, &outsider).await?;
                let mut later =
                    run(machine, cluster, pod("shop", &format!("later-{number}"))).await?;
                machine.chain("CHECK", &mut later).await?;
            }
            Ok(())
        })
    }
}

//! The agent and ztunnel come and go.

use std::{
    fs::{self, Permissions},
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
};

use anyhow::Result;
use mizzen_testbed::{
    Bed, Process,
    cni::{Machine, Site, StandIn},
    locate, wait,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use super::{
    INBOUND, OUTBOUND, PROBED, agent_pod, ambient_namespace, app, as_user, greeting, mark, pod,
    refusal, rules, run, set_mode, until_marked, until_rules_are, until_serving,
};

#[test]
fn no_pod_is_dropped_or_starts_uncaptured() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = &site.add_machine(1, false).await?;
        let (cluster, binary) = (&site.cluster, &locate::mizzen()?);
        let bare_config = fs::read(machine.config_path())?;
        ambient_namespace(cluster, "shop").await?;
        let outsider = run(machine, cluster, pod("default", "outsider")).await?;
        let early = run(machine, cluster, pod("shop", "early")).await?;
        let refused = async |name| {
            let mut sandbox = machine.create(cluster, pod("shop", name)).await?;
            let message = refusal(machine.chain("ADD", &mut sandbox)).await?;
            machine.chain("DEL", &mut sandbox).await?;
            assert_eq!(mark(cluster, &sandbox).await?, None);
            anyhow::Ok(message)
        };

        // With no ztunnel, traffic stops and pods wait.
        let mut agent = site.start_agent(machine, binary).await?;
        agent.logged(&["shop/early", "no ztunnel is connected"]).await?;
        assert_eq!(mark(cluster, &early).await?.as_deref(), Some("pending"));
        assert!(greeting(&early.host, app(&outsider)).await.is_err());
        let message = refused("eager").await?;
        assert!(message.contains("shop/eager: cannot put it in the mesh: no ztunnel"), "{message}");

        let old = StandIn::start(machine.ztunnel_socket(), true).await?;
        until_marked(cluster, &early, Some("enabled")).await?;
        old.refuse_pods(true);
        assert!(refused("unwanted").await?.contains("ztunnel refused it: no room"));
        old.refuse_pods(false);
        let hidden = run(machine, cluster, pod("shop", "hidden")).await?;
        let leaver = run(machine, cluster, pod("shop", "leaver")).await?;
        let mut doomed = run(machine, cluster, pod("shop", "doomed")).await?;
        let early_rules = rules(&early.host)?;

        // The agent crashes, and its pod is deleted.
        agent.kill();
        cluster.delete(&agent_pod()).await?;
        let message = refused("late").await?;
        assert!(message.contains("it belongs in the mesh, and Mizzen's node agent"), "{message}");
        let mut visitor = run(machine, cluster, pod("default", "visitor")).await?;
        machine.chain("DEL", &mut visitor).await?;
        machine.chain("CHECK", &mut doomed).await?;
        let mut from_file = pod("shop", "static");
        from_file["metadata"]["uid"] = "0f".repeat(16).into();
        machine.chain("ADD", &mut machine.sandbox_for(from_file)?).await?;
        assert_eq!(greeting(&early.host, app(&outsider)).await?, OUTBOUND);
        assert_eq!(greeting(&machine.host, app(&early)).await?, PROBED);
        set_mode(cluster, &leaver.pod, Some("none")).await?;
        cluster.delete(&doomed.pod).await?;
        machine.end_process(&hidden)?;

        let agent = site.start_agent(machine, binary).await?;
        until_marked(cluster, &leaver, None).await?;
        until_serving(&old, &["early", "hidden"]).await?;
        until_rules_are(&leaver.host, &rules(&outsider.host)?).await?;
        assert_eq!(rules(&early.host)?, early_rules);
        for sandbox in [&early, &hidden] {
            assert_eq!(greeting(&outsider.host, app(sandbox)).await?, INBOUND);
            assert_eq!(greeting(&machine.host, app(sandbox)).await?, PROBED);
        }
        assert_eq!(old.dropped(), ["doomed", "leaver"]);
        cluster.delete(&hidden.pod).await?;
        until_serving(&old, &["early"]).await?;

        // The newest ztunnel gets new pods, and both lose old ones.
        let mut shared = run(machine, cluster, pod("shop", "shared")).await?;
        let new = StandIn::start(machine.ztunnel_socket(), true).await?;
        assert_eq!(new.pods(), ["early", "shared"]);
        let _fresh = run(machine, cluster, pod("shop", "fresh")).await?;
        machine.chain("DEL", &mut shared).await?;
        assert_eq!(old.pods(), ["early"]);
        assert_eq!(new.pods(), ["early", "fresh"]);
        // If the upgrade is rolled back, the old one catches up.
        drop(new);
        until_serving(&old, &["early", "fresh"]).await?;

        // Cut off from the API server, the agent restarts the pods that it knows, and no others.
        let cut = "table ip cut {
            chain calls { type filter hook output priority 0; tcp dport 6443 reject with tcp reset; }
            chain news { type filter hook input priority 0; iif != lo tcp sport 6443 drop; }
        }";
        machine.host.load_rules(cut)?;
        let mut again = machine.sandbox_for(early.pod.clone())?;
        machine.chain("ADD", &mut again).await?;
        assert_eq!(greeting(&again.host, app(&outsider)).await?, OUTBOUND);
        assert!(refused("unknown").await?.contains("cannot tell whether it belongs in the mesh"));

        only_root_may_call(machine, &agent).await?;

        // After a reboot that rewrote the config, the plugin is back without the API server.
        drop(agent);
        fs::write(machine.config_path(), bare_config)?;
        let agent = machine.host.spawn(&site.agent(machine, binary).await?, bed)?;
        agent.logged(&["added the plugin"]).await?;
        assert!(refused("rebooted").await?.contains("it may belong in the mesh"));
        Ok(())
    })
}

async fn only_root_may_call(machine: &Machine, agent: &Process) -> Result<()> {
    fs::set_permissions(machine.path(".."), Permissions::from_mode(0o755))?;
    for path in [machine.ztunnel_socket(), machine.path("state/plugin.sock")] {
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
        let Some(attempt) = as_user(1000, || StandIn::dial(&path)) else { continue };
        assert_eq!(attempt.err().map(|error| error.kind()), Some(ErrorKind::PermissionDenied));

        // The caller is checked even if the file is left open to all.
        fs::set_permissions(&path, Permissions::from_mode(0o666))?;
        let Some(socket) = as_user(1000, || StandIn::dial(&path)) else { continue };
        let mut socket = UnixStream::from_std(socket?.into())?;
        let _ = socket.write_all(b"\x08\x01").await;
        let reply = wait::once("the agent to hang up", socket.read_u8()).await?;
        assert!(reply.is_err());
        agent.logged(&["refused a caller that is not root", "1000"]).await?;
    }
    assert_eq!(agent.log()?.matches("a call from the plugin broke off").count(), 0);
    Ok(())
}

//! Removes the rules that istio-cni wrote in an ambient pod. Its routes are the same as ours.

use std::path::Path;

use anyhow::Result;
use tokio::process::Command;

use super::{deletion, nft};
use crate::netns::Netns;

const TABLES: [&str; 3] = ["istio-ambient-nat", "istio-ambient-mangle", "istio-ambient-raw"];
const BACKENDS: [&str; 4] =
    ["iptables-nft", "ip6tables-nft", "iptables-legacy", "ip6tables-legacy"];
/// A sidecar's rules have the second chain too, but not the first.
const CHAINS: [&str; 2] = ["ISTIO_PRERT", "ISTIO_OUTPUT"];

/// `state_dir` holds the lock that iptables-legacy insists on.
pub(crate) async fn remove(netns: &Netns, state_dir: &Path) -> Result<()> {
    nft(netns, &TABLES.map(deletion).concat()).await?;
    for backend in BACKENDS {
        let saved = netns.run(&mut Command::new(format!("{backend}-save")), "").await?;
        if let Some(script) = undoing(&saved) {
            let mut restore = Command::new(format!("{backend}-restore"));
            restore.args(["--noflush", "--wait"]);
            restore.env("XTABLES_LOCKFILE", state_dir.join("xtables.lock"));
            netns.run(&mut restore, &script).await?;
        }
    }
    Ok(())
}

/// Input for iptables-restore that takes Istio's chains out of what iptables-save printed.
fn undoing(saved: &str) -> Option<String> {
    let (mut script, mut chains, mut is_ambient) = (String::new(), Vec::new(), false);
    for line in saved.lines() {
        if line.starts_with('*') {
            script += &format!("{line}\n");
        } else if let Some(declared) = line.strip_prefix(':').and_then(|it| it.split(' ').next()) {
            is_ambient |= declared == CHAINS[0];
            chains.extend(CHAINS.into_iter().find(|chain| *chain == declared));
        } else if let Some(rule) = line.strip_prefix("-A ") {
            if rule.rsplit_once(" -j ").is_some_and(|(_, target)| CHAINS.contains(&target)) {
                script += &format!("-D {rule}\n");
            }
        } else if line == "COMMIT" {
            script.extend(chains.drain(..).map(|chain| format!("-F {chain}\n-X {chain}\n")));
            script += "COMMIT\n";
        }
    }
    is_ambient.then_some(script)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sidecars_rules_are_left_alone() {
        let saved = "*nat\n:ISTIO_OUTPUT - [0:0]\n-A OUTPUT -j ISTIO_OUTPUT\nCOMMIT\n";
        assert_eq!(super::undoing(saved), None);
    }
}

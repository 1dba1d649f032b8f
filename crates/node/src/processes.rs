//! Finds the network namespaces of running pods, by the pod UID in their processes' cgroups.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::netns::{Netns, NetnsId};

const UID_LENGTH: usize = 36;

/// Each pod's processes at one moment, with their start times.
pub(crate) struct Processes(HashMap<String, Vec<(u64, PathBuf)>>);

impl Processes {
    pub(crate) fn scan(proc_dir: &Path) -> Result<Self> {
        let mut by_pod = HashMap::<_, Vec<_>>::new();
        let entries = fs::read_dir(proc_dir);
        for entry in entries.with_context(|| format!("cannot read {}", proc_dir.display()))? {
            let process = entry?.path();
            if let Some(uid) = pod_of(&process)
                && let Some(started) = start_time(&process)
            {
                by_pod.entry(uid).or_default().push((started, process));
            }
        }
        by_pod.values_mut().for_each(|processes| processes.sort());
        Ok(Self(by_pod))
    }

    /// The oldest process is the sandbox's. Younger ones may have made namespaces of their own, and
    /// a runtime's helpers stay in the node's.
    pub(crate) fn netns(&self, uid: &str, node: NetnsId) -> Option<Netns> {
        self.0.get(uid)?.iter().find_map(|(_, process)| {
            let netns = Netns::open(process.join("ns/net")).ok()?;
            // The process ID may have gone to another since the scan.
            (netns.id != node && pod_of(process)? == uid).then_some(netns)
        })
    }
}

fn pod_of(process: &Path) -> Option<String> {
    uid_in(&fs::read_to_string(process.join("cgroup")).ok()?)
}

/// The outermost one counts, since a pod can name the cgroups below its own.
fn uid_in(cgroups: &str) -> Option<String> {
    cgroups.match_indices("pod").find_map(|(start, word)| {
        let uid = cgroups[start + word.len()..].get(..UID_LENGTH)?.replace('_', "-");
        let is_hex = uid.chars().all(|digit| digit == '-' || digit.is_ascii_hexdigit());
        (is_hex && uid.split('-').map(str::len).eq([8, 4, 4, 4, 12])).then_some(uid)
    })
}

fn start_time(process: &Path) -> Option<u64> {
    let stat = fs::read(process.join("stat")).ok()?;
    // The name, in parentheses, may hold anything.
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::uid_in;

    const UID: &str = "2c48913c-b29f-11e7-9350-020968147796";

    #[test]
    fn each_cgroup_driver_names_the_pod() {
        let (escaped, other) = (UID.replace('-', "_"), UID.replace('2', "3"));
        for cgroups in [
            format!("11:pids:/\n10:memory:/kubepods/burstable/pod{UID}/9bca8d63\n"),
            format!("0::/kubepods.slice/kubepods-pod{escaped}.slice/cri-containerd-9bca.scope\n"),
            format!("0::/../../kubepods-besteffort-pod{escaped}.slice/crio-9bca.scope/container\n"),
            format!("0::/system.slice/kubepods-burstable-pod{escaped}.slice:cri-containerd:9bca\n"),
            format!("0::/kubepods/pod{UID}/9bca8d63/kubepods/pod{other}/77\n"),
        ] {
            assert_eq!(uid_in(&cgroups).as_deref(), Some(UID), "{cgroups}");
        }
        assert_eq!(uid_in(&format!("0::/system.slice/podman-é{UID}.scope\n")), None);
    }
}

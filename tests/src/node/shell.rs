//! An operator's terminal.

use std::{env, fs, os::unix::fs::symlink};

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::Node;
use crate::{Program, locate};

const HOME: &str = "home";

impl Node<'_> {
    /// Runs Bash with `helm`, `kubectl` and `mizzen` aimed at the cluster, in a folder that has the
    /// project's `charts`. Gives what it prints, unless a command fails.
    pub async fn shell(&self, script: &str) -> Result<String> {
        let home = self.bed.path(HOME);
        let mut search_path = home.join("bin:").into_os_string();
        search_path.push(env::var_os("PATH").unwrap_or_default());
        // In a PID namespace, so that what it starts ends with it.
        let program = Program::new("unshare")
            .args(["--pid", "--kill-child", "bash"])
            .args(["--norc", "-euo", "pipefail", "-c", &format!("cd\n{script}")])
            .env("HOME", home)
            .env("PATH", search_path)
            .env("KUBECONFIG", self.cluster.kubeconfig());
        let output = Command::from(program.command()?).kill_on_drop(true).output().await?;
        let [printed, errors] = [output.stdout, output.stderr].map(String::from_utf8);
        ensure!(output.status.success(), "{script}\nfailed: {}{}", printed?, errors?);
        Ok(printed?)
    }

    pub(super) fn furnish_shell(&self) -> Result<()> {
        let home = self.bed.path(HOME);
        fs::create_dir_all(home.join("bin"))?;
        for tool in ["helm", "kubectl"] {
            symlink(locate::tool(tool)?, home.join("bin").join(tool))?;
        }
        symlink(locate::mizzen()?, home.join("bin/mizzen"))?;
        Ok(symlink(locate::in_workspace("charts"), home.join("charts"))?)
    }
}

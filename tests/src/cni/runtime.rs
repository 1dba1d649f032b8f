//! What a kubelet and a container runtime do to start a pod.

use std::{fs, net::IpAddr, os::unix::fs::symlink, process::Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::Machine;
use crate::{Cluster, Host};

/// A pod's network namespace.
pub struct Sandbox {
    /// The pod as it was created.
    pub pod: Value,
    pub host: Host,
    pub addresses: Vec<IpAddr>,
    /// Also the ID of its first process.
    number: usize,
    /// What the last plugin to be added printed.
    result: Value,
}

impl Sandbox {
    pub fn metadata(&self, field: &str) -> &str {
        self.pod["metadata"][field].as_str().unwrap_or_default()
    }

    fn id(&self) -> String {
        format!("{:064x}", self.number)
    }
}

impl Machine {
    /// Schedules `pod` here, and gives it a namespace with nothing in it. Any other field of a
    /// minimal pod is filled in.
    pub async fn create(&self, cluster: &Cluster, mut pod: Value) -> Result<Sandbox> {
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["spec"]["nodeName"] = json!(self.name);
        pod["spec"]["serviceAccountName"] = pod["metadata"]["name"].clone();
        if pod["spec"]["containers"].is_null() {
            pod["spec"]["containers"] = json!([{"name": "app", "image": "app"}]);
        }
        self.sandbox_for(cluster.apply_object(pod).await?)
    }

    /// Another sandbox for a stored pod.
    pub fn sandbox_for(&self, pod: Value) -> Result<Sandbox> {
        let number = 1000 + fs::read_dir(self.path("netns"))?.count();
        let host = Host::unconnected()?;
        let sandbox = Sandbox { pod, host, addresses: Vec::new(), number, result: Value::Null };
        symlink(sandbox.host.namespace_path(), self.path("netns").join(sandbox.id()))?;
        Ok(sandbox)
    }

    /// Creates a pod, adds it to the network and reports that it runs.
    pub async fn run(&self, cluster: &Cluster, pod: Value) -> Result<Sandbox> {
        let mut sandbox = self.create(cluster, pod).await?;
        self.chain("ADD", &mut sandbox).await?;
        self.report_running(cluster, &sandbox).await?;
        Ok(sandbox)
    }

    /// Gives the pod a process, and a status with its addresses.
    pub async fn report_running(&self, cluster: &Cluster, sandbox: &Sandbox) -> Result<()> {
        let (uid, id) = (sandbox.metadata("uid"), sandbox.id());
        self.list_process(sandbox.number, &format!("/kubepods/pod{uid}/{id}"), &sandbox.host)?;
        let status = json!({
            "phase": "Running",
            "podIP": sandbox.addresses[0],
            "podIPs": Vec::from_iter(sandbox.addresses.iter().map(|ip| json!({"ip": ip}))),
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        cluster.patch(&sandbox.pod, &json!({"status": status}).to_string()).await
    }

    /// Real cgroups would belong to the machine that runs the tests, so `proc` is a plain folder.
    pub fn list_process(&self, id: usize, cgroup: &str, host: &Host) -> Result<()> {
        let process = self.path(&format!("proc/{id}"));
        fs::create_dir_all(process.join("ns"))?;
        symlink(host.namespace_path(), process.join("ns/net"))?;
        fs::write(process.join("cgroup"), format!("0::{cgroup}\n"))?;
        let stat = format!("{id} (pause) S{} {id}{}\n", " 0".repeat(18), " 0".repeat(30));
        Ok(fs::write(process.join("stat"), stat)?)
    }

    /// Ends the sandbox's process. Nothing is told.
    pub fn end_process(&self, sandbox: &Sandbox) -> Result<()> {
        Ok(fs::remove_dir_all(self.path(&format!("proc/{}", sandbox.number)))?)
    }

    /// The plugins of the CNI config, each with the config that it is to be given.
    pub fn plugins(&self) -> Result<Vec<Value>> {
        let list: Value = serde_json::from_slice(&fs::read(self.config_path())?)?;
        let mut plugins = list["plugins"].as_array().context("no plugins")?.clone();
        for plugin in &mut plugins {
            plugin["name"] = list["name"].clone();
            plugin["cniVersion"] = list["cniVersion"].clone();
        }
        Ok(plugins)
    }

    /// Runs `ADD`, `CHECK` or `DEL` through every plugin.
    pub async fn chain(&self, command: &str, sandbox: &mut Sandbox) -> Result<()> {
        let mut plugins = self.plugins()?;
        if command == "DEL" {
            plugins.reverse();
        }
        for plugin in plugins {
            self.call(command, plugin, sandbox).await?;
        }
        Ok(())
    }

    /// Runs one plugin, and gives what it prints.
    pub async fn call(
        &self,
        verb: &str,
        mut plugin: Value,
        sandbox: &mut Sandbox,
    ) -> Result<Value> {
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|it| sandbox.metadata(it));
        let pod = format!("K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};K8S_POD_UID={uid}");
        let mut command =
            Command::new(self.path("bin").join(plugin["type"].as_str().context("no type")?));
        (command.env_clear().env("CNI_COMMAND", verb).env("CNI_CONTAINERID", sandbox.id()))
            .env("CNI_NETNS", self.path("netns").join(sandbox.id()))
            .env("CNI_IFNAME", "eth0")
            .env("CNI_PATH", self.path("bin"))
            .env("CNI_ARGS", format!("IgnoreUnknown=1;{pod}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        if !sandbox.result.is_null() {
            plugin["prevResult"] = sandbox.result.clone();
        }
        let mut child = self.host.within(|| Ok(command.spawn()?))?;
        child.stdin.take().context("no input")?.write_all(plugin.to_string().as_bytes()).await?;
        let output = child.wait_with_output().await?;
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            bail!("{verb} of {} failed: {printed} {log}", plugin["type"]);
        }
        if verb == "ADD" {
            let ips = printed["ips"].as_array().context("the result has no addresses")?;
            let address = |ip: &Value| ip["address"].as_str()?.split('/').next()?.parse().ok();
            sandbox.addresses = ips.iter().filter_map(address).collect();
            sandbox.result = printed.clone();
        }
        Ok(printed)
    }
}

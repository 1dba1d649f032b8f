//! A local program run as a Pod's container, with the Pod's arguments, variables and files.

use std::{
    fs,
    os::unix::fs::symlink,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{
    Node, proxy_image,
    volumes::{Volumes, items, text},
};
use crate::{Host, Process, Program, locate, wait};

const LAUNCHER: &str = "tests/src/node/container.sh";
/// The user of our image.
const USER: u64 = 65532;
/// The images that are held to ending well on SIGTERM. Any other program is killed.
const CONTROL_PLANES: [&str; 2] = ["mizzen", "pilot"];
const VOLUME_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Container {
    pub(super) spec: Value,
    pub(super) process: Process,
    pub(super) is_control_plane: bool,
    volumes: Volumes,
    refreshed: Instant,
}

impl Container {
    /// Starts the pod's first container, if a program stands for its image.
    pub(super) async fn start(node: &Node<'_>, pod: &Value, host: &Host) -> Result<Option<Self>> {
        let spec = &pod["spec"]["containers"][0];
        let image = text(&spec["image"])?.rsplit('/').next().unwrap_or_default();
        let image = image.split([':', '@']).next().unwrap_or_default();
        let Some((_, binary)) = node.programs.iter().find(|(name, _)| *name == image) else {
            return Ok(None);
        };
        ensure!(spec["command"].is_null(), "only an image's own entry point is played");

        let name = text(&pod["metadata"]["name"])?;
        let folder = node.bed.path("pods").join(name);
        let root = folder.join("root");
        fs::create_dir_all(root.join("etc"))?;
        // istiod does not start without this file. Nothing answers at that address.
        fs::write(root.join("etc/resolv.conf"), "nameserver 10.96.0.10\n")?;
        let mut volumes = Volumes::new(pod, &root)?;
        wait::until("its volumes", async || volumes.refresh(&node.cluster).await).await?;

        // The log is named after the program.
        let launcher = folder.join(name);
        symlink(locate::in_workspace(LAUNCHER), &launcher)?;
        let security = &spec["securityContext"];
        let mut variables = Vec::new();
        for variable in items(&spec["env"]) {
            variables.push((text(&variable["name"])?, value_of(variable, pod)?));
        }
        let expand = |argument: &str| {
            let put = |text: String, (name, value): &(&str, &str)| {
                text.replace(&format!("$({name})"), value)
            };
            variables.iter().fold(argument.to_owned(), put)
        };
        let mut program = Program::new(launcher)
            .args([&root, binary])
            .args([security["runAsUser"].as_u64().unwrap_or(USER).to_string()])
            .args([if security["readOnlyRootFilesystem"] == true { "ro" } else { "rw" }])
            .args([volumes.writable.join(" ")])
            .args(items(&spec["args"]).filter_map(Value::as_str).map(expand))
            .env("HOSTNAME", name)
            .env("KUBERNETES_SERVICE_HOST", "10.96.0.1")
            .env("KUBERNETES_SERVICE_PORT", "443");
        for (name, value) in &variables {
            program = program.env(name, value);
        }
        if image == proxy_image::NAME {
            program = proxy_image::furnish(node, &root, program).await?;
        }
        for setting in items(&pod["spec"]["securityContext"]["sysctls"]) {
            let (name, value) = (text(&setting["name"])?, text(&setting["value"])?);
            ensure!(name.starts_with("net."), "only a network's own settings are played");
            host.within(|| Ok(fs::write(format!("/proc/sys/{}", name.replace('.', "/")), value)?))?;
        }
        let process = host.spawn(&program, node.bed)?;
        let (spec, is_control_plane) = (spec.clone(), CONTROL_PLANES.contains(&image));
        Ok(Some(Self { spec, process, is_control_plane, volumes, refreshed: Instant::now() }))
    }

    /// Keeps its volumes current, and fails if it has ended.
    pub(super) async fn tend(&mut self, node: &Node<'_>) -> Result<()> {
        self.process.ensure_running()?;
        if self.refreshed.elapsed() >= VOLUME_PERIOD {
            self.refreshed = Instant::now();
            // As on a real node, a volume whose source is gone keeps its files.
            drop(self.volumes.refresh(&node.cluster).await);
        }
        Ok(())
    }
}

fn value_of<'a>(variable: &'a Value, pod: &'a Value) -> Result<&'a str> {
    let source = &variable["valueFrom"];
    if source.is_null() {
        Ok(variable["value"].as_str().unwrap_or_default())
    } else if let Some(path) = source["fieldRef"]["fieldPath"].as_str() {
        text(pod.pointer(&format!("/{}", path.replace('.', "/"))).context("no such field")?)
    } else if source["resourceFieldRef"]["resource"] == "limits.cpu" {
        Ok("2")
    } else if source["resourceFieldRef"]["resource"] == "limits.memory" {
        Ok("1073741824")
    } else {
        bail!("this source of a variable is not played: {source}")
    }
}

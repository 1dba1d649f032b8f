//! The chained CNI plugin.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::{self, Call, Command, PodName, Reply};
use crate::cluster::{self, Cluster};
use crate::install::KUBECONFIG;
use crate::pod::Role;
use crate::socket::Socket;

/// The plugin's file name, and its `type` in a CNI config.
pub(crate) const NAME: &str = "mizzen-cni";
/// Earlier ones cannot chain plugins.
pub(crate) const VERSIONS: [&str; 5] = ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The plugin's entry in a CNI config, besides its type.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) state_dir: PathBuf,
    pub(crate) exclude_namespaces: Vec<String>,
}

/// The specification's error codes.
#[derive(Clone, Copy)]
enum Code {
    IncompatibleVersion = 1,
    InvalidEnvironment = 4,
    Undecodable = 6,
    InvalidConfig = 7,
    TryAgainLater = 11,
}

type Failure = (Code, anyhow::Error);

/// Whether a container runtime started this process.
pub fn is_called() -> bool {
    env::args_os().len() == 1 && env::var_os("CNI_COMMAND").is_some()
}

pub fn main() -> ExitCode {
    let config = serde_json::from_reader::<_, Value>(io::stdin().lock());
    let version = config.as_ref().ok().and_then(|config| config["cniVersion"].as_str());
    let version = version.unwrap_or("1.1.0").to_owned();
    match answer(config) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(mut result)) => {
            result["cniVersion"] = version.into();
            println!("{result}");
            ExitCode::SUCCESS
        }
        Err((code, error)) => {
            let message = format!("{error:#}");
            println!("{}", json!({"cniVersion": version, "code": code as u8, "msg": message}));
            ExitCode::FAILURE
        }
    }
}

fn answer(config: serde_json::Result<Value>) -> Result<Option<Value>, Failure> {
    let command = match variable("CNI_COMMAND")?.as_str() {
        "ADD" => Command::Add,
        "CHECK" => Command::Check,
        "DEL" => Command::Delete,
        "VERSION" => return Ok(Some(json!({"supportedVersions": VERSIONS}))),
        // A plugin that said it was not ready would stop pods outside the mesh too.
        "GC" | "STATUS" => return Ok(None),
        other => return Err((Code::InvalidEnvironment, anyhow!("CNI_COMMAND is {other:?}"))),
    };
    let config = config.context("the config is not JSON").map_err(|it| (Code::Undecodable, it))?;
    let (version, previous) = (&config["cniVersion"], &config["prevResult"]);
    if !VERSIONS.iter().any(|supported| version == supported) {
        return Err((Code::IncompatibleVersion, anyhow!("cniVersion {version} is not supported")));
    }
    let entry = match Entry::deserialize(&config) {
        Ok(entry) => entry,
        // Nothing was added under it, and a failure would keep the pod from being deleted.
        Err(_) if command == Command::Delete => return Ok(None),
        Err(error) => return Err((Code::InvalidConfig, error.into())),
    };
    if command == Command::Add && !previous.is_object() {
        let error =
            anyhow!("no prevResult: {NAME} must come after the plugin that gives addresses");
        return Err((Code::InvalidConfig, error));
    }

    let is_exempt =
        |pod: &PodName| pod.is_static() || entry.exclude_namespaces.contains(&pod.namespace);
    if let Some(pod) = pod_name().filter(|pod| !is_exempt(pod)) {
        let addresses = (previous["ips"].as_array().into_iter().flatten())
            .filter_map(|ip| Some(ip["address"].as_str()?.parse::<IpNet>().ok()?.addr()))
            .collect();
        let call = Call { command, pod, sandbox: variable("CNI_CONTAINERID")?, addresses };
        let netns = match command {
            // It may be gone already.
            Command::Delete => open_netns().ok(),
            Command::Add | Command::Check => Some(open_netns()?),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        (runtime.map_err(Into::into))
            .and_then(|runtime| runtime.block_on(carry_out(&entry, &call, netns)))
            .map_err(|error| (Code::TryAgainLater, error.context(format!("pod {}", call.pod))))?;
    }
    Ok((command == Command::Add).then(|| previous.clone()))
}

fn variable(name: &str) -> Result<String, Failure> {
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| (Code::InvalidEnvironment, anyhow!("{name} is not set")))
}

fn open_netns() -> Result<File, Failure> {
    let path = variable("CNI_NETNS")?;
    (File::open(&path).with_context(|| format!("cannot open CNI_NETNS {path:?}")))
        .map_err(|error| (Code::InvalidEnvironment, error))
}

/// `None` for a container that is not Kubernetes'.
fn pod_name() -> Option<PodName> {
    let arguments = env::var("CNI_ARGS").ok()?;
    let pairs: HashMap<_, _> = arguments.split(';').filter_map(|it| it.split_once('=')).collect();
    let value = |key| pairs.get(key).filter(|value| !value.is_empty()).map(|it| it.to_string());
    let (namespace, name) = (value("K8S_POD_NAMESPACE")?, value("K8S_POD_NAME")?);
    Some(PodName { namespace, name, uid: value("K8S_POD_UID") })
}

async fn carry_out(entry: &Entry, call: &Call, netns: Option<File>) -> Result<()> {
    let exchange = async {
        let socket = Socket::connect(&entry.state_dir.join(call::SOCKET))?;
        socket.send(&serde_json::to_vec(call)?, netns.as_ref().map(File::as_fd)).await?;
        anyhow::Ok(serde_json::from_slice::<Reply>(&socket.receive().await?.0)?)
    };
    let reply = tokio::time::timeout(LONGEST_WAIT, exchange).await;
    let absence = match reply.unwrap_or_else(|_| Err(anyhow!("it did not answer"))) {
        // Without an agent there is nothing to let go of.
        _ if call.command == Command::Delete => return Ok(()),
        Ok(reply) => return reply.map_err(|refusal| anyhow!(refusal)),
        // Running pods do not need it.
        Err(_) if call.command == Command::Check => return Ok(()),
        Err(absence) => absence,
    };
    let role = async {
        let cluster = Cluster::connect(Some(&entry.state_dir.join(KUBECONFIG))).await?;
        let found = cluster.pod(&call.pod.namespace, &call.pod.name).await?;
        cluster::the_same(&call.pod, found).map(|(_, role)| role)
    };
    let down = format!("Mizzen's node agent is not running ({absence})");
    match role.await {
        Ok(Role::Outside) => Ok(()),
        Ok(_) => Err(anyhow!("it belongs in the mesh, and {down}")),
        Err(error) => Err(error.context(format!("{down}, and it may belong in the mesh"))),
    }
}

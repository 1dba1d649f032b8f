//! Times Mizzen's commands and HTTP pages, beside a running Mizzen with its proxies.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mizzen_testbed::control_plane::{MONITORING_PORT, PLAINTEXT_PORT};
use mizzen_testbed::{Program, SYSTEM_NAMESPACE, http};
use serde_json::{Value, json};

use crate::export::{Format, export};
use crate::stage::Stage;

/// The median counts.
const REPEATS: usize = 3;

/// The flags that name the first proxy of the mesh.
pub(super) fn first_proxy(stage: &Stage<'_>) -> [String; 2] {
    let mesh = &stage.mesh;
    match mesh.is_ambient() {
        true => ["--ztunnel".into(), mesh.nodes[0].name.clone()],
        false => {
            let pod = stage.options.mesh.workload.proxy_kind().pods(mesh)[0];
            ["--proxy".into(), format!("{}/{}", mesh.apps[pod.app].namespace, pod.name)]
        }
    }
}

/// From the first pod to the first service in its namespace.
fn first_request(stage: &Stage<'_>) -> Vec<String> {
    let (mesh, pod) = (&stage.mesh, &stage.mesh.pods[0]);
    let namespace = &mesh.apps[pod.app].namespace;
    let service = mesh.services.iter().find(|it| mesh.apps[it.app].namespace == *namespace);
    let url = service
        .map(|it| format!("http://{}:{}/", mesh.hostname(it), mesh.apps[it.app].ports[0].service));
    Vec::from_iter([format!("--from={namespace}/{}", pod.name)].into_iter().chain(url))
}

fn command(stage: &Stage<'_>, name: &str) -> Program {
    let (variable, value) = stage.multi_network();
    Program::new(&stage.options.mizzen).args([name]).env(variable, value)
}

/// `mizzen compare` of the first proxy, against whichever control plane is running.
pub(super) fn compare(stage: &Stage<'_>) -> Program {
    command(stage, "compare")
        .flag("--against", format!("http://127.0.0.1:{PLAINTEXT_PORT}"))
        .args(first_proxy(stage))
        .flag("--kubeconfig", stage.cluster().kubeconfig())
}

pub(super) async fn time(stage: &Stage<'_>) -> Result<Vec<(&'static str, Duration)>> {
    stage.cluster().apply_object(istiod_deployment()).await?;
    let mut times = Vec::new();
    for (name, program) in commands(stage)? {
        let run = async || {
            let output = program.output()?;
            // A status of 1 is for findings.
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(matches!(output.status.code(), Some(0 | 1)), "{name} failed: {complaint}");
            Ok(())
        };
        times.push((name, median(run).await?));
    }
    let kind = stage.options.mesh.workload.proxy_kind();
    let pod = kind.pods(&stage.mesh)[0];
    let of_proxy = format!("?proxyID={}.{}", pod.name, stage.mesh.apps[pod.app].namespace);
    for (path, query) in [
        ("/ready", ""),
        ("/metrics", ""),
        ("/ui", ""),
        ("/ui/map", ""),
        ("/debug/syncz", ""),
        ("/debug/connections", ""),
        ("/debug/registryz", ""),
        ("/debug/ambientz", ""),
        ("/debug/config_dump", &of_proxy),
        ("/debug/edsz", &of_proxy),
    ] {
        let url = format!("http://127.0.0.1:{MONITORING_PORT}{path}{query}");
        times.push((path, median(async || http::get(&url).await.map(drop)).await?));
    }
    Ok(times)
}

fn commands(stage: &Stage<'_>) -> Result<Vec<(&'static str, Program)>> {
    let (yaml, json) = (stage.bed.path("mesh-yaml"), stage.bed.path("mesh-json"));
    export(&stage.mesh, &yaml, Format::Yaml)?;
    export(&stage.mesh, &json, Format::Json)?;
    let command = |name| command(stage, name);
    let render = || command("render").args(first_proxy(stage));
    let kubeconfig = stage.cluster().kubeconfig();
    let explain = || command("explain").args(first_request(stage));
    let monitoring = format!("127.0.0.1:{MONITORING_PORT}");
    Ok(vec![
        ("render, from the cluster", render().flag("--kubeconfig", kubeconfig)),
        ("render, from JSON", render().args(["-f"]).args([&json])),
        ("render, from YAML", render().args(["-f"]).args([&yaml])),
        ("explain, from the cluster", explain().flag("--kubeconfig", kubeconfig)),
        ("explain, from JSON", explain().flag("--file", &json)),
        ("explain, from YAML", explain().flag("--file", &yaml)),
        ("check, from the cluster", command("check").flag("--kubeconfig", kubeconfig)),
        ("check, from JSON", command("check").flag("--file", &json)),
        ("check, from YAML", command("check").flag("--file", &yaml)),
        ("status", command("status").flag("--at", monitoring)),
        ("compare", compare(stage)),
        ("preflight", command("preflight").flag("--kubeconfig", kubeconfig)),
        ("inject, every pod", command("inject").args(["-f"]).args([yaml.join("pod.yaml")])),
    ])
}

/// `preflight` refuses a cluster that has none.
fn istiod_deployment() -> Value {
    let labels = json!({"app": "istiod"});
    let container = json!({"name": "discovery", "image": "pilot:1.30.3", "args": ["discovery"]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "istiod", "namespace": SYSTEM_NAMESPACE, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

async fn median(run: impl AsyncFn() -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let began = Instant::now();
        run().await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[REPEATS / 2])
}

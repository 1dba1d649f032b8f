//! Running the binary, and finding outside test data.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs, io};

use serde_json::{Value, json};

pub(crate) struct KilledOnDrop(pub(crate) Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A command in the workspace's folder that none of the caller's variables can sway.
pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace()).env_clear();
    command
}

/// `arguments` are split at spaces.
pub(crate) fn mizzen(arguments: &str) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_mizzen"));
    command.args(arguments.split_whitespace());
    command
}

pub(crate) fn run_with_input(command: &mut Command, input: &str) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

/// The JSON that a command prints, with findings or without.
pub(crate) fn printed_json(output: &Output) -> Value {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{errors}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The HTTP or network filters that a sidecar in `foo` gets for a port that no Service names, and
/// the diagnostics.
pub(crate) fn inbound_filters(
    objects: &str,
    http: bool,
    variables: &[(&str, &str)],
) -> (Vec<Value>, String) {
    let node = json!({
        "id": "sidecar~10.0.0.1~httpbin.foo~foo.svc.cluster.local",
        "metadata": { "NAMESPACE": "foo", "ISTIO_VERSION": "1.30.3", "LABELS": { "app": "httpbin", "version": "v1" } },
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, node.to_string()).unwrap();
    let mut render = mizzen("render -f - -o json --node");
    let output = run_with_input(render.arg(file.path()).envs(variables.iter().copied()), objects);
    let named = |list: &Value, name: &str| {
        list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap().clone()
    };
    let listeners = &printed_json(&output)["type.googleapis.com/envoy.config.listener.v3.Listener"];
    let chains = &named(listeners, "virtualInbound")["filterChains"];
    let filters = if http {
        let network = &named(chains, "virtualInbound-catchall-http")["filters"];
        named(network, "envoy.filters.network.http_connection_manager")["typedConfig"]["httpFilters"].take()
    } else {
        named(chains, "virtualInbound")["filters"].take()
    };
    (filters.as_array().unwrap().clone(), String::from_utf8_lossy(&output.stderr).into())
}

/// The paths in `folder` whose names end in `suffix`, each with the rest of its name.
pub(crate) fn ending_in(folder: &Path, suffix: &str) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let mut found = Vec::from_iter(entries.filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned(), entry.path()))
    }));
    found.sort();
    found
}

/// The same for a folder of `MIZZEN_SHARED`. With no such data, it says so and gives nothing.
pub(crate) fn shared_cases(folder: &str, suffix: &str) -> Vec<(String, PathBuf)> {
    let root = env::var_os("MIZZEN_SHARED").filter(|root| !root.is_empty());
    let within = |root| ending_in(&workspace().join(root).join(folder), suffix);
    let cases = root.as_ref().map(within).unwrap_or_default();
    if cases.is_empty() {
        let is_ci = env::var("CI").is_ok_and(|value| value == "true");
        assert!(!(is_ci && root.is_some()), "MIZZEN_SHARED has nothing in {folder}");
        // The test harness would swallow eprintln!.
        writeln!(io::stderr(), "left out: the cases in $MIZZEN_SHARED/{folder}").unwrap();
    }
    cases
}

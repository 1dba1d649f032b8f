//! The CNI plugin's answers that need no agent.

#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::support::{mizzen, run_with_input};

/// The code of the error, if there is one.
fn failure(command: &str, container: &str, config: &Value) -> Option<Value> {
    let mut plugin = mizzen("");
    plugin.env("CNI_COMMAND", command).env("CNI_CONTAINERID", container);
    plugin.env("CNI_ARGS", "K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web");
    let output = run_with_input(&mut plugin, &config.to_string());
    let code = || serde_json::from_slice::<Value>(&output.stdout).unwrap()["code"].take();
    (!output.status.success()).then(code)
}

#[test]
fn a_damaged_entry_stops_an_addition_but_no_deletion_and_a_container_needs_an_id() {
    let mut config = json!({"cniVersion": "1.1.0", "excludeNamespaces": [], "prevResult": {}});
    assert_eq!(failure("ADD", "id", &config), Some(json!(7)));
    assert_eq!(failure("DEL", "id", &config), None);
    let state = tempfile::tempdir().unwrap();
    config["stateDir"] = json!(state.path());
    assert_eq!(failure("DEL", "id", &config), None);
    assert_eq!(failure("DEL", "", &config), Some(json!(4)));
}

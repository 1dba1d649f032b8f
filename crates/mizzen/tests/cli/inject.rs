//! `mizzen inject`.

use mizzen_api::yaml;
use serde_json::Value;

use crate::support::{mizzen, printed_json, run_with_input};

const MANIFESTS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: istio-sidecar-injector, namespace: istio-system}
data: {values: 'global: {hub: mirror.example}', a: 'yes', b: '0755', c: '1e3', d: '~', e: '1_000', f: 'n'}
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec: {template: {spec: {containers: [{name: web, image: web, ports: [{containerPort: 80}]}]}}}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: shop}
  spec: {template: {spec: {hostNetwork: true, containers: [{name: agent, image: agent}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {generateName: once-}, spec: {containers: [{name: a, image: a}]}}
";

#[test]
fn workloads_get_the_sidecar_and_the_rest_passes_through() {
    let output = run_with_input(&mut mizzen("inject -f - -o json"), MANIFESTS);
    let notes = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(0), "{notes}");
    assert!(notes.contains("DaemonSet shop/agent gets no sidecar"), "{notes}");
    let (printed, given) = (printed_json(&output)["items"].take(), documents(MANIFESTS));
    assert_eq!(printed[0], given[0]);
    assert_eq!(printed[1]["items"][1], given[1]["items"][1]);
    for spec in [&printed[1]["items"][0]["spec"]["template"]["spec"], &printed[2]["spec"]] {
        assert_eq!(spec["initContainers"][1]["image"], "mirror.example/proxyv2:1.30.3");
    }

    // Its YAML says the same, and going through again changes nothing.
    let yaml = |input: &str| {
        String::from_utf8(run_with_input(&mut mizzen("inject -f -"), input).stdout).unwrap()
    };
    let once = yaml(&format!("\u{feff}{}", MANIFESTS.replace('\n', "\r\n")));
    assert_eq!(Value::from(documents(&once)), printed);
    assert_eq!(yaml(&once), once);
}

#[test]
fn nothing_is_printed_if_anything_would_be_lost_or_left_bare() {
    let bad = "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {sidecar.istio.io/proxyCPU: lots}}, spec: {}}";
    for (last, complaint) in
        [("kind: [", "-:"), (bad, "Pod a: metadata.annotations[sidecar.istio.io/proxyCPU]")]
    {
        let output =
            run_with_input(&mut mizzen("inject -f -"), &format!("{MANIFESTS}---\n{last}\n"));
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{errors}");
        assert!(errors.contains(complaint), "{errors}");
    }
}

fn documents(text: &str) -> Vec<Value> {
    text.split("\n---\n").map(|document| yaml::parse(&format!("{document}\n")).unwrap()).collect()
}

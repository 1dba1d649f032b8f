//! Whatever a pod's annotations say, they give values and never fields.

use mizzen_inject::Injector;
use serde_json::{Value, json};

use crate::support::{admit, injector, injector_config, istios_config, pod, proxy, variable};

/// Every way in which a template may paste text into YAML.
const CARELESS: &str = r#"
{{- $text := index .ObjectMeta.Annotations "example.com/text" }}
metadata:
  annotations: { plain: {{ $text }}, double: "{{ $text }}", single: '{{ $text }}' }
spec:
  containers:
  - name: istio-proxy
    image: {{ $text }}
    command:
      {{- list $text | toYaml | trim | nindent 6 }}
    args:
    - {{ $text }}
    - "{{ $text }}"
    - '{{ $text }}'
    - {{ $text | quote }}
    - {{ $text | toJson }}
    - {{ printf "%s" $text }}
    - {{ $text | b64enc | b64dec }}
    - {{ $text | toJson | fromJson }}
    - {{ $text | replace "zzz" "" }}
    - {{ splitList "zzz" $text | join "" }}
    - |-
      {{ $text }}
"#;

/// Some that the templates read, each without a rule of its own.
const FREE: [&str; 10] = [
    "sidecar.istio.io/proxyImage",
    "sidecar.istio.io/proxyImageType",
    "sidecar.istio.io/logLevel",
    "sidecar.istio.io/componentLogLevel",
    "sidecar.istio.io/agentLogLevel",
    "sidecar.istio.io/bootstrapOverride",
    "sidecar.istio.io/capNetBindService",
    "traffic.sidecar.istio.io/includeOutboundPorts",
    "k8s.v1.cni.cncf.io/networks",
    "resource.opentelemetry.io/service.version",
];

/// Each would add `tty` or `hostPID` if it were pasted in some place.
fn texts() -> Vec<String> {
    let mut texts = Vec::new();
    for close in ["", "\"", "'"] {
        for indent in [2, 4] {
            let key = if indent == 2 { "hostPID" } else { "tty" };
            texts.push(format!("a/b{close}\n{}{key}: true #", " ".repeat(indent)));
        }
        texts.push(format!("a/b{close}, tty: {close}true"));
    }
    let others = [
        "{tty: true}",
        "[a, b]",
        "a: b",
        "a/b\r    tty: true",
        "a\u{2028}    tty: true",
        "&a *b !c \\",
        " a\t",
    ];
    texts.extend(others.map(String::from));
    texts
}

/// With every string blanked.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), shape(value))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::String(_) => "".into(),
        other => other.clone(),
    }
}

fn annotated(template: &str, text: &str) -> Value {
    let mut annotations = Value::from_iter(FREE.map(|name| (name, text)));
    annotations["inject.istio.io/templates"] = template.into();
    for (name, json) in [
        (
            "proxy.istio.io/config",
            json!({"proxyMetadata": {"TEXT": text, text: "name"}, "meshId": text}),
        ),
        ("sidecar.istio.io/userVolume", json!({text: {"secret": {"secretName": text}}})),
        ("sidecar.istio.io/userVolumeMount", json!({text: {"mountPath": text}})),
        ("apm.datadoghq.com/env", json!({text: text})),
    ] {
        annotations[name] = json.to_string().into();
    }
    pod(json!({"name": text, "labels": {"app": text}, "annotations": annotations}))
}

fn holds_for_stock_templates(config_for: impl Fn(&Value) -> Option<Value>) {
    for has_plugin in [false, true] {
        let cni = json!({"enabled": has_plugin, "provider": "multus"});
        let values = json!({"pilot": {"cni": cni}, "global": {"proxy": {"tracer": "datadog"}}});
        let Some(config) = config_for(&values) else { return };
        let injector = injector(&[config]);
        for template in ["sidecar", "gateway", "grpc-agent"] {
            let harmless = admit(&injector, &annotated(template, "harmless")).unwrap();
            for text in texts() {
                let admitted = admit(&injector, &annotated(template, &text));
                let admitted =
                    admitted.unwrap_or_else(|error| panic!("{template} with {text:?}: {error}"));
                assert_eq!(shape(&admitted), shape(&harmless), "{template} with {text:?}");
                assert_eq!(proxy(&admitted)["args"][4], format!("--proxyLogLevel={text}"));
                assert_eq!(variable(proxy(&admitted), "TEXT"), Some(text.as_str()));
                let settings = variable(proxy(&admitted), "PROXY_CONFIG").unwrap();
                assert_eq!(serde_json::from_str::<Value>(settings).unwrap()["meshId"], text);
            }
        }
    }
}

#[test]
fn in_built_in_templates() {
    holds_for_stock_templates(|values| Some(injector_config(&json!({}), values)));
}

#[test]
fn in_istios_templates() {
    holds_for_stock_templates(istios_config);
}

#[test]
fn in_a_careless_template() {
    let injector =
        injector(&[injector_config(&json!({"templates": {"sidecar": CARELESS}}), &json!({}))]);
    for text in texts() {
        let admitted = admit(&injector, &pod(json!({"annotations": {"example.com/text": text}})));
        let admitted = admitted.unwrap_or_else(|error| panic!("{text:?}: {error}"));
        let wanted = json!({"name": "istio-proxy", "image": text, "command": [text], "args": vec![&text; 11]});
        assert_eq!(proxy(&admitted), &wanted);
        assert_eq!(admitted["spec"].as_object().unwrap().len(), 1);
        let annotations = admitted["metadata"]["annotations"].as_object().unwrap();
        assert!(["plain", "double", "single"].iter().all(|key| annotations[*key] == text));
        assert!(!annotations.contains_key("tty"));
    }
}

#[test]
fn annotations_with_a_form_are_held_to_it() {
    let injector = Injector::new(Default::default());
    for (name, value) in [
        ("sidecar.istio.io/interceptionMode", "REDIRECT\"\n    tty: true"),
        ("sidecar.istio.io/proxyCPU", "1\n"),
        ("sidecar.istio.io/proxyMemoryLimit", "1GB"),
        ("status.sidecar.istio.io/port", "70000"),
        ("readiness.status.sidecar.istio.io/periodSeconds", "1\n    tty: true"),
        ("traffic.sidecar.istio.io/excludeInterfaces", "eth0 -j ACCEPT"),
        ("sidecar.istio.io/userVolume", r#"[{"name": "istio-token", "$patch": "delete"}]"#),
        ("sidecar.istio.io/userVolumeMount", "not JSON"),
        (
            "proxy.istio.io/overrides",
            r#"{"containers": [{"name": "istio-proxy", "$patch": "delete"}]}"#,
        ),
        ("proxy.istio.io/config", "concurrency: many"),
        ("proxy.istio.io/config", "discoveryAddress: istiod"),
        ("inject.istio.io/templates", &["sidecar"; 33].join(",")),
    ] {
        let error = admit(&injector, &pod(json!({"annotations": {name: value}}))).unwrap_err();
        assert!(
            error.to_string().starts_with(&format!("metadata.annotations[{name}]: ")),
            "{error}"
        );
    }
}

#[test]
fn a_malformed_pod_is_refused_with_its_field_or_passed_on() {
    let injector = Injector::new(Default::default());
    for (pod, field) in [
        (r#"{"metadata": {}}"#, "spec"),
        (r#"{"spec": 1}"#, "spec"),
        (r#"{"metadata": {"labels": {"a": 1}}, "spec": {}}"#, "metadata.labels[a]"),
        (r#"{"spec": {"containers": [1]}}"#, "spec.containers[0].name"),
    ] {
        let pod = serde_json::from_str(pod).unwrap();
        let error = injector.patch(pod, "shop", "/inject").unwrap_err().to_string();
        assert!(error.starts_with(&format!("{field}: ")), "{error}");
    }
    let deep = format!(r#"{{"spec": {}{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    assert!(serde_json::from_str::<mizzen_inject::Submitted>(&deep).is_err());
    // The API server will judge the rest.
    for junk in [
        json!(1),
        json!("a"),
        json!([1]),
        json!([{}]),
        json!({"httpGet": 1}),
        json!({"httpGet": {}}),
    ] {
        for key in ["env", "args", "ports", "securityContext", "readinessProbe", "lifecycle"] {
            let containers =
                ["app", "istio-proxy", "istio-init"].map(|name| json!({"name": name, key: junk}));
            let outcome =
                admit(&injector, &json!({"spec": {"containers": containers, "volumes": junk}}));
            assert!(outcome.is_err() || outcome.is_ok_and(|pod| proxy(&pod).is_object()));
        }
    }
}

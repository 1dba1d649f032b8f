//! What Go templates can call and read, and the limits on them.

use mizzen_inject::{Error, unsupported};
use serde_json::{Value, json};

use crate::support::{admit, config_map, injector, injector_config, parse, pod};

fn render(template: &str) -> Result<Value, Error> {
    let config =
        injector_config(&json!({"templates": {"sidecar": template}}), &json!({"own": {"a": 1}}));
    let mesh = "{accessLogFile: /dev/stdout, defaultConfig: {drainDuration: 90s, concurrency: 2}}";
    let mut pod =
        pod(parse("{name: web, labels: {app: web}, annotations: {list: 'a, b', port: '80'}}"));
    pod["spec"]["dnsPolicy"] = "None".into();
    pod["spec"]["containers"][0]["livenessProbe"] = parse("{tcpSocket: {port: 80}}");
    admit(&injector(&[config, config_map("istio", json!({"mesh": mesh}))]), &pod)
}

#[test]
fn expressions_give_what_they_do_in_istiod() {
    for (expression, expected) in [
        (".ObjectMeta.Namespace", "shop"),
        (".Spec.DNSPolicy", "None"),
        (r#"eq .Spec.ServiceAccountName """#, "true"),
        ("len .Spec.InitContainers", "0"),
        ("(index .Spec.Containers 0).LivenessProbe.TCPSocket.Port", "80"),
        ("structToJSON (index .Spec.Containers 0).LivenessProbe", r#"{"tcpSocket":{"port":80}}"#),
        ("includeInboundPorts .Spec.Containers", "80"),
        (".ProxyConfig.GetConcurrency.GetValue", "2"),
        (".ProxyConfig.InterceptionMode.String", "REDIRECT"),
        (".ProxyConfig.StatusPort", "15020"),
        ("formatDuration .ProxyConfig.DrainDuration", "1m30s"),
        (".MeshConfig.AccessLogFile", "/dev/stdout"),
        (".Values.global.proxy.logLevel", "warning"),
        (r#"dig "own" "a" 0 .Values"#, "1"),
        (r#"dig "own" "b" 7 .Values"#, "7"),
        (r#"eq (index .ObjectMeta.Labels "absent") """#, "true"),
        (r#"eq .ObjectMeta.Annotations.list "a, b""#, "true"),
        ("len .ObjectMeta.Annotations.list", "4"),
        ("urlquery .ObjectMeta.Annotations.list", "a%2C+b"),
        (r#"splitList ", " .ObjectMeta.Annotations.list | last"#, "b"),
        (r#"(split ", " .ObjectMeta.Annotations.list)._0"#, "a"),
        (r#"trimPrefix "a, " .ObjectMeta.Annotations.list"#, "b"),
        (r#"regexReplaceAll "(\\w), " .ObjectMeta.Annotations.list "${1}-""#, "a-b"),
        (r#"regexMatch "^\\d+$" .ObjectMeta.Annotations.port"#, "true"),
        ("add (atoi .ObjectMeta.Annotations.port) 1 | mul 2", "162"),
        (r#"toJSON (omit .ObjectMeta.Annotations "list")"#, r#"{"port":"80"}"#),
        (r#"toJsonMap (strdict "app" "x" "b" "y") .ObjectMeta.Labels"#, r#"{"app":"web","b":"y"}"#),
        (r#"list "b" "a" "b" "" | compact | uniq | sortAlpha | join "+""#, "a+b"),
        (r#"keys (pick (dict "a" 1 "b" 2) "b") | first"#, "b"),
        (r#"ternary "x" "y" (has 1 (until 2))"#, "x"),
        (r#"coalesce "" .Values.absent "z" | upper"#, "Z"),
        (
            r#"cat (trunc -2 "abcd") (substr 1 3 "abcd") (title "a b") (base "/a/b") (dir "/a/b")"#,
            "cd bc A B b /a",
        ),
        (r#"sha256sum "a" | trunc 8"#, "ca978112"),
        (r#"env "MIZZEN_NEVER_SET" "fallback""#, "fallback"),
        (r#"print ".GetValue.String""#, ".GetValue.String"),
    ] {
        let template =
            format!("metadata:\n  labels:\n    result: |-\n      {{{{ {expression} }}}}");
        let pod = render(&template).unwrap_or_else(|error| panic!("{expression}: {error}"));
        assert_eq!(pod["metadata"]["labels"]["result"], expected, "{expression}");
    }
}

#[test]
fn a_template_that_goes_wrong_refuses_the_pod() {
    for (template, complaint) in [
        (r#"{{ fail "no team label" }}"#, "no team label"),
        ("{{ .Absent }}", "Absent"),
        ("spec: [", "not YAML"),
        ("spec: {containers: [{image: x}]}", "has no name"),
        ("metadata: {labels: {a: 1}}", "metadata.labels[a]"),
        (r#"{{ repeat 2000000000 "a" }}"#, "larger than"),
        (r#"{{ range until 2000 }}{{ repeat 1000 "a" }}{{ end }}"#, "1048576"),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#, "depth of 100"),
        ("{{ range 10001 }}{{ end }}", "the 10000 iterations"),
        ("{{ range 9999 }}{{ range 9999 }}{{ end }}{{ end }}", "100000"),
    ] {
        let error = render(template).unwrap_err().to_string();
        assert!(
            error.starts_with("template \"sidecar\": ") && error.contains(complaint),
            "{error}"
        );
    }
}

#[test]
fn what_cannot_be_honoured_is_listed() {
    let templates = json!({
        "fine": "{{ toYaml .Values }}",
        "random": "{{ uuidv4 }} {{ set .Values (now) 1 }}",
        "unclosed": "{{ if true }}",
        "waypoint": "{{ uuidv4 }}",
        "agentgateway": "{{ unused }}",
    });
    let problems =
        unsupported(&json!({"template": "{{ old }}", "templates": templates}).to_string(), "");
    assert_eq!(problems.len(), 3, "{problems:?}");
    assert!(
        problems[0].contains("\"random\"") && problems[0].ends_with("uuidv4, set, now"),
        "{problems:?}"
    );
    assert!(problems[1].contains("\"unclosed\"") && problems[2].contains("\"waypoint\""));
    assert!(
        unsupported("", "global: {proxy: {privileged: maybe}}")[0]
            .contains("global.proxy.privileged")
    );
}

//! A bad document is named, and costs the others nothing.

use crate::support::{State, service};

/// `middle` starts on line 9.
#[track_caller]
fn is_confined(middle: &str, expected: &str) {
    let state = State::of(format!("{}---\n{middle}\n---\n{}", service("a"), service("z")));
    assert_eq!(state.served(), ["a", "z"]);
    assert!(state.problems().starts_with(expected), "{:.300}", state.problems());
}

#[test]
fn an_error_names_the_line_or_the_object_and_field() {
    for (right, wrong, expected) in [
        ("port: 80", "port: eighty", "Service default/bad: spec.ports[0].port: "),
        ("port: 80", "port: 65536", "Service default/bad: spec.ports[0].port: "),
        ("spec:", "spec:\n  clusterIP: 10.0", "Service default/bad: spec.clusterIP: "),
        ("port: 80", "port: 80: 81", "mesh.yaml:15: "),
        ("name: bad", "title: bad", "mesh.yaml:9: Service: metadata.name: "),
        ("Service", "service", "mesh.yaml:9: kind: "),
        ("Service", "list", "mesh.yaml:9: kind: "),
        ("port: 80", "port: 80.5", "Service default/bad: spec.ports[0].port: "),
        ("Service", "Service.", "mesh.yaml:9: kind: "),
        ("kind: Service\n", "", "mesh.yaml:9: not a Kubernetes object"),
    ] {
        is_confined(&service("bad").replace(right, wrong), expected);
    }
    is_confined("Error: chart not found", "mesh.yaml:9: not a Kubernetes object");
    is_confined("just words", "mesh.yaml:9: not a Kubernetes object");
}

#[test]
fn a_forgotten_separator_is_reported_and_loses_no_object() {
    let state = State::of(service("a") + &service("b"));
    assert_eq!(state.served(), ["a", "b"]);
    assert_eq!(state.problems(), "mesh.yaml:8: another object starts here, with no --- before it");
}

#[test]
fn another_encoding_is_reported() {
    let state = State::of([b"# caf\xe9\n", service("a").as_bytes()].concat());
    assert_eq!(state.served(), ["a"]);
    assert!(state.problems().starts_with("mesh.yaml: not UTF-8"));
}

/// Expanded, it would hold a trillion values.
#[test]
fn an_alias_bomb_is_refused() {
    let level =
        |number: usize| format!("l{}: &l{0} [{}]\n", number + 1, format!("*l{number},").repeat(10));
    let bomb = String::from_iter((0..12).map(level));
    is_confined(&format!("{}l0: &l0 x\n{bomb}", service("bomb")), "mesh.yaml:");
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    let flow = "[".repeat(50_000) + &"]".repeat(50_000);
    for nested in [&flow, &"{a: ".repeat(50_000), &format!("\n{}x", "- ".repeat(50_000))] {
        is_confined(&format!("{}deep: {nested}", service("deep")), "mesh.yaml:");
    }
    assert!(State::of(flow).problems().starts_with("mesh.yaml:1: "));
}

#[test]
fn a_file_over_a_gibibyte_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    let error = mizzen_source::files::read_text(file.path()).unwrap_err();
    assert!(error.to_string().ends_with("the file is larger than 1 GiB"), "{error}");
}

#[cfg(unix)]
#[test]
fn input_of_unknown_size_is_refused_after_a_gibibyte() {
    let error = mizzen_source::files::read_text("/dev/zero".as_ref()).unwrap_err();
    assert!(error.to_string().ends_with("the file is larger than 1 GiB"), "{error}");
}

#[test]
fn a_policy_with_a_repeated_key_is_found_in_a_list_of_any_form() {
    let policy = "metadata: &names {name: a}, spec: {action: DENY, rules: [{}], rules: []}";
    let (version, kind) = ("apiVersion: security.istio.io/v1", "kind: AuthorizationPolicy");
    for list in [
        format!("{{{version}, {kind}List, items: [{{{policy}}}]}}"),
        format!(
            "apiVersion: v1\nkind: List\nitems:\n- {{{version}, {kind}, {policy}, status: *names}}"
        ),
    ] {
        let state = State::of(&list);
        assert!(state.problems().contains("a key is written twice"), "{list}");
        assert!(state.records["a"].unreadable);
    }
}

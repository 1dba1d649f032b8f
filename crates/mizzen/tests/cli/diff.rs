//! `mizzen diff` on files, and how commands speak.

use serde_json::{Value, json};

use crate::support::{command, mizzen, printed_json, run_with_input};

const DIFF: &str = "diff --against examples/shop -f -";

fn closing(name: &str) -> String {
    let spec =
        json!({"action": "DENY", "selector": {"matchLabels": {"app": "catalog"}}, "rules": [{}]});
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy", "metadata": metadata, "spec": spec})
        .to_string()
}

fn report(flags: &str, proposal: &str) -> Value {
    printed_json(&run_with_input(&mut mizzen(&format!("{DIFF} -o json {flags}")), proposal))
}

#[test]
fn a_policy_shows_in_what_ztunnel_gets_and_in_the_paths_that_it_closes() {
    let report = report("", &closing("closed"));
    let added = json!([{"object": "AuthorizationPolicy shop/closed", "action": "added"}]);
    assert_eq!(report["objects"], added);
    let [audience] = &report["audiences"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(audience["proxies"], json!(["every ztunnel"]));
    let changes = audience["changes"].as_array().unwrap();
    let names = Vec::from_iter(changes.iter().map(|it| it["name"].as_str().unwrap()));
    let pod = |name| format!("Kubernetes//Pod/shop/{name}");
    assert_eq!(names, ["shop/closed", &pod("catalog-v1"), &pod("catalog-v2")]);

    let paths = report["paths"].as_array().unwrap();
    assert!(
        paths.iter().any(|it| it["from"].as_array().unwrap().contains(&"shop/storefront".into()))
    );
    for path in paths {
        assert!(path["to"].as_str().unwrap().starts_with("catalog.shop.svc"), "{path}");
        assert_eq!([&path["before"], &path["after"]], ["allow", "deny"]);
        assert!(path["cause"].as_str().unwrap().contains("shop/closed"), "{path}");
    }
}

#[test]
fn only_the_sidecar_that_a_policy_selects_changes_and_its_inbound_chains_drain() {
    let report =
        report("--proxy shop/catalog-v1 --proxy shop/orders --no-paths", &closing("closed"));
    let [audience] = &report["audiences"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(audience["proxies"], json!(["shop/catalog-v1"]));
    let change = &audience["changes"][0];
    assert_eq!(change["name"], "virtualInbound");
    assert!(change["drain"]["chains"].is_array(), "{change:#}");
    // The filters behind the new one have moved, and are not reported for that.
    for edit in change["fields"].as_array().unwrap() {
        assert!(edit["before"].is_null() && edit["after"].to_string().contains("rbac"), "{edit:#}");
    }
}

#[test]
fn a_waypoint_is_left_out_only_where_ambient_mode_is_said_to_be_off() {
    for (ambient, code) in [("", 2), ("true", 1), ("false", 0)] {
        let mut diff = mizzen("diff --against examples/waypoint/mesh --delete ap/shop/no-admin");
        let output = diff.env("PILOT_ENABLE_AMBIENT", ambient).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{ambient}: {output:?}");
    }
}

#[test]
fn the_exit_code_says_whether_anything_would_change() {
    for (arguments, code, words) in [
        ("-f examples/shop --prune", 0, "0 of 1 proxy"),
        ("-f examples/shop/services.yaml", 0, "0 paths"),
        ("-f examples/shop/services.yaml --prune", 1, "- Pod shop/orders"),
        ("--delete svc/shop/orders", 1, "absent, was allowed"),
        ("--delete svc/shop/none", 2, "the mesh has no svc/shop/none"),
        ("--delete svc/none", 2, "expected Service/NAMESPACE/NAME"),
        ("-f README.md", 2, "README.md:"),
        ("-f examples/shop --proxy shop/none", 2, "no pod shop/none"),
        ("", 2, "--file"),
    ] {
        let output = mizzen(&format!("diff --against examples/shop {arguments}")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments}: {text}");
        assert!(text.contains(words), "{arguments}: {text}");
    }
}

#[test]
fn a_pipe_gets_no_colour_unless_it_asks_and_a_name_never_acts_on_the_terminal() {
    let printed = |variables: &[(&str, &str)]| {
        let mut diff = mizzen(DIFF);
        let output = run_with_input(diff.envs(variables.iter().copied()), &closing("a\x1b[2J"));
        assert_eq!(output.stderr, b"", "no progress is drawn");
        String::from_utf8(output.stdout).unwrap()
    };
    let (plain, forced) = (printed(&[]), printed(&[("CLICOLOR_FORCE", "1")]));
    assert!(!plain.contains('\x1b') && plain.contains(r"shop/a\u{1b}[2J"), "{plain}");
    assert!(forced.contains("\x1b[32m+") && !forced.contains("\x1b[2J"), "{forced}");
    assert_eq!(printed(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]), plain);
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = String::from_utf8(mizzen("completions bash").output().unwrap().stdout).unwrap();
    let trial = r#"
        COMP_WORDS=(mizzen wa) COMP_CWORD=1; _mizzen mizzen wa mizzen; echo "${COMPREPLY[@]}"
        COMP_WORDS=(mizzen diff --pru) COMP_CWORD=2; _mizzen mizzen --pru diff; echo "${COMPREPLY[@]}"
    "#;
    let output = run_with_input(&mut command("/bin/bash"), &(script + trial));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "wait\n--prune\n", "{output:?}");
}

#[test]
fn an_unreadable_edit_is_refused_and_a_new_unreadable_policy_fails_closed() {
    let broken = |name| closing(name).replace("DENY", "PERHAPS");
    let output = run_with_input(&mut mizzen(DIFF), &broken("orders"));
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("spec.action"), "{output:?}");
    let report = report("", &broken("new"));
    assert_eq!(report["paths"][0]["after"], "deny");
    assert!(report["problems"].to_string().contains("spec.action"), "{report:#}");
}

#[test]
fn a_misspelt_kind_does_not_pass_for_no_change() {
    let proposal = "{apiVersion: networking.istio.io/v1, kind: VirtualServce, metadata: {name: a}}";
    let output = run_with_input(&mut mizzen(DIFF), proposal);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("VirtualService"), "{output:?}");
}

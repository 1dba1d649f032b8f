//! `mizzen explain` on the examples.

use std::fs;

use crate::support::{mizzen, printed_json, run_with_input, workspace};

const DENIAL: &str = "explain -f examples/shop --from shop/catalog-v1 grpc://orders:9000";

#[test]
fn the_manual_shows_what_is_printed() {
    let output = mizzen(DENIAL).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    let shown = format!("$ mizzen {DENIAL}\n{}```", String::from_utf8(output.stdout).unwrap());
    assert!(
        fs::read_to_string(workspace().join("docs/explain.md")).unwrap().contains(&shown),
        "{shown}"
    );
}

#[test]
fn an_expectation_decides_the_exit_code() {
    let allowed = DENIAL.replace("catalog-v1", "storefront");
    let failing = DENIAL.replace("9000", "9001");
    for (command, codes) in [(DENIAL, [1, 0]), (&allowed, [0, 1]), (&failing, [1, 1])] {
        let code = |it| mizzen(command).args(["--expect", it]).output().unwrap().status.code();
        assert_eq!(["allow", "deny"].map(code), codes.map(Some), "{command}");
    }
    let output = mizzen(&DENIAL.replace("catalog-v1", "nobody")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn programs_get_the_rule_and_its_line() {
    let answer = printed_json(&mizzen(DENIAL).args(["-o", "json"]).output().unwrap());
    assert_eq!(answer["verdict"], "deny");
    let cause = &answer["paths"][0]["cause"];
    assert_eq!([&cause["name"], &cause["field"]], ["orders", "spec.rules[0]"]);
    assert_eq!(cause["location"], "examples/shop/security.yaml:22");
}

#[test]
fn a_file_that_cannot_be_read_is_reported_beside_the_answer() {
    let output = run_with_input(mizzen(DENIAL).args(["-f", "-"]), "kind: [");
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: ") && !output.stdout.is_empty());
}

#[test]
fn a_policys_text_cannot_act_on_the_terminal() {
    let policy = r#"{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: odd, namespace: shop},
      spec: {rules: [{from: [{source: {principals: ["\e[2J"]}}]}]}}"#;
    let mut command = mizzen("explain -f examples/shop -f - --from shop/orders catalog");
    let text = String::from_utf8(run_with_input(&mut command, policy).stdout).unwrap();
    assert!(text.contains(r"the rule wants \u{1b}[2J"), "{text}");
}

//! `mizzen check` on files.

use std::collections::BTreeSet;
use std::{env, fs};

use mizzen_api::yaml;
use mizzen_check::Code;
use serde_json::{Value, json};

use crate::support::{mizzen, printed_json, run_with_input, workspace};

const FIXTURES: [&str; 4] = [
    include_str!("check/injection.yaml"),
    include_str!("check/objects.yaml"),
    include_str!("check/policies.yaml"),
    include_str!("check/routing.yaml"),
];
const ROUTE: &str = "apiVersion: networking.istio.io/v1\nkind: VirtualService\nmetadata: {name: a}\n\
                     spec:\n  hosts: [a]\n  http:\n  - directResponse: {status: 200}\n";

fn findings_of(arguments: &str, input: &str) -> Vec<Value> {
    let report =
        printed_json(&run_with_input(&mut mizzen(&format!("check -o json {arguments}")), input));
    report["findings"].as_array().unwrap().clone()
}

fn findings(input: &str) -> Vec<Value> {
    findings_of("-f -", input)
}

fn word<'a>(finding: &'a Value, key: &str) -> &'a str {
    finding[key].as_str().unwrap()
}

/// Each as a line and `code:severity`.
fn marked(text: &str) -> BTreeSet<(u64, String)> {
    let marks =
        (1..).zip(text.lines()).filter_map(|(line, it)| Some((line, it.split_once("# <- ")?.1)));
    marks.flat_map(|(line, marks)| marks.split(' ').map(move |it| (line, it.to_owned()))).collect()
}

#[track_caller]
fn finds_what_is_marked(text: &str) {
    let found = findings(text);
    let placed = found.iter().map(|it| {
        let line = it["position"]["line"].as_u64().unwrap();
        (line, format!("{}:{}", word(it, "code"), word(it, "severity")))
    });
    let (placed, marked) = (BTreeSet::from_iter(placed), marked(text));
    let differences = Vec::from_iter(placed.symmetric_difference(&marked));
    assert!(differences.is_empty(), "{differences:?} in {}", Value::from(found));
}

#[test]
fn each_lint_finds_its_line_and_no_other() {
    FIXTURES.into_iter().for_each(finds_what_is_marked);
    finds_what_is_marked(&format!("{ROUTE}---\nkind: Service\nspec: a: b # <- unreadable:error\n"));
}

#[test]
fn each_code_has_a_fixture_and_a_row_in_the_manual() {
    let manual = fs::read_to_string(workspace().join("docs/check.md")).unwrap();
    for code in Code::ALL {
        let name = code.name();
        let has_fixture = FIXTURES.iter().any(|it| it.contains(&format!(" {name}:")));
        assert!(has_fixture || *code == Code::Unreadable, "{name}");
        let row =
            manual.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).expect(name);
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        assert_eq!(
            (cells[2], cells[4]),
            (code.severity().name(), &*code.istio_codes().join(", ")),
            "{name}"
        );
    }
}

#[test]
fn the_way_a_file_is_saved_changes_no_finding() {
    let unplaced =
        |text: &str| {
            let found = findings(text).into_iter();
            BTreeSet::from_iter(found.map(|it| {
                json!([it["code"], it["object"], it["field"], it["message"]]).to_string()
            }))
        };
    for fixture in FIXTURES {
        finds_what_is_marked(
            &format!("\u{feff}---\n# Source: a\n---\n{fixture}---\n").replace('\n', "\r\n"),
        );
        let item = |document: &str| {
            let content = Vec::from_iter(document.lines().filter(|line| !line.starts_with('#')));
            format!("- {}\n", content.join("\n  "))
        };
        let items = String::from_iter(fixture.split("---\n").map(item));
        finds_what_is_marked(&format!(
            "apiVersion: v1\nitems:\n{items}kind: List\nmetadata: {{}}\n"
        ));
        let objects = Vec::from_iter(fixture.split("---\n").map(|it| yaml::parse(it).unwrap()));
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
        assert_eq!(unplaced(&list.to_string()), unplaced(fixture));
    }
}

#[test]
fn a_person_gets_the_line_with_its_field_marked_and_no_control_characters() {
    let output = run_with_input(
        &mut mizzen("check -f -"),
        &format!("{ROUTE}    timeot: \"\\e[2J\" # \u{202e}\n"),
    );
    let expected = "error[unknown-field]: unknown field, which has no effect; did you mean timeout?\n \
                    --> -:8:5: VirtualService default/a: spec.http[0].timeot\n\
                    8 |     timeot: \"\\e[2J\" # \\u{202e}\n  \
                    |     ^^^^^^^^^^^^^^^\n\n\
                    1 error in 1 object.\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn a_secret_is_never_quoted() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  key: hunter2: x\n";
    let found = findings(secret);
    assert_eq!((word(&found[0], "code"), &found[0]["position"]["line"]), ("unreadable", &json!(5)));
    assert!(!Value::from(found).to_string().contains("hunter2"));
}

#[test]
fn an_expired_certificate_is_found() {
    let key = rcgen::KeyPair::generate().unwrap();
    let problems = |last_year| {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let pair = json!({ "cert": parameters.self_signed(&key).unwrap().pem(), "key": key.serialize_pem() });
        let routing =
            FIXTURES[3].replace("{name: empty}", &format!("{{name: empty}}\nstringData: {pair}"));
        findings(&routing).iter().filter(|it| it["code"] == "unusable-secret").count()
    };
    assert_eq!((problems(2020), problems(2999)), (2, 0));
}

#[test]
fn the_exit_code_follows_the_threshold_and_what_is_allowed() {
    let warned = format!("{ROUTE}  - directResponse: {{status: 200}}\n");
    let code = |flags: &str, input| {
        run_with_input(&mut mizzen(&format!("check -f - {flags}")), input).status.code()
    };
    assert_eq!(code("--fail-on note", ROUTE), Some(0));
    assert_eq!(code("", &warned), Some(1));
    assert_eq!(code("--fail-on error", &warned), Some(0));
    assert_eq!(code("--allow conflict,shadowed-route", &warned), Some(0));
    assert_eq!(code("--allow IST0130", &warned), Some(0));
    assert_eq!(code("--allow shadowed", ""), Some(2));
    assert_eq!(code("-f nowhere.yaml", ""), Some(2));
}

#[test]
fn a_part_of_a_mesh_is_not_blamed_for_what_the_rest_may_hold() {
    let found = findings(
        &ROUTE.replace("directResponse: {status: 200}", "route: [{destination: {host: b}}]"),
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (word(it, "code"), word(it, "severity")))),
        [("unknown-host", "note")]
    );
}

#[test]
fn correct_samples_have_no_errors() {
    let worst = |arguments: &str, allowed: &[&str]| {
        for finding in findings_of(arguments, "") {
            assert!(allowed.contains(&word(&finding, "severity")), "{arguments}: {finding}");
        }
    };
    for example in ["shop", "envoy/mesh", "gateway/mesh", "waypoint/mesh"] {
        worst(&format!("-f examples/{example}"), &["note"]);
    }
    let Ok(shared) = env::var("MIZZEN_SHARED") else { return };
    let bookinfo = format!("{shared}/corpus/bookinfo");
    let base =
        format!("-f {bookinfo}/kube/bookinfo.yaml -f {bookinfo}/networking/bookinfo-gateway.yaml");
    worst(&base, &["note"]);
    // Its rules have subsets for versions that are deployed only in later steps.
    let rules = format!("{bookinfo}/networking/destination-rule-all.yaml");
    for entry in fs::read_dir(format!("{bookinfo}/networking")).unwrap() {
        let sample = entry.unwrap().path().display().to_string();
        if sample.contains("/virtual-service-") {
            worst(&format!("{base} -f {rules} -f {sample}"), &["note", "warning"]);
        }
    }
}

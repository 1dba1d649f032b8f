//! Which objects are refused, and for which field.

use std::fs;

use mizzen_api::yaml;
use mizzen_validate::IstioKind;
use serde_json::json;

use crate::support::{documents, fields, kind, object, shared, written};

#[test]
fn each_case_gets_its_verdict_and_names_its_field() {
    let cases = yaml::parse(include_str!("cases.yaml")).unwrap();
    for kind in IstioKind::ALL {
        let own = &cases[kind.name];
        for spec in own["accepted"].as_array().unwrap() {
            assert_eq!(kind.validate(&object(spec)).errors, [], "{spec}");
        }
        assert!(own["refused"].is_array(), "{}", kind.name);
        for outcome in ["refused", "doubted"] {
            let listed = own[outcome].as_array().into_iter().flatten();
            for (field, spec) in listed.flat_map(|case| case.as_object().unwrap()) {
                let field = format!("spec.{field}");
                let expected = [field.trim_end_matches('.')];
                let verdict = kind.validate(&object(spec));
                if outcome == "refused" {
                    assert_eq!(fields(&verdict.errors), expected, "{spec}");
                } else {
                    assert_eq!(verdict.errors, [], "{spec}");
                    assert_eq!(fields(&verdict.warnings), expected, "{spec}");
                }
            }
        }
    }
}

#[test]
fn istios_own_cases_get_their_verdicts() {
    let Some(folder) = shared("corpus/validation") else { return };
    let (mut accepted, mut refused) = (0, 0);
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let is_valid = file.to_str().unwrap().ends_with("-valid.yaml");
        // In a flow list kubectl reads this as a string, and YAML 1.2 as a key.
        let text = fs::read_to_string(&file).unwrap().replace(" 001:db8::]", " '001:db8::']");
        for object in documents(&text) {
            let errors = kind(object["kind"].as_str().unwrap()).validate(&object).errors;
            assert_eq!(errors.is_empty(), is_valid, "{object}: {errors:?}");
            *(if is_valid { &mut accepted } else { &mut refused }) += 1;
        }
    }
    assert_eq!((accepted, refused), (33, 76));
}

#[test]
fn some_annotations_are_refused() {
    let errors = |name: &str, spec: &str, annotation: &str, value: &str| {
        let mut object = written(spec);
        object["metadata"]["annotations"] = json!({annotation: value});
        kind(name).validate(&object).errors
    };
    let trial = "internal.istio.io/webhook-always-reject";
    let expected = format!("metadata.annotations.{trial}");
    assert_eq!(fields(&errors("Telemetry", "{}", trial, "")), [expected]);
    let dry_run = "istio.io/dry-run";
    assert_eq!(errors("AuthorizationPolicy", "{}", dry_run, "True"), []);
    assert_eq!(errors("AuthorizationPolicy", "{}", dry_run, "yes").len(), 1);
    assert_eq!(errors("AuthorizationPolicy", "action: AUDIT", dry_run, "true").len(), 1);
    assert_eq!(errors("PeerAuthentication", "{}", dry_run, "true").len(), 1);
}

#[test]
fn an_update_is_refused_only_for_what_it_breaks() {
    let stored = written("{host: a_b}");
    let verdict =
        kind("DestinationRule").admit(&written("{host: a_b, exportTo: [.]}"), Some(&stored));
    assert_eq!((fields(&verdict.errors), fields(&verdict.warnings)), (vec![], vec!["spec.host"]));
    let verdict =
        kind("DestinationRule").admit(&written("{host: a_b, exportTo: [_]}"), Some(&stored));
    assert_eq!(fields(&verdict.errors), ["spec.exportTo[0]"]);
}

#[test]
fn an_object_with_too_many_errors_to_list_can_lose_a_finalizer_and_gain_no_error() {
    let hosts = Vec::from_iter((0..200).map(|number| format!("host_{number}.example")));
    let updated = object(&json!({"hosts": hosts}));
    let mut stored = updated.clone();
    stored["metadata"]["finalizers"] = json!(["foregroundDeletion"]);
    assert_eq!(kind("VirtualService").admit(&updated, Some(&stored)).errors, []);
    stored["spec"]["hosts"][199] = json!("host.example");
    assert_eq!(kind("VirtualService").admit(&updated, Some(&stored)).errors.len(), 100);
}

#[test]
fn the_findings_of_a_huge_object_are_few_and_short() {
    let hosts = Vec::from_iter((0..100_000).map(|number| format!("host_{number}.example")));
    let huge = object(&json!({"hosts": hosts, "\n".repeat(100_000): 1}));
    let verdict = kind("VirtualService").admit(&huge, None);
    assert_eq!(verdict.errors.len(), 100);
    let unknown = verdict.warnings[0].to_string();
    assert!(unknown.len() < 200 && !unknown.contains('\n'), "{unknown}");
}

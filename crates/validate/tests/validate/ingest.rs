//! What ingest and admission take from each other.

use mizzen_api::{Installation, Kind, Record};
use mizzen_validate::{IstioKind, read_json, read_value};
use serde_json::value::to_raw_value;

use crate::support::{fields, kind, written};

#[test]
fn an_invalid_object_is_reported_and_read_as_it_was() {
    let installation = Installation::default();
    let object = written("{host: a_b, trafficPolicy: {outlierDetection: {interval: 0s}}}");
    let plain = Record::from_value(&installation, Kind::DestinationRule, &object);
    let record = read_value(&installation, Kind::DestinationRule, &object);
    assert_eq!(record.object, plain.object);
    let reported = Vec::from_iter(record.diagnostics.iter().map(|found| found.field.as_str()));
    // Both find fault with the interval, and it is reported once.
    assert_eq!(reported, ["spec.trafficPolicy.outlierDetection.interval", "spec.host"]);
    let json = to_raw_value(&object).unwrap();
    assert_eq!(read_json(&installation, Kind::DestinationRule, &json), record);
}

#[test]
fn admission_warns_of_what_would_not_be_in_force() {
    let ring = "{host: web, trafficPolicy: {loadBalancer: {consistentHash: {ringHash: {minimumRingSize: 9999999}}}}}";
    let verdict = kind("DestinationRule").admit(&written(ring), None);
    assert_eq!(verdict.errors, []);
    let expected = "spec.trafficPolicy.loadBalancer.consistentHash.ringHash.minimumRingSize";
    assert_eq!(fields(&verdict.warnings), [expected]);

    let verdict = kind("WorkloadGroup").admit(&written("template: {}"), None);
    assert!(verdict.errors.is_empty() && verdict.warnings.is_empty());
}

#[test]
fn every_istio_kind_that_is_watched_has_a_definition_that_serves_it() {
    for info in Kind::ALL.iter().filter(|kind| kind.is_istio()).map(|kind| kind.info()) {
        let defined = IstioKind::find(info.group, info.name).unwrap();
        assert_eq!(defined.plural, info.plural);
        assert!(info.versions.iter().all(|version| defined.versions.contains(version)));
    }
}

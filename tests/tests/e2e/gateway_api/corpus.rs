//! The statuses that istiod gives Istio's test inputs. Mizzen's are worked out in this process.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use mizzen_api::gateway::{Classes, ParentRef};
use mizzen_api::{Kind, ObjectRef, Record, Update};
use mizzen_control::gateway_statuses::changed_fields;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use serde::Deserialize;
use serde_json::Value;

use super::inputs::{self, Input};

/// Objects that need what docs/gateway-api.md lists as not supported.
fn is_out_of_reach(object: &Value) -> bool {
    let rules = object["spec"]["rules"].as_array().into_iter().flatten();
    let mut backends = rules.flat_map(|rule| rule["backendRefs"].as_array()).flatten();
    backends.any(|backend| backend["kind"] == "InferencePool")
}

/// istiod tells rival policies apart by UID, which an API server gives and the input lacks. So
/// it took this one for its rival, and did not report the conflict.
fn is_misrecorded(input: &Input, object: &Value) -> bool {
    input.name == "mix-backend-policy" && object["metadata"]["name"] == "tls-upstream-echo-extra"
}

#[test]
fn statuses_are_istiods() -> Result<()> {
    let settings = Settings {
        domain_suffix: "domain.suffix".into(),
        alpha_gateway_api: true,
        gateway_classes: Classes { waypoints: true, east_west: true, ..Classes::default() },
        ..Settings::default()
    };
    let (mut differences, mut compared) = (Vec::new(), 0);
    for input in inputs::all()? {
        let (ours, left_out) = our_statuses(&settings, &input);
        let theirs = input.statuses.iter().filter_map(|object| {
            Some((record(&settings, object)?.name, facts("", &object["status"])))
        });
        let theirs = BTreeMap::from_iter(theirs);
        for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let [ours, theirs] =
                [&ours, &theirs].map(|all| all.get(name).cloned().unwrap_or_default());
            if !left_out.contains(name) {
                compared += 1;
                let only = |side: &str, fact: &String| {
                    format!("{}: {name}: only {side} {fact}", input.name)
                };
                differences.extend(ours.difference(&theirs).map(|fact| only("Mizzen", fact)));
                differences.extend(theirs.difference(&ours).map(|fact| only("istiod", fact)));
            }
        }
    }
    eprintln!("{compared} statuses were compared");
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    ensure!(compared > 200, "only {compared} statuses were compared");
    Ok(())
}

fn record(settings: &Settings, object: &Value) -> Option<Record> {
    let (group, _) = object["apiVersion"].as_str()?.split_once('/').unwrap_or_default();
    let kind = match object["kind"].as_str()? {
        "ConfigMap" => Kind::ConfigMap,
        kind => Kind::find(group, kind)?,
    };
    Some(Record::from_value(&settings.installation, kind, object))
}

type Facts = BTreeSet<String>;

/// As they would be written over those in the input, and the objects that are not to be compared.
fn our_statuses(
    settings: &Settings,
    input: &Input,
) -> (BTreeMap<ObjectRef, Facts>, Vec<ObjectRef>) {
    let known = input.objects.iter().filter_map(|it| Some((record(settings, it)?, it)));
    let known = Vec::from_iter(known);
    let mut pipeline = Pipeline::new(settings);
    pipeline.apply(known.iter().map(|(record, _)| Update::Changed(record.clone())));
    let view = pipeline.graph.view();
    let statuses = known.iter().filter_map(|(Record { name, .. }, object)| {
        let wanted = (0, &*view.get(pipeline.mesh.gateway_api.outdated, name)?.wanted);
        let status = changed_fields(name, &settings.gateway_classes, wanted, &object["status"]);
        Some((name.clone(), facts("", &status)))
    });
    let left_out = known.iter().filter(|(_, it)| is_out_of_reach(it) || is_misrecorded(input, it));
    (statuses.collect(), left_out.map(|(record, _)| record.name.clone()).collect())
}

/// All of a status but its messages, its times and the order of its lists.
fn facts(place: &str, status: &Value) -> Facts {
    let mut facts = Facts::new();
    for (field, value) in status.as_object().into_iter().flatten() {
        let items = value.as_array().into_iter().flatten();
        match field.as_str() {
            "conditions" => facts.extend(
                items.map(|it| format!("{place} {} {} {}", it["type"], it["status"], it["reason"])),
            ),
            "listeners" => {
                facts.extend(items.flat_map(|it| self::facts(&it["name"].to_string(), it)))
            }
            "parents" | "ancestors" => facts.extend(items.flat_map(|it| {
                let reference = it.get("parentRef").unwrap_or(&it["ancestorRef"]);
                let parent = ParentRef::deserialize(reference).ok();
                self::facts(&format!("{parent:?} {}", it["controllerName"]), it)
            })),
            "addresses" | "supportedKinds" => facts.extend(items.map(|it| {
                let fields = ["type", "value", "group", "kind"].map(|name| it[name].as_str());
                format!("{place} {field} {fields:?}")
            })),
            "attachedRoutes" | "attachedListenerSets" => {
                facts.extend([format!("{place} {field} {value}")])
            }
            _ => {}
        }
    }
    facts
}

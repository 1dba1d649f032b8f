//! Annotations and labels, through injection and translation.

use mizzen_inject::{Injector, Options};
use mizzen_inspect::injected_node;
use serde_json::{Value, json};

use crate::choices::Choices;
use crate::scene::{GUEST, Scene};

/// On each line a key, and a value that is valid for it.
const SAMPLES: &str = include_str!("annotations.txt");

pub fn annotations(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let (mut scene, injector) = (Scene::new(choices), Injector::new(Options::default()));
    let samples = Vec::from_iter(SAMPLES.lines().filter_map(|line| line.split_once(' ')));
    let mut objects = scene.mesh.objects.clone();
    objects.extend(scene.mesh.objects.iter().filter(|it| it["kind"] == "Pod").cloned());
    while choices.are_left() {
        let mut object = choices.pick(&objects).clone();
        let mut marks = json!({});
        for _ in 0..=choices.below(4) {
            let &(key, sample) = choices.pick(&samples);
            marks[key] = value(choices, sample).into();
            for place in ["annotations", "labels"] {
                object["metadata"][place][key] = marks[key].clone();
            }
        }
        inject(&injector, marks);
        scene.write(std::slice::from_ref(&object));
        let [namespace, name] =
            ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
        let pod = format!("{namespace}/{name}");
        if let Ok(node) = injected_node::of(&scene.pipeline, &scene.settings, &pod) {
            scene.connect(GUEST, &node);
        }
    }
    scene.finish();
}

fn value(choices: &mut Choices<'_>, sample: &str) -> String {
    match serde_json::from_str::<Value>(sample) {
        _ if choices.one_in(3) => sample.into(),
        Ok(mut json) if json.is_object() && !choices.one_in(5) => {
            (0..=choices.below(3)).for_each(|_| choices.damage_json(&mut json));
            json.to_string()
        }
        _ => choices.damaged_text(sample),
    }
}

/// A webhook may be called again with its own result.
fn inject(injector: &Injector, annotations: Value) {
    let probe = json!({"httpGet": {"path": "/", "port": "http"}});
    let ports = json!([{"name": "http", "containerPort": 80}]);
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "annotations": annotations},
        "spec": {"containers": [{"name": "app", "ports": ports, "readinessProbe": probe}]},
    });
    for _ in 0..2 {
        let Ok(submitted) = serde_json::from_value(pod.clone()) else { return };
        let Ok(Some(patch)) = injector.patch(submitted, "shop", "/inject") else { return };
        assert!(serde_json::from_slice::<Value>(&patch).is_ok_and(|patch| patch.is_array()));
        drop(injector.inject_object(&mut pod));
    }
}

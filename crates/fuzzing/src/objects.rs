//! Config objects, through validation and translation.

use mizzen_api::yaml;
use mizzen_validate::IstioKind;
use serde_json::Value;

use crate::choices::Choices;
use crate::scene::{Scene, group_and_kind};

pub fn objects(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let mut scene = Scene::new(choices);
    while choices.are_left() {
        let stored = choices.pick(&scene.mesh.objects);
        let mut object = stored.clone();
        (0..=choices.below(3)).for_each(|_| damage(choices, &mut object));
        let (group, name) = group_and_kind(stored);
        if let Some(kind) = IstioKind::find(group, name) {
            kind.admit(&object, Some(stored));
        }
        scene.write(&[object]);
    }
    scene.finish();
}

/// No source hands on an object that lacks its kind or its name.
fn damage(choices: &mut Choices<'_>, object: &mut Value) {
    if let Some(mut settings) = object["data"]["mesh"].as_str().and_then(|it| yaml::parse(it).ok())
    {
        choices.damage_json(&mut settings);
        object["data"]["mesh"] = settings.to_string().into();
    } else if choices.one_in(20) {
        let name = &mut object["metadata"]["name"];
        *name = (choices.damaged_text(name.as_str().unwrap_or_default()) + "x").into();
    } else if object["spec"].is_object() && !choices.one_in(5) {
        choices.damage_json(&mut object["spec"]);
    } else {
        let mut damaged = object.clone();
        choices.damage_json(&mut damaged);
        let names = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
        if names.iter().all(|place| damaged.pointer(place) == object.pointer(place)) {
            *object = damaged;
        }
    }
}

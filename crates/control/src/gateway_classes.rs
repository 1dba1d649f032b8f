//! Creating the GatewayClasses that every Istio mesh has. One that exists is the user's to edit.

use kube::Client;
use kube::api::{Api, DynamicObject, PostParams};
use kube::runtime::watcher;
use mizzen_api::Kind;
use mizzen_api::gateway::{Classes, Role};
use mizzen_collections::Text;
use serde_json::json;

use crate::mirror::{self, Mirror};
use crate::pace::Pace;
use crate::request::{resource_of, timely};

/// Needs no lock, since the first creation wins.
pub async fn keep(client: Client, classes: Classes) {
    let (kind, wanted) = (resource_of(Kind::GatewayClass), classes.built_in());
    let api = Api::<DynamicObject>::all_with(client, &kind);
    let mut stored = Mirror::start(api.clone(), watcher::Config::default(), drop);
    let mut pace = Pace::new("GatewayClass");
    loop {
        let missing = stored.read(|stored| {
            let names = wanted.iter().map(|(name, _)| name.clone());
            let key = |name: &Text| mirror::key(Text::default(), name.clone());
            Vec::from_iter(names.filter(|name| !stored.contains_key(&key(name))))
        });
        let due = pace.due(missing.unwrap_or_default());
        for (name, role) in wanted.iter().filter(|(name, _)| due.contains(name)) {
            let spec = json!({
                "controllerName": classes.controller_of(*role),
                "description": description(*role),
            });
            let class = DynamicObject::new(name, &kind).data(json!({ "spec": spec }));
            let outcome = timely(api.create(&PostParams::default(), &class)).await;
            pace.note(name.clone(), outcome.map(drop));
        }
        tokio::select! {
            () = stored.changed() => {}
            () = pace.next() => {}
        }
    }
}

fn description(role: Role) -> &'static str {
    match role {
        Role::Gateway => "Gateways into and out of the mesh",
        Role::Waypoint => "Waypoints of the ambient mesh",
        Role::EastWest => "Gateways into this network of the ambient mesh",
        Role::Remote => "Gateways of other clusters, which are not deployed here",
    }
}

//! Keeping the Deployment, the Service and the other objects of each Gateway that is ours to run.

mod orders;
mod stored;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use backon::Retryable;
use kube::Client;
use mizzen_api::gateway::{Classes, GatewayClass, ListenerSet};
use mizzen_api::{Installation, ObjectKey};
use mizzen_collections::Text;
use mizzen_inject::Injector;
use tokio::sync::watch;

use self::orders::{Inputs, Orders};
use self::stored::{Stored, Wanted};
use crate::Discovered;
use crate::pace::Pace;
use crate::request::{BACKOFF, timely};

/// What the graph knows that bears on deployments, as of its last commit.
#[derive(Default)]
pub struct Scene {
    /// Nothing is watched in a cluster that has never had one.
    pub has_had_gateways: bool,
    pub classes: BTreeMap<Text, Arc<GatewayClass>>,
    pub listener_sets: BTreeMap<ObjectKey, Arc<ListenerSet>>,
    /// Grows with each change to what the injector reads.
    pub settings_version: u64,
}

#[derive(Clone)]
pub struct Deployer {
    pub client: Client,
    pub installation: Installation,
    pub classes: Classes,
    pub copies_metadata: bool,
    pub injector: Arc<Injector>,
    pub discovered: Discovered,
    pub scene: watch::Receiver<Scene>,
}

/// A Gateway's objects, and what they were made from.
struct Made {
    inputs: Inputs,
    objects: Vec<Wanted>,
}

/// One version of one object, so that an edit does not wait out the failures of the last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Write {
    gateway: ObjectKey,
    place: usize,
    digest: u64,
    name: String,
}

impl fmt::Display for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl Deployer {
    pub async fn keep(mut self) {
        if self.scene.wait_for(|scene| scene.has_had_gateways).await.is_err() {
            return;
        }
        let mut orders = Orders::start(&self, kubernetes_version(&self.client).await);
        let mut stored = Stored::start(&self.client, &self.classes.controller);
        let (mut made, mut pace) = (BTreeMap::new(), Pace::new("the"));
        loop {
            let mut earlier = std::mem::take(&mut made);
            for (gateway, inputs) in orders.current() {
                let current = match earlier.remove(&gateway) {
                    Some(same @ Made { .. }) if same.inputs == inputs => same,
                    earlier => self.make(&gateway, inputs, earlier).await,
                };
                made.insert(gateway, current);
            }
            for write in pace.due(wrong(&made, &stored)) {
                let Some(Made { objects, .. }) = made.get_mut(&write.gateway) else { continue };
                let outcome = timely(stored.write(&write.gateway, &mut objects[write.place])).await;
                pace.note(write, outcome);
            }
            tokio::select! {
                () = orders.changed() => {}
                () = stored.changed() => {}
                () = pace.next() => {}
            }
        }
    }

    /// After a failure it has no objects, so those that are stored stay as they are.
    async fn make(&self, gateway: &ObjectKey, inputs: Inputs, earlier: Option<Made>) -> Made {
        let (injector, order) = (self.injector.clone(), inputs.order.clone());
        let render = move || injector.deployment(&order?).map_err(|error| error.to_string());
        let rendered = tokio::task::spawn_blocking(render).await;
        let rendered = rendered.unwrap_or_else(|panic| Err(panic.to_string()));
        let rendered = rendered.unwrap_or_else(|error| {
            tracing::error!("Gateway {gateway}: {error}; its objects are left as they are");
            Vec::new()
        });
        let mut earlier = earlier.map(|made| made.objects).unwrap_or_default();
        let objects = rendered.into_iter().map(|(part, object)| {
            let new = Wanted::new(part, &object);
            let same = earlier.iter().position(|old| old.digest == new.digest);
            same.map_or(new, |place| earlier.swap_remove(place))
        });
        Made { inputs, objects: objects.collect() }
    }
}

fn wrong(made: &BTreeMap<ObjectKey, Made>, stored: &Stored) -> Vec<Write> {
    let mut writes = Vec::new();
    for (gateway, Made { objects, .. }) in made {
        let wrong = objects.iter().enumerate().filter(|(_, wanted)| stored.may_differ(wanted));
        writes.extend(wrong.map(|(place, wanted)| Write {
            gateway: gateway.clone(),
            place,
            digest: wanted.digest,
            name: wanted.to_string(),
        }));
    }
    writes
}

async fn kubernetes_version(client: &Client) -> u32 {
    let info = (|| timely(client.apiserver_version())).retry(BACKOFF).await.unwrap_or_default();
    // Some providers write "34+".
    let number = |text: &str| text.trim_end_matches('+').parse::<u32>().unwrap_or_default();
    100 * number(&info.major) + number(&info.minor)
}

//! What follows from a workload's namespace and labels alone.
//!
//! The pods of one Deployment share a profile, so selectors are matched once for all of them.

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_collections::{Collection, Contest, Labels, Text};

use crate::authorizations::Authorizations;
use crate::services::{Backing, Services};
use crate::waypoints::{Choice, InboundBinding, Traffic, Waypoints};
use crate::{Builder, Objects, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ProfileKey {
    /// Its name is empty.
    place: ObjectKey,
    labels: Labels,
}

impl ProfileKey {
    pub(crate) fn new(object: &ObjectKey, labels: &Labels) -> Self {
        Self { place: object.sibling(&Text::default()), labels: labels.clone() }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Profile {
    pub(crate) services: Box<[Arc<Backing>]>,
    pub(crate) authorizations: Arc<[Text]>,
    pub(crate) waypoint: Choice,
    /// Set on a waypoint's own pods.
    pub(crate) inbound_binding: Option<InboundBinding>,
}

pub(crate) type Profiles = Collection<ProfileKey, Arc<Profile>>;

pub(crate) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    services: Services,
    authorizations: Authorizations,
    waypoints: Waypoints,
) -> Profiles {
    let is_read = settings.ambient_reads();
    let wanted = [
        // A pod with no profile is no workload.
        builder.distinct("pod profiles", objects.pods, move |key, pod| {
            is_read(key).then(|| ProfileKey::new(key, &pod.metadata.labels))
        }),
        builder.distinct("entry profiles", objects.workload_entries, |key, entry| {
            [ProfileKey::new(key, &entry.labels())]
        }),
        builder.distinct("inline profiles", objects.service_entries, |key, entry| {
            let labels = entry
                .spec
                .endpoints
                .iter()
                .map(|endpoint| &endpoint.labels)
                .chain([&entry.metadata.labels]);
            Vec::from_iter(labels.map(|labels| ProfileKey::new(key, labels)))
        }),
    ];
    let wanted = builder.join("wanted profiles", wanted, Contest::default());
    builder.map("profiles", wanted, move |context, ProfileKey { place, labels }, ()| {
        let instance_of = waypoints.instance_of(context, place, labels);
        Some(Arc::new(Profile {
            services: services.selecting(context, place, labels),
            authorizations: authorizations.listed_by(context, &place.namespace, labels).into(),
            // A waypoint behind a waypoint would loop.
            waypoint: if instance_of.is_some() {
                Ok(None)
            } else {
                waypoints.choose(context, place, labels, Traffic::Workload)
            },
            inbound_binding: instance_of.and_then(|waypoint| waypoint.inbound_binding),
        }))
    })
}

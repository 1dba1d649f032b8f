//! How clients reach a service: through which waypoint, and preferring which endpoints.

use std::sync::Arc;

use mizzen_api::names::{annotation, label, parse_bool};
use mizzen_api::{Diagnostic, Metadata, ObjectKey, ObjectRef};
use mizzen_collections::Text;

use crate::waypoints::{Choice, Traffic, Waypoint, Waypoints, ends_tunnels};
use crate::{Context, Objects};

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    pub waypoint: Option<Arc<Waypoint>>,
    pub ingress_uses_waypoint: bool,
    /// Whether a label says so, either way.
    pub(crate) ingress_is_chosen: bool,
    pub balancing: Balancing,
    pub includes_unready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Balancing {
    Anywhere,
    PreferZone,
    PreferNode,
    OnlyNode,
    /// To whichever address the client asked for.
    Passthrough,
}

impl Balancing {
    /// What the annotation of a service, or else of its namespace, asks for.
    pub(crate) fn annotated(
        context: &Context<'_>,
        objects: Objects,
        key: &ObjectKey,
        metadata: &Metadata,
    ) -> Self {
        let name = annotated_distribution(context, objects, key, metadata);
        name.and_then(|name| Self::from_distribution(&name)).unwrap_or(Self::Anywhere)
    }

    pub(crate) fn from_distribution(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "preferclose" | "prefersamezone" => Some(Self::PreferZone),
            "prefersamenode" => Some(Self::PreferNode),
            _ => None,
        }
    }
}

fn annotated_distribution(
    context: &Context<'_>,
    objects: Objects,
    key: &ObjectKey,
    metadata: &Metadata,
) -> Option<Text> {
    let read = |level: &Metadata| {
        let name = level.annotations.get(annotation::TRAFFIC_DISTRIBUTION);
        name.filter(|name| !name.is_empty()).cloned()
    };
    read(metadata)
        .or_else(|| read(&context.get(objects.namespaces, &key.namespace_key())?.metadata))
}

impl Routing {
    pub(crate) fn waypoint_choice(
        context: &Context<'_>,
        waypoints: Waypoints,
        service: &ObjectKey,
        metadata: &Metadata,
    ) -> Choice {
        if ends_tunnels(&metadata.labels) {
            return Ok(None);
        }
        waypoints.choose(context, service, &metadata.labels, Traffic::Service)
    }

    /// Whether ingress traffic is to use the waypoint, if the service or its namespace says.
    pub(crate) fn ingress_choice(
        context: &Context<'_>,
        objects: Objects,
        service: &ObjectKey,
        metadata: &Metadata,
    ) -> Option<bool> {
        let namespace = context.get(objects.namespaces, &service.namespace_key());
        let mut levels = [metadata].into_iter().chain(namespace.map(|found| &found.metadata));
        let value = levels.find_map(|level| level.labels.get(label::INGRESS_USE_WAYPOINT))?;
        Some(parse_bool(value) == Some(true))
    }

    /// What the labels and annotations of a service, or else of its namespace, ask for.
    pub(super) fn from_metadata(
        context: &Context<'_>,
        objects: Objects,
        waypoints: Waypoints,
        origin: &ObjectRef,
        metadata: &Metadata,
    ) -> Self {
        let choice = Self::waypoint_choice(context, waypoints, &origin.key, metadata);
        let waypoint = choice.unwrap_or_else(|refusal| {
            context.report(refusal.diagnostic(origin.clone()));
            None
        });
        let for_ingress = Self::ingress_choice(context, objects, &origin.key, metadata);

        let distribution = annotated_distribution(context, objects, &origin.key, metadata);
        let balancing = distribution.and_then(|name| {
            let balancing = Balancing::from_distribution(&name);
            if balancing.is_none() {
                let field = format!("metadata.annotations[{}]", annotation::TRAFFIC_DISTRIBUTION);
                let message = format!(
                    "{name:?}, here or on the namespace, is not PreferSameZone or PreferSameNode"
                );
                context.report(Diagnostic::warning(origin.clone(), field, message));
            }
            balancing
        });
        Self {
            ingress_uses_waypoint: waypoint.is_some() && for_ingress == Some(true),
            ingress_is_chosen: for_ingress.is_some(),
            waypoint,
            balancing: balancing.unwrap_or(Balancing::Anywhere),
            includes_unready: false,
        }
    }
}

//! The part of a workload that is made the same way whatever it comes from.

use std::sync::Arc;

use mizzen_api::names::{annotation, label};
use mizzen_api::{Metadata, ObjectKey, ObjectRef};
use mizzen_collections::{Labels, Text};

use super::{Application, Tunnel, Workload};
use crate::Context;
use crate::authorizations::Authorizations;
use crate::network_gateways::NetworkGateways;
use crate::networks::Networks;
use crate::profiles::{Profile, ProfileKey, Profiles};
use crate::services::{Backing, Membership, Services};

#[derive(Clone, Copy)]
pub(super) struct Assembler {
    pub(super) networks: Networks,
    pub(super) gateways: NetworkGateways,
    pub(super) services: Services,
    pub(super) authorizations: Authorizations,
    pub(super) profiles: Profiles,
}

pub(super) struct Parts<'a> {
    pub(super) origin: ObjectRef,
    pub(super) metadata: &'a Metadata,
    pub(super) labels: &'a Labels,
    pub(super) workload_name: Text,
    /// Empty for its cluster's.
    pub(super) network: &'a str,
    /// Gives its policies.
    pub(super) profile: &'a Profile,
    /// Gives its waypoint. Only an inline endpoint's differs from `profile`.
    pub(super) waypoint_profile: Option<&'a Profile>,
    pub(super) services: &'a [&'a Arc<Backing>],
}

impl Assembler {
    pub(super) fn profile<'a>(
        &self,
        context: &Context<'a>,
        object: &ObjectKey,
        labels: &Labels,
    ) -> Option<&'a Profile> {
        context.get(self.profiles, &ProfileKey::new(object, labels)).map(|profile| &**profile)
    }

    pub(super) fn assemble(
        &self,
        context: &Context<'_>,
        parts: Parts<'_>,
        membership: impl Fn(&Backing) -> Membership,
    ) -> Workload {
        let waypoint = match parts.waypoint_profile.map(|profile| &profile.waypoint) {
            Some(Ok(waypoint)) => waypoint.as_deref(),
            // A namespace's broken choice is reported on its services, not on each of its pods.
            Some(Err(refusal)) if parts.labels.get(label::USE_WAYPOINT).is_some() => {
                context.report(refusal.diagnostic(parts.origin.clone()));
                None
            }
            _ => None,
        };
        let in_front = parts
            .services
            .iter()
            .filter_map(|backing| backing.waypoint.as_ref())
            .chain(waypoint.map(|waypoint| &waypoint.key));
        let admitting = self.authorizations.admitting(context, in_front);
        let selecting = &parts.profile.authorizations;
        let network = if parts.network.is_empty() {
            self.networks.of_cluster(context, &parts.origin.key.cluster).clone()
        } else {
            parts.network.into()
        };
        let ObjectKey { cluster, namespace, name } = parts.origin.key;
        Workload {
            name,
            namespace,
            cluster,
            labels: parts.labels.clone(),
            network_gateway: self.gateways.declared(context, &network),
            network,
            tunnel: tunnel(parts.labels, &parts.metadata.annotations),
            waypoint: waypoint.and_then(|waypoint| waypoint.address.clone()),
            inbound_binding: parts.waypoint_profile.and_then(|profile| profile.inbound_binding),
            application: Some(Application::new(parts.workload_name, parts.labels)),
            services: parts.services.iter().map(|backing| membership(backing)).collect(),
            authorizations: if admitting.is_empty() {
                selecting.clone()
            } else {
                selecting.iter().cloned().chain(admitting).collect()
            },
            ..Workload::default()
        }
    }
}

fn tunnel(labels: &Labels, annotations: &Labels) -> Tunnel {
    if labels.get(label::TUNNEL).is_some_and(|kinds| kinds.split(',').any(|kind| kind == "http")) {
        Tunnel::Native
    } else if annotations
        .get(annotation::AMBIENT_REDIRECTION)
        .is_some_and(|state| *state == "enabled")
    {
        Tunnel::Captured
    } else {
        Tunnel::None
    }
}

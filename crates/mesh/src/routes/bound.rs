//! The route sets that are bound to gateways.

use std::sync::Arc;

use mizzen_api::{Age, ObjectRef};
use mizzen_collections::{Collection, Index, Shared, Text};

use super::{Dialect, MESH_GATEWAY, Offer, RouteSet};
use crate::{Builder, Context};

#[derive(Clone, Copy)]
pub struct Bound {
    /// Those for sidecars too.
    pub offers: Collection<ObjectRef, Arc<Offer>>,
    /// By gateway, and by whether they have TLS or TCP routes.
    by_gateway: Index<(Text, bool), ObjectRef, Arc<Offer>>,
}

impl Bound {
    pub(super) fn declare(
        builder: &mut Builder,
        offers: Collection<ObjectRef, Arc<Offer>>,
    ) -> Self {
        let by_gateway = builder.index("route offers to routers", offers, |_, offer| {
            let has_streams = !offer.set.tls.is_empty() || !offer.set.tcp.is_empty();
            Vec::from_iter(offer.routers().map(|gateway| (gateway.clone(), has_streams)))
        });
        Self { offers, by_gateway }
    }

    /// The sets with TLS or TCP routes that a router of `namespace` has on `gateway`, the one that
    /// prevails first.
    pub fn streams<'a>(
        &self,
        context: &Context<'a>,
        gateway: &Text,
        namespace: &Text,
    ) -> Vec<&'a Shared<RouteSet>> {
        let all = context.lookup(self.by_gateway, &(gateway.clone(), true)).into_iter();
        let mut offers =
            Vec::from_iter(all.map(|(_, offer)| offer).filter(|offer| offer.reaches(namespace)));
        offers.sort_by_key(|&offer| offer.precedence(namespace));
        offers.into_iter().map(|offer| &offer.set).collect()
    }

    /// The hosts that any set on `gateway` leads to. With `is_scoped`, rules for the clients of other
    /// namespaces than the gateway's do not count.
    pub(crate) fn destinations(
        &self,
        context: &Context<'_>,
        gateway: &Text,
        is_scoped: bool,
    ) -> Vec<Text> {
        let namespace = Text::from(gateway.split_once('/').unwrap_or_default().0);
        let mut hosts = Vec::new();
        for has_streams in [false, true] {
            for (_, offer) in context.lookup(self.by_gateway, &(gateway.clone(), has_streams)) {
                let needed =
                    offer.set.targets.iter().filter(|it| !is_scoped || it.serves(&namespace));
                hosts.extend(needed.map(|target| target.host.clone()));
            }
        }
        hosts
    }
}

impl Offer {
    pub fn set(&self) -> &RouteSet {
        &self.set
    }

    /// The gateways that it is bound to, apart from the mesh.
    pub fn routers(&self) -> impl Iterator<Item = &Text> {
        self.gateways.iter().filter(|gateway| **gateway != MESH_GATEWAY)
    }

    /// Whether it is exported to `namespace`.
    pub fn reaches(&self, namespace: &Text) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }

    /// Least for the set that a router of `namespace` puts first.
    pub fn precedence(&self, namespace: &Text) -> (bool, bool, &Age) {
        let is_public = self.namespaces.is_none();
        let is_favoured = self.set.source.key.namespace == *namespace
            && (!is_public || self.set.dialect() == Dialect::GatewayApi);
        (is_public, !is_favoured, &self.age)
    }
}

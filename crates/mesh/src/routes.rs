//! Where the traffic for a host goes, and which clients are told so.

mod bound;
mod client;
mod delegation;
mod draft;
mod from_virtual_service;
mod vetting;

use std::sync::Arc;

use mizzen_api::networking::{HttpMatch, HttpRoute, StreamRoute};
use mizzen_api::{Age, Kind, ObjectRef, host};
use mizzen_collections::{Collection, Contest, Index, Labels, SelectorIndex, Shared, Text};

pub use self::bound::Bound;
pub use self::client::Client;
pub(crate) use self::draft::{Derived, Draft};
pub use self::from_virtual_service::gateway_name;
use crate::{Builder, Config, Context, Objects, Settings};

/// The gateway name that stands for every sidecar.
pub const MESH_GATEWAY: &str = "mesh";

/// The API that routes were written in, which decides some fine points of their meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dialect {
    Istio,
    Ingress,
    GatewayApi,
}

impl Dialect {
    fn of(origin: Kind) -> Self {
        match origin {
            Kind::VirtualService => Self::Istio,
            _ if origin.is_gateway_api() => Self::GatewayApi,
            _ => Self::Ingress,
        }
    }
}

/// The routes that one object gives its hosts, with every name in full.
///
/// Its HTTP rules are in [`Routes::http`]. They change often, and clusters and listeners read nothing
/// of them but the hosts they lead to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RouteSet {
    /// A VirtualService, or the one that istiod would generate. Proxies are told this name.
    pub source: ObjectRef,
    /// What a user wrote: the oldest, if several objects were merged.
    pub origin: ObjectRef,
    pub hosts: Box<[Text]>,
    pub tls: Box<[StreamRoute]>,
    pub tcp: Box<[StreamRoute]>,
    /// Sorted, and without repeats.
    targets: Box<[Target]>,
    /// Of each way in which an HTTP rule can match, only what picks clients and ports. Sorted too.
    http_clients: Shared<Vec<HttpMatch>>,
}

/// Somewhere that a route leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Target {
    host: Text,
    port: Option<u32>,
    /// The namespaces whose clients need it. Empty for all.
    source_namespaces: Box<[Text]>,
}

/// The HTTP rules of a [`RouteSet`] in order, with those of its delegates in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HttpRules {
    pub source: ObjectRef,
    pub dialect: Dialect,
    pub rules: Vec<HttpRoute>,
}

impl RouteSet {
    pub fn dialect(&self) -> Dialect {
        Dialect::of(self.origin.kind)
    }

    /// The hosts that it may send a client of `namespace` to, in order. Each comes with the ports
    /// that routes name, or with none if some route leaves the port open.
    pub fn destinations(&self, namespace: &Text) -> Vec<(&Text, Option<Vec<u32>>)> {
        let of_host = self.targets.chunk_by(|left, right| left.host == right.host);
        let needed = of_host.filter_map(|targets| {
            let mut needed = targets.iter().filter(|target| target.serves(namespace)).peekable();
            let first: &Target = needed.peek()?;
            Some((&first.host, needed.map(|target| target.port).collect()))
        });
        needed.collect()
    }

    /// The hosts that it may send any client to, in order.
    pub fn target_hosts(&self) -> impl Iterator<Item = &Text> {
        let of_host = self.targets.chunk_by(|left, right| left.host == right.host);
        of_host.map(|targets| &targets[0].host)
    }

    /// As little of a client's namespace and labels as gets the same HTTP rules on `port`. Absent if
    /// it gets none.
    pub fn http_view(&self, client: Client<'_>, port: u16) -> Option<(Text, Labels)> {
        let mut taken =
            self.http_clients.iter().filter(|own| client.takes_http(own, port)).peekable();
        taken.peek()?;
        let (mut namespace, mut labels) = <(Text, Labels)>::default();
        for condition in taken.filter(|condition| condition.gateways.is_empty()) {
            if !condition.source_namespace.is_empty() {
                namespace = condition.source_namespace.clone();
            }
            if !condition.source_labels.is_empty() {
                labels = labels.overlaid(&condition.source_labels);
            }
        }
        Some((namespace, labels))
    }
}

impl Target {
    fn serves(&self, namespace: &Text) -> bool {
        self.source_namespaces.is_empty() || self.source_namespaces.contains(namespace)
    }
}

/// A route set, and to whom it is offered.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    set: Shared<RouteSet>,
    age: Age,
    gateways: Shared<Vec<Text>>,
    /// Absent if every namespace sees it.
    namespaces: Option<Shared<Vec<Text>>>,
}

impl Offer {
    fn is_for_mesh(&self) -> bool {
        self.gateways.iter().any(|name| *name == MESH_GATEWAY)
    }
}

/// A group of offers that some client reads whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Shelf {
    Public,
    /// Kept apart so that clients which import a few namespaces do not notice the others change.
    PublicFrom(Text),
    ExportedTo(Text),
}

#[derive(Clone, Copy)]
pub struct Routes {
    /// By the source of their set.
    pub http: Collection<ObjectRef, Shared<HttpRules>>,
    pub bound: Bound,
    /// The mesh's own, by shelf.
    offers: Index<Shelf, ObjectRef, Arc<Offer>>,
    source_labels: SelectorIndex<(), Labels, ()>,
    /// The mesh's sets by each host as it is written. Empty outside ambient mode.
    by_host: Index<Text, ObjectRef, Arc<Offer>>,
}

impl Routes {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
        mut converted: Vec<Collection<ObjectRef, Derived>>,
    ) -> Self {
        converted.insert(0, from_virtual_service::declare(builder, settings, objects, config));
        let derived = builder.join("route sets", converted, Contest::default());
        let offers = builder.map("route offers", derived, |_, _, it| Some(it.offer.clone()));
        let http = builder.map("http rules", derived, |_, _, it| Some(it.http.clone()));
        let bound = Bound::declare(builder, offers);
        let ambient = settings.ambient;
        let by_host = builder.index("mesh routes by host", offers, move |_, offer| {
            if ambient && offer.is_for_mesh() { offer.set.hosts.to_vec() } else { Vec::new() }
        });
        let offers = builder.index("mesh routes by shelf", offers, |source, offer| {
            match &offer.namespaces {
                _ if !offer.is_for_mesh() => Vec::new(),
                None => vec![Shelf::Public, Shelf::PublicFrom(source.key.namespace.clone())],
                Some(namespaces) => namespaces.iter().cloned().map(Shelf::ExportedTo).collect(),
            }
        });
        let selectors = builder.distinct("source labels", derived, |_, Derived { offer, http }| {
            let of_http = http.rules.iter().flat_map(|rule| &*rule.matches);
            let streams = offer.set.tls.iter().chain(&offer.set.tcp);
            let of_streams = streams.flat_map(|rule| &rule.matches);
            let all = (of_http.map(|condition| &condition.source_labels))
                .chain(of_streams.map(|condition| &condition.source_labels));
            Vec::from_iter(all.filter(|labels| !labels.is_empty()).cloned())
        });
        let source_labels =
            builder.selector_index("source labels by selector", selectors, |labels, ()| {
                Some(((), labels.clone().into()))
            });
        Self { http, bound, offers, source_labels, by_host }
    }

    /// The route sets of one egress listener of a sidecar in `namespace`. Of two for one host, the
    /// earlier prevails.
    ///
    /// `imports` are the listener's hosts, each as a namespace (`*` for any, never `.`) and a host.
    pub fn select(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        imports: &[(Text, Text)],
    ) -> Vec<Shared<RouteSet>> {
        self.select_for(context, namespace, imports, false)
    }

    /// For a waypoint, a consumer's routes come first only among the public ones.
    pub(crate) fn select_for(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        imports: &[(Text, Text)],
        is_waypoint: bool,
    ) -> Vec<Shared<RouteSet>> {
        let mut shelves = vec![Shelf::ExportedTo(namespace.clone())];
        if imports.iter().any(|(from, _)| *from == "*") {
            shelves.push(Shelf::Public);
        } else {
            shelves.extend(imports.iter().map(|(from, _)| Shelf::PublicFrom(from.clone())));
            shelves.sort();
            shelves.dedup();
        }
        let is_imported = |set: &RouteSet| {
            let fits =
                if set.dialect() == Dialect::GatewayApi { host::is_within } else { host::overlaps };
            imports.iter().any(|(from, pattern)| {
                (*from == "*" || *from == set.source.key.namespace)
                    && set.hosts.iter().any(|own| fits(own, pattern))
            })
        };
        let mut offers: Vec<&Offer> = shelves
            .into_iter()
            .flat_map(|shelf| context.lookup(self.offers, &shelf))
            .map(|(_, offer)| &**offer)
            .filter(|offer| is_imported(&offer.set))
            .collect();
        // The narrower the export the earlier, and then the older. With Gateway API, a consumer's
        // own routes come before those of the producer.
        offers.sort_by_key(|offer| {
            let is_public = offer.namespaces.is_none();
            let is_own = offer.set.source.key.namespace == *namespace;
            let may_override = is_own && (is_public || !is_waypoint);
            let overrides = may_override && offer.set.dialect() == Dialect::GatewayApi;
            (is_public, !is_public && !is_own, !overrides, &offer.age)
        });
        offers.into_iter().map(|offer| offer.set.clone()).collect()
    }

    /// The hosts that any of the mesh's routes for `host` lead to, whoever may see those routes.
    pub fn led_to_from<'a>(&self, context: &Context<'a>, host: &Text) -> Vec<&'a Text> {
        let offers = context.lookup(self.by_host, host).into_iter();
        offers.flat_map(|(_, offer)| offer.set.target_hosts()).collect()
    }

    /// The few of a client's labels that make some route's `sourceLabels` match it. They get the same
    /// routes as all its labels do, so they can stand for those in a key.
    pub fn relevant_labels(&self, context: &Context<'_>, labels: &Labels) -> Labels {
        let matching = context.selecting(self.source_labels, &(), labels);
        matching.into_iter().flat_map(|(selector, ())| selector.pairs()).cloned().collect()
    }
}

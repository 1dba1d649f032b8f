//! A route set from its parts, whichever API they were written in.

use std::sync::Arc;

use mizzen_api::networking::{Destination, HttpMatch, HttpRoute, StreamRoute};
use mizzen_api::{Age, ObjectRef};
use mizzen_collections::{Shared, Text};

use super::{Dialect, HttpRules, Offer, RouteSet, Target};

/// With every name in full.
pub(crate) struct Draft {
    pub(crate) source: ObjectRef,
    pub(crate) origin: ObjectRef,
    pub(crate) age: Age,
    pub(crate) hosts: Vec<Text>,
    pub(crate) gateways: Vec<Text>,
    pub(crate) export_to: Vec<Text>,
    pub(crate) http: Vec<HttpRoute>,
    pub(crate) tls: Vec<StreamRoute>,
    pub(crate) tcp: Vec<StreamRoute>,
}

/// A route set, split by how often its parts change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Derived {
    pub(super) offer: Arc<Offer>,
    pub(super) http: Shared<HttpRules>,
}

impl Draft {
    /// Its HTTP rules must be ones that a proxy accepts.
    pub(crate) fn finish(mut self) -> (ObjectRef, Derived) {
        let rules = std::mem::take(&mut self.http);
        let dialect = Dialect::of(self.origin.kind);
        let http = Shared::new(HttpRules { source: self.source.clone(), dialect, rules });
        self.finish_with(http)
    }

    /// `http` holds the rules in force. If the draft has rules too, theirs are the destinations that
    /// are brought into scope.
    pub(crate) fn finish_with(self, http: Shared<HttpRules>) -> (ObjectRef, Derived) {
        let Self { source, origin, age, hosts, gateways, export_to, tls, tcp, .. } = self;
        let exports_to = |namespace: &str| export_to.iter().any(|export| export == namespace);
        let resolve = |to: &Text| if *to == "." { &source.key.namespace } else { to }.clone();
        let namespaces = match (exports_to("*"), exports_to("~")) {
            (true, _) => None,
            (false, true) => Some(Vec::new()),
            (false, false) => Some(distinct(export_to.iter().map(resolve).collect())),
        };
        let in_scope = if self.http.is_empty() { &http.rules } else { &self.http };
        let set = Shared::new(RouteSet {
            source: source.clone(),
            origin,
            hosts: hosts.into(),
            targets: targets(in_scope, tls.iter().chain(&tcp)).into(),
            http_clients: Shared::new(http_clients(&http.rules)),
            tls: tls.into(),
            tcp: tcp.into(),
        });
        let (gateways, namespaces) = (Shared::new(distinct(gateways)), namespaces.map(Shared::new));
        let offer = Arc::new(Offer { set, age, gateways, namespaces });
        (source, Derived { offer, http })
    }
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items.shrink_to_fit();
    items
}

fn targets<'a>(http: &[HttpRoute], streams: impl Iterator<Item = &'a StreamRoute>) -> Vec<Target> {
    let target = |destination: &Destination, source_namespaces: &[Text]| Target {
        host: destination.host.clone(),
        port: destination.port_number().filter(|port| *port != 0),
        source_namespaces: source_namespaces.into(),
    };
    let streams = streams.flat_map(|rule| &rule.route);
    let mut targets = Vec::from_iter(streams.map(|route| target(&route.destination, &[])));
    for rule in http {
        // As in istiod, one condition that names a namespace speaks for those that name none.
        let named = rule.matches.iter().map(|condition| &condition.source_namespace);
        let namespaces = Vec::from_iter(named.filter(|name| !name.is_empty()).cloned());
        targets.extend(rule.destinations().map(|destination| target(destination, &namespaces)));
    }
    distinct(targets)
}

fn http_clients(http: &[HttpRoute]) -> Vec<HttpMatch> {
    let conditions = http.iter().flat_map(|rule| &*rule.matches).map(|condition| HttpMatch {
        port: condition.port,
        source_labels: condition.source_labels.clone(),
        source_namespace: condition.source_namespace.clone(),
        gateways: condition.gateways.clone(),
        ..HttpMatch::default()
    });
    let has_unconditional = http.iter().any(|rule| rule.matches.is_empty());
    distinct(conditions.chain(has_unconditional.then(HttpMatch::default)).collect())
}

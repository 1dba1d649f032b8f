//! The servers that routers run, whichever kind of object asks for them.

mod from_istio;
mod merging;
mod references;

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::networking::Server;
use mizzen_api::{Diagnostic, Kind, ObjectKey, ObjectRef, Proxies};
use mizzen_collections::{Collection, Contest, Labels, Shared, Text, text};

pub(crate) use self::from_istio::declare as from_istio;
pub use self::merging::{Served, ServedPort, table_name};
pub use self::references::VerifiedReference;
use crate::proxies::{Proxy, ProxyId};
use crate::routes::Routes;
use crate::{Builder, Context, Settings};

/// On a Service: a Gateway that selects by labels names the ports of its pods, not of the Service.
const KEEPS_PORTS: &str = "experimental.istio.io/disable-gateway-port-translation";

/// Some servers, and the routers that are to run them. Routes bind to it as `namespace/name` of its key.
#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    /// The object that a user wrote.
    pub origin: ObjectRef,
    /// In seconds. Of two servers that clash the older stays, and one with no time is oldest.
    pub created: Option<i64>,
    pub selection: Selection,
    pub servers: Vec<Server>,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    /// The routers of any namespace that have these labels.
    Labels(Labels),
    /// The routers behind these Services. Only the ports of those are opened.
    Services { namespace: Text, hostnames: Vec<Text> },
}

/// The routers that may read the Secrets which a gateway names. By default there are none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub namespace: Text,
    /// Empty for any.
    pub service_account: Text,
    /// The credential names of other namespaces that a ReferenceGrant allows.
    pub granted: Vec<Text>,
}

pub type Contributed = Collection<ObjectKey, Arc<Gateway>>;

/// A server with what it takes from its gateway. Servers sort in the order in which they prevail.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GatewayServer {
    created: Option<i64>,
    name: Text,
    namespace: Text,
    position: usize,
    /// As routes name it.
    pub gateway: Text,
    pub origin: ObjectRef,
    /// Its hosts have neither `./` nor `*/`.
    pub server: Server,
}

/// All of a router that decides which servers it runs. Replicas have the same.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Post {
    pub namespace: Text,
    /// Only those that some gateway selects it by.
    labels: Labels,
    /// The oldest service first.
    ports: Vec<PortMapping>,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct PortMapping {
    namespace: Text,
    hostname: Text,
    port: u16,
    target: u16,
    keeps_ports: bool,
}

/// A gateway with its usable servers.
#[derive(Debug, PartialEq)]
struct Prepared {
    gateway: Arc<Gateway>,
    servers: Vec<Shared<GatewayServer>>,
}

#[derive(Clone, Copy)]
pub struct Gateways {
    pub all: Contributed,
    /// One for each connected router.
    pub posts: Collection<ProxyId, Shared<Post>>,
    pub at_post: Collection<Shared<Post>, Shared<Served>>,
    /// The same for each connected router.
    pub served: Collection<ProxyId, Shared<Served>>,
    /// The hosts that a post's routes lead to. It is empty unless routers get only those clusters.
    pub destinations: Collection<Shared<Post>, Shared<BTreeSet<Text>>>,
}

impl Gateways {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        contributed: Vec<Contributed>,
        routers: Collection<ProxyId, Arc<Proxy>>,
        routes: Routes,
    ) -> Self {
        let all = builder.join("gateways", contributed, Contest::default());
        let prepared = builder.map("gateway servers", all, |context, key, gateway| {
            Some(Arc::new(prepare(context, key, gateway)))
        });
        let is_scoped = settings.scopes_gateways;
        let scope = move |namespace: &Text| if is_scoped { namespace.clone() } else { "".into() };
        let selector = move |key: &ObjectKey, it: &Arc<Prepared>| match &it.gateway.selection {
            Selection::Labels(labels) => Some((scope(&key.namespace), labels.clone())),
            Selection::Services { .. } => None,
        };
        let by_selector = builder.index("gateways by selector", prepared, selector);
        let selectors = builder.distinct("gateway selectors", prepared, selector);
        let selectors = builder.selector_index(
            "gateway selectors by label",
            selectors,
            |(scope, labels), ()| Some((scope.clone(), labels.clone().into())),
        );
        let by_service = builder.index("gateways by service", prepared, move |key, it| {
            let Selection::Services { namespace, hostnames } = &it.gateway.selection else {
                return Vec::new();
            };
            let place = |host: &Text| (scope(&key.namespace), namespace.clone(), host.clone());
            hostnames.iter().map(place).collect()
        });

        let posts = builder.map("posts of routers", routers, move |context, _, proxy| {
            let matching = context.selecting(selectors, &scope(&proxy.namespace), &proxy.labels);
            let labels = matching.into_iter().flat_map(|((_, labels), ())| labels.pairs());
            Some(Shared::new(Post::new(proxy, labels.cloned().collect())))
        });
        let distinct = builder.distinct("posts", posts, |_, post| [post.clone()]);
        let at_post = builder.map("merged servers", distinct, move |context, post, ()| {
            let scope = scope(&post.namespace);
            let matching = context.selecting(selectors, &scope, &post.labels).into_iter();
            let mut found =
                Vec::from_iter(matching.flat_map(|(it, ())| context.lookup(by_selector, it)));
            let services = post.ports.iter().map(|it| (&it.namespace, &it.hostname));
            for (namespace, hostname) in BTreeSet::from_iter(services) {
                let place = (scope.clone(), namespace.clone(), hostname.clone());
                found.extend(context.lookup(by_service, &place));
            }
            let mut found = Vec::from_iter(found.into_iter().map(|(_, it)| &**it));
            found.sort_by_key(|&it| it.servers.first());
            found.dedup_by_key(|it| it.servers.first().cloned());
            Some(Shared::new(merging::merge(context, post, &found)))
        });
        let served = builder.map("servers of routers", posts, move |context, _, post| {
            context.get(at_post, post).cloned()
        });
        let filters = settings.filters_gateway_clusters;
        let destinations =
            builder.map("gateway destinations", at_post, move |context, _, served| {
                let hosts = |gateway| routes.bound.destinations(context, gateway, is_scoped);
                filters.then(|| Shared::new(served.gateways.iter().flat_map(hosts).collect()))
            });
        Self { all, posts, at_post, served, destinations }
    }
}

impl Post {
    fn new(proxy: &Proxy, labels: Labels) -> Self {
        let ports = proxy.targets.iter().map(|target| PortMapping {
            namespace: target.service.namespace.clone(),
            hostname: target.service.hostname.clone(),
            port: target.port.number,
            target: target.target_port,
            keeps_ports: target.service.labels.get(KEEPS_PORTS).is_some(),
        });
        Self { namespace: proxy.namespace.clone(), labels, ports: ports.collect() }
    }

    /// Where the router listens for a server that names the port `number`.
    pub fn listening_ports(&self, selection: &Selection, number: u16) -> BTreeSet<u16> {
        let mut mappings = self.ports.iter().filter(|mapping| mapping.port == number);
        match selection {
            Selection::Labels(_) => {
                [mappings.find(|it| !it.keeps_ports).map_or(number, |it| it.target)].into()
            }
            Selection::Services { namespace, hostnames } => mappings
                .filter(|it| it.namespace == *namespace && hostnames.contains(&it.hostname))
                .map(|it| it.target)
                .collect(),
        }
    }
}

fn prepare(context: &Context<'_>, key: &ObjectKey, gateway: &Arc<Gateway>) -> Prepared {
    let servers = gateway.servers.iter().enumerate().filter_map(|(position, server)| {
        let own = GatewayServer {
            created: gateway.created,
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            position,
            gateway: text!("{}/{}", key.namespace, key.name),
            origin: gateway.origin.clone(),
            server: Server { hosts: plain_hosts(&server.hosts, &key.namespace), ..server.clone() },
        };
        let Some((field, problem)) = server.flaw() else { return Some(Shared::new(own)) };
        let message = format!("its {field} {problem}, so the server is left out");
        let error = Diagnostic::error(gateway.origin.clone(), own.field(), message);
        context.report(Diagnostic { departs: true, ..error.only_for(Proxies::Envoy) });
        None
    });
    Prepared { gateway: gateway.clone(), servers: servers.collect() }
}

fn plain_hosts(written: &[Text], own_namespace: &Text) -> Vec<Text> {
    if written.iter().any(|host| *host == "*/*") {
        return vec!["*".into()];
    }
    let plain = |host: &Text| match host.split_once('/') {
        Some((".", host)) => text!("{own_namespace}/{host}"),
        Some(("*", host)) => host.into(),
        _ => host.clone(),
    };
    written.iter().map(plain).collect()
}

impl GatewayServer {
    /// A warning about this server.
    pub fn warning(&self, message: String) -> Diagnostic {
        Diagnostic::warning(self.origin.clone(), self.field(), message).only_for(Proxies::Envoy)
    }

    /// The same, for what istiod sends and Envoy rejects.
    pub fn departure(&self, message: String) -> Diagnostic {
        Diagnostic { departs: true, ..self.warning(message) }
    }

    fn field(&self) -> String {
        match self.origin.kind {
            Kind::IstioGateway => format!("spec.servers[{}]", self.position),
            _ => "spec".into(),
        }
    }
}

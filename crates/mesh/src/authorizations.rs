//! The connection-level policies that node proxies enforce, and which workloads list them.

mod from_mtls;
mod from_policy;
mod from_waypoint;

use std::sync::Arc;

use mizzen_api::security::AuthorizationPolicy;
use mizzen_api::{ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Text, text};

pub use self::from_mtls::{STRICT_NAME, converted_name};
use crate::mtls::MtlsPolicies;
use crate::waypoints::Waypoints;
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Authorization {
    pub namespace: Text,
    pub name: Text,
    pub scope: Scope,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Mesh,
    Namespace,
    /// The workloads that list it.
    Listed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// An ALLOW or DENY policy as its author wrote it.
    Written(ObjectRef, Arc<AuthorizationPolicy>),
    /// Refuses plaintext on these ports.
    StrictOn(Box<[u16]>),
    /// Refuses plaintext but on these ports. The flags say which levels ask for that, since istiod
    /// writes the condition once for each.
    StrictExcept { ports: Box<[u16]>, by_workload: bool, by_inheritance: bool },
    /// Admits these identities, written without `spiffe://`.
    AllowOnly(Box<[Text]>),
}

impl Authorization {
    fn keyed(self) -> (Text, Arc<Self>) {
        (resource_name(&self.namespace, &self.name), Arc::new(self))
    }
}

pub fn resource_name(namespace: &str, name: &str) -> Text {
    text!("{namespace}/{name}")
}

#[derive(Clone, Copy)]
pub struct Authorizations {
    /// By `namespace/name`.
    pub all: Collection<Text, Arc<Authorization>>,
    config: Config,
    mtls: MtlsPolicies,
    by_selector: SelectorIndex<Text, ObjectKey, Labels>,
    /// The name of the policy that admits each waypoint.
    for_waypoints: Option<Collection<ObjectKey, Text>>,
}

impl Authorizations {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
        mtls: MtlsPolicies,
        waypoints: Waypoints,
    ) -> Self {
        let (written, by_selector) = from_policy::declare(builder, settings, objects, config);
        let mut sources = vec![written];
        sources.extend(from_mtls::declare(builder, objects, config, mtls));
        let for_waypoints = settings.allow_waypoints.then(|| {
            let (admitting, names) =
                from_waypoint::declare(builder, settings, objects, config, waypoints);
            sources.push(admitting);
            names
        });
        // Derived names hold an underscore, which no object's name can, so nothing is contested.
        let all = builder.join("authorizations", sources, Contest::default());
        Self { all, config, mtls, by_selector, for_waypoints }
    }

    /// The policies that a workload with these labels lists, apart from those for waypoints.
    pub(crate) fn listed_by(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        labels: &Labels,
    ) -> Vec<Text> {
        let root = context.one(self.config.root_namespace);
        let scopes = [Some(namespace), (namespace != root).then_some(root)].into_iter().flatten();
        let selecting = scopes.flat_map(|scope| context.selecting(self.by_selector, scope, labels));
        let mut names: Vec<_> =
            selecting.map(|(key, _)| resource_name(&key.namespace, &key.name)).collect();
        names.sort();
        names.extend(from_mtls::listed_name(
            root,
            self.mtls.of_workload(context, namespace, labels),
        ));
        names
    }

    /// The policies that admit these waypoints, each once.
    pub(crate) fn admitting<'k>(
        &self,
        context: &Context<'_>,
        waypoints: impl Iterator<Item = &'k ObjectKey>,
    ) -> Vec<Text> {
        let Some(names) = self.for_waypoints else { return Vec::new() };
        let mut names: Vec<_> =
            waypoints.filter_map(|waypoint| context.get(names, waypoint).cloned()).collect();
        names.sort();
        names.dedup();
        names
    }
}

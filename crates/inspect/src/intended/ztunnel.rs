//! Telling the differences that Mizzen makes on purpose in a ztunnel's resources.
//!
//! A difference is intended only if the object behind it raised a departure, and only in the fields
//! that such a departure can reach.

use std::collections::HashMap;

use mizzen_api::{Kind, ObjectKey, ObjectRef, Proxies, Subject};
use mizzen_collections::Text;
use mizzen_mesh::authorizations::{STRICT_NAME, converted_name, resource_name};
use mizzen_translate::Pipeline;
use mizzen_wire::type_url;
use serde_json::Value;

use crate::Difference;

pub fn mark_intended(pipeline: &Pipeline, differences: &mut [Difference]) {
    let mut departures =
        Departures { pipeline, by_object: HashMap::new(), by_authorization: HashMap::new() };
    for diagnostic in pipeline
        .graph
        .diagnostics()
        .filter(|diagnostic| diagnostic.departs && diagnostic.concerns(Proxies::Ztunnel))
    {
        if let Subject::Object(object) = &diagnostic.subject {
            departures.by_object.insert(object.clone(), diagnostic.to_string());
            departures
                .by_authorization
                .extend(authorization_of(object).map(|name| (name, diagnostic.to_string())));
        }
    }
    for difference in differences {
        difference.intended = departures.explain(difference);
    }
}

fn authorization_of(object: &ObjectRef) -> Option<Text> {
    let ObjectKey { namespace, name, .. } = &object.key;
    match object.kind {
        Kind::AuthorizationPolicy => Some(resource_name(namespace, name)),
        Kind::PeerAuthentication => Some(resource_name(namespace, &converted_name(name))),
        _ => None,
    }
}

struct Departures<'a> {
    pipeline: &'a Pipeline,
    by_object: HashMap<ObjectRef, String>,
    by_authorization: HashMap<Text, String>,
}

impl Departures<'_> {
    fn explain(&self, difference: &Difference) -> Option<String> {
        let name = Text::from(difference.name.as_str());
        match (difference.type_url.as_str(), difference.field.as_str()) {
            (type_url::AUTHORIZATION, field) => {
                let is_reachable = field.is_empty()
                    || field.starts_with("groups")
                    || (field == "scope" && self.departs_at(&name, "spec.selector"))
                    || self.is_unreadable(&name);
                self.of_authorization(&name).filter(|_| is_reachable)
            }
            (type_url::ADDRESS, "") => match name.split_once("/SplitHorizonWorkload/") {
                Some((network, _)) => self.of_gateway_choice(&network.into()),
                // An inline endpoint that istiod puts on another network is then not sent at all.
                None => self.pipeline.mesh.horizon.and_then(|_| self.of_inline_endpoint(&name)),
            },
            (type_url::ADDRESS, "workload.authorizationPolicies[]") => {
                self.of_listing(&name, difference)
            }
            (type_url::ADDRESS, field)
                if field == "workload.network" || field.starts_with("workload.networkGateway") =>
            {
                self.of_inline_endpoint(&name).or_else(|| {
                    let Pipeline { graph, mesh, .. } = self.pipeline;
                    let network = &graph.view().get(mesh.workloads, &name)?.network;
                    self.of_gateway_choice(network)
                        .filter(|_| field.starts_with("workload.networkGateway."))
                })
            }
            _ => None,
        }
    }

    fn of_inline_endpoint(&self, uid: &Text) -> Option<String> {
        self.among(self.origins(self.pipeline.ztunnel.addresses, uid, Kind::ServiceEntry))
            .filter(|_| uid.contains("/ServiceEntry/"))
    }

    fn of_gateway_choice(&self, network: &Text) -> Option<String> {
        let (view, mesh) = (self.pipeline.graph.view(), self.pipeline.mesh);
        let count = mesh.network_gateways.into_network(&view, network).len();
        (count > 1)
            .then(|| format!("istiod picks any of the {count} gateways into network {network}"))
    }

    fn of_authorization(&self, name: &Text) -> Option<String> {
        self.by_authorization.get(name).cloned().or_else(|| self.of_converted(name))
    }

    /// A policy with port modes also depends on the mesh's and the namespace's.
    fn of_converted(&self, name: &Text) -> Option<String> {
        let (Pipeline { graph, mesh, .. }, (namespace, rest)) =
            (self.pipeline, name.split_once('/')?);
        let view = graph.view();
        let own_name = rest.strip_prefix(converted_name("").as_str())?;
        let policies = view.all(mesh.objects.peer_authentications);
        let (key, policy) = policies
            .into_iter()
            .find(|(key, _)| key.namespace == namespace && key.name == own_name)?;
        let inherited = mesh.mtls.inherited(&view, &key.namespace);
        let wider = || {
            [inherited.mesh, inherited.namespace].into_iter().flatten().map(|wider| &wider.metadata)
        };
        let wider_key = |metadata: &mizzen_api::Metadata| ObjectKey {
            namespace: metadata.namespace.clone(),
            ..key.sibling(&metadata.name)
        };
        self.among(wider().map(|metadata| wider_key(metadata).of_kind(Kind::PeerAuthentication)))
            .or_else(|| {
                let later =
                    wider().find(|wider| wider.age().created >= policy.metadata.age().created)?;
                Some(format!(
                    "istiod does not revisit PeerAuthentication {key} when {} is created after it",
                    wider_key(later)
                ))
            })
    }

    fn of_listing(&self, uid: &Text, difference: &Difference) -> Option<String> {
        let Pipeline { graph, mesh, ztunnel, .. } = self.pipeline;
        let policy = Text::from(
            difference.ours.as_ref().or(difference.theirs.as_ref()).and_then(Value::as_str)?,
        );
        let is_from_mtls =
            policy.ends_with(STRICT_NAME) || policy.contains(converted_name("").as_str());
        if is_from_mtls {
            let by_workload =
                || self.among(self.origins(ztunnel.addresses, uid, Kind::PeerAuthentication));
            return self.by_authorization.get(&policy).cloned().or_else(by_workload);
        }
        let has_no_labels = graph.view().get(mesh.workloads, uid)?.labels.is_empty();
        if has_no_labels && difference.ours.is_none() {
            return Some("istiod gives a workload with no labels every selector policy".to_owned());
        }
        // Only a policy that could not be read may select other workloads than it does for istiod.
        self.by_authorization.get(&policy).filter(|_| self.is_unreadable(&policy)).cloned()
    }

    fn is_unreadable(&self, policy: &Text) -> bool {
        self.departs_at(policy, "")
    }

    fn departs_at(&self, policy: &Text, field: &str) -> bool {
        self.pipeline.graph.diagnostics().any(|diagnostic| {
            let is_about_policy = matches!(&diagnostic.subject, Subject::Object(object) if authorization_of(object).as_ref() == Some(policy));
            diagnostic.departs && diagnostic.field == field && is_about_policy
        })
    }

    fn origins(
        &self,
        resources: mizzen_translate::Resources,
        name: &Text,
        kind: Kind,
    ) -> Vec<ObjectRef> {
        let origins = self
            .pipeline
            .graph
            .origins(resources, name)
            .into_iter()
            .filter(|origin| origin.input == kind.info().name);
        origins
            .filter_map(|origin| origin.key::<ObjectKey>())
            .map(|key| key.of_kind(kind))
            .collect()
    }

    fn among(&self, objects: impl IntoIterator<Item = ObjectRef>) -> Option<String> {
        objects.into_iter().find_map(|object| self.by_object.get(&object).cloned())
    }
}

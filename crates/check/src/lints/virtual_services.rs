//! The gateways and hosts that routes claim.

use std::collections::{BTreeMap, HashMap};

use mizzen_api::gateway::Route;
use mizzen_api::networking::{VirtualService, VirtualServiceSpec, claim_path};
use mizzen_api::security::PolicySelector;
use mizzen_api::{Kind, ObjectKey, host};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::ByObject;
use mizzen_mesh::gateways::{Gateway, Selection};
use mizzen_mesh::routes::{MESH_GATEWAY, gateway_name};

use super::{Linter, finding, hosts};
use crate::members::Member;
use crate::presence::Sort;
use crate::{Code, Finding};

impl Linter<'_> {
    pub(super) fn virtual_services(&self) {
        let all = self.view.all(self.objects.virtual_services);

        let mut claims = BTreeMap::<Text, Vec<_>>::new();
        let mut split = HashMap::new();
        for &(key, object) in all.iter().filter(|(_, it)| is_for_sidecars(&it.spec)) {
            for host in object.spec.hosts.iter().map(|host| self.qualify(host, key)) {
                let mut routed =
                    object.spec.http.iter().flat_map(|rule| &rule.route).map(|it| &it.destination);
                if routed.any(|it| !it.subset.is_empty() && self.qualify(&it.host, key) == host) {
                    split.insert(host.clone(), key);
                }
                claims.entry(host).or_default().push((key, &**object));
            }
        }
        for (host, narrow) in &claims {
            let wider = hosts::covering(host)
                .filter(|it| it != host)
                .filter_map(|it| claims.get(&it)?.first());
            for (key, _) in wider.filter(|(key, _)| *key != narrow[0].0) {
                let message =
                    format!("its wildcard gives way to VirtualService {} for {host}", narrow[0].0);
                self.report(conflict(key, message).note_if(true));
            }
        }
        claims.into_iter().for_each(|(host, rivals)| self.rival_routes(&host, rivals));
        for (key, object) in all {
            let gateways = object.spec.gateways.iter().enumerate();
            for (position, written) in gateways.filter(|(_, it)| **it != MESH_GATEWAY) {
                self.binding(key, &object.spec, (position, written));
            }
            if object.spec.gateways.iter().any(|it| *it != MESH_GATEWAY) {
                self.bypassed_subsets(key, &object.spec, &split);
            }
        }
        let Self { objects, .. } = self;
        self.parents(Kind::HttpRoute, objects.http_routes);
        self.parents(Kind::GrpcRoute, objects.grpc_routes);
        self.parents(Kind::TlsRoute, objects.tls_routes);
        self.parents(Kind::TcpRoute, objects.tcp_routes);
    }

    pub(super) fn gateway_key(&self, written: &Text, near: &ObjectKey) -> ObjectKey {
        let path = gateway_name(written, &near.namespace);
        let (namespace, name) = path.split_once('/').unwrap_or_default();
        self.check.settings.installation.key(namespace.into(), name.into())
    }

    fn binding(
        &self,
        key: &ObjectKey,
        spec: &VirtualServiceSpec,
        (position, written): (usize, &Text),
    ) {
        let report = |code, message| {
            finding(
                (Kind::VirtualService, key),
                code,
                format!("spec.gateways[{position}]"),
                message,
            )
        };
        let target = self.gateway_key(written, key);
        let namespace = target.namespace.as_str();
        // No object can have this sign in its name.
        if target.name.contains('~') {
            let message = "this name is generated from a Gateway of Gateway API, and may change with any release";
            return self.report(report(Code::InternalGateway, message.into()));
        }
        let Some(gateway) = self.view.get(self.mesh.gateways.all, &target) else {
            let advice = match self.view.get(self.objects.gateways, &target) {
                Some(_) => ": this one is Gateway API's, which takes HTTPRoutes",
                None => "",
            };
            let missing = report(
                Code::UnknownGateway,
                format!("{target} is not one of Istio's Gateways{advice}"),
            );
            return self.report_missing(missing, Sort::Gateway, Some(namespace));
        };
        let mut open =
            gateway.servers.iter().flat_map(|server| server.scoped_hosts()).filter(|(only, _)| {
                only.is_none_or(|it| key.namespace == if it == "." { namespace } else { it })
            });
        let hosts = Vec::from_iter(spec.hosts.iter().map(|it| self.qualify(it, key)));
        if !open.any(|(_, open)| hosts.iter().any(|own| host::overlaps(own, open))) {
            let message = format!(
                "no server of {} admits any of its hosts from this namespace",
                gateway.origin
            );
            self.report(report(Code::HostNotInGateway, message));
        }
        self.claims(key, spec, gateway);
    }

    /// Only a RequestAuthentication gives a gateway the claims that a route matches on.
    fn claims(&self, key: &ObjectKey, spec: &VirtualServiceSpec, gateway: &Gateway) -> Option<()> {
        let Selection::Labels(selector) = &gateway.selection else { return None };
        let position = spec.http.iter().position(|rule| {
            let mut headers = rule
                .matches
                .iter()
                .flat_map(|it| it.headers.keys().chain(it.without_headers.keys()));
            headers.any(|name| claim_path(name).is_some())
        })?;
        let policies = self.view.all(self.objects.request_authentications);
        let is_covered = |router: &Member| {
            policies.iter().any(|(key, policy)| {
                let labels = PolicySelector::labels(&policy.spec.selector);
                [self.root_namespace, &router.name.namespace].contains(&&key.namespace)
                    && labels.is_none_or(|labels: &Labels| router.labels.includes(labels))
            })
        };
        let router = self.routers(&gateway.origin.key, selector).find(|it| !is_covered(it))?;
        let message = format!(
            "it matches on a token's claims, and no RequestAuthentication is for {}",
            router.name
        );
        self.report(finding(
            (Kind::VirtualService, key),
            Code::UnverifiedClaims,
            format!("spec.http[{position}].match"),
            message,
        ));
        Some(())
    }

    fn bypassed_subsets(
        &self,
        key: &ObjectKey,
        spec: &VirtualServiceSpec,
        split: &HashMap<Text, &ObjectKey>,
    ) {
        for (index, rule) in spec.http.iter().enumerate() {
            for (place, route) in
                rule.route.iter().enumerate().filter(|(_, it)| it.destination.subset.is_empty())
            {
                let host = self.qualify(&route.destination.host, key);
                if let Some(other) = split.get(&host).filter(|other| **other != key) {
                    self.report(finding(
                        (Kind::VirtualService, key),
                        Code::BypassedSubsets,
                        format!("spec.http[{index}].route[{place}].destination"),
                        format!("the gateway sends to all of {host}: only sidecars follow the subsets of VirtualService {other}"),
                    ));
                }
            }
        }
    }

    /// A sidecar takes only one VirtualService for a host: one that is exported by name, or else the oldest.
    fn rival_routes(&self, host: &Text, rivals: Vec<(&ObjectKey, &VirtualService)>) {
        let default = self.view.one(self.mesh.config.default_virtual_service_export_to);
        let mut rivals = Vec::from_iter(rivals.into_iter().map(|(key, object)| {
            let written =
                if object.spec.export_to.is_empty() { default } else { &object.spec.export_to };
            let is_public = written.iter().any(|it| *it == "*");
            let named = written.iter().map(|it| if *it == "." { &key.namespace } else { it });
            (is_public, object.metadata.age(), key, Vec::from_iter(named.filter(|_| !is_public)))
        }));
        rivals.sort();
        rivals.dedup();
        let (mut first_public, mut holders) = (None, HashMap::new());
        let first_private = rivals.first().filter(|it| !it.0).map(|it| it.2);
        for (is_public, _, key, namespaces) in &rivals {
            let report = |message: String| conflict(key, message);
            for &namespace in namespaces {
                let held = holders.entry(namespace).or_insert(*key);
                // Within its own namespace a VirtualService prevails over those of others.
                let loser = match key.namespace == *namespace && held.namespace != *namespace {
                    true => std::mem::replace(held, key),
                    false => key,
                };
                if loser != *held {
                    let message = format!(
                        "sidecars in {namespace} take the routes for {host} from VirtualService {held}"
                    );
                    self.report(conflict(loser, message));
                }
            }
            match (*is_public).then(|| *first_public.get_or_insert(*key)) {
                Some(winner) if winner != *key => {
                    self.report(report(format!("sidecars take the routes for {host} from VirtualService {winner}, which is older or first by name")));
                }
                Some(_) => first_private.into_iter().for_each(|winner| {
                    let message = format!("sidecars that VirtualService {winner} is exported to take its routes for {host}");
                    self.report(report(message).note_if(true));
                }),
                None => {}
            }
        }
    }

    fn parents<const KIND: u8>(&self, kind: Kind, routes: ByObject<Route<KIND>>) {
        for (key, route) in self.view.all(routes) {
            for (position, parent) in route.spec.parent_refs.iter().enumerate() {
                let parent = parent.object(key).filter(|it| it.kind == Kind::Gateway);
                if let Some(parent) =
                    parent.filter(|it| self.view.get(self.objects.gateways, &it.key).is_none())
                {
                    let (field, message) =
                        (format!("spec.parentRefs[{position}]"), format!("there is no {parent}"));
                    self.report_missing(
                        finding((kind, key), Code::UnknownGateway, field, message).like(&[]),
                        Sort::Gateway,
                        Some(&parent.key.namespace),
                    );
                }
            }
        }
    }
}

fn is_for_sidecars(spec: &VirtualServiceSpec) -> bool {
    spec.gateways.is_empty() || spec.gateways.iter().any(|it| *it == MESH_GATEWAY)
}

fn conflict(key: &ObjectKey, message: String) -> Finding {
    finding((Kind::VirtualService, key), Code::Conflict, "spec.hosts", message).like(&["IST0109"])
}

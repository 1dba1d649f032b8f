//! The objects and fields that the pieces of an Envoy's config came from. Nothing here decides a
//! verdict.

use mizzen_api::networking::{HttpMatch, HttpRoute};
use mizzen_api::security::Action;
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_mesh::routes::{Client, MESH_GATEWAY};
use mizzen_translate::envoy::routes::route_match;
use mizzen_wire::envoy::config::cluster::v3::Cluster;
use mizzen_wire::envoy::config::core::v3::Metadata;
use mizzen_wire::envoy::config::route::v3::Route;

use super::Envoy;
use super::clusters::noted;
use crate::flow::{Ending, Flow};
use crate::rules::{Rule, RuleName};
use crate::{Cause, HopKind, Miss};

impl Envoy<'_> {
    /// The object that `metadata` names in the form that istioctl reads.
    fn named_in(&self, metadata: Option<&Metadata>) -> Option<ObjectKey> {
        let mut parts = noted(metadata, "istio", "config")?.rsplit('/');
        let (name, namespace) = (parts.next()?, parts.nth(1)?);
        Some(self.walk.key(namespace, name))
    }

    pub(super) fn cause_of_route(&self, route: &Route, flow: &Flow) -> Option<Cause> {
        let key = self.named_in(route.metadata.as_ref().filter(|_| flow.trail.is_told))?;
        let (view, mesh, source) =
            (&self.walk.view, self.walk.mesh, key.of_kind(Kind::VirtualService));
        let Some(written) = view.get(mesh.objects.virtual_services, &key) else {
            return self.converted_from(&source, &route.name);
        };
        let http = view.get(mesh.routes.http, &source)?;
        let gives_route = |rule: &HttpRoute| {
            let conditions = rule.matches.iter().filter(|it| self.may_take(it, flow)).map(Some);
            conditions.chain(rule.matches.is_empty().then_some(None)).any(|condition| {
                route.name.starts_with(rule.name.as_str())
                    && route.r#match == Some(route_match(condition, http.dialect))
            })
        };
        // With a delegate, or a rule left out, the positions are not those of the object.
        let rules = &written.spec.http;
        let is_whole =
            rules.len() == http.rules.len() && rules.iter().all(|it| it.delegate.is_none());
        let position = http.rules.iter().position(gives_route).filter(|_| is_whole);
        Some(Cause::new(
            source,
            position.map_or("spec.http".into(), |it| format!("spec.http[{it}]")),
        ))
    }

    fn may_take(&self, condition: &HttpMatch, flow: &Flow) -> bool {
        let Some(proxy) = self.walk.view.get(self.walk.mesh.proxies.all, &self.id) else {
            return true;
        };
        let (gateway, port) = match self.member.proxy {
            // A gateway's ports are its Service's, and its name is not known here.
            HopKind::Gateway => (
                condition
                    .gateways
                    .iter()
                    .find(|it| **it != MESH_GATEWAY)
                    .or(Some(&proxy.namespace)),
                condition.port as u16,
            ),
            HopKind::Waypoint if !condition.source_labels.is_empty() => return false,
            _ => (None, flow.destination.port()),
        };
        Client { namespace: &proxy.namespace, labels: &proxy.labels, gateway }
            .takes_http(condition, port)
    }

    /// The rule of a Gateway API route, or the Ingress, behind a generated set of routes.
    fn converted_from(&self, source: &ObjectRef, name: &str) -> Option<Cause> {
        let (view, mesh) = (&self.walk.view, self.walk.mesh);
        let origins = self.walk.session.pipeline.graph.origins(mesh.routes.http, source);
        origins.iter().find_map(|origin| {
            let key = origin.key::<ObjectKey>()?;
            let (kind, rules) = match origin.input {
                "HTTPRoute" => {
                    (Kind::HttpRoute, &view.get(mesh.objects.http_routes, key)?.spec.rules)
                }
                "GRPCRoute" => {
                    (Kind::GrpcRoute, &view.get(mesh.objects.grpc_routes, key)?.spec.rules)
                }
                "Ingress" => return Some(Cause::new(key.of_kind(Kind::Ingress), "spec.rules")),
                _ => return None,
            };
            let numbered = name.strip_prefix(&format!("{}.{}.", key.namespace, key.name));
            let named = rules.iter().flatten().position(|rule| rule.name == name);
            let position = named.or_else(|| numbered?.parse().ok())?;
            Some(Cause::new(key.of_kind(kind), format!("spec.rules[{position}]")))
        })
    }

    /// The route behind a filter chain that does not speak HTTP.
    pub(super) fn stream_route(&self, metadata: Option<&Metadata>, flow: &Flow) -> Option<Cause> {
        let key = self.named_in(metadata.filter(|_| flow.trail.is_told && !self.is_server))?;
        let key = key.sibling(&key.name.split('~').next()?.into());
        let object =
            self.walk.existing(&key, [Kind::VirtualService, Kind::TlsRoute, Kind::TcpRoute])?;
        Some(Cause::new(object, ""))
    }

    pub(super) fn cause_of_cluster(&self, cluster: &Cluster) -> Option<Cause> {
        let key = self.named_in(cluster.metadata.as_ref())?;
        let rule = self.walk.view.get(self.walk.mesh.objects.destination_rules, &key)?;
        let name = cluster.name.split('|').nth(2).and_then(|subset| subset.rsplit('/').next());
        let subset = rule.spec.subsets.iter().position(|subset| Some(subset.name.as_str()) == name);
        let field = subset.map(|position| format!("spec.subsets[{position}]")).unwrap_or_default();
        Some(Cause::new(key.of_kind(Kind::DestinationRule), field))
    }

    /// The plugin or the EnvoyFilter that brings in the filter of this name.
    pub(super) fn cause_of_filter(&self, name: &str, flow: &Flow) -> Option<Cause> {
        let (view, mesh) = (&self.walk.view, self.walk.mesh);
        let plugin = name.strip_prefix("extensions.istio.io/").and_then(|rest| {
            let (namespace, name) = rest.rsplit('/').next()?.split('~').next()?.split_once('.')?;
            self.walk.existing(
                &self.walk.key(namespace, name),
                [Kind::TrafficExtension, Kind::WasmPlugin],
            )
        });
        let namespaces = [&self.member.key.namespace, view.one(mesh.config.root_namespace)];
        plugin.map(|object| Cause::new(object, "")).or_else(|| {
            if !flow.trail.is_told {
                return None;
            }
            view.all(mesh.objects.envoy_filters).into_iter().find_map(|(key, filter)| {
                let position =
                    filter.spec.patches.iter().position(|it| it.patch.value["name"] == name);
                let field = format!("spec.configPatches[{}]", position?);
                namespaces
                    .contains(&&key.namespace)
                    .then(|| Cause::new(key.of_kind(Kind::EnvoyFilter), field))
            })
        })
    }

    pub(super) fn outside_registry(&self) -> Box<Ending> {
        let proxy = self.walk.view.get(self.walk.mesh.proxies.all, &self.id);
        let sidecar = proxy.and_then(|proxy| proxy.scope.sidecar.as_ref());
        let cause = sidecar.map(|key| Cause::new(key.of_kind(Kind::Sidecar), "spec.egress"));
        Ending::deny("the proxy knows no such service, and outboundTrafficPolicy is REGISTRY_ONLY")
            .by(cause)
    }

    /// Those of its workload or, on a waypoint's chain, of the service that the chain is named for.
    fn policies(&self, chain: &str) -> Option<Shared<WorkloadPolicies>> {
        let (view, mesh) = (&self.walk.view, self.walk.mesh);
        let host = chain.strip_prefix("inbound-vip|").and_then(|rest| rest.rsplit('|').next());
        let service =
            host.and_then(|host| mesh.registry.named(view, &host.into()).first().copied());
        let subject = Subject::of(view.get(mesh.proxies.all, &self.id)?, service.map(|it| &**it));
        Some(mesh.policies.of(view, subject))
    }

    /// The ALLOW rules that apply to this proxy, and that are not among `sent`.
    pub(super) fn unsent_rules(&self, chain: &str, sent: &[Rule], sees_http: bool) -> Vec<Miss> {
        let mut misses = Vec::new();
        let Some(policies) = self.policies(chain) else { return misses };
        for policy in policies.with(Action::Allow).filter(|policy| !policy.dry_run) {
            let object =
                self.walk.key(&policy.namespace, &policy.name).of_kind(Kind::AuthorizationPolicy);
            for (position, rule) in policy.rules.iter().enumerate() {
                let name =
                    format!("ns[{}]-policy[{}]-rule[{position}]", policy.namespace, policy.name);
                if !sent.iter().any(|it| matches!(&it.name, RuleName::Envoy(own) if *own == name)) {
                    let problem = match rule
                        .as_ref()
                        .is_some_and(|it| it.needs_http() && !sees_http)
                    {
                        true => "the rule has HTTP fields, and the proxy reads this port as TCP",
                        false => "the rule is not valid",
                    };
                    let cause = Cause::new(object.clone(), format!("spec.rules[{position}]"));
                    misses.push(Miss { cause, unmet: vec![problem.into()] });
                }
            }
        }
        misses
    }

    /// Whether the keys of `issuer` are to be fetched, and nothing has tried to.
    pub(super) fn awaits_keys(&self, chain: &str, issuer: &str) -> bool {
        let fetched = self.walk.mesh.inputs.fetched_keys.collection();
        self.policies(chain).is_some_and(|policies| {
            let own = policies.token_rules.iter().filter(|it| it.rule.issuer == issuer);
            own.filter_map(|it| it.rule.key_source())
                .any(|it| self.walk.view.get(fetched, &it).is_none())
        })
    }

    /// The rule that this proxy has for `issuer`, or else its first.
    pub(super) fn cause_of_issuer(&self, chain: &str, issuer: &str) -> Option<Cause> {
        let (view, mesh, policies) = (&self.walk.view, self.walk.mesh, self.policies(chain)?);
        let own = policies.token_rules.iter().find(|it| it.rule.issuer == issuer);
        let own = &own.or(policies.token_rules.first())?.rule;
        let rank = |namespace: &Text| *namespace != self.member.key.namespace;
        let mut all = view.all(mesh.objects.request_authentications);
        all.sort_by_key(|(key, policy)| {
            let selector = policy.spec.selector.as_ref().map(|it| &it.match_labels);
            (
                selector.is_some_and(|it| !self.member.pod.metadata.labels.includes(it)),
                rank(&key.namespace),
            )
        });
        all.into_iter().find_map(|(key, policy)| {
            let position = policy.spec.jwt_rules.iter().position(|rule| rule == own)?;
            Some(Cause::new(
                key.of_kind(Kind::RequestAuthentication),
                format!("spec.jwtRules[{position}]"),
            ))
        })
    }
}

//! Telling the differences that Mizzen makes on purpose in an Envoy's or gRPC client's resources.
//!
//! A departure of a policy or a Sidecar counts only if the proxy's resources were derived from that
//! object. Any other counts only in the resources, or the virtual hosts, that mention its object or
//! one of its hosts. Each reaches only the types that its object can shape.

use std::collections::HashMap;

use mizzen_api::{Diagnostic, Kind, ObjectKey, ObjectRef, Proxies, Subject, host};
use mizzen_collections::Text;
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, NAME_TABLE, ROUTE};
use serde_json::Value;

use crate::intended_for_patches::{mark_twice_patched, patched_types};
use crate::intended_for_routers::Reach;
use crate::intended_for_waypoints::{concerns_host, is_in_served_chain};
use crate::{Difference, Dump};

/// `dumps` are the two that were compared for `proxy`.
pub(crate) fn mark_intended_for_envoy(
    pipeline: &Pipeline,
    proxy: ProxyId,
    dumps: [&Dump; 2],
    differences: &mut [Difference],
) {
    mark_twice_patched(pipeline, proxy, differences);
    let departs =
        |diagnostic: &&Diagnostic| diagnostic.departs && diagnostic.concerns(Proxies::Envoy);
    let mut departing = pipeline.graph.diagnostics().filter(departs).peekable();
    if differences.is_empty() || departing.peek().is_none() {
        return;
    }
    let origins = pipeline.graph.origins(pipeline.envoy.resources, &proxy);
    let is_for_router = pipeline.graph.view().get(pipeline.mesh.proxies.routers, &proxy).is_some();
    let is_for_waypoint =
        pipeline.graph.view().get(pipeline.mesh.proxies.waypoints, &proxy).is_some();
    let departures = Vec::from_iter(departing.filter_map(|diagnostic| {
        let Subject::Object(object) = &diagnostic.subject else { return None };
        let is_origin = origins.iter().any(|origin| {
            origin.input == object.kind.info().name && origin.key() == Some(&object.key)
        });
        let marks = marks(pipeline, object);
        Some(Departure {
            diagnostic,
            kind: object.kind,
            is_origin,
            is_for_router,
            is_for_waypoint,
            on_router: Reach::of(pipeline, proxy, object, diagnostic),
            patched_types: patched_types(pipeline, proxy, object, diagnostic),
            marks,
        })
    }));
    for group in differences.chunk_by_mut(|left, right| place(left) == place(right)) {
        let surroundings = Surroundings::of(&group[0], dumps);
        for difference in group {
            let reaches = |departure: &&Departure<'_>| departure.reaches(difference, &surroundings);
            let departure = departures.iter().find(reaches);
            let reason = departure.map(|departure| departure.diagnostic.to_string());
            difference.intended = reason.or(difference.intended.take());
        }
    }
    follow_clusters(differences);
    follow_listeners(differences);
    follow_domains(differences);
    follow_last_host(differences);
}

/// A domain that a virtual host gains or loses on purpose is lost or gained by another of its table.
fn follow_domains(differences: &mut [Difference]) {
    let domains = |it: &Difference| {
        let values = it.ours.iter().chain(&it.theirs).filter(|_| it.type_url == ROUTE);
        let values = values.flat_map(|value| match value["domains"].as_array() {
            Some(of_whole_host) => &of_whole_host[..],
            None if it.field.contains("].domains[") => std::slice::from_ref(value),
            None => &[],
        });
        Vec::from_iter(values.map(|domain| (it.name.clone(), domain.to_string())))
    };
    let mut reasons = HashMap::new();
    for difference in &*differences {
        if let Some(reason) = &difference.intended {
            reasons.extend(domains(difference).into_iter().map(|domain| (domain, reason.clone())));
        }
    }
    for difference in differences.iter_mut().filter(|it| it.intended.is_none()) {
        difference.intended = domains(difference).iter().find_map(|it| reasons.get(it).cloned());
    }
}

/// A router's table that has lost its last virtual host on purpose has one that answers 404.
fn follow_last_host(differences: &mut [Difference]) {
    let is_same_table = |left: &Difference, right: &Difference| {
        (&left.type_url, &left.name) == (&right.type_url, &right.name)
    };
    for table in differences.chunk_by_mut(is_same_table).filter(|it| it[0].type_url == ROUTE) {
        let reason = table.iter().find_map(|it| it.intended.clone());
        for difference in table.iter_mut().filter(|it| it.intended.is_none()) {
            let name = difference.ours.as_ref().and_then(|host| host["name"].as_str());
            if name.is_some_and(|name| name.starts_with("blackhole:")) {
                difference.intended = reason.clone();
            }
        }
    }
}

/// A listener or a filter chain that only one side has on purpose takes its route table and its
/// extension configs along.
fn follow_listeners(differences: &mut [Difference]) {
    let is_whole = |it: &Difference, type_url: &str| {
        it.type_url == type_url && ["", "filterChains[]"].contains(&&*it.field)
    };
    let listeners = differences.iter().filter(|it| is_whole(it, LISTENER));
    let reasons = Vec::from_iter(listeners.filter_map(|it| {
        let text = it.ours.as_ref().or(it.theirs.as_ref())?.to_string();
        Some((it.ours.is_some(), text, it.intended.clone()?))
    }));
    for (type_url, field) in [(ROUTE, "routeConfigName"), (EXTENSION_CONFIG, "name")] {
        for named in differences.iter_mut().filter(|it| is_whole(it, type_url)) {
            let reference = format!(r#""{field}":{}"#, Value::from(named.name.as_str()));
            let mut of_side =
                reasons.iter().filter(|(is_ours, ..)| *is_ours == named.ours.is_some());
            if let Some((.., reason)) = of_side.find(|(_, text, _)| text.contains(&reference)) {
                named.intended.get_or_insert_with(|| reason.clone());
            }
        }
    }
}

/// Only one side has a cluster's endpoints where only one side's cluster asks for them.
fn follow_clusters(differences: &mut [Difference]) {
    let of_clusters = differences.iter().filter(|difference| difference.type_url == CLUSTER);
    let reasons = HashMap::<_, _>::from_iter(
        of_clusters.filter_map(|it| Some((it.name.clone(), it.intended.clone()?))),
    );
    for difference in differences {
        if difference.type_url == ASSIGNMENT && difference.field.is_empty() {
            difference.intended =
                difference.intended.take().or_else(|| reasons.get(&difference.name).cloned());
        }
    }
}

struct Departure<'a> {
    diagnostic: &'a Diagnostic,
    kind: Kind,
    is_origin: bool,
    is_for_router: bool,
    is_for_waypoint: bool,
    on_router: Option<Reach<'a>>,
    patched_types: &'static [&'static str],
    /// How resources refer to its object.
    marks: Vec<String>,
}

impl Departure<'_> {
    fn reaches(&self, difference: &Difference, surroundings: &Surroundings) -> bool {
        let (type_url, field) = (difference.type_url.as_str(), self.diagnostic.field.as_str());
        let is_own_inbound = self.is_origin && surroundings.is_inbound;
        // A listener that speaks HTTP does not mention the services that it is there for.
        if let Some((address, port)) = difference.name.rsplit_once('_')
            && (type_url, &difference.ours, difference.field.as_str()) == (LISTENER, &None, "")
            && self.diagnostic.message.contains(&format!(" port {port} of {address},"))
        {
            return true;
        }
        if let Some(reach) = &self.on_router {
            return self.is_origin && reach.covers(difference);
        }
        let types: &[&str] = match (self.kind, field) {
            (Kind::AuthorizationPolicy | Kind::RequestAuthentication, _) => {
                // Policies also stand before a host that is resolved by server name.
                let is_guarded = surroundings.is_inbound
                    || self.is_for_router
                    || self.is_for_waypoint
                    || surroundings.text.contains("sni_dynamic_forward_proxy");
                return self.is_origin && is_guarded && difference.field.contains(".filters[");
            }
            (Kind::Service | Kind::ServiceEntry, "spec.ipFamilies") => {
                return self.is_origin && difference.field.starts_with("filterChainMatcher.");
            }
            (Kind::Service | Kind::ServiceEntry, "metadata.namespace") => {
                let mut hosts =
                    self.marks.iter().filter(|it| self.diagnostic.message.contains(*it));
                return self.is_origin
                    && self.is_for_waypoint
                    && hosts.any(|host| concerns_host(difference, host));
            }
            // A waypoint's routes are in the filter chains of the hosts that they are for.
            (Kind::VirtualService | Kind::HttpRoute | Kind::GrpcRoute, _)
            | (Kind::TlsRoute | Kind::TcpRoute, _)
                if self.is_for_waypoint =>
            {
                return self.is_origin && is_in_served_chain(difference);
            }
            (Kind::EnvoyFilter, _) => return self.patched_types.contains(&type_url),
            (Kind::IstioGateway, _) => return false,
            (Kind::Telemetry, _) => {
                let is_reported = [".accessLog", "accessLog[", ".tcpReportingDuration"];
                return self.is_origin
                    && is_reported.iter().any(|it| difference.field.contains(it));
            }
            (Kind::WasmPlugin | Kind::TrafficExtension, _) => {
                let is_in_place = surroundings.text.contains("sni_dynamic_forward_proxy")
                    || self.marks.iter().any(|mark| surroundings.mentions(mark));
                return self.is_origin && is_in_place && difference.field.contains(".filters");
            }
            (Kind::PeerAuthentication, _) => return is_own_inbound && type_url == LISTENER,
            (Kind::Sidecar, "spec.ingress") => return is_own_inbound,
            (Kind::Service, "spec.ports.targetPort") => {
                let is_for_port_zero =
                    |it: &Value| it["name"].as_str().is_some_and(|name| name.ends_with("_0"));
                let is_surplus = difference.name == "inbound|0||"
                    || difference.theirs.as_ref().is_some_and(is_for_port_zero)
                    || difference.field.starts_with("listenerFilters");
                return is_own_inbound && is_surplus;
            }
            (Kind::Sidecar, _) => {
                return self.is_origin && type_url == LISTENER && !surroundings.is_inbound;
            }
            // istiod also gives a subset that is left out a filter chain where routers relay.
            (Kind::DestinationRule, _) if type_url == LISTENER && field.ends_with("].name") => {
                let is_of_rule = |name: &str| {
                    self.marks.iter().any(|it| host::is_within(name, it) || name.starts_with(it))
                };
                return self.is_origin && surplus_subset_host(difference).is_some_and(is_of_rule);
            }
            // A cluster that is made to fail takes no endpoints.
            (Kind::DestinationRule | Kind::BackendTlsPolicy, _) if difference.field.is_empty() => {
                &[CLUSTER, ASSIGNMENT]
            }
            (Kind::DestinationRule | Kind::BackendTlsPolicy, _) | (_, "spec.resolution") => {
                &[CLUSTER]
            }
            (Kind::HttpRoute | Kind::GrpcRoute, _) => &[ROUTE],
            (_, "spec.tls") | (Kind::TlsRoute | Kind::TcpRoute, _) => &[LISTENER],
            (Kind::VirtualService, _) if field.starts_with("spec.http") => &[ROUTE],
            (_, "spec.ports") => &[NAME_TABLE],
            (_, "spec.addresses") => &[ROUTE, ASSIGNMENT, CLUSTER, NAME_TABLE],
            _ if field.starts_with("spec.endpoints") => &[ASSIGNMENT, CLUSTER],
            _ => &[LISTENER, ROUTE],
        };
        types.contains(&type_url)
            && !surroundings.is_inbound
            && self.marks.iter().any(|mark| surroundings.mentions(mark))
    }
}

/// The host, if the difference is a filter chain that only istiod has, and that relays to a subset.
fn surplus_subset_host(difference: &Difference) -> Option<&str> {
    let chain = difference.theirs.as_ref().filter(|_| difference.ours.is_none())?;
    let name = chain["filterChainMatch"]["serverNames"][0].as_str()?;
    match Vec::from_iter(name.splitn(4, "_."))[..] {
        ["outbound", _, subset, host] if !subset.is_empty() => Some(host),
        _ => None,
    }
}

/// The resource that a difference is in, and the virtual host or name within it.
fn place(difference: &Difference) -> (&str, &str, Option<&str>) {
    let part = match difference.type_url.as_str() {
        ROUTE if difference.field == "virtualHosts[]" => {
            let host = difference.ours.as_ref().or(difference.theirs.as_ref());
            host.and_then(|host| host["name"].as_str())
        }
        ROUTE => {
            let rest = difference.field.strip_prefix("virtualHosts[");
            rest.and_then(|rest| Some(rest.split_once("].")?.0))
        }
        NAME_TABLE => {
            let rest = difference.field.strip_prefix("table.");
            rest.map(|rest| rest.strip_suffix(".ips[]").unwrap_or(rest))
        }
        _ => None,
    };
    (&difference.type_url, &difference.name, part)
}

/// What either side has at a difference's place.
struct Surroundings {
    text: String,
    is_inbound: bool,
}

impl Surroundings {
    fn of(difference: &Difference, dumps: [&Dump; 2]) -> Self {
        let (type_url, name, part) = place(difference);
        let resources = || dumps.iter().filter_map(|dump| dump.0.get(type_url)?.get(name));
        let text = match (type_url, part) {
            // A headless service's pods have names of their own below the service's.
            (NAME_TABLE, Some(host)) => {
                format!("{host} {}", host.split_once('.').unwrap_or_default().1)
            }
            (ROUTE, Some(part)) => {
                let hosts = resources().filter_map(|table| table["virtualHosts"].as_array());
                hosts.flatten().filter(|host| host["name"] == part).map(Value::to_string).collect()
            }
            _ => resources().map(Value::to_string).collect(),
        };
        let is_inbound = name.starts_with("inbound|")
            || resources().any(|resource| resource["trafficDirection"] == "INBOUND");
        Self { text, is_inbound }
    }

    /// Not as part of a longer name. A mark that ends with a dot stands for any domain after it.
    fn mentions(&self, mark: &str) -> bool {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        self.text.match_indices(mark).any(|(start, _)| {
            // The names of the clusters that routers relay to have `_.` between their parts.
            let before = &self.text[..start];
            (!before.ends_with(is_in_name) || before.ends_with("_."))
                && (mark.ends_with('.') || !self.text[start + mark.len()..].starts_with(is_in_name))
        })
    }
}

fn marks(pipeline: &Pipeline, ObjectRef { kind, key }: &ObjectRef) -> Vec<String> {
    let (view, objects) = (pipeline.graph.view(), pipeline.mesh.objects);
    let path = |key: &ObjectKey, kind| format!("namespaces/{}/{kind}/{}", key.namespace, key.name);
    let host = |key: &ObjectKey, host: &Text| match host.contains(['.', '*']) {
        true => host.to_string(),
        false => format!("{host}.{}.svc.", key.namespace),
    };
    let mut marks = Vec::new();
    match kind {
        Kind::Service => marks.push(host(key, &key.name)),
        Kind::ServiceEntry => {
            let entry = view.get(objects.service_entries, key);
            marks.extend(entry.iter().flat_map(|entry| &entry.spec.hosts).map(String::from));
        }
        Kind::DestinationRule => {
            marks.push(path(key, "destination-rule"));
            marks.extend(
                view.get(objects.destination_rules, key).map(|it| host(key, &it.spec.host)),
            );
        }
        Kind::BackendTlsPolicy => {
            let policy = view.get(objects.backend_tls_policies, key).into_iter();
            let targets =
                policy.flat_map(|it| &it.spec.target_refs).filter_map(|it| it.object(key));
            let services =
                targets.filter(|it| matches!(it.kind, Kind::Service | Kind::ServiceEntry));
            marks.extend(services.flat_map(|service| self::marks(pipeline, &service)));
        }
        // The filter that stands in for a module has the module's name.
        Kind::WasmPlugin | Kind::TrafficExtension => {
            let spec = match kind {
                Kind::WasmPlugin => view.get(objects.wasm_plugins, key).map(|it| &it.spec),
                _ => view.get(objects.traffic_extensions, key).map(|it| &it.spec),
            };
            let name = format!("trafficextension/{}.{}", key.namespace, key.name);
            marks.extend(spec.and_then(|spec| spec.denial).map(|_| name));
        }
        // Their rules have names, of their own or after the route.
        Kind::HttpRoute | Kind::GrpcRoute => {
            let spec = match kind {
                Kind::HttpRoute => view.get(objects.http_routes, key).map(|it| &it.spec),
                _ => view.get(objects.grpc_routes, key).map(|it| &it.spec),
            };
            let rules = spec.into_iter().flat_map(|spec| spec.rules.iter().flatten());
            marks.extend(rules.map(|rule| rule.name.to_string()));
            marks.push(format!("{}.{}.", key.namespace, key.name));
        }
        // The VirtualServices that istiod makes of them have names that begin so.
        Kind::TlsRoute | Kind::TcpRoute => marks.push(path(key, "virtual-service")),
        // A delegate's routes go by the name of each that borrows them.
        Kind::VirtualService => {
            for (root, service) in view.all(objects.virtual_services) {
                let mut delegates =
                    service.spec.http.iter().filter_map(|rule| rule.delegate.as_ref());
                let borrows = delegates.any(|delegate| {
                    let namespace = Some(&delegate.namespace).filter(|it| !it.is_empty());
                    delegate.name == key.name
                        && *namespace.unwrap_or(&root.namespace) == key.namespace
                });
                if root == key || borrows {
                    marks.push(path(root, "virtual-service"));
                    marks.extend(service.spec.hosts.iter().map(|name| host(root, name)));
                }
            }
        }
        _ => {}
    }
    // Route tables have hosts in lower case, and clusters as they are written.
    marks.extend(Vec::from_iter(marks.iter().map(|mark| mark.to_ascii_lowercase())));
    marks.retain(|mark| !mark.is_empty());
    marks
}

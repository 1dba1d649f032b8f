//! Network and HTTP filters, and what those that may refuse a request do to it.

use mizzen_wire::envoy::config::listener::v3 as listener;
use mizzen_wire::envoy::config::rbac::v3::{Rbac, rbac};
use mizzen_wire::envoy::extensions::filters::http::ext_authz::v3::ext_authz::Services;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::JwtAuthentication;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter,
};
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use mizzen_wire::envoy::extensions::filters::{http, network};
use mizzen_wire::envoy::r#type::matcher::v3::MetadataMatcher;
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::istio::envoy::config::filter::http::alpn::v2alpha1 as alpn;
use mizzen_wire::udpa::r#type::v1::TypedStruct;
use prost::Message;
use serde_json::json;

use super::decoded::unpack;
use super::http::Manager;
use super::{Envoy, matchers};
use crate::condition::Condition;
use crate::flow::{Flow, Step};
use crate::rules::{Rule, RuleName};

/// Parts of the names of types whose filters neither refuse a request nor change where it goes.
const PASSIVE: [&str; 12] = [
    ".router.",
    ".grpc_web.",
    ".grpc_stats.",
    ".stateful_session.",
    "dynamic_forward_proxy.",
    ".mongo_proxy.",
    ".compressor.",
    ".decompressor.",
    ".buffer.",
    "stats.PluginConfig",
    ".peer_metadata.",
    ".metadataexchange.",
];
/// They hand on what a tunnel was opened with.
const OF_TUNNELS: [&str; 3] =
    ["connect_authority", "propagate_endpoint_metadata", "istio.waypoint.xfcc_client_identity"];
const MATCHED_RULE: &str = "shadow_effective_policy_id";

pub(super) struct Filter {
    pub(super) name: String,
    pub(super) action: Action,
}

pub(super) enum Action {
    Http(Box<Manager>),
    Tcp(Box<TcpProxy>),
    Guard(Guard),
    Ask {
        when: Condition,
        adds_headers: bool,
    },
    Tokens(Box<JwtAuthentication>),
    Fault,
    Cors,
    /// The protocols to offer upstream.
    Offer(Vec<String>),
    /// Runs something that cannot be evaluated, of the kind given.
    Opaque(&'static str),
    Passive,
}

pub(super) struct Guard {
    enforced: Option<(rbac::Action, Vec<Rule>)>,
    shadow: Option<(rbac::Action, Vec<Rule>)>,
    /// Where it notes the shadow rule that matched.
    note: [String; 2],
}

impl Action {
    pub(super) fn can_refuse(&self) -> bool {
        matches!(self, Self::Guard(_) | Self::Ask { .. } | Self::Tokens(_))
    }
}

impl Filter {
    pub(super) fn of_network(filter: &listener::Filter) -> Self {
        let action = match &filter.config_type {
            _ if OF_TUNNELS.contains(&filter.name.as_str()) => Action::Passive,
            Some(listener::filter::ConfigType::TypedConfig(config)) => of_network(config),
            Some(listener::filter::ConfigType::ConfigDiscovery(_)) => Action::Opaque("Wasm module"),
            None => Action::Opaque("filter"),
        };
        Self { name: filter.name.clone(), action }
    }

    pub(super) fn of_http(filter: &HttpFilter) -> Self {
        let action = match &filter.config_type {
            _ if OF_TUNNELS.contains(&filter.name.as_str()) => Action::Passive,
            _ if filter.disabled => Action::Opaque("filter"),
            Some(http_filter::ConfigType::TypedConfig(config)) => of_http(config),
            Some(http_filter::ConfigType::ConfigDiscovery(_)) => Action::Opaque("Wasm module"),
            None => Action::Opaque("filter"),
        };
        Self { name: filter.name.clone(), action }
    }
}

fn of_network(config: &Any) -> Action {
    if let Some(manager) = unpack(config) {
        Action::Http(Manager::new(manager).into())
    } else if let Some(proxy) = unpack::<TcpProxy>(config) {
        Action::Tcp(proxy.into())
    } else if let Some(own) =
        unpack::<network::rbac::v3::Rbac>(config).filter(|it| it.matcher.is_none())
    {
        guard([own.rules, own.shadow_rules], "network", &own.shadow_rules_stat_prefix)
    } else if let Some(own) = unpack::<network::ext_authz::v3::ExtAuthz>(config) {
        ask(own.filter_enabled_metadata, false)
    } else {
        other(config)
    }
}

fn of_http(config: &Any) -> Action {
    if let Some(own) = unpack::<http::rbac::v3::Rbac>(config).filter(|it| it.matcher.is_none()) {
        guard([own.rules, own.shadow_rules], "http", &own.shadow_rules_stat_prefix)
    } else if let Some(own) = unpack::<http::ext_authz::v3::ExtAuthz>(config) {
        let adds_headers = match &own.services {
            Some(Services::HttpService(service)) => {
                service.authorization_response.as_ref().is_some_and(|it| {
                    it.allowed_upstream_headers.is_some()
                        || it.allowed_upstream_headers_to_append.is_some()
                })
            }
            _ => true,
        };
        ask(own.filter_enabled_metadata, adds_headers)
    } else if let Some(own) = unpack::<JwtAuthentication>(config) {
        Action::Tokens(own.into())
    } else if unpack::<http::fault::v3::HttpFault>(config).is_some_and(|it| it.abort.is_none()) {
        Action::Fault
    } else if unpack::<http::cors::v3::Cors>(config).is_some() {
        Action::Cors
    } else if let Some(own) = unpack::<alpn::FilterConfig>(config) {
        // Servers give every version of HTTP the same chain.
        Action::Offer(own.alpn_override.into_iter().next().unwrap_or_default().alpn_override)
    } else {
        other(config)
    }
}

fn other(config: &Any) -> Action {
    let inner = config
        .type_url
        .ends_with(".TypedStruct")
        .then(|| TypedStruct::decode(config.value.clone()).ok());
    let inner = inner.flatten();
    match inner.as_ref().map_or(&config.type_url, |inner| &inner.type_url) {
        name if PASSIVE.iter().any(|part| name.contains(part)) => Action::Passive,
        name if name.contains(".lua.") => Action::Opaque("Lua script"),
        name if name.contains(".wasm.") => Action::Opaque("Wasm module"),
        _ => Action::Opaque("filter"),
    }
}

fn guard(sets: [Option<Rbac>; 2], layer: &str, prefix: &str) -> Action {
    let [enforced, shadow] = sets.map(|set| {
        let rules = set.as_ref()?.policies.iter().map(|(name, policy)| Rule {
            name: RuleName::Envoy(name.clone()),
            condition: matchers::policy(policy),
        });
        Some((set.as_ref()?.action(), rules.collect()))
    });
    let note = [format!("envoy.filters.{layer}.rbac"), format!("{prefix}{MATCHED_RULE}")];
    Action::Guard(Guard { enforced, shadow, note })
}

fn ask(when: Option<MetadataMatcher>, adds_headers: bool) -> Action {
    Action::Ask { when: when.as_ref().map_or(Condition::ALWAYS, matchers::note), adds_headers }
}

impl Envoy<'_> {
    /// For the filters that both layers have. `status` is what a denied request is told.
    pub(super) fn run(
        &self,
        filter: &Filter,
        chain: &str,
        status: Option<u16>,
        flow: &mut Flow,
    ) -> Step {
        match &filter.action {
            Action::Guard(guard) => return self.guard(guard, chain, status, flow),
            Action::Ask { when, adds_headers }
                if when.holds(flow, &self.walk.asked) != Some(false) =>
            {
                let notes =
                    flow.seen.notes.values().filter_map(|notes| notes.as_object()).flatten();
                let mut rules = notes.filter(|(key, _)| key.ends_with(MATCHED_RULE));
                let rule = rules.find_map(|(_, name)| Some(RuleName::Envoy(name.as_str()?.into())));
                let cause = rule.and_then(|rule| self.walk.cause_of_rule(&rule));
                let cause = cause.or_else(|| self.cause_of_filter(&filter.name, flow));
                flow.note_by("external", || ("an authorizer is asked".into(), cause.clone()));
                flow.doubt("the external authorizer changes that".into(), cause, *adds_headers);
            }
            Action::Opaque(kind) => {
                let cause = self.cause_of_filter(&filter.name, flow);
                flow.note_by("extension", || (filter.name.clone(), cause.clone()));
                flow.doubt(format!("the {kind} {} changes that", filter.name), cause, true);
            }
            _ => {}
        }
        Ok(())
    }

    fn guard(&self, guard: &Guard, chain: &str, status: Option<u16>, flow: &mut Flow) -> Step {
        let walk = self.walk;
        if let Some((action, rules)) = &guard.shadow {
            let (rules, [filter, key]) = (Vec::from_iter(rules), &guard.note);
            if !key.starts_with("istio_ext_authz") {
                walk.try_out(&rules, *action == rbac::Action::Deny, flow);
            } else if let (_, Some(Rule { name: RuleName::Envoy(name), .. })) =
                walk.first_match(&rules, flow)
            {
                flow.seen.notes.insert(filter.clone(), json!({ key: name }));
            }
        }
        match &guard.enforced {
            Some((rbac::Action::Deny, rules)) => walk.deny_by(&Vec::from_iter(rules), status, flow),
            Some((rbac::Action::Allow, rules)) => {
                let unsent = || self.unsent_rules(chain, rules, status.is_some());
                walk.allow_by(&Vec::from_iter(rules), unsent, status, flow)
            }
            _ => Ok(()),
        }
    }
}

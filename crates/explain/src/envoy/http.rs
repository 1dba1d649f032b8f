//! The HTTP connection manager: what it makes of a request before its filters and routes see it.

use std::net::SocketAddr;
use std::rc::Rc;

use mizzen_wire::envoy::config::route::v3::route;
use mizzen_wire::envoy::config::route::v3::route_action::ClusterSpecifier;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, StripPortMode,
};
use serde_json::Value;

use super::filters::{Action, Filter};
use super::routing::{Choice, Table};
use super::{Envoy, tokens};
use crate::flow::{Ending, Flow, Layer, Seen, Step};

const CLIENT_CERTIFICATE: &str = "x-forwarded-client-cert";
const FORWARDED_FOR: &str = "x-forwarded-for";
pub(super) const FORWARDED_PROTOCOL: &str = "x-forwarded-proto";

pub(super) struct Manager {
    settings: HttpConnectionManager,
    filters: Vec<Filter>,
    /// Unless it is asked for by name.
    table: Option<Rc<Table>>,
}

impl Manager {
    pub(super) fn new(mut settings: HttpConnectionManager) -> Self {
        let filters = std::mem::take(&mut settings.http_filters);
        let table = match &mut settings.route_specifier {
            Some(RouteSpecifier::RouteConfig(table)) => {
                Some(Table::new(std::mem::take(table), []).into())
            }
            _ => None,
        };
        Self { settings, filters: filters.iter().map(Filter::of_http).collect(), table }
    }

    /// Whether it lacks the settings that bear on a request's fate and are not evaluated.
    fn is_familiar(&self) -> bool {
        let settings = &self.settings;
        settings.original_ip_detection_extensions.is_empty()
            && settings.early_header_mutation_extensions.is_empty()
            && !settings.strip_matching_host_port
            && !settings.strip_trailing_host_dot
            && settings
                .common_http_protocol_options
                .as_ref()
                .is_none_or(|it| it.headers_with_underscores_action == 0)
    }

    /// Sets the headers and the path that filters and routes go by.
    fn prepare(&self, flow: &mut Flow) -> Step {
        let (settings, seen) = (&self.settings, &mut flow.seen);
        let Some(message) = flow.message.as_mut().filter(|_| flow.layers.is_empty()) else {
            let reason = match flow.layers.is_empty() {
                true => "it is not HTTP, and the port is declared to be",
                false => "it comes in TLS, where the proxy expects plain HTTP",
            };
            let tls = flow.outer_tls().filter(|tls| tls.identity.is_some());
            return Err(Ending::fail(reason).by(tls.and_then(|tls| tls.cause.clone())));
        };
        let is_edge = settings.use_remote_address.is_some_and(|it| it.value);
        let trusted = settings.xff_num_trusted_hops as usize;
        let earlier = message.joined(FORWARDED_FOR);
        let skipped = if is_edge { trusted.checked_sub(1) } else { Some(trusted) };
        let client =
            earlier.as_ref().zip(skipped).and_then(|(all, skipped)| all.rsplit(',').nth(skipped));
        seen.client = client.and_then(|address| address.trim().parse().ok());
        if is_edge && !settings.skip_xff_append {
            let earlier = earlier.map(|all| all + ",").unwrap_or_default();
            message.set(FORWARDED_FOR, Some(format!("{earlier}{}", flow.source)));
        }
        let own = if seen.is_tls { "https" } else { "http" };
        if (is_edge && trusted == 0) || !message.has(FORWARDED_PROTOCOL) {
            message.set(FORWARDED_PROTOCOL, Some(own.into()));
        }
        let scheme = message.joined(FORWARDED_PROTOCOL).filter(|it| it == "http" || it == "https");
        message.set(":scheme", Some(scheme.unwrap_or_else(|| own.into())));
        if is_edge || !message.has("x-request-id") {
            message.set("x-request-id", None);
        }
        if is_edge {
            // An internal client's is not set.
            let address = seen.client.unwrap_or(flow.source).to_string();
            let is_sure = settings.internal_address_config.is_none();
            message.set("x-envoy-external-address", is_sure.then_some(address));
        }
        if seen.identity.is_some() {
            message.set(CLIENT_CERTIFICATE, None);
        } else if settings.forward_client_cert_details()
            != ForwardClientCertDetails::AlwaysForwardOnly
        {
            message.remove(CLIENT_CERTIFICATE);
        }
        // Envoy ignores an offer of h2c.
        let is_known = |protocol: &str| {
            let mut known = settings.upgrade_configs.iter().map(|it| it.upgrade_type.as_str());
            protocol.eq_ignore_ascii_case("h2c")
                || known.any(|it| it.eq_ignore_ascii_case(protocol))
        };
        if message
            .joined("connection")
            .is_some_and(|it| it.to_ascii_lowercase().contains("upgrade"))
            && let Some(protocol) =
                message.joined("upgrade").filter(|it| !it.is_empty() && !is_known(it))
        {
            return Err(
                Ending::fail(format!("the proxy does not upgrade to {protocol:?}")).status(403)
            );
        }
        if settings.strip_port_mode == Some(StripPortMode::StripAnyHostPort(true)) {
            message.authority = message.host().into();
        }
        let Some((path, query)) = message.split_path() else {
            let checks_tokens =
                self.filters.iter().any(|it| matches!(it.action, Action::Tokens(_)));
            seen.notes.extend(checks_tokens.then(|| (tokens::FILTER.into(), Value::Null)));
            return Ok(());
        };
        let normal = self.normalized(path)?;
        if normal != path {
            message.path = Some(format!("{normal}{query}"));
            flow.note("path", || format!("normalized to {normal}"));
        }
        Ok(())
    }

    fn normalized(&self, path: &str) -> Step<String> {
        use PathWithEscapedSlashesAction::*;
        let escapes = [("%2F", "/"), ("%2f", "/"), ("%5C", "\\"), ("%5c", "\\")];
        let unescaped =
            escapes.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to));
        let mut path = match self.settings.path_with_escaped_slashes_action() {
            UnescapeAndForward => unescaped,
            RejectRequest | UnescapeAndRedirect if unescaped != path => {
                return Err(Ending::fail("its path has an escaped slash"));
            }
            _ => path.into(),
        };
        if self.settings.normalize_path.is_some_and(|it| it.value) {
            path = without_dot_segments(&with_plain_characters(&path));
        }
        while self.settings.merge_slashes && path.contains("//") {
            path = path.replace("//", "/");
        }
        Ok(path)
    }
}

/// Decodes the characters that never need escaping, and takes a backslash for a slash.
fn with_plain_characters(path: &str) -> String {
    let path = path.replace('\\', "/");
    let mut pieces = path.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(byte)) {
            Some(byte) => plain.extend([char::from(byte)].into_iter().chain(piece[2..].chars())),
            None => plain.extend(["%", piece]),
        }
    }
    plain
}

fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    format!("/{}", kept.join("/"))
}

impl Envoy<'_> {
    pub(super) fn serve(&self, manager: &Manager, chain: &str, flow: &mut Flow) -> Step {
        let table = match (&manager.table, &manager.settings.route_specifier) {
            (Some(table), _) => Some(table.clone()),
            (None, Some(RouteSpecifier::Rds(rds))) => {
                let found =
                    self.resources.routes.iter().find_map(|it| it.get(&rds.route_config_name));
                found.map(|table| self.decoded().table(table))
            }
            _ => return Err(Ending::unknown("a patch gives its listener scoped routes")),
        };
        if let Some(&Layer::Connect(target)) = flow.layers.last() {
            return self.end_tunnel(manager, table.as_deref(), target, flow);
        }
        manager.prepare(flow)?;
        let table = table.ok_or_else(|| Ending::fail("its listener has no routes").status(404))?;
        let mut guards = manager.filters.iter().filter(|it| it.action.can_refuse());
        if !manager.is_familiar()
            || guards.any(|it| table.settings.typed_per_filter_config.contains_key(&it.name))
        {
            flow.doubt("a patch to its listener or its routes changes that".into(), None, true);
        }
        let choices = table.choose(flow, self.walk)?.into_iter().map(|it| (1.0, it)).collect();
        self.walk.split(flow, choices, |mut choice, flow| {
            for filter in &manager.filters {
                if self.filter(filter, chain, &choice, flow)? && flow.trail.is_told {
                    choice = table.choose(flow, self.walk)?.remove(0);
                }
            }
            self.follow(&table, &choice, flow)
        })
    }

    /// Says whether the route is to be chosen anew.
    fn filter(
        &self,
        filter: &Filter,
        chain: &str,
        choice: &Choice<'_>,
        flow: &mut Flow,
    ) -> Step<bool> {
        if choice.has_backend_config_for(&filter.name) {
            let unless = format!("a backend's own settings for {} change that", filter.name);
            flow.doubt(unless, None, true);
        }
        let for_route = choice.config_of(&filter.name);
        match (&filter.action, for_route) {
            (Action::Fault, Some(config)) => self.inject_fault(config, choice, flow)?,
            (Action::Cors, Some(config)) => self.answer_preflight(config, choice, flow)?,
            (Action::Offer(protocols), _) => flow.seen.protocols = Some(protocols.clone()),
            (action, Some(_)) if action.can_refuse() => {
                let unless = format!("the route's own settings for {} change that", filter.name);
                flow.doubt(unless, None, true);
            }
            (Action::Tokens(config), None) => return self.verify(config, chain, flow),
            _ => self.run(filter, chain, Some(403), flow)?,
        }
        Ok(false)
    }

    /// The tunnel's addresses and identity go on to the listener behind it.
    fn end_tunnel(
        &self,
        manager: &Manager,
        table: Option<&Table>,
        target: SocketAddr,
        flow: &mut Flow,
    ) -> Step {
        let first = table.and_then(Table::first_route).and_then(|route| route.action.as_ref());
        let cluster = match first {
            Some(route::Action::Route(action)) if !action.upgrade_configs.is_empty() => {
                action.cluster_specifier.as_ref()
            }
            _ => None,
        };
        let Some(ClusterSpecifier::Cluster(cluster)) = cluster else {
            return Err(Ending::fail("it comes in an HBONE tunnel, which that port does not take"));
        };
        manager.filters.iter().try_for_each(|filter| self.run(filter, "", None, flow))?;
        flow.layers.pop();
        flow.destination = target;
        let tunnel_identity = flow.seen.identity.take();
        flow.seen = Seen { tunnel_identity, is_internal: true, ..Seen::default() };
        self.connect(cluster, None, flow)
    }
}

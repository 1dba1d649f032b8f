//! The filters of an HTTPRoute or a GRPCRoute, as parts of a rule.

use std::collections::BTreeMap;

use mizzen_api::gateway::{
    CorsFilter, Filter, HeaderFilter, MirrorFilter, NamedValue, PathChange, RedirectFilter,
    RewriteFilter,
};
use mizzen_api::networking::{
    CorsPolicy, HeaderOperations, Headers, HttpRoute, Mirror, Percentage, Redirect, RedirectPort,
    RegexRewrite, Rewrite, StringMatch, UnmatchedPreflights, is_reserved_header,
};
use mizzen_api::{Diagnostic, Duration, Kind, Percent, re2, substitution};
use mizzen_collections::{Text, text};

use super::backends::Resolved;
use super::matches::{segment_prefix, without_last_slash};
use super::routes::Subject;
use super::verdicts::Fault;

/// A scheme, and a host that may have a port.
const ANY_ORIGIN: &str = r"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/\s?#]+$";

impl Subject<'_, '_> {
    /// The rule must have its match already.
    pub(super) fn apply(
        &self,
        filter: &Filter,
        rule: &mut HttpRoute,
        is_mesh: bool,
        unresolved: &mut Option<Fault>,
    ) -> Result<(), Fault> {
        let is_http = self.object.kind == Kind::HttpRoute;
        match filter.r#type.as_str() {
            "RequestRedirect" if is_http => {
                rule.redirect = filter.request_redirect.as_ref().map(redirect).map(Box::new);
            }
            "URLRewrite" if is_http => {
                let matched = rule.matches.first().and_then(segment_prefix).unwrap_or_default();
                rule.rewrite =
                    filter.url_rewrite.as_ref().and_then(|it| rewrite(it, matched)).map(Box::new);
            }
            "CORS" if is_http => rule.cors_policy = filter.cors.as_ref().map(cors).map(Box::new),
            "RequestMirror" => {
                match filter.request_mirror.as_ref().map(|it| self.mirror(it, is_mesh)).transpose()
                {
                    Ok(mirror) => rule.mirrors.extend(mirror),
                    Err(fault) if is_http => *unresolved = Some(fault),
                    Err(fault) => return Err(fault),
                }
            }
            _ => self.edit_headers(filter, &mut rule.headers)?,
        }
        Ok(())
    }

    /// Refuses every other type of filter.
    pub(super) fn edit_headers(
        &self,
        filter: &Filter,
        headers: &mut Option<Box<Headers>>,
    ) -> Result<(), Fault> {
        let convert = |written: &Option<HeaderFilter>| {
            let Some(HeaderFilter { set, add, remove }) = written else {
                return Ok(HeaderOperations::default());
            };
            let (set, add) = (self.header_values(set)?, self.header_values(add)?);
            Ok(HeaderOperations { set, add, remove: remove.clone() })
        };
        match filter.r#type.as_str() {
            "RequestHeaderModifier" => {
                headers.get_or_insert_default().request = convert(&filter.request_header_modifier)?;
            }
            "ResponseHeaderModifier" => {
                headers.get_or_insert_default().response =
                    convert(&filter.response_header_modifier)?;
            }
            other => return Err(invalid(format!("the filter {other:?} is not supported there"))),
        }
        Ok(())
    }

    /// Of two for one name, the first counts.
    fn header_values(&self, written: &[NamedValue]) -> Result<BTreeMap<Text, Text>, Fault> {
        let mut values = BTreeMap::new();
        for NamedValue { name, value } in written {
            if value.contains(|own: char| own.is_ascii_control() && own != '\t') {
                return Err(invalid(format!("the header {name:?} has a control character")));
            }
            let mut value = value.clone();
            // Envoy expands what stands between two of these signs, and rejects any other use.
            if !is_reserved_header(name) && substitution::check(&value).is_err() {
                let message = format!("each `%` in the header {name:?} is sent as it is written");
                self.context.report(Diagnostic::departure(
                    self.object.clone(),
                    "spec.rules",
                    message,
                ));
                value = value.replace('%', "%%").into();
            }
            values.entry(name.to_ascii_lowercase().into()).or_insert(value);
        }
        Ok(values)
    }

    fn mirror(&self, filter: &MirrorFilter, is_mesh: bool) -> Result<Mirror, Fault> {
        let Resolved { destination, fault } = self.resolve(&filter.backend_ref, is_mesh)?;
        let percentage = filter.percentage().map(|share| Percentage { value: Percent::new(share) });
        fault.map_or(Ok(Mirror { destination: Some(destination), percentage }), Err)
    }
}

fn invalid(message: String) -> Fault {
    Fault::new("InvalidFilter", message)
}

fn redirect(filter: &RedirectFilter) -> Redirect {
    let (uri, replaces_prefix) = match &filter.path {
        Some(PathChange::ReplaceFullPath { path }) => (path.clone(), false),
        Some(PathChange::ReplacePrefixMatch { prefix }) => (prefix.clone(), true),
        None => Default::default(),
    };
    let derived = match filter.scheme.is_empty() {
        true => RedirectPort::FromRequestPort,
        false => RedirectPort::FromProtocolDefault,
    };
    Redirect {
        uri,
        replaces_prefix,
        authority: filter.hostname.clone(),
        port: filter.port.map(u32::from),
        derive_port: filter.port.is_none().then_some(derived),
        scheme: filter.scheme.clone(),
        redirect_code: filter.status_code.unwrap_or(302),
    }
}

/// `matched` is the prefix that the rule takes, or empty.
fn rewrite(filter: &RewriteFilter, matched: &str) -> Option<Rewrite> {
    let mut rewrite = Rewrite { authority: filter.hostname.clone(), ..Rewrite::default() };
    match &filter.path {
        None => return (!filter.hostname.is_empty()).then_some(rewrite),
        Some(PathChange::ReplaceFullPath { path }) => {
            let path = path.replace('\\', r"\\").into();
            rewrite.uri_regex_rewrite = Some(RegexRewrite { pattern: "/.*".into(), rewrite: path });
        }
        // Envoy's own rewrite of a prefix would leave two slashes.
        Some(PathChange::ReplacePrefixMatch { prefix })
            if matches!(without_last_slash(prefix), "" | "/") =>
        {
            let pattern = text!("^{}(/?)(.*)", re2::quote(matched));
            rewrite.uri_regex_rewrite = Some(RegexRewrite { pattern, rewrite: r"/\2".into() });
        }
        Some(PathChange::ReplacePrefixMatch { prefix }) => {
            rewrite.uri = without_last_slash(prefix).into();
        }
    }
    Some(rewrite)
}

fn cors(filter: &CorsFilter) -> CorsPolicy {
    let origins = filter.allow_origins.iter().filter(|origin| !origin.is_empty());
    let max_age = filter.max_age.unwrap_or(5);
    CorsPolicy {
        allow_origin: Vec::new(),
        allow_origins: origins.map(origin).collect(),
        allow_methods: filter.allow_methods.clone(),
        allow_headers: filter.allow_headers.clone(),
        expose_headers: filter.expose_headers.clone(),
        max_age: (max_age > 0).then(|| Duration::from_seconds(max_age.into())),
        allow_credentials: filter.allow_credentials.then_some(true),
        unmatched_preflights: UnmatchedPreflights::Ignore,
    }
}

fn origin(written: &Text) -> StringMatch {
    match Vec::from_iter(written.split('*'))[..] {
        [_] => StringMatch::Exact(written.clone()),
        ["", ""] => StringMatch::Regex(ANY_ORIGIN.into()),
        [prefix, ""] => StringMatch::Prefix(prefix.into()),
        ref parts => {
            let parts = Vec::from_iter(parts.iter().map(|part| re2::quote(part)));
            StringMatch::Regex(text!("^{}$", parts.join(".*")))
        }
    }
}

//! The properties of a request that an AuthorizationPolicy can test.

use mizzen_api::address::parse_range;
use mizzen_api::security::is_header_name;
use mizzen_collections::Text;

/// The most that Envoy accepts.
const LONGEST_TEMPLATE: usize = 256;
/// As of a SPIFFE ID. A much longer one would give a regex that Envoy rejects.
const LONGEST_IDENTITY: usize = 2048;

/// Something about where a request is going.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    Host,
    Method,
    Path,
    Port,
    Address,
    ServerName,
    /// What another of Envoy's filters noted.
    Metadata {
        filter: Text,
        key: Text,
    },
}

/// Something about who sends it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Caller {
    Principal,
    ServiceAccount,
    TrustDomain,
    Namespace,
    /// The other end of the connection.
    Address,
    /// The client as forwarding headers or the PROXY protocol name it.
    OriginalAddress,
    Header(Text),
    /// The token's issuer and subject.
    TokenPrincipal,
    /// A claim, by its path in the token.
    Claim(Vec<Text>),
}

pub trait Attribute: Clone {
    fn needs_http(&self) -> bool;

    /// Whether a proxy can test for this value.
    fn admits(&self, value: &str) -> bool;

    /// Whether it is a port or an address.
    fn is_numeric(&self) -> bool;
}

impl Attribute for Target {
    fn needs_http(&self) -> bool {
        matches!(self, Self::Host | Self::Method | Self::Path)
    }

    fn admits(&self, value: &str) -> bool {
        match self {
            Self::Port => value.parse::<u16>().is_ok(),
            Self::Address => parse_range(value).is_some(),
            Self::Path => path_template(value).is_none_or(|_| is_valid_template(value)),
            _ => true,
        }
    }

    fn is_numeric(&self) -> bool {
        matches!(self, Self::Port | Self::Address)
    }
}

impl Attribute for Caller {
    fn needs_http(&self) -> bool {
        matches!(self, Self::Header(_) | Self::TokenPrincipal | Self::Claim(_))
    }

    fn admits(&self, value: &str) -> bool {
        match self.is_numeric() {
            true => parse_range(value).is_some(),
            false => !self.is_identity() || value.len() <= LONGEST_IDENTITY,
        }
    }

    fn is_numeric(&self) -> bool {
        matches!(self, Self::Address | Self::OriginalAddress)
    }
}

impl Caller {
    /// Whether it is read from the client's certificate.
    pub(super) fn is_identity(&self) -> bool {
        matches!(self, Self::Principal | Self::ServiceAccount | Self::TrustDomain | Self::Namespace)
    }
}

/// What the key of a condition names.
pub(super) enum Key {
    Target(Target),
    Caller(Caller),
    /// One that takes a name in brackets, without a usable one.
    Malformed,
    Unknown,
}

impl Key {
    pub(super) fn parse(key: &str) -> Self {
        let claim = |name: &str| Self::Caller(Caller::Claim(vec![name.into()]));
        match key {
            "destination.ip" => Self::Target(Target::Address),
            "destination.port" => Self::Target(Target::Port),
            "connection.sni" => Self::Target(Target::ServerName),
            "source.ip" => Self::Caller(Caller::Address),
            "remote.ip" => Self::Caller(Caller::OriginalAddress),
            "source.namespace" => Self::Caller(Caller::Namespace),
            "source.trustDomain" => Self::Caller(Caller::TrustDomain),
            "source.serviceAccount" => Self::Caller(Caller::ServiceAccount),
            "source.principal" => Self::Caller(Caller::Principal),
            "request.auth.principal" => Self::Caller(Caller::TokenPrincipal),
            "request.auth.audiences" => claim("aud"),
            "request.auth.presenter" => claim("azp"),
            _ => Self::with_argument(key),
        }
    }

    fn with_argument(key: &str) -> Self {
        let parsed = if let Some(rest) = key.strip_prefix("request.headers") {
            let name = bracketed(rest).filter(|name| is_header_name(name));
            name.map(|name| Self::Caller(Caller::Header(name.into())))
        } else if let Some(rest) = key.strip_prefix("request.auth.claims") {
            claim_path(rest).map(|path| Self::Caller(Caller::Claim(path)))
        } else if let Some(rest) =
            key.strip_prefix("experimental.").filter(|rest| rest.starts_with("envoy.filters."))
        {
            let parts = rest.strip_suffix(']').unwrap_or(rest).split_once('[');
            parts.filter(|(_, key)| !key.is_empty()).map(|(filter, key)| {
                Self::Target(Target::Metadata { filter: filter.into(), key: key.into() })
            })
        } else {
            return Self::Unknown;
        };
        parsed.unwrap_or(Self::Malformed)
    }
}

fn bracketed(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.strip_suffix(']')
}

/// `[a][b]` is a nested claim. With brackets anywhere else, all of it is one name.
fn claim_path(text: &str) -> Option<Vec<Text>> {
    let inner = bracketed(text)?;
    let mut names = Vec::from_iter(inner.split("]["));
    if names.iter().any(|name| name.contains(['[', ']'])) {
        names = vec![inner];
    }
    names.into_iter().map(|name| (!name.is_empty()).then(|| name.into())).collect()
}

/// A path that holds `{*}` or `{**}`, as Envoy writes such a pattern.
pub fn path_template(path: &str) -> Option<String> {
    let template = path.replace("{**}", "**").replace("{*}", "*");
    (template != path).then_some(template)
}

fn is_valid_template(path: &str) -> bool {
    let is_literal = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._~%!$&'()+,;:@=".contains(&byte))
    };
    let Some(rest) = path.strip_prefix('/') else { return false };
    let mut segments = rest.split('/').peekable();
    let mut is_open_ended = false;
    while let Some(segment) = segments.next() {
        let is_last = segments.peek().is_none();
        let is_valid = match segment.strip_prefix("{**}").or(segment.strip_prefix("{*}")) {
            Some(suffix) => !is_open_ended && (suffix.is_empty() || is_last && is_literal(suffix)),
            None => is_literal(segment) && (is_last || !segment.is_empty()),
        };
        if !is_valid {
            return false;
        }
        is_open_ended |= segment.starts_with("{**}");
    }
    path_template(path).is_some_and(|template| template.len() <= LONGEST_TEMPLATE)
}

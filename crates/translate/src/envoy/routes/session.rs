//! Persistent sessions: a cookie or a header that brings a client back to the same endpoint.

use mizzen_api::names::label;
use mizzen_collections::{Labels, Text};
use mizzen_wire::envoy::extensions::filters::http::stateful_session::v3::stateful_session_per_route::Override;
use mizzen_wire::envoy::extensions::filters::http::stateful_session::v3::{
    StatefulSession, StatefulSessionPerRoute,
};
use mizzen_wire::envoy::extensions::http::stateful_session::cookie::v3::CookieBasedSessionState;
use mizzen_wire::envoy::extensions::http::stateful_session::header::v3::HeaderBasedSessionState;
use mizzen_wire::envoy::r#type::http::v3::Cookie;
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::pack;

use crate::envoy::values::extension;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Session {
    /// `name`, or `name:path`.
    Cookie(Text),
    Header(Text),
}

impl Session {
    pub const FILTER: &str = "envoy.filters.http.stateful_session";

    /// What the labels of a service ask for.
    pub fn from_labels(labels: &Labels) -> Option<Self> {
        let named = |key| {
            labels.get(key).filter(|name| !name.is_empty() && !name.starts_with(':')).cloned()
        };
        let cookie = named(label::PERSISTENT_SESSION).map(Self::Cookie);
        cookie.or_else(|| named(label::PERSISTENT_SESSION_HEADER).map(Self::Header))
    }

    pub fn config(&self) -> StatefulSession {
        let session_state = Some(match self {
            Self::Cookie(written) => {
                let (name, path) = written.split_once(':').unwrap_or((written, "/"));
                let cookie = Cookie { name: name.into(), path: path.into(), ..Default::default() };
                let state = CookieBasedSessionState { cookie: Some(cookie) };
                extension("envoy.http.stateful_session.cookie", &state)
            }
            Self::Header(name) => {
                let state = HeaderBasedSessionState { name: name.into() };
                extension("envoy.http.stateful_session.header", &state)
            }
        });
        StatefulSession { session_state, ..Default::default() }
    }

    /// An entry for the filter configs of a route or a virtual host.
    pub(super) fn filter_config(&self, is_proxyless: bool) -> (String, Any) {
        let session = Override::StatefulSession(self.config());
        let config = pack(&StatefulSessionPerRoute { r#override: Some(session) });
        (
            Self::FILTER.into(),
            if is_proxyless { super::proxyless::optional(config) } else { config },
        )
    }
}

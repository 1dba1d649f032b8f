//! A request as a user gives it.

use std::rc::Rc;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Uri};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::flow::{Layer, Tls};
use crate::message::{Message, TOKEN};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// `NAMESPACE/POD`, `NAMESPACE/WORKLOAD`, `gateway/NAMESPACE/NAME` or an IP address.
    pub from: String,
    pub url: String,
    /// `NAMESPACE/NAME` of the gateway that the URL's host resolves to.
    pub via: Option<String>,
    /// Empty is GET, or POST for gRPC.
    pub method: String,
    pub headers: Vec<(String, String)>,
    /// Those of a valid token. It is a bearer token unless `{jwt}` stands in a header or the query.
    pub claims: Option<Map<String, Value>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Reads `name: value`.
pub fn header(line: &str) -> Result<(String, String), Error> {
    let parts = line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    parts.ok_or_else(|| Error(format!("the header {line:?} is not NAME: VALUE")))
}

/// What a client dials, and what it then sends.
pub(crate) struct Call {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) tls: Option<Layer>,
    pub(crate) message: Option<Message>,
    pub(crate) description: String,
}

impl Request {
    pub(crate) fn call(&self) -> Result<Call, Error> {
        let has_scheme = self.url.split('/').next().is_some_and(|start| start.ends_with(':'));
        let url = if has_scheme { self.url.clone() } else { format!("http://{}", self.url) };
        let invalid = |problem: &str| Error(format!("the URL {:?} {problem}", self.url));
        let uri: Uri = url.parse().map_err(|error| invalid(&format!("is not valid: {error}")))?;
        let scheme = uri.scheme_str().unwrap_or_default().to_ascii_lowercase();
        let (usual_port, is_tls, is_http) = match scheme.as_str() {
            "http" | "grpc" => (Some(80), false, true),
            "https" => (Some(443), true, true),
            "tls" => (Some(443), true, false),
            "tcp" => (None, false, false),
            _ => return Err(invalid("is not http, https, grpc, tls or tcp")),
        };
        let authority = uri.authority().filter(|it| !it.host().is_empty());
        let authority = authority.ok_or_else(|| invalid("has no host"))?;
        if authority.as_str().contains('@') {
            return Err(invalid("names a user; give an Authorization header instead"));
        }
        let is_bare = authority.as_str() == authority.host();
        let port = authority.port_u16().or(usual_port.filter(|_| is_bare)).filter(|&it| it != 0);
        let port = port.ok_or_else(|| invalid("needs a port from 1 to 65535"))?;
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        if !is_http
            && (!self.method.is_empty() || !self.headers.is_empty() || self.claims.is_some())
        {
            return Err(invalid("is not HTTP, so it takes no method, header or claim"));
        }
        let message =
            is_http.then(|| self.message(&uri, authority, scheme == "grpc")).transpose()?;
        Ok(Call {
            description: match message.as_ref().and_then(|it| it.method.as_ref()) {
                Some(method) => format!("{method} {url}"),
                None => url,
            },
            tls: is_tls.then(|| Layer::Tls(Rc::new(Tls::of_application(&host)))),
            host,
            port,
            message,
        })
    }

    fn message(&self, uri: &Uri, authority: &Authority, is_grpc: bool) -> Result<Message, Error> {
        let method = match self.method.as_str() {
            "" if is_grpc => Method::POST,
            "" => Method::GET,
            given => given.parse().map_err(|_| Error(format!("{given:?} is not a method")))?,
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut message = Message {
            method: Some(method.to_string()),
            path: Some(format!("{}{query}", uri.path())),
            claims: self.claims.clone().map(Rc::new),
            ..Message::to(authority.as_str())
        };
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| Error(format!("{name:?} is not the name of a header")))?;
            HeaderValue::try_from(value.trim())
                .map_err(|_| Error(format!("the header {name} holds a control character")))?;
            match name.as_str() {
                "host" => message.authority = value.trim().into(),
                name => message.append(name, Some(value.trim().into())),
            }
        }
        if is_grpc && !message.has("content-type") {
            message.append("content-type", Some("application/grpc".into()));
        }
        let is_placed = query.contains(TOKEN) || self.headers.iter().any(|it| it.1.contains(TOKEN));
        match (is_placed, &self.claims) {
            (true, None) => return Err(Error(format!("{TOKEN} needs the token's claims"))),
            (false, Some(_)) => message.append("authorization", Some(format!("Bearer {TOKEN}"))),
            _ => {}
        }
        Ok(message)
    }
}

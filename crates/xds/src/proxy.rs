//! What a client says about itself. None of it is verified.

use std::net::IpAddr;

use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::google::protobuf::value::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyKind {
    Sidecar,
    Router,
    Waypoint,
    Ztunnel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub kind: ProxyKind,
    /// As `pod.namespace`.
    pub name: String,
    pub namespace: String,
    pub service_account: Option<String>,
    pub node_name: Option<Text>,
    pub istio_version: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("node.id {0:?} is not of the form type~ip~pod.namespace~domain")]
    Shape(String),
    #[error("node.id has the type {0:?}, not sidecar, router, waypoint or ztunnel")]
    Kind(String),
    #[error("neither node.id nor INSTANCE_IPS holds an IP address")]
    Address,
}

impl TryFrom<&Node> for Proxy {
    type Error = Error;

    fn try_from(node: &Node) -> Result<Self, Error> {
        let metadata = |key: &str| match &node.metadata.as_ref()?.fields.get(key)?.kind {
            Some(Kind::StringValue(text)) if !text.is_empty() => Some(text.as_str()),
            _ => None,
        };
        let [kind, address, name, domain] = node.id.splitn(5, '~').collect::<Vec<_>>()[..] else {
            return Err(Error::Shape(node.id.clone()));
        };
        let kind = match kind {
            "sidecar" => ProxyKind::Sidecar,
            "router" => ProxyKind::Router,
            "waypoint" => ProxyKind::Waypoint,
            "ztunnel" => ProxyKind::Ztunnel,
            other => return Err(Error::Kind(other.to_owned())),
        };
        let are_addresses =
            |list: &str| list.split(',').all(|address| address.parse::<IpAddr>().is_ok());
        if !metadata("INSTANCE_IPS").is_some_and(are_addresses) && !are_addresses(address) {
            return Err(Error::Address);
        }
        Ok(Self {
            kind,
            name: name.to_owned(),
            namespace: metadata("NAMESPACE")
                .or(domain.split_once('.').map(|(first, _)| first))
                .unwrap_or_default()
                .to_owned(),
            service_account: metadata("SERVICE_ACCOUNT").map(str::to_owned),
            node_name: metadata("NODE_NAME").map(Text::from),
            istio_version: metadata("ISTIO_VERSION").map(str::to_owned),
        })
    }
}

impl Proxy {
    /// Whether it is of Istio 1.28 to 1.30, or does not say.
    pub fn is_supported_version(&self) -> bool {
        let minor = self
            .istio_version
            .as_deref()
            .and_then(|version| version.strip_prefix("1.")?.split(['.', '-']).next()?.parse().ok());
        minor.is_none_or(|minor: u32| (28..=30).contains(&minor))
    }
}

//! Reading what a client says about itself in an xDS Node.

use std::net::IpAddr;

use mizzen_api::mesh_config::ProxyConfig;
use mizzen_api::names::parse_bool;
use mizzen_collections::{Labels, Shared, Text};
use mizzen_mesh::proxies::{
    CertificateFiles, Interception, IpMode, IstioExtensions, ProxyClaims, ProxyKind, ProxyTraits,
    VersionBand,
};
use mizzen_mesh::workloads::Locality;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::google::protobuf::{Struct, Value, value::Kind};
use prost::Message;
use serde_json::Value as Json;

use super::telemetry::SERVICE_NAME;

/// What a node says stays in memory for a while after its stream has ended. A pod's annotations,
/// the largest part, are at most 256 KiB.
const LARGEST_NODE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the node is over {LARGEST_NODE_BYTES} bytes")]
    Size,
    #[error("node.id {0:?} is not of the form type~ip~pod.namespace~domain")]
    Shape(String),
    #[error("node.id has the type {0:?}, not sidecar, router, waypoint or ztunnel")]
    Kind(String),
    #[error("neither node.id nor INSTANCE_IPS holds an IP address")]
    Address,
    #[error("node.metadata.{key} is not {expected}")]
    Metadata { key: &'static str, expected: &'static str },
}

pub fn claims(node: &Node) -> Result<ProxyClaims, Error> {
    if node.encoded_len() > LARGEST_NODE_BYTES {
        return Err(Error::Size);
    }
    let metadata = Metadata(node.metadata.as_ref());
    let [kind, address, name, dns_domain] = Vec::from_iter(node.id.splitn(5, '~'))[..] else {
        return Err(Error::Shape(node.id.clone()));
    };
    let kind = match kind {
        "sidecar" => ProxyKind::Sidecar,
        "router" => ProxyKind::Router,
        "waypoint" => ProxyKind::Waypoint,
        "ztunnel" => ProxyKind::Ztunnel,
        other => return Err(Error::Kind(other.to_owned())),
    };
    let parse = |list: &str| list.split(',').map(|address| address.parse().ok()).collect();
    let addresses: Option<Vec<IpAddr>> = parse(metadata.text("INSTANCE_IPS")?);
    let addresses = addresses.or_else(|| parse(address)).ok_or(Error::Address)?;
    let namespace = match metadata.text("NAMESPACE")? {
        "" => dns_domain.split_once('.').unwrap_or_default().0,
        namespace => namespace,
    };
    let locality = node.locality.as_ref().map(|locality| Locality {
        region: locality.region.as_str().into(),
        zone: locality.zone.as_str().into(),
        subzone: locality.sub_zone.as_str().into(),
    });
    Ok(ProxyClaims {
        name: name.into(),
        namespace: namespace.into(),
        dns_domain: dns_domain.into(),
        service_account: metadata.text("SERVICE_ACCOUNT")?.into(),
        service_cluster: node.cluster.as_str().into(),
        workload_name: metadata.text("WORKLOAD_NAME")?.into(),
        node: metadata.text("NODE_NAME")?.into(),
        istio_version: metadata.text("ISTIO_VERSION")?.into(),
        labels: metadata.labels("LABELS", |_| true)?,
        static_labels: metadata.labels("STATIC_LABELS", |_| true)?,
        annotations: metadata
            .labels("ANNOTATIONS", |key| key.contains("istio.io/") || key == SERVICE_NAME)?,
        locality: locality.unwrap_or_default(),
        pod_ports: pod_ports(metadata.text("POD_PORTS")?)
            .ok_or(Error::Metadata { key: "POD_PORTS", expected: "a JSON list of ports" })?,
        other_metadata: metadata.others(),
        traits: Shared::new(traits(node, metadata, kind, IpMode::of(&addresses))?),
        addresses: addresses.into(),
        requested: Default::default(),
    })
}

/// Those that differ between replicas. The rest is stored once for all of them.
const OWN_METADATA: [&str; 3] = ["NAME", "NODE_NAME", "INSTANCE_IPS"];

/// Whether the node that `claims` came from has this text in its metadata.
pub(super) fn has_metadata(claims: &ProxyClaims, key: &str, text: &str) -> bool {
    match key {
        "NAME" => claims.own_name() == text,
        "NODE_NAME" => claims.node == text,
        "INSTANCE_IPS" => {
            Vec::from_iter(claims.addresses.iter().map(IpAddr::to_string)).join(",") == text
        }
        _ => claims.other_metadata.get(key).is_some_and(|own| *own == text),
    }
}

fn traits(
    node: &Node,
    metadata: Metadata<'_>,
    kind: ProxyKind,
    ip_mode: IpMode,
) -> Result<ProxyTraits, Error> {
    let text = |key| metadata.text(key).map(Text::from);
    let is_set = |key| metadata.flag(key).map(|flag| flag == Some(true));
    // These three are any text, of which only some means yes.
    let says_yes = |key| matches!(metadata.text(key).map(parse_bool), Ok(Some(true)));
    let files = |[chain, key, root]: [&'static str; 3]| {
        Ok(CertificateFiles {
            server_certificate: text(chain)?,
            private_key: text(key)?,
            ca_certificates: text(root)?,
        })
    };
    let networks = metadata.text("REQUESTED_NETWORK_VIEW")?.split(',');
    Ok(ProxyTraits {
        kind,
        is_grpc: metadata.text("GENERATOR")? == "grpc",
        version: version_band(metadata.text("ISTIO_VERSION")?),
        ip_mode,
        in_dual_stack_mesh: false,
        passage: Default::default(),
        interception: match metadata.text("INTERCEPTION_MODE")? {
            "TPROXY" => Interception::Tproxy,
            "NONE" => Interception::None,
            _ => Interception::Redirect,
        },
        cluster: text("CLUSTER_ID")?,
        network: text("NETWORK")?,
        network_view: networks.filter(|name| !name.is_empty()).map(Text::from).collect(),
        mesh_id: text("MESH_ID")?,
        captures_dns: is_set("DNS_CAPTURE")?,
        accepts_hbone: is_set("ENABLE_HBONE")?,
        never_sends_hbone: is_set("DISABLE_HBONE_SEND")?,
        discovers_metadata: metadata.flag("METADATA_DISCOVERY")?,
        is_unprivileged: says_yes("UNPRIVILEGED_POD"),
        http_proxy_port: metadata.text("HTTP_PROXY_PORT")?.parse().ok(),
        status_port: metadata.port("ENVOY_STATUS_PORT")?,
        prometheus_port: metadata.port("ENVOY_PROMETHEUS_PORT")?,
        accepts_http10: metadata.text("HTTP10")? == "1",
        idle_timeout: text("IDLE_TIMEOUT")?,
        balances_inbound_exactly: is_set("INBOUND_LISTENER_EXACT_BALANCE")?,
        balances_outbound_exactly: is_set("OUTBOUND_LISTENER_EXACT_BALANCE")?,
        server_certificate: files([
            "TLS_SERVER_CERT_CHAIN",
            "TLS_SERVER_KEY",
            "TLS_SERVER_ROOT_CERT",
        ])?,
        client_certificate: files([
            "TLS_CLIENT_CERT_CHAIN",
            "TLS_CLIENT_KEY",
            "TLS_CLIENT_ROOT_CERT",
        ])?,
        has_credential_socket: says_yes("credential"),
        has_file_credential_socket: says_yes("file-credential"),
        config: metadata
            .get("PROXY_CONFIG")
            .map(|config| Shared::new(ProxyConfig::from_node(&json(config)))),
        extensions: extensions(node),
    })
}

/// A version that cannot be read counts as current, and a missing patch as the highest.
fn version_band(version: &str) -> VersionBand {
    let version = version.strip_prefix("release-").unwrap_or(version);
    let digits = version.split(|character: char| !character.is_ascii_digit() && character != '.');
    let mut numbers = digits.take(1).flat_map(|it| it.split('.')).map_while(|it| it.parse().ok());
    let numbers: [Option<u32>; 3] = std::array::from_fn(|_| numbers.next());
    match numbers {
        [Some(1), Some(..28), _] => VersionBand::Older,
        [Some(1), Some(28), _] => VersionBand::V1_28,
        [Some(1), Some(29), Some(..2)] => VersionBand::V1_29,
        [Some(1), Some(29), _] => VersionBand::V1_29_2,
        [Some(1), Some(31..), _] | [Some(2..), Some(_), _] => VersionBand::Newer,
        _ => VersionBand::V1_30,
    }
}

fn extensions(node: &Node) -> IstioExtensions {
    if node.extensions.is_empty() {
        return IstioExtensions::default();
    }
    let enabled = || node.extensions.iter().filter(|extension| !extension.disabled);
    let has = |name| enabled().flat_map(|it| &it.type_urls).any(|own| own == name);
    IstioExtensions {
        alpn: has("istio.envoy.config.filter.http.alpn.v2alpha1.FilterConfig"),
        stats: has("stats.PluginConfig"),
        http_metadata_exchange: has("io.istio.http.peer_metadata.Config"),
        tcp_metadata_exchange: has("envoy.tcp.metadataexchange.config.MetadataExchange"),
        hbone_peer_metadata: has("envoy.extensions.network_filters.peer_metadata.Config"),
        // A factory of filter state has no configuration, and so no type.
        hashable_string: enabled().any(|extension| extension.name == "istio.hashable_string"),
    }
}

fn pod_ports(written: &str) -> Option<Vec<(Text, u16)>> {
    if written.is_empty() {
        return Some(Vec::new());
    }
    let ports: Vec<Json> = serde_json::from_str(written).ok()?;
    let of_tcp = ports.iter().filter(|port| port["protocol"] == "TCP").filter_map(|port| {
        let number = port["containerPort"].as_u64()?.try_into().ok()?;
        Some((port["name"].as_str().unwrap_or_default().into(), number))
    });
    Some(of_tcp.collect())
}

#[derive(Clone, Copy)]
struct Metadata<'a>(Option<&'a Struct>);

impl<'a> Metadata<'a> {
    fn get(self, key: &str) -> Option<&'a Kind> {
        self.0?.fields.get(key)?.kind.as_ref().filter(|kind| !matches!(kind, Kind::NullValue(_)))
    }

    fn text(self, key: &'static str) -> Result<&'a str, Error> {
        match self.get(key) {
            None => Ok(""),
            Some(Kind::StringValue(text)) => Ok(text),
            Some(_) => Err(Error::Metadata { key, expected: "a string" }),
        }
    }

    fn others(self) -> Labels {
        let fields = self.0.iter().flat_map(|all| &all.fields);
        let others = fields.filter(|(key, _)| !OWN_METADATA.contains(&key.as_str()));
        Labels::from_iter(others.filter_map(|(key, value)| match &value.kind {
            Some(Kind::StringValue(text)) => Some((key.as_str(), text.as_str())),
            _ => None,
        }))
    }

    fn flag(self, key: &'static str) -> Result<Option<bool>, Error> {
        match self.text(key)? {
            "" => Ok(None),
            text => parse_bool(text)
                .map(Some)
                .ok_or(Error::Metadata { key, expected: "\"true\" or \"false\"" }),
        }
    }

    fn port(self, key: &'static str) -> Result<u16, Error> {
        let number = self.get(key).map_or(Some(0), |kind| json(kind).as_u64()?.try_into().ok());
        number.ok_or(Error::Metadata { key, expected: "a port number" })
    }

    fn labels(self, key: &'static str, is_kept: fn(&str) -> bool) -> Result<Labels, Error> {
        let labels = match self.get(key) {
            None => Some(Labels::default()),
            Some(Kind::StructValue(map)) => {
                let kept = map.fields.iter().filter(|(name, _)| is_kept(name));
                let pairs = kept.map(|(name, value)| match &value.kind {
                    Some(Kind::StringValue(text)) => Some((name.as_str(), text.as_str())),
                    _ => None,
                });
                pairs.collect()
            }
            Some(_) => None,
        };
        labels.ok_or(Error::Metadata { key, expected: "a map of strings" })
    }
}

fn json(kind: &Kind) -> Json {
    let inner = |value: &Value| value.kind.as_ref().map_or(Json::Null, json);
    match kind {
        Kind::NullValue(_) => Json::Null,
        Kind::BoolValue(flag) => (*flag).into(),
        Kind::NumberValue(number) if number.fract() == 0.0 => (*number as i64).into(),
        Kind::NumberValue(number) => (*number).into(),
        Kind::StringValue(text) => text.as_str().into(),
        Kind::ListValue(list) => list.values.iter().map(inner).collect(),
        Kind::StructValue(map) => {
            map.fields.iter().map(|(key, value)| (key.clone(), inner(value))).collect()
        }
    }
}

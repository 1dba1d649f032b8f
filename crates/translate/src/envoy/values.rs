//! The small messages that every kind of resource is made of.

use ipnet::IpNet;
use mizzen_api::{Duration, ObjectRef};
use mizzen_collections::Text;
use mizzen_wire::envoy::config::cluster::v3::cluster::DnsLookupFamily;
use mizzen_wire::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use mizzen_wire::envoy::config::core::v3::{
    Address, AggregatedConfigSource, ApiVersion, CidrRange, ConfigSource, DataSource, HeaderValue,
    HeaderValueOption, Metadata, Pipe, SocketAddress, SubstitutionFormatString,
    TypedExtensionConfig, address, config_source, data_source, socket_address,
    substitution_format_string,
};
use mizzen_wire::envoy::extensions::common::dynamic_forward_proxy::v3::DnsCacheConfig;
use mizzen_wire::google::protobuf::{self, ListValue, Struct, value::Kind};
use mizzen_wire::pack;
use prost::Name;
use serde_json::Value;

pub fn duration(span: Duration) -> protobuf::Duration {
    protobuf::Duration { seconds: span.seconds(), nanos: span.subsecond_nanos() }
}

pub fn strings(texts: &[Text]) -> Vec<String> {
    texts.iter().map(String::from).collect()
}

pub fn extension(name: &str, config: &impl Name) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(pack(config)) }
}

/// The proxy's own stream, on which it waits for a resource however long that takes.
pub fn awaited_source() -> ConfigSource {
    let stream = config_source::ConfigSourceSpecifier::Ads(AggregatedConfigSource {});
    ConfigSource {
        config_source_specifier: Some(stream),
        initial_fetch_timeout: Some(Default::default()),
        resource_api_version: ApiVersion::V3.into(),
        ..Default::default()
    }
}

/// A TCP address or, with port zero, the path of a Unix socket.
pub fn address(host: &str, port: u16) -> Address {
    let address = if port == 0 {
        let path = host.strip_prefix("unix://").unwrap_or(host).into();
        address::Address::Pipe(Pipe { path, mode: 0 })
    } else {
        address::Address::SocketAddress(SocketAddress {
            address: host.into(),
            port_specifier: Some(socket_address::PortSpecifier::PortValue(port.into())),
            ..Default::default()
        })
    };
    Address { address: Some(address) }
}

/// Envoy requires a cluster and the filters that feed it to describe their cache alike.
pub fn dns_cache(host: &str) -> DnsCacheConfig {
    DnsCacheConfig {
        name: format!("{host}_dfp_dns_cache"),
        dns_lookup_family: DnsLookupFamily::V4Only.into(),
        ..Default::default()
    }
}

/// Names the Istio object that something was made from, in the form that istioctl reads.
pub fn config_path(ObjectRef { kind, key }: &ObjectRef) -> String {
    let info = kind.info();
    let resource = match kind {
        mizzen_api::Kind::VirtualService => "virtual-service",
        mizzen_api::Kind::DestinationRule => "destination-rule",
        _ => &info.name.to_ascii_lowercase(),
    };
    format!(
        "/apis/{}/{}/namespaces/{}/{resource}/{}",
        info.group, info.versions[0], key.namespace, key.name
    )
}

pub fn config_metadata(source: &ObjectRef) -> Metadata {
    let notes = structure(&serde_json::json!({ "config": config_path(source) }));
    Metadata { filter_metadata: [("istio".into(), notes)].into(), ..Default::default() }
}

/// Text in which Envoy expands `%OPERATOR%`.
pub fn substitution(format: &str) -> SubstitutionFormatString {
    let source = DataSource {
        specifier: Some(data_source::Specifier::InlineString(format.into())),
        ..Default::default()
    };
    SubstitutionFormatString {
        format: Some(substitution_format_string::Format::TextFormatSource(source)),
        ..Default::default()
    }
}

pub fn overwriting_header(name: &str, value: &str) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(HeaderValue { key: name.into(), value: value.into(), ..Default::default() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}

/// The fields of a JSON object. Any other value has none.
pub fn structure(object: &Value) -> Struct {
    let fields = object.as_object().into_iter().flatten();
    Struct { fields: fields.map(|(name, field)| (name.clone(), dynamic(field))).collect() }
}

fn dynamic(value: &Value) -> protobuf::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(dynamic).collect() })
        }
        Value::Object(_) => Kind::StructValue(structure(value)),
    };
    protobuf::Value { kind: Some(kind) }
}

pub fn range(range: IpNet) -> CidrRange {
    CidrRange {
        address_prefix: range.addr().to_string(),
        prefix_len: Some(u32::from(range.prefix_len()).into()),
    }
}

//! What one proxy is sent, still encoded. Most of the cost of a comparison is in turning resources
//! into JSON, so only those that are not the same message are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytes::Bytes;
use mizzen_inspect::Dump;
use mizzen_translate::envoy::ecds;
use mizzen_wire::{
    envoy::{
        config::{
            cluster::v3::Cluster,
            listener::v3::{Listener, filter::ConfigType},
        },
        extensions::filters::network::http_connection_manager::v3::{
            HttpConnectionManager, http_connection_manager::RouteSpecifier,
        },
    },
    json,
    type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE},
};
use prost::{
    Message, Name,
    encoding::{WireType, decode_key, decode_varint},
};
use serde::{Deserialize, Serialize};

/// Only the objects that istiod reads have been through etcd, and so have a `resourceVersion`.
const OBJECT_VERSION: &str = "/typedConfig/config/vmConfig/environmentVariables/keyValues\
                              /ISTIO_META_WASM_PLUGIN_RESOURCE_VERSION";

/// By type URL and name.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sent(BTreeMap<String, BTreeMap<String, Vec<u8>>>);

impl Sent {
    pub(super) fn add(&mut self, type_url: &str, name: String, body: Bytes) {
        self.0.entry(type_url.to_owned()).or_default().insert(name, body.into());
    }

    pub(super) fn resource_count(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    /// The resources of this type that Envoy would ask for.
    pub(super) fn references_to(&self, type_url: &str) -> Result<Vec<String>> {
        let all = |type_url: &str| self.0.get(type_url).into_iter().flat_map(BTreeMap::values);
        let mut names = BTreeSet::new();
        for body in all(CLUSTER).filter(|_| type_url == ASSIGNMENT) {
            names.extend(Cluster::decode(&body[..])?.eds_cluster_config.map(|it| it.service_name));
        }
        for body in all(LISTENER).filter(|_| type_url == ROUTE) {
            let listener = Listener::decode(&body[..])?;
            let chains = listener.filter_chains.into_iter().chain(listener.default_filter_chain);
            for filter in chains.flat_map(|chain| chain.filters) {
                if let Some(ConfigType::TypedConfig(config)) = filter.config_type
                    && config.type_url == HttpConnectionManager::type_url()
                    && let Some(RouteSpecifier::Rds(rds)) =
                        HttpConnectionManager::decode(&config.value[..])?.route_specifier
                {
                    names.insert(rds.route_config_name);
                }
            }
        }
        let listeners = all(LISTENER).filter(|_| type_url == EXTENSION_CONFIG);
        names.extend(listeners.flat_map(|body| ecds::named_by(body)));
        Ok(names.into_iter().collect())
    }

    /// Both sides, less the resources that are the same on both.
    pub(super) fn beside(&self, other: &Self) -> Result<[Dump; 2]> {
        let (mut dumps, none) = (<[Dump; 2]>::default(), BTreeMap::new());
        for type_url in BTreeSet::from_iter(self.0.keys().chain(other.0.keys())) {
            let sides = [self, other].map(|sent| sent.0.get(type_url).unwrap_or(&none));
            for name in BTreeSet::from_iter(sides.iter().flat_map(|side| side.keys())) {
                let bodies = sides.map(|side| side.get(name));
                if let [Some(left), Some(right)] = bodies
                    && same_message(type_url, left, right).is_some()
                {
                    continue;
                }
                for (dump, body) in dumps.iter_mut().zip(bodies) {
                    let Some(body) = body else { continue };
                    let named = dump.0.entry(type_url.clone()).or_default();
                    let mut resource = json::from_encoded(type_url, body)?;
                    resource.pointer_mut(OBJECT_VERSION).map(serde_json::Value::take);
                    named.insert(name.clone(), resource);
                }
            }
        }
        Ok(dumps)
    }
}

/// Present if two encodings differ in nothing but the order of fields and of map entries.
fn same_message(type_name: &str, left: &[u8], right: &[u8]) -> Option<()> {
    if left == right {
        return Some(());
    }
    let message = json::descriptor(type_name).ok()?;
    let is_map = |number| message.get_field(number).is_some_and(|field| field.is_map());
    let [left, right] = [fields(left)?, fields(right)?].map(|mut fields| {
        fields.sort_by_key(|&(number, _)| number);
        let runs = fields.chunk_by_mut(|left, right| left.0 == right.0);
        runs.filter(|run| run.len() > 1 && is_map(run[0].0)).for_each(<[_]>::sort_unstable);
        fields
    });
    left.iter().map(|field| field.0).eq(right.iter().map(|field| field.0)).then_some(())?;
    for (&(number, ours), &(_, theirs)) in left.iter().zip(&right).filter(|(a, b)| a != b) {
        if message.full_name() == "google.protobuf.Any" && number == 2 {
            same_message(str::from_utf8(left[0].1).ok()?, ours, theirs)?;
        } else {
            let kind = message.get_field(number)?.kind();
            same_message(kind.as_message()?.full_name(), ours, theirs)?;
        }
    }
    Some(())
}

/// The number and the payload of each.
fn fields(mut rest: &[u8]) -> Option<Vec<(u32, &[u8])>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let length = match wire_type {
            WireType::Varint => rest.iter().position(|&byte| byte < 0x80)? + 1,
            WireType::LengthDelimited => decode_varint(&mut rest).ok()?.try_into().ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        fields.push((number, rest.split_off(..length)?));
    }
    Some(fields)
}

#[test]
fn only_the_order_of_fields_and_of_map_entries_is_overlooked() -> Result<()> {
    let joined = |parts: [&str; 2]| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in parts {
            json::parse::<Cluster>(&serde_json::from_str(part)?)?.encode(&mut bytes)?;
        }
        Ok(bytes)
    };
    let entry = |key| {
        format!(r#"{{"typedExtensionProtocolOptions": {{"{key}": {{"@type": "{CLUSTER}"}}}}}}"#)
    };
    let (first, second) = (entry("a"), entry("b"));
    for ([one, other], is_same) in [
        ([r#"{"name": "a"}"#, r#"{"connectTimeout": "1s"}"#], true),
        ([&*first, &*second], true),
        ([r#"{"filters": [{"name": "a"}]}"#, r#"{"filters": [{"name": "b"}]}"#], false),
    ] {
        let [left, right] = [joined([one, other])?, joined([other, one])?];
        assert_eq!(same_message(CLUSTER, &left, &right).is_some(), is_same, "{one}");
    }
    Ok(())
}

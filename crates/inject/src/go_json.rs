//! The JSON that goes into the proxy's variables, with its keys in the order that istiod writes
//! them, so that a pod reads the same whichever of the two injected it.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// The fields of a container's port and of a probe. Any others follow by name.
const ORDER: [&str; 15] = [
    "name",
    "hostPort",
    "containerPort",
    "protocol",
    "hostIP",
    "httpGet",
    "tcpSocket",
    "grpc",
    "timeoutSeconds",
    "path",
    "port",
    "host",
    "scheme",
    "httpHeaders",
    "service",
];

pub(crate) fn text(value: &Value) -> String {
    serde_json::to_string(&Ordered(value)).expect("JSON values can be written")
}

struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) => {
                let mut fields = Vec::from_iter(map.iter().map(|(key, value)| (key, Self(value))));
                let rank = |key: &str| ORDER.iter().position(|known| *known == key);
                fields.sort_by_key(|(key, _)| rank(key).unwrap_or(ORDER.len()));
                serializer.collect_map(fields)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            scalar => scalar.serialize(serializer),
        }
    }
}

//! The Node with which a proxy introduces itself.

use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::google::protobuf::{self, ListValue, Struct, value::Kind};
use serde_json::{Value, json};

use crate::mesh::{Mesh, Pod, cluster_id};

/// Adds to `metadata` what every kind of proxy says.
pub(super) fn describe(role: &str, mesh: &Mesh, pod: &Pod, metadata: Value) -> Node {
    let Pod { name, ip, .. } = pod;
    let namespace = &mesh.apps[pod.app].namespace;
    let mut metadata = structure(&metadata);
    let common = json!({
        "NAME": name, "NAMESPACE": namespace, "INSTANCE_IPS": ip,
        "NODE_NAME": mesh.nodes[pod.node].name,
        "CLUSTER_ID": cluster_id(mesh.cluster_of(pod)), "ISTIO_VERSION": "1.30.3",
    });
    metadata.fields.extend(structure(&common).fields);
    Node {
        id: format!("{role}~{ip}~{name}.{namespace}~{namespace}.svc.cluster.local"),
        metadata: Some(metadata),
        ..Node::default()
    }
}

fn structure(object: &Value) -> Struct {
    let members = object.as_object().into_iter().flatten();
    Struct { fields: members.map(|(name, member)| (name.clone(), value(member))).collect() }
}

fn value(json: &Value) -> protobuf::Value {
    let kind = match json {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(value).collect() })
        }
        Value::Object(_) => Kind::StructValue(structure(json)),
    };
    protobuf::Value { kind: Some(kind) }
}

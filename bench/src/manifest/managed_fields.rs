//! Field ownership as an API server records it. It is much of a real pod, and all of it has to
//! be read past.

use serde_json::{Map, Value, json};

/// Items of a list that have one of these fields are owned one by one.
const LIST_KEYS: [&str; 6] = ["uid", "mountPath", "containerPort", "type", "ip", "name"];
/// Lists that are owned whole, whatever their items hold.
const ATOMIC_LISTS: [&str; 3] = ["containerStatuses", "endpoints", "sources"];

pub(super) fn record(object: &mut Value) {
    let mut written = fields(object);
    let status = written.remove("f:status");
    written.retain(|field, _| !matches!(field.as_str(), "." | "f:apiVersion" | "f:kind"));
    let entry = |manager: &str, fields: Value| {
        json!({
            "manager": manager, "operation": "Update", "apiVersion": object["apiVersion"],
            "time": super::CREATED, "fieldsType": "FieldsV1", "fieldsV1": fields,
        })
    };
    let mut entries = vec![entry("kube-controller-manager", written.into())];
    if let Some(status) = status {
        let mut entry = entry("kubelet", json!({"f:status": status}));
        entry["subresource"] = "status".into();
        entries.push(entry);
    }
    object["metadata"]["managedFields"] = entries.into();
}

fn fields(value: &Value) -> Map<String, Value> {
    let mut owned: Map<_, _> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| {
                let atomic = ATOMIC_LISTS.contains(&name.as_str());
                (format!("f:{name}"), if atomic { Map::new() } else { fields(member) }.into())
            })
            .collect(),
        Value::Array(items) => items
            .iter()
            .filter_map(|item| {
                let key = LIST_KEYS.into_iter().find(|key| item.get(key).is_some())?;
                Some((format!("k:{}", json!({key: item[key]})), fields(item).into()))
            })
            .collect(),
        _ => Map::new(),
    };
    if !owned.is_empty() {
        owned.insert(".".into(), json!({}));
    }
    owned
}

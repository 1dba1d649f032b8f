//! The page `/debug/ambientz`, which `serve` writes and `compare` reads.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_inspect::Dump;
use mizzen_wire::{Resource, json, type_url};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// istiod writes an empty list as null.
#[derive(Deserialize, Serialize)]
struct Page<T> {
    workloads: Option<Vec<T>>,
    services: Option<Vec<T>>,
    policies: Option<Vec<T>>,
}

pub(crate) fn write(
    addresses: &[Resource],
    policies: &[Resource],
) -> Result<impl Serialize + use<>> {
    let (mut workloads, mut services) = (Vec::<Box<RawValue>>::new(), Vec::new());
    for resource in addresses {
        let mut address = json::from_encoded(type_url::ADDRESS, &resource.body())?;
        respell_addresses(&mut address, false, |bytes| {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?;
            Some(address.to_string().into_bytes())
        });
        workloads.extend(address.get("workload").map(to_raw_value).transpose()?);
        services.extend(address.get("service").map(to_raw_value).transpose()?);
    }
    let policy = |resource: &Resource| {
        Ok(to_raw_value(&json::from_encoded(type_url::AUTHORIZATION, &resource.body())?)?)
    };
    let policies = policies.iter().map(policy).collect::<Result<_>>()?;
    Ok(Page { workloads: Some(workloads), services: Some(services), policies: Some(policies) })
}

pub(crate) fn read(page: &[u8]) -> Result<Dump> {
    let Page::<Value> { workloads, services, policies } = serde_json::from_slice(page)?;
    let name = |resource: &Value, fields: &[&str]| {
        Vec::from_iter(fields.iter().map(|field| resource[field].as_str().unwrap_or_default()))
            .join("/")
    };
    let mut addresses = BTreeMap::new();
    for (kind, resources, name_fields) in
        [("workload", workloads, &["uid"][..]), ("service", services, &["namespace", "hostname"])]
    {
        for mut resource in resources.into_iter().flatten() {
            respell_addresses(&mut resource, false, |text| {
                Some(match str::from_utf8(text).ok()?.parse().ok()? {
                    IpAddr::V4(address) => address.octets().into(),
                    IpAddr::V6(address) => address.octets().into(),
                })
            });
            addresses.insert(name(&resource, name_fields), json!({ kind: resource }));
        }
    }
    let policies = policies
        .into_iter()
        .flatten()
        .map(|policy| (name(&policy, &["namespace", "name"]), policy))
        .collect();
    Ok(Dump(
        [(type_url::ADDRESS.to_owned(), addresses), (type_url::AUTHORIZATION.to_owned(), policies)]
            .into(),
    ))
}

/// The page has each address as the base64 of its text, where xDS has that of its bytes.
fn respell_addresses(value: &mut Value, is_address: bool, respell: fn(&[u8]) -> Option<Vec<u8>>) {
    match value {
        Value::Object(map) => map
            .iter_mut()
            .for_each(|(key, value)| respell_addresses(value, key.starts_with("address"), respell)),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| respell_addresses(item, is_address, respell))
        }
        Value::String(encoded) if is_address => {
            if let Some(bytes) = BASE64_STANDARD.decode(&encoded).ok().and_then(|it| respell(&it)) {
                *encoded = BASE64_STANDARD.encode(bytes);
            }
        }
        _ => {}
    }
}

//! Reading what istiod holds for ztunnel from `/debug/ambientz`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use mizzen_inspect::Dump;
use mizzen_wire::type_url;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::Peer;

#[derive(Deserialize)]
struct Ambientz {
    workloads: Option<Vec<Value>>,
    services: Option<Vec<Value>>,
    policies: Option<Vec<Value>>,
}

pub(super) async fn fetch(peer: &Peer) -> Result<Dump> {
    let Ambientz { workloads, services, policies } =
        serde_json::from_slice(&get(peer, "/debug/ambientz").await?)?;
    let name = |resource: &Value, fields: &[&str]| {
        Vec::from_iter(fields.iter().map(|field| resource[field].as_str().unwrap_or_default()))
            .join("/")
    };
    let mut addresses = BTreeMap::new();
    for (kind, resources, name_fields) in
        [("workload", workloads, &["uid"][..]), ("service", services, &["namespace", "hostname"])]
    {
        for mut resource in resources.into_iter().flatten() {
            restore_addresses(&mut resource, false);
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
fn restore_addresses(value: &mut Value, is_address: bool) {
    match value {
        Value::Object(map) => map
            .iter_mut()
            .for_each(|(key, value)| restore_addresses(value, key.starts_with("address"))),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| restore_addresses(item, is_address))
        }
        Value::String(encoded) if is_address => {
            match BASE64_STANDARD
                .decode(&encoded)
                .ok()
                .and_then(|text| str::from_utf8(&text).ok()?.parse().ok())
            {
                Some(IpAddr::V4(address)) => *encoded = BASE64_STANDARD.encode(address.octets()),
                Some(IpAddr::V6(address)) => *encoded = BASE64_STANDARD.encode(address.octets()),
                None => {}
            }
        }
        _ => {}
    }
}

pub(super) async fn get(peer: &Peer, path: &str) -> Result<Bytes> {
    ensure!(!peer.is_secure(), "istiod serves its debug endpoints over http://");
    let authority = peer.against.authority().context("the address has no host")?.as_str();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(authority).await?))
            .await?;
    tokio::spawn(connection);
    let mut request =
        Request::get(path).header(header::HOST, authority).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(peer.authorization()?.map(|value| (header::AUTHORIZATION, value)));
    let response = sender.send_request(request).await?;
    ensure!(response.status().is_success(), "{path} answered {}", response.status());
    Ok(response.into_body().collect().await?.to_bytes())
}

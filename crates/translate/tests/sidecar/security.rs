//! What a sidecar's inbound listeners let through.

mod authorization;
mod mtls;
mod tokens;
mod verdict;
mod waypoints;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use mizzen_api::{Installation, Update};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::{json, type_url};
use serde_json::{Value, json};

const HTTP: u16 = 8080;
const TCP: u16 = 9090;

const WORKLOAD: &str = "
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}}, status: {podIP: 10.0.0.1}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop},
 spec: {selector: {app: web}, ports: [{name: http, port: 8080}, {name: tcp, port: 9090}]}}";

/// A mesh with the sidecar of `shop/web` connected.
struct Web(Pipeline);

impl Web {
    fn under(documents: &[&str]) -> Self {
        let node = json!({
            "id": "sidecar~10.0.0.1~web.shop~shop.svc.cluster.local",
            "metadata": {
                "NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "ISTIO_VERSION": "1.30.3",
                "LABELS": { "app": "web" }, "ENABLE_HBONE": "true",
            },
        });
        let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
        let settings = Settings { ambient: true, derives_endpoints: true, ..Settings::default() };
        let mut pipeline = Pipeline::new(&settings);
        let objects = parsed(&[&[WORKLOAD], documents].concat().join("\n---\n"));
        pipeline.apply_with_proxies(objects, [(0, Some(claims.into()))]);
        Self(pipeline)
    }

    fn listener(&self, name: &str) -> Rc<Value> {
        // Many cases give the same listener, and decoding it is most of their time.
        thread_local!(static DECODED: RefCell<HashMap<Bytes, Rc<Value>>> = RefCell::default());
        let sent = self.0.envoy.sent(&self.0.graph.view(), 0);
        let (_, listeners) = sent.iter().find(|(url, _)| *url == type_url::LISTENER).unwrap();
        let listener = listeners.iter().find(|listener| *listener.name() == name).unwrap();
        let decode = |body: &Bytes| Rc::new(json::from_encoded(type_url::LISTENER, body).unwrap());
        DECODED.with_borrow_mut(|decoded| {
            decoded.entry(listener.body()).or_insert_with_key(decode).clone()
        })
    }
}

fn parsed(file: &str) -> Vec<Update> {
    Files::parse(Installation::default(), "mesh.yaml", file.as_bytes())
}

/// `path` is `namespace/name`, and `spec` the inside of a flow map.
fn object(kind: &str, path: &str, spec: &str) -> String {
    let (namespace, name) = path.split_once('/').unwrap();
    let metadata = format!("{{name: {name}, namespace: {namespace}}}");
    format!(
        "{{apiVersion: security.istio.io/v1, kind: {kind}, metadata: {metadata}, spec: {{{spec}}}}}"
    )
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

//! Traffic that leaves the mesh through a waypoint, and traffic that enters it through one.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use mizzen_testbed::{Host, controllers::Pod, parse_yaml};
use serde_json::json;

use super::{Ambient, DENIED, OBJECTS, ON_SERVICE, node_as, until};
use crate::{
    envoy::{
        application::{self, Application},
        proxy::{Envoy, Protocol},
        secrets::Secrets,
    },
    support::source::Source,
};

const ADMIN: &str = "to: [{operation: {paths: [/admin/*], ports: ['80']}}]";

const FRONT: &str = "
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: front, namespace: shop}
spec:
  selector: {app: front}
  servers: [{hosts: ['*'], port: {name: http, number: 8080, protocol: HTTP}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: front, namespace: shop}
spec:
  hosts: ['*']
  gateways: [front]
  http: [{route: [{destination: {host: shelf, port: {number: 80}}}]}]";

impl Ambient<'_> {
    pub(super) async fn guards_egress(&self, outside: &Host) -> Result<()> {
        Application::start(outside, "outside")?;
        let entry = SocketAddr::from((Ipv4Addr::new(192, 0, 2, 1), 80));
        let port = application::PORT;
        self.put(&format!(
            "{{apiVersion: networking.istio.io/v1, kind: ServiceEntry,
              metadata: {{name: outside, namespace: shop, labels: {{istio.io/use-waypoint: waypoint}}}},
              spec: {{hosts: [outside.example], addresses: [{}], resolution: STATIC,
                ports: [{{name: http, number: 80, targetPort: {port}, protocol: HTTP}}],
                endpoints: [{{address: {}}}]}}}}",
            entry.ip(),
            outside.address,
        ))
        .await?;
        let target = "{group: networking.istio.io, kind: ServiceEntry, name: outside}";
        self.enforce(target, "DENY", ADMIN).await?;
        until(&self.alice, entry, "/admin/keys", 403, DENIED).await?;
        until(&self.alice, entry, "/books", 200, "outside").await.map(drop)
    }

    pub(super) async fn guards_ingress(&self, front: &Host) -> Result<()> {
        let pod = Pod::new("shop", "front", front.address);
        let mut object = pod.object();
        object["metadata"]["annotations"] = json!({});
        Source::Files.put(self.bed, &object).await?;
        self.put(FRONT).await?;
        self.enforce(ON_SERVICE, "DENY", ADMIN).await?;
        let secrets = Secrets::issued_to(self.bed, &Source::Files, &pod).await?;
        let node = node_as("router", &object);
        let mut gateway = Envoy::spawn(self.bed, front, node, Protocol::StateOfTheWorld, secrets)?;
        gateway.until_configured().await?;
        let entrance = (front.address, 8080).into();
        until(front, entrance, "/admin/keys", 200, "old").await?;

        for mut service in parse_yaml(OBJECTS)? {
            if service["metadata"]["name"] == "shelf" {
                service["metadata"]["labels"]["istio.io/ingress-use-waypoint"] = "true".into();
                Source::Files.put(self.bed, &service).await?;
            }
        }
        until(front, entrance, "/admin/keys", 403, DENIED).await?;
        until(front, entrance, "/new", 200, "new").await?;
        gateway.rejected_nothing().await
    }
}

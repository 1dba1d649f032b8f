//! The kinds that are read as protobuf give the records that their JSON gives.

use anyhow::{Result, ensure};
use http::{HeaderValue, Request, header};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::client::Body;
use mizzen_api::{Installation, Kind, Record, Update};
use mizzen_source::cluster::snapshot;
use mizzen_testbed::{Cluster, wait};
use serde_json::json;

const KINDS: [Kind; 4] = [Kind::Pod, Kind::Service, Kind::EndpointSlice, Kind::Node];

/// Between them they set every field that is read, and leave out every one that may be.
const OBJECTS: &str = r#"
apiVersion: v1
kind: Pod
metadata:
  name: full-NAME
  generateName: full-
  namespace: shop
  labels: {app: cart, empty: ""}
  annotations: {sidecar.istio.io/inject: "caf\u00e9", other: ignored}
  finalizers: [example.com/keep]
  ownerReferences:
  - {apiVersion: v1, kind: Node, name: bystander, uid: a}
  - {apiVersion: apps/v1, kind: ReplicaSet, name: cart-1, uid: b, controller: true}
spec:
  serviceAccountName: default
  nodeName: full-NAME
  hostNetwork: true
  hostname: cart-0
  subdomain: carts
  containers:
  - {name: cart, image: cart, ports: [{name: dns, containerPort: 53, protocol: UDP}, {containerPort: 80}]}
  initContainers:
  - {name: once, image: once, ports: [{containerPort: 81}]}
  - name: istio-proxy
    image: proxyv2:1.30.3
    restartPolicy: Always
    args: ["", router]
    ports: [{name: metrics, containerPort: 15090}]
    env: [{name: ISTIO_META_NETWORK, value: east}, {name: ISTIO_META_EMPTY, value: ""}]
status:
  phase: Failed
  podIP: 10.0.0.1
  podIPs: [{ip: 10.0.0.1}, {ip: "fd00::1"}]
  conditions: [{type: Initialized, status: "False"}, {type: Ready, status: "True"}]
---
{apiVersion: v1, kind: Pod, metadata: {name: bare-NAME, namespace: shop}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: v1
kind: Service
metadata: {name: full-NAME, namespace: shop}
spec:
  type: LoadBalancer
  selector: {app: cart}
  externalIPs: [192.0.2.1, 192.0.2.2]
  internalTrafficPolicy: Local
  externalTrafficPolicy: Local
  trafficDistribution: PreferClose
  publishNotReadyAddresses: true
  ports:
  - {name: web, port: 80, targetPort: http, appProtocol: http2}
  - {name: dns, port: 53, targetPort: 5353, protocol: UDP}
status:
  loadBalancer: {ingress: [{ip: 192.0.2.3}, {hostname: cart.example.com}]}
  conditions:
  - {type: istio.io/WaypointBound, status: "True", reason: Bound, message: to it, observedGeneration: 3, lastTransitionTime: "2026-01-05T09:30:00Z"}
---
{apiVersion: v1, kind: Service, metadata: {name: bare-NAME, namespace: shop}, spec: {type: ExternalName, externalName: example.com}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: full-NAME, namespace: shop, labels: {kubernetes.io/service-name: cart}}
addressType: IPv4
ports: [{name: dns, port: 53, protocol: UDP}, {name: any}]
endpoints:
- addresses: [10.0.0.1, 10.0.0.2]
  conditions: {ready: false, serving: true, terminating: false}
  targetRef: {kind: Pod, namespace: shop, name: cart-0, uid: c}
- addresses: [10.0.0.3]
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: bare-NAME, namespace: shop}, addressType: FQDN}
---
apiVersion: v1
kind: Node
metadata: {name: full-NAME, labels: {topology.kubernetes.io/zone: a}}
status:
  addresses: [{type: InternalIP, address: 10.1.0.1}, {type: ExternalIP, address: 192.0.2.4}]
  nodeInfo: {kubeletVersion: v1.33.2}
---
{apiVersion: v1, kind: Node, metadata: {name: bare-NAME}}
"#;

/// As through a proxy that filters lists, and reads no protobuf.
pub(super) fn in_json(client: Client) -> Client {
    let forward = tower::service_fn(move |mut request: Request<Body>| {
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let client = client.clone();
        async move { client.send(request).await }
    });
    Client::new(forward, "default")
}

/// Some of the objects are listed, and the others come through watches.
pub(super) async fn agree(cluster: &Cluster, client: Client, name: &str) -> Result<()> {
    let installation = Installation::default();
    cluster.apply(&OBJECTS.replace("NAME", &format!("listed-{name}"))).await?;
    let (mut updates, mut sequel) = snapshot(client, installation.clone(), wait::DEADLINE).await?;
    cluster.apply(&OBJECTS.replace("NAME", &format!("watched-{name}"))).await?;
    let terminating = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("full-watched-{name}"), "namespace": "shop"}});
    cluster.delete(&terminating).await?;

    for kind in KINDS {
        let info = kind.info();
        let names = GroupVersionKind::gvk(info.group, info.versions[0], info.name);
        let api = Api::<DynamicObject>::all_with(cluster.client(), &ApiResource::from_gvk(&names));
        for object in api.list(&Default::default()).await? {
            let expected = Record::from_value(&installation, kind, &serde_json::to_value(object)?);
            assert!(expected.object.is_some(), "{expected:?}");
            wait::until("the record that JSON gives", async || {
                updates.extend(sequel.take());
                let records = updates.iter().flat_map(|update| match update {
                    Update::Listed { records, .. } => &records[..],
                    Update::Changed(record) => std::slice::from_ref(record),
                    _ => &[],
                });
                let read = records.rev().find(|record| record.name == expected.name);
                ensure!(read == Some(&expected), "{read:#?} is not {expected:#?}");
                Ok(())
            })
            .await?;
        }
    }
    Ok(())
}

//! A second API server, which istiod reads through a remote secret.

use anyhow::{Result, ensure};
use mizzen_meshgen::{REMOTE, in_remote};
use mizzen_testbed::{Bed, Cluster, Crds, locate, parse_yaml, wait};
use serde_json::{Value, json};

use super::{
    reference::{built_in, debug},
    store::Store,
};

pub(super) struct Remote {
    pub(super) store: Store,
    _cluster: Cluster,
}

impl Remote {
    /// Also gives what its API server makes by itself.
    pub(super) async fn join(bed: &Bed, local: &Cluster) -> Result<(Self, Vec<Value>)> {
        let cluster = Cluster::start_remote(bed, 1).await?;
        cluster.install_crds(Crds::Folder(locate::shared("corpus/crds")?)).await?;
        cluster.create_namespace("sentinel").await?;
        local.apply_object(cluster.remote_secret(REMOTE).await?).await?;
        let objects = built_in(&cluster).await?.into_iter().map(in_remote).collect();
        Ok((Self { store: Store::connect(&cluster.etcd_url())?, _cluster: cluster }, objects))
    }

    /// Sends a sentinel through the watches of workloads. Gives the identities that istiod's endpoints
    /// will then have.
    pub(super) async fn send_sentinels(&mut self, mark: &str, serial: u8) -> Result<[String; 2]> {
        let metadata = format!("namespace: sentinel, name: {mark}far");
        let objects = parse_yaml(&format!(
            "{{apiVersion: v1, kind: Service,
               metadata: {{{metadata}, annotations: {{networking.istio.io/exportTo: .}}}},
               spec: {{clusterIP: 10.97.255.1, ports: [{{port: 1}}], selector: {{app: {mark}far}}}}}}\n---\n\
             {{apiVersion: v1, kind: Pod, metadata: {{{metadata}}},
               spec: {{serviceAccountName: {mark}far-pod}},
               status: {{phase: Running, podIP: 10.255.2.{serial},
                 conditions: [{{type: Ready, status: 'True'}}]}}}}\n---\n\
             {{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
               metadata: {{{metadata}, labels: {{kubernetes.io/service-name: {mark}far}}}},
               ports: [{{port: 1}}], endpoints: [{{addresses: [10.255.2.{serial}],
                 targetRef: {{kind: Pod, {metadata}}}}}]}}\n---\n\
             {{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {{{metadata}}},
               spec: {{address: 10.255.3.{serial}, labels: {{app: {mark}far}},
                 serviceAccount: {mark}far-entry}}}}"
        ))?;
        self.store.put(objects.iter()).await?;
        Ok(["pod", "entry"].map(|kind| format!("/sa/{mark}far-{kind}")))
    }

    /// Adds and removes a gateway in each cluster that has only a host name. istiod updates the
    /// gateways of DNS clusters only on an event that changes no gateway with an address.
    pub(super) async fn until_gateways_settle(&mut self, local: &mut Store) -> Result<()> {
        let host = "sentinel.invalid";
        let addresses = [(json!([{"type": "Hostname", "value": host}]), 2), (json!([]), 0)];
        for (addresses, expected) in addresses {
            let labels = json!({"topology.istio.io/network": "sentinel"});
            let gateway = json!({
                "apiVersion": "gateway.networking.k8s.io/v1",
                "kind": "Gateway",
                "metadata": {"namespace": "sentinel", "name": "way", "uid": "way", "labels": labels},
                "spec": {
                    "gatewayClassName": "other",
                    "addresses": addresses,
                    "listeners": [{"name": "mesh", "port": 15008, "protocol": "HBONE"}],
                },
            });
            for store in [&mut *local, &mut self.store] {
                store.put([&gateway].into_iter()).await?;
            }
            wait::until("istiod to reload its gateways", async || {
                ensure!(debug("debug/pushcontext").await?.matches(host).count() == expected);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

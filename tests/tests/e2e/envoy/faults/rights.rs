//! Rights that a running control plane loses, or never had.

use anyhow::{Result, ensure};
use mizzen_testbed::{Cluster, wait};
use mizzen_wire::type_url::{CLUSTER, ROUTE};

use super::{
    api_server::{definition_of, until_errors_stand},
    trial::Trial,
};
use crate::support::{objects::yaml, stored};

pub(super) const USER: &str = "control-plane";
pub(super) const OUTSIDE_PORT: u16 = 81;

const RIGHTS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: control-plane}
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [gateways, gatewayclasses, listenersets, referencegrants, httproutes, grpcroutes, tlsroutes,
       tcproutes, $more]
    verbs: ['*']
  - apiGroups:
      ['', apps, apiextensions.k8s.io, authentication.k8s.io, discovery.k8s.io, coordination.k8s.io,
       admissionregistration.k8s.io, networking.k8s.io, networking.istio.io, security.istio.io,
       extensions.istio.io, telemetry.istio.io]
    resources: ['*']
    verbs: ['*']
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: control-plane}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: control-plane}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]";

const OUTSIDE: &str = "
apiVersion: v1
kind: Service
metadata: {name: outside, namespace: shop}
spec: {clusterIP: 10.96.0.11, ports: [{name: http, port: 81}]}";

const SENTINEL: &str = "
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: outside, namespace: shop}
spec:
  hosts: [outside]
  http: [{match: [{port: 81}], route: [{destination: {host: outside}}], timeout: 5s}]";

const POLICY: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: outside, namespace: shop}
spec:
  targetRefs: [{group: '', kind: Service, name: outside}]
  validation: {hostname: outside.example, wellKnownCACertificates: System}";

pub(super) async fn prepare(cluster: &Cluster) -> Result<()> {
    cluster.apply(OUTSIDE).await?;
    grant(cluster, "'*'").await
}

async fn grant(cluster: &Cluster, more: &str) -> Result<()> {
    cluster.apply(&RIGHTS.replace("$more", more)).await
}

pub(super) async fn are_withdrawn(trial: &mut Trial<'_>) -> Result<()> {
    let binding = stored::name("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", USER);
    trial.cluster().delete(&binding).await?;
    for kind in ["pods", "authorizationpolicies", "customresourcedefinitions"] {
        // A watch is authorized only as it begins.
        wait::until(&format!("{kind} to be refused"), async || {
            trial.gate.end_watches();
            let (log, watch) = (trial.mesh.plane.process.log()?, format!("watch of {kind}"));
            ensure!(log.lines().any(|line| line.contains(&watch) && line.contains("forbidden")));
            Ok(())
        })
        .await?;
    }
    until_errors_stand(trial, true).await?;
    trial.edit().await?;
    grant(trial.cluster(), "'*'").await?;
    trial.converge().await
}

/// Their CRD is installed under a replica that may not list them.
pub(super) async fn lack_backend_policies(trial: &mut Trial<'_>) -> Result<()> {
    let bed = trial.mesh.bed;
    let policies = || definition_of(bed, "BackendTLSPolicy");
    trial.cluster().remove_crds(policies()?).await?;
    grant(trial.cluster(), "gateways").await?;
    trial.cluster().apply(SENTINEL).await?;
    trial.converge().await?;

    trial.cluster().install_crds(policies()?).await?;
    trial.mesh.plane.process.logged(&["backendtlspolicies", "routes wait"]).await?;
    trial.cluster().apply(POLICY).await?;
    trial.edit().await?;
    // A removal passes, and comes through the same watch after the edit.
    trial.cluster().delete(&yaml(SENTINEL)?).await?;
    let (before, port) = (trial.settled[0].clone(), OUTSIDE_PORT.to_string());
    let routes = wait::until("the removal", async || {
        let routes = trial.witnesses[0].now().remove(ROUTE).unwrap_or_default();
        ensure!(routes.get(&port).is_some_and(|it| *it != before[ROUTE][&port]));
        Ok(routes)
    });
    ensure!(routes.await?["80"] == before[ROUTE]["80"], "an edited route did not wait");

    grant(trial.cluster(), "'*'").await?;
    trial.converge().await?;
    let secured = format!("outbound|{port}||outside.shop.svc.cluster.local");
    ensure!(trial.settled[0][CLUSTER][&secured] != before[CLUSTER][&secured], "it has no TLS");
    Ok(())
}

//! istio-cni's agent, with the settings of its chart's ambient profile.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::json;

use super::{AGENT_NAMESPACE, API_ADDRESS, API_PORT, Machine, Site};
use crate::{Process, Program, cluster, http, locate};

const ACCOUNT: &str = "istio-cni";
const SELECTORS: &str = "[
    {podSelector: {matchLabels: {istio.io/dataplane-mode: ambient}}},
    {podSelector: {matchExpressions: [{key: istio.io/dataplane-mode, operator: NotIn, values: [none]}]},
     namespaceSelector: {matchLabels: {istio.io/dataplane-mode: ambient}}}]";

impl Site<'_> {
    /// Starts `install_cni`, whose plugin `istio-cni` must lie beside it. It sees a root folder of its own.
    pub async fn start_istio_cni(
        &self,
        machine: &Machine,
        install_cni: &Path,
        uses_nftables: bool,
    ) -> Result<Process> {
        let rbac = "rbac.authorization.k8s.io";
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": ACCOUNT},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": AGENT_NAMESPACE}],
        });
        self.cluster.apply_object(binding).await?;
        let token = self.daemon_token(machine, (AGENT_NAMESPACE, ACCOUNT), cluster::ISSUER).await?;
        fs::create_dir_all(machine.path("account"))?;
        fs::write(machine.path("account/token"), token)?;
        fs::copy(self.bed.path(cluster::CERTIFICATE), machine.path("account/ca.crt"))?;

        // It looks for the node's namespace and the kubelet's user.
        machine.list_process(1, "/", &machine.host)?;
        for (name, text) in
            [("comm", "kubelet\n"), ("cmdline", "kubelet\0"), ("status", "Uid:\t0\t0\t0\t0\n")]
        {
            fs::write(machine.path("proc/1").join(name), text)?;
        }

        let mut program = Program::new(locate::in_workspace("tests/src/cni/istio.sh"))
            .args([&machine.folder, &std::path::absolute(install_cni)?])
            .env("CNI_AGENT_RUN_DIR", machine.path("state"))
            .env("ZTUNNEL_UDS_ADDRESS", machine.ztunnel_socket());
        for (name, value) in [
            ("KUBERNETES_SERVICE_HOST", API_ADDRESS),
            ("KUBERNETES_SERVICE_PORT", API_PORT),
            ("NODE_NAME", &machine.name),
            ("REPAIR_NODE_NAME", &machine.name),
            ("REPAIR_REPAIR_PODS", "true"),
            ("POD_NAMESPACE", AGENT_NAMESPACE),
            ("EXCLUDE_NAMESPACES", AGENT_NAMESPACE),
            ("AMBIENT_ENABLED", "true"),
            ("AMBIENT_ENABLEMENT_SELECTOR", SELECTORS),
            ("AMBIENT_DNS_CAPTURE", "true"),
            ("AMBIENT_IPV6", "true"),
            ("AMBIENT_RECONCILE_POD_RULES_ON_STARTUP", "true"),
            ("NATIVE_NFTABLES", &uses_nftables.to_string()),
            ("CLOUD_PLATFORM", "none"),
        ] {
            program = program.env(name, value);
        }
        let mut agent = machine.host.spawn(&program, self.bed)?;
        let readiness = format!("http://{}:8000/readyz", machine.host.address);
        agent.until_ready(async || http::get(&readiness).await.map(drop)).await?;
        Ok(agent)
    }
}

//! The same pods through istiod and through Mizzen, under settings that Istio's test data lacks.

use anyhow::{Result, ensure};
use mizzen_testbed::pods::{difference, normalized};
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Crds, SYSTEM_NAMESPACE, istio_chart, locate, parse_yaml,
};
use serde_json::{Value, json};

use super::{Webhook, pod};

const VALUES: &str = "
pilot: {cni: {enabled: true, provider: multus}, crlConfigMapName: revoked}
gateways: {securityContext: {runAsNonRoot: true}}
sidecarInjectorWebhook:
  injectedAnnotations: {team: mesh}
  templates:
    extra: 'spec: {containers: [{name: app, env: [{name: OWNER, value: {{ .DeploymentMeta.Name | upper }} }]}]}'
global:
  hub: mirror.example
  tag: 1.30.3-debug
  imagePullPolicy: Always
  imagePullSecrets: [registry]
  caAddress: ca.example:443
  meshID: mesh1
  network: net1
  multiCluster: {clusterName: Kubernetes}
  logAsJson: true
  nativeNftables: true
  mountMtlsCerts: true
  trustBundleName: roots
  sts: {servicePort: 15463}
  proxy:
    tracer: datadog
    outlierLogPath: /dev/stdout
    includeOutboundPorts: '443'
    excludeInboundPorts: '1, 2'
    seccompProfile: {type: RuntimeDefault}
meshConfig:
  trustDomain: shop.example
  defaultConfig:
    terminationDrainDuration: 1.5s
    proxyMetadata: {ISTIO_META_ENABLE_HBONE: 'true', ESCAPED: 'a\\\"b'}
    proxyHeaders: {requestId: {disabled: true}, xForwardedHost: {enabled: true}}
";

const OBJECTS: &str = "
{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: all, namespace: istio-system},
 spec: {concurrency: 3, environmentVariables: {A: root, B: root}}}
---
{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: all, namespace: shop},
 spec: {image: {imageType: distroless}, environmentVariables: {B: namespace, C: namespace}}}
---
{apiVersion: networking.istio.io/v1beta1, kind: ProxyConfig, metadata: {name: own, namespace: shop},
 spec: {selector: {matchLabels: {app: own}}, concurrency: 0, environmentVariables: {C: workload}}}
";

const ANNOTATIONS: &str = r#"
{}
---
proxy.istio.io/config: |
  concurrency: 5
  drain_duration: 2m
  tracingServiceName: CANONICAL_NAME_ONLY
  holdApplicationUntilProxyStarts: true
  proxyMetadata: {C: annotation, D: annotation}
  proxyHeaders: {server: {value: shop}}
  proxyStatsMatcher: {inclusionSuffixes: [b], inclusionPrefixes: [a]}
  tracing: {sampling: 12.5, custom_tags: {a_b: {header: {name: x, defaultValue: z}}}}
  gatewayTopology: {numTrustedProxies: 2, proxyProtocol: {}}
  unknown: 1
---
{proxy.istio.io/config: 'proxyMetadata: {IPTABLES_TRACE_LOGGING: "true"}', sidecar.istio.io/proxyImageType: default}
---
{sidecar.istio.io/interceptionMode: TPROXY, sidecar.istio.io/capNetBindService: 'true', sidecar.istio.io/proxyCPULimit: 500m}
---
{sidecar.istio.io/interceptionMode: NONE, sidecar.istio.io/bootstrapOverride: custom, sidecar.istio.io/proxyImage: own/proxy}
---
sidecar.istio.io/userVolume: '[{"name": "certs", "secret": {"secretName": "certs"}}]'
sidecar.istio.io/userVolumeMount: '[{"name": "certs", "mountPath": "/certs"}]'
apm.datadoghq.com/env: '{"DD_ENV": "prod", "DD_VERSION": 2}'
k8s.v1.cni.cncf.io/networks: '[{"name": "storage"}]'
---
{prometheus.io/port: '9090', prometheus_io_path: /m, status.sidecar.istio.io/port: '15025', sidecar.istio.io/logLevel: debug}
---
{prometheus.io/scrape: 'false', sidecar.istio.io/rewriteAppHTTPProbers: 'false', traffic.sidecar.istio.io/excludeInterfaces: eth1}
---
{sidecar.istio.io/proxyMemory: lots}
"#;

const OWN_PARTS: &str = "
- name: istio-proxy
  image: auto
  resources: {}
  env: [{name: MINE, value: x}, {name: TRUST_DOMAIN, value: mine}]
  ports: [{containerPort: 8443, name: https}]
  securityContext: {runAsUser: 2000}
- name: other
  image: other:1
  resources: {}
  livenessProbe: {grpc: {port: 9000, service: live}, timeoutSeconds: 2}
  startupProbe: {httpGet: {port: 443, scheme: HTTPS, host: h, httpHeaders: [{name: a, value: b}]}}
  lifecycle: {preStop: {httpGet: {port: 81, path: /stop}}}
";

fn pods() -> Result<Vec<Value>> {
    let mut pods = Vec::new();
    for annotations in parse_yaml(ANNOTATIONS)? {
        for (template, native) in [
            ("sidecar", "true"),
            ("sidecar, extra", "false"),
            ("gateway", "true"),
            ("grpc-agent", "false"),
        ] {
            let mut plain = pod("web", annotations.clone());
            plain["metadata"]["annotations"]["inject.istio.io/templates"] = template.into();
            plain["metadata"]["annotations"]["sidecar.istio.io/nativeSidecar"] = native.into();
            let mut full = plain.clone();
            full["metadata"]["labels"] =
                json!({"app": "own", "version": "v2", "topology.istio.io/network": "net2"});
            full["metadata"]["generateName"] = "report-29000000-".into();
            full["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "report-29000000", "uid": "1", "controller": true}]);
            let parts = parse_yaml(OWN_PARTS)?.remove(0);
            full["spec"]["containers"] =
                json!([parts[0], plain["spec"]["containers"][0], parts[1]]);
            full["spec"]["initContainers"] =
                json!([{"name": "migrate", "image": "migrate:1", "resources": {}}]);
            full["spec"]["serviceAccountName"] = "reports".into();
            pods.extend([plain, full]);
        }
    }
    Ok(pods)
}

#[test]
fn both_kinds_of_template_give_the_pods_that_istiod_does() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::Schemaless).await?;
        cluster.create_namespace("shop").await?;
        cluster.apply(OBJECTS).await?;
        let pods = pods()?;
        let admit_all = async |binary, config_map: &Value| {
            cluster.apply_object(config_map.clone()).await?;
            let plane = ControlPlane::discovery(binary, &cluster).start(bed).await?;
            let webhook =
                Webhook::connect(&cluster.root_certificate(SYSTEM_NAMESPACE).await?).await?;
            let mut admitted = Vec::new();
            for pod in &pods {
                let outcome = webhook.admit("/inject/cluster/Kubernetes/net/net3", pod).await?;
                admitted.push(outcome.map_or(Value::Null, |pod| normalized(&pod)));
            }
            plane.terminate().await.map(|()| admitted)
        };

        for values in [json!({}), parse_yaml(VALUES)?.remove(0)] {
            let [mesh, with_istios] = istio_chart::config_maps(&values)?;
            cluster.apply_object(mesh).await?;
            let mut with_built_in = with_istios.clone();
            let own = &values["sidecarInjectorWebhook"];
            with_built_in["data"]["config"] =
                json!({"templates": own["templates"], "injectedAnnotations": own["injectedAnnotations"]}).to_string().into();

            let expected = admit_all(locate::istiod()?, &with_istios).await?;
            let injected = expected.iter().filter(|pod| pod.is_object()).count();
            ensure!(injected >= pods.len() / 2, "istiod injected only {injected}");
            for (name, config_map) in [("Istio's", with_istios), ("built-in", with_built_in)] {
                let admitted = admit_all(locate::mizzen()?, &config_map).await?;
                let pairs = admitted.iter().zip(&expected).enumerate();
                let found = pairs.filter_map(|(number, (ours, theirs))| {
                    Some(format!("pod {number}: {}", difference(ours, theirs)?))
                });
                let differences = Vec::from_iter(found).join("\n");
                ensure!(differences.is_empty(), "with {name} templates:\n{differences}");
            }
        }
        Ok(())
    })
}

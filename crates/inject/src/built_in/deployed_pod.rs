//! The pods of a Gateway's Deployment. Each field and each order is what istiod stores, since any
//! difference would replace the pods when one control plane takes over from the other.

use mizzen_api::kubernetes::Pod as Injected;
use serde_json::{Value, json};

use super::environment::Environment;
use super::parts::{self, HEALTH_PORT, METRICS_PORT};
use super::storage::{self, Role};
use crate::annotations::{AGENT_LOG_LEVEL, COMPONENT_LOG_LEVEL, LOG_LEVEL};
use crate::deployment::Site;
use crate::injector::PROXY_ID;
use crate::input::Input;
use crate::path::{CLUSTER, NETWORK};
use crate::pod::{CONTAINERS, PROXY, items, list_of};

const NODE_NAME: (&str, &str) = ("ISTIO_META_NODE_NAME", "spec.nodeName");
const INTERCEPTION_MODE: &str = "ISTIO_META_INTERCEPTION_MODE";

pub(super) fn spec(input: &Input<'_>, site: &Site<'_>) -> Value {
    let mut proxy = parts::container(input, PROXY, &input.config.values.global.proxy.image);
    let port = |name, port| json!({ "name": name, "containerPort": port, "protocol": "TCP" });
    proxy["ports"] = json!([
        port("metrics", 15020),
        port("status-port", HEALTH_PORT),
        port("http-envoy-prom", METRICS_PORT),
    ]);
    proxy["args"] = arguments(input, site).into();
    proxy["startupProbe"] = probe(1, 1, 30);
    proxy["readinessProbe"] = probe(0, 15, 4);
    proxy["securityContext"] = json!({
        "privileged": false,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
        "capabilities": { "drop": ["ALL"] },
    });
    proxy["volumeMounts"] = storage::mounts(input, Role::Deployed);
    let mut spec = json!({ "serviceAccountName": site.order.account });
    spec["volumes"] = storage::volumes(input, Role::Deployed);
    match site.order.role.ends_tunnels() {
        true => as_waypoint(input, site, &mut spec, &mut proxy),
        false => as_gateway(input, site, &mut spec, &mut proxy),
    }
    spec[CONTAINERS] = vec![proxy].into();
    spec
}

fn as_gateway(input: &Input<'_>, site: &Site<'_>, spec: &mut Value, proxy: &mut Value) {
    let (global, gateways) = (&input.config.values.global, &input.config.values.gateways);
    spec["securityContext"] = parts::if_set(&gateways.security_context).unwrap_or_else(|| {
        let mut context = parts::low_ports();
        copy_if_set(&mut context, "seccompProfile", &gateways.seccomp_profile);
        context
    });
    proxy["securityContext"]["runAsUser"] = input.user.into();
    proxy["securityContext"]["runAsGroup"] = input.group.into();
    copy_if_set(proxy, "resources", &global.proxy.resources);
    copy_if_set(proxy, "lifecycle", &global.proxy.lifecycle);
    proxy["env"] = Environment::new(input)
        .identity()
        .limit("ISTIO_CPU_LIMIT", "limits.cpu")
        .set(Injected::CONFIG_VARIABLE, input.proxy.json() + "\n")
        .set("ISTIO_META_POD_PORTS", "[]")
        .set("ISTIO_META_APP_CONTAINERS", "")
        .runtime()
        .set(CLUSTER, global.multi_cluster.cluster_name.or(input.cluster))
        .field(NODE_NAME.0, NODE_NAME.1)
        .set(INTERCEPTION_MODE, input.proxy.interception_mode())
        .unless_empty(NETWORK, network(input, site))
        .workload(input.owner.name)
        .mesh()
        .proxy_metadata()
        .unless_empty("ISTIO_META_REQUESTED_NETWORK_VIEW", site.network())
        .finish();
}

fn as_waypoint(input: &Input<'_>, site: &Site<'_>, spec: &mut Value, proxy: &mut Value) {
    let (global, gateways) = (&input.config.values.global, &input.config.values.gateways);
    for placement in ["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"] {
        copy_if_set(spec, placement, &global.waypoint[placement]);
    }
    copy_if_set(proxy, "resources", &global.waypoint["resources"]);
    let context = &mut proxy["securityContext"];
    copy_if_set(context, "seccompProfile", &gateways.seccomp_profile);
    if global.platform != "openshift" {
        (context["runAsUser"], context["runAsGroup"]) = (PROXY_ID.into(), PROXY_ID.into());
    }
    // Or it would send a tunnel from one network on to another.
    let is_east_west = site.order.role == mizzen_api::gateway::Role::EastWest;
    let view = if is_east_west { network(input, site) } else { "" };
    proxy["env"] = Environment::new(input)
        .field("ISTIO_META_SERVICE_ACCOUNT", "spec.serviceAccountName")
        .field(NODE_NAME.0, NODE_NAME.1)
        .identity()
        .limit("ISTIO_CPU_LIMIT", "limits.cpu")
        .set(Injected::CONFIG_VARIABLE, input.proxy.json() + "\n")
        .proxy_metadata()
        .runtime()
        .set(CLUSTER, global.multi_cluster.cluster_name.or("Kubernetes"))
        .unless_empty(NETWORK, network(input, site))
        .unless_empty("ISTIO_META_REQUESTED_NETWORK_VIEW", view)
        .set(INTERCEPTION_MODE, "REDIRECT")
        .workload(input.owner.name)
        .mesh()
        .finish();

    // Nothing mounts these two.
    list_of(&mut spec["volumes"]).extend([
        json!({ "name": "go-proxy-envoy", "emptyDir": { "medium": "Memory" } }),
        json!({ "name": "go-proxy-data", "emptyDir": {} }),
    ]);
    keep_in_order(
        &mut spec["volumes"],
        "workload-socket istio-envoy go-proxy-envoy istio-data go-proxy-data istio-podinfo \
         istio-token istiod-ca-cert",
    );
    keep_in_order(
        &mut proxy["volumeMounts"],
        "workload-socket istiod-ca-cert istio-data istio-envoy istio-token istio-podinfo",
    );
}

fn arguments(input: &Input<'_>, site: &Site<'_>) -> Vec<String> {
    let (global, is_waypoint) = (&input.config.values.global, site.order.role.ends_tunnels());
    let proxy = &global.proxy;
    let domain = format!("$(POD_NAMESPACE).svc.{}", proxy.cluster_domain);
    let cluster = format!("{}.$(POD_NAMESPACE)", site.order.account);
    let mut words = vec!["proxy", if is_waypoint { "waypoint" } else { "router" }];
    words.extend(["--domain", &domain]);
    if is_waypoint {
        words.extend(["--serviceCluster", &cluster]);
    }
    for (flag, annotation, configured) in [
        ("--proxyLogLevel", LOG_LEVEL, &proxy.log_level),
        ("--proxyComponentLogLevel", COMPONENT_LOG_LEVEL, &proxy.component_log_level),
        ("--log_output_level", AGENT_LOG_LEVEL, &global.logging.level),
    ] {
        words.extend([flag, input.annotation_or(annotation, configured)]);
    }
    let mut arguments = Vec::from_iter(words.into_iter().map(str::to_owned));
    if !is_waypoint && global.sts.service_port.or("0") != "0" {
        arguments.push(format!("--stsPort={}", global.sts.service_port));
    }
    arguments.extend(global.log_as_json.then(|| "--log_as_json".to_owned()));
    if is_waypoint && !proxy.outlier_log_path.is_empty() {
        arguments.push(format!("--outlierLogPath={}", proxy.outlier_log_path));
    }
    arguments
}

fn probe(delay: u32, period: u32, failures: u32) -> Value {
    json!({
        "httpGet": { "path": "/healthz/ready", "port": HEALTH_PORT, "scheme": "HTTP" },
        "initialDelaySeconds": delay,
        "periodSeconds": period,
        "timeoutSeconds": 1,
        "successThreshold": 1,
        "failureThreshold": failures,
    })
}

fn network<'a>(input: &Input<'a>, site: &Site<'a>) -> &'a str {
    match site.network() {
        "" => &input.config.values.global.network,
        own => own,
    }
}

fn copy_if_set(target: &mut Value, key: &str, configured: &Value) {
    if parts::if_set(configured).is_some() || !items(configured).is_empty() {
        target[key] = configured.clone();
    }
}

fn keep_in_order(list: &mut Value, names: &str) {
    let named = |name| items(list).iter().find(|item| item["name"] == name).cloned();
    *list = names.split_whitespace().filter_map(named).collect();
}

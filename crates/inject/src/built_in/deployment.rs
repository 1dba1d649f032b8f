//! The `kube-gateway` and `waypoint` templates: the objects around a Gateway's pods.

use mizzen_api::names::{annotation, label};
use serde_json::{Value, json};

use super::deployed_pod;
use crate::deployment::{Part, ServicePort, Site};
use crate::input::Input;
use crate::pod::object;

const CLASS_LABEL: &str = "gateway.networking.k8s.io/gateway-class-name";
/// These speak of the Gateway itself.
const NOT_PASSED_ON: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "gateway.istio.io/controller-version",
    "gateway.istio.io/name-override",
    annotation::GATEWAY_SERVICE_ACCOUNT,
];

type Pairs<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn objects(input: &Input<'_>, site: &Site<'_>) -> Vec<(Part, Value)> {
    let order = site.order;
    let selector = json!({ "matchLabels": { label::GATEWAY_NAME: site.name } });
    let make = |part: Part| {
        let (version, kind) = part.type_names();
        let mut made =
            json!({ "apiVersion": version, "kind": kind, "metadata": metadata(site, part) });
        made["spec"] = match part {
            Part::ServiceAccount => return (part, made),
            Part::Deployment => json!({ "selector": selector, "template": pod(input, site) }),
            Part::Service => service(site),
            Part::Autoscaler => json!({
                "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": order.name },
                "maxReplicas": 1,
            }),
            Part::DisruptionBudget => json!({ "selector": selector }),
        };
        (part, made)
    };
    Part::ALL.map(make).into()
}

/// The Gateway's, over `defaults` and under `fixed`.
fn labels(site: &Site<'_>, defaults: Pairs<'_>, fixed: Pairs<'_>) -> Value {
    let own = site.labels.iter().map(|(key, value)| (*key, *value));
    let names = [(label::GATEWAY_NAME, site.name), (CLASS_LABEL, site.class)];
    defaults.iter().copied().chain(own).chain(names).chain(fixed.iter().copied()).collect()
}

fn annotations(site: &Site<'_>, defaults: Pairs<'_>, fixed: Pairs<'_>) -> Value {
    let own = site.annotations.iter().map(|(key, value)| (*key, *value));
    let own = own.filter(|(key, _)| !NOT_PASSED_ON.contains(key));
    defaults.iter().copied().chain(own).chain(fixed.iter().copied()).collect()
}

fn metadata(site: &Site<'_>, part: Part) -> Value {
    let order = site.order;
    let defaults: Pairs<'_> = match part {
        Part::Service if order.role.ends_tunnels() => {
            &[(annotation::TRAFFIC_DISTRIBUTION, "PreferClose")]
        }
        _ => &[],
    };
    json!({
        "name": if part == Part::ServiceAccount { &order.account } else { &order.name },
        "namespace": site.namespace,
        "labels": labels(site, &[], &[]),
        "annotations": annotations(site, defaults, &[]),
        "ownerReferences": [{
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "Gateway",
            "name": site.name,
            "uid": site.uid,
        }],
    })
}

fn pod(input: &Input<'_>, site: &Site<'_>) -> Value {
    let mut defaults = vec![
        (label::INJECT, "false"),
        (label::CANONICAL_NAMES[0], site.order.name.as_str()),
        (label::CANONICAL_REVISIONS[0], "latest"),
    ];
    defaults.extend(site.order.role.ends_tunnels().then_some((label::DATAPLANE_MODE, "none")));
    let scraping = [
        (label::REVISION, input.revision),
        ("prometheus.io/path", "/stats/prometheus"),
        ("prometheus.io/port", "15020"),
        ("prometheus.io/scrape", "true"),
    ];
    let metadata = object([
        ("labels", labels(site, &defaults, &[(label::GATEWAY_MANAGED, site.controller_label())])),
        ("annotations", annotations(site, &[], &scraping)),
    ]);
    super::parts::partial(input, metadata, deployed_pod::spec(input, site))
}

fn service(site: &Site<'_>) -> Value {
    let port = |ServicePort { name, number, application_protocol }: &ServicePort| json!({ "name": name, "port": number, "protocol": "TCP", "appProtocol": application_protocol });
    let mut spec = json!({
        "type": site.service_type,
        "ipFamilyPolicy": "PreferDualStack",
        "selector": { label::GATEWAY_NAME: site.name },
        "ports": Vec::from_iter(site.ports.iter().map(port)),
    });
    let address = site.order.gateway["spec"]["addresses"][0]["value"].as_str();
    if let Some(address) = address.filter(|_| site.service_type == "LoadBalancer") {
        spec["loadBalancerIP"] = address.into();
    }
    spec
}

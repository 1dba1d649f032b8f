//! The input of the templates that make a Gateway's objects.

use std::collections::BTreeMap;

use gtmpl_ng::Value;
use mizzen_api::gateway::Role;
use mizzen_api::names::label;

use super::data::{kubernetes, masked, of_any_proxy, structure};
use super::masking::mask;
use crate::deployment::{ServicePort, Site};
use crate::input::Input;

pub(super) fn of(input: &Input<'_>, site: &Site<'_>) -> Value {
    let order = site.order;
    let metadata = kubernetes("metadata", &order.gateway["metadata"]);
    let port = |ServicePort { name, number, application_protocol }: &ServicePort| {
        structure([
            ("Name", masked(name)),
            ("Port", (*number).into()),
            ("AppProtocol", masked(application_protocol)),
        ])
    };
    // In Go the metadata is embedded, so its fields are at the top too.
    let mut fields = match &metadata {
        Value::Map(fields) => fields.clone(),
        _ => Default::default(),
    };
    let own = [
        ("ObjectMeta", metadata),
        ("Spec", kubernetes("spec", &order.gateway["spec"])),
        ("GatewayClass", masked(site.class)),
        ("DeploymentName", masked(&order.name)),
        ("ServiceAccount", masked(&order.account)),
        ("Ports", Value::Array(site.ports.iter().map(port).collect())),
        ("ServiceType", masked(site.service_type)),
        ("ClusterID", masked(input.cluster)),
        ("KubeVersion", order.kubernetes_version.into()),
        ("Revision", input.revision.into()),
        ("InfrastructureLabels", map(&site.labels)),
        ("InfrastructureAnnotations", map(&site.annotations)),
        ("GatewayNameLabel", label::GATEWAY_NAME.into()),
        ("IsEastWestGateway", (order.role == Role::EastWest).into()),
        ("ControllerLabel", site.controller_label().into()),
    ];
    let all = of_any_proxy(input).into_iter().chain(own);
    fields.extend(all.map(|(name, value)| (name.to_owned(), value)));
    Value::Object(fields)
}

fn map(pairs: &BTreeMap<&str, &str>) -> Value {
    Value::Map(pairs.iter().map(|(key, value)| (mask(key).into_owned(), masked(value))).collect())
}

//! What templates of either sort are told of a Gateway.

use std::collections::{BTreeMap, HashSet};

use mizzen_api::gateway::Role;
use mizzen_api::names::label;
use serde_json::Value;

use super::Order;
use crate::input::Input;
use crate::pod::{entries, text};

const SERVICE_TYPE: &str = "networking.istio.io/service-type";
const RESERVED_PREFIX: &str = "gateway.networking.k8s.io/";
const STATUS_PORT: (&str, u16) = ("status-port", 15021);
const MOST_PORT_NAME_CHARACTERS: usize = 63;

pub(crate) struct Site<'a> {
    pub order: &'a Order,
    /// The Gateway's own.
    pub name: &'a str,
    pub namespace: &'a str,
    pub uid: &'a str,
    pub class: &'a str,
    pub labels: BTreeMap<&'a str, &'a str>,
    pub annotations: BTreeMap<&'a str, &'a str>,
    pub service_type: &'a str,
    pub ports: Vec<ServicePort>,
}

pub(crate) struct ServicePort {
    pub name: String,
    pub number: u16,
    pub application_protocol: String,
}

impl<'a> Site<'a> {
    pub(super) fn new(input: &Input<'a>, order: &'a Order) -> Self {
        let (metadata, spec) = (&order.gateway["metadata"], &order.gateway["spec"]);
        let class = text(&spec["gatewayClassName"]);
        let mut labels = passed_on(order, "labels");
        let network: &str = &input.config.values.global.network;
        // istiod goes by the class's name here, and pods would roll if their labels differed.
        if class.contains("waypoint") || class.contains("east-west") {
            if !network.is_empty() && metadata["labels"][label::NETWORK].is_null() {
                labels.insert(label::NETWORK, network);
            }
        } else if order.is_ambient && metadata["labels"][label::DATAPLANE_MODE].is_null() {
            labels.entry(label::DATAPLANE_MODE).or_insert("none");
        }
        let usual_type = if order.role == Role::Waypoint { "ClusterIP" } else { "LoadBalancer" };
        Self {
            order,
            name: text(&metadata["name"]),
            namespace: text(&metadata["namespace"]),
            uid: text(&metadata["uid"]),
            class,
            labels,
            annotations: passed_on(order, "annotations"),
            service_type: metadata["annotations"][SERVICE_TYPE].as_str().unwrap_or(usual_type),
            ports: service_ports(order),
        }
    }

    /// The value of `gateway.istio.io/managed` on its pods, whatever the controller is called.
    pub(crate) fn controller_label(&self) -> &'static str {
        match self.order.role {
            Role::Waypoint => "istio.io-mesh-controller",
            Role::EastWest => "istio.io-eastwest-controller",
            Role::Gateway | Role::Remote => "istio.io-gateway-controller",
        }
    }

    /// The network that its labels name, or nothing.
    pub(crate) fn network(&self) -> &'a str {
        self.labels.get(label::NETWORK).copied().unwrap_or_default()
    }
}

/// The `labels` or the `annotations` that the Gateway gives its objects.
fn passed_on<'a>(order: &'a Order, which: &str) -> BTreeMap<&'a str, &'a str> {
    let pairs = |map: &'a Value| entries(map).map(|(key, value)| (key.as_str(), text(value)));
    match order.gateway["spec"]["infrastructure"].get(which) {
        Some(own) => pairs(own).filter(|(key, _)| !key.starts_with(RESERVED_PREFIX)).collect(),
        None if order.copies_metadata => pairs(&order.gateway["metadata"][which]).collect(),
        None => BTreeMap::new(),
    }
}

/// The API server refuses a Service that repeats a number or a name.
fn service_ports(order: &Order) -> Vec<ServicePort> {
    let (name, number) = STATUS_PORT;
    let (mut names, mut numbers) = (HashSet::from([name.to_owned()]), HashSet::from([number]));
    let mut ports =
        vec![ServicePort { name: name.into(), number, application_protocol: "tcp".into() }];
    for port in order.ports.iter().filter(|port| numbers.insert(port.number)) {
        let whole = port.name.replace('.', "-");
        let cut = &whole[..whole.floor_char_boundary(MOST_PORT_NAME_CHARACTERS)];
        let mut name = cut.trim_end_matches('-').to_owned();
        let mut numbered = format!("port-{}", port.number);
        while name.is_empty() || !names.insert(name.clone()) {
            name.clone_from(&numbered);
            numbered.push('x');
        }
        let application_protocol = port.protocol.to_lowercase();
        ports.push(ServicePort { name, number: port.number, application_protocol });
    }
    ports
}

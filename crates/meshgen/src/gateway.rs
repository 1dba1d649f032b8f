//! The kinds of `gateway.networking.k8s.io`: waypoints and network gateways.

use serde_json::{Value, json};

use crate::universe::{NETWORKS, WAYPOINTS};
use crate::{Generator, identity, merged};

const VERSION: &str = "gateway.networking.k8s.io/v1";
const WAYPOINT_CLASS: &str = "istio-waypoint";

impl Generator {
    pub(crate) fn gateway_class(&mut self) -> Value {
        let spec = json!({"controllerName": "istio.io/mesh-controller"});
        let fields = json!({"metadata": self.waypoint_metadata(), "spec": spec});
        merged(self.envelope(VERSION, "GatewayClass", None, WAYPOINT_CLASS), fields)
    }

    pub(crate) fn gateway(&mut self) -> Value {
        let (namespace, name) = (self.some_namespace(), self.pick(&WAYPOINTS));
        let gateway = self.envelope(VERSION, "Gateway", Some(namespace), name);
        let (class, metadata) = if self.one_in(5) {
            ("istio-remote", json!({"labels": {"topology.istio.io/network": self.pick(&NETWORKS)}}))
        } else {
            (WAYPOINT_CLASS, self.waypoint_metadata())
        };
        let from = self.pick(&["Same", "All", "Selector"]);
        let selector = (from == "Selector").then(|| self.namespace_selector());
        let listener = json!({
            "name": "mesh",
            "port": 15008,
            "protocol": "HBONE",
            "allowedRoutes": {"namespaces": {"from": from, "selector": selector}},
        });
        let [_, of_namespace, of_name] = identity(&gateway).map(|part| part.as_bytes()[0]);
        let addresses = self.few(&[
            json!({"type": "IPAddress", "value": format!("10.97.{of_namespace}.{of_name}")}),
            json!({"type": "Hostname", "value": format!("{name}.{namespace}.svc.cluster.local")}),
        ]);
        let fields = json!({
            "metadata": metadata,
            "spec": {"gatewayClassName": class, "listeners": [listener]},
            "status": (!self.one_in(8)).then(|| json!({"addresses": addresses})),
        });
        merged(gateway, fields)
    }

    fn waypoint_metadata(&mut self) -> Value {
        let serves = self.maybe(2, &["all", "all", "all", "workload", "service", "none"]);
        let binding = self.maybe(5, &["PROXY", "PROXY/15088", "NONE"]);
        json!({
            "labels": {"istio.io/waypoint-for": serves},
            "annotations": {"ambient.istio.io/waypoint-inbound-binding": binding},
        })
    }
}

//! The few names, labels and addresses that all kinds draw from.

use serde_json::{Value, json};

use crate::{Generator, merged};

pub(crate) const NAMESPACES: [&str; 3] = ["istio-system", "shop", "bank"];
pub(crate) const NAMES: [&str; 3] = ["a", "b", "c"];
pub(crate) const NODES: [&str; 2] = ["node-a", "node-b"];
pub(crate) const NETWORKS: [&str; 2] = ["east", "west"];
/// Mostly one, since a waypoint takes effect only where several objects agree on its name.
pub(crate) const WAYPOINTS: [&str; 4] = ["gate", "gate", "gate", "door"];
pub(crate) const ACCOUNTS: [&str; 2] = ["default", "clerk"];
pub(crate) const ADDRESSES: [&str; 4] = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"];
pub(crate) const PORT_NAMES: [&str; 3] = ["http", "grpc-api", "db"];
pub(crate) const TARGET_PORTS: [u16; 3] = [80, 8080, 9090];
const APPS: [&str; 2] = ["web", "api"];
const VERSIONS: [&str; 2] = ["v1", "v2"];

impl Generator {
    /// Most objects share one namespace.
    pub(crate) fn some_namespace(&mut self) -> &'static str {
        if self.one_in(2) { NAMESPACES[1] } else { self.pick(&NAMESPACES) }
    }

    pub(crate) fn namespaced(&mut self, version: &str, kind: &str, fields: Value) -> Value {
        let (namespace, name) = (self.some_namespace(), self.pick(&NAMES));
        merged(self.envelope(version, kind, Some(namespace), name), fields)
    }

    pub(crate) fn selector(&mut self) -> Value {
        json!({"app": self.pick(&APPS), "version": self.maybe(4, &VERSIONS)})
    }

    pub(crate) fn workload_labels(&mut self) -> Value {
        if self.one_in(12) {
            return Value::Null;
        }
        let labels = json!({
            "app": self.pick(&APPS),
            "version": self.maybe(2, &VERSIONS),
            "service.istio.io/canonical-name": self.maybe(8, &["canon"]),
            "service.istio.io/workload-name": self.maybe(10, &["named"]),
            "networking.istio.io/tunnel": self.maybe(8, &["http"]),
            "gateway.networking.k8s.io/gateway-name": self.maybe(4, &WAYPOINTS),
        });
        merged(labels, self.waypoint_choice())
    }

    pub(crate) fn workload_annotations(&mut self) -> Value {
        json!({"ambient.istio.io/redirection": self.maybe(2, &["enabled", "enabled", "disabled"])})
    }

    /// What Services, ServiceEntries and Namespaces may say of how clients reach them.
    pub(crate) fn routing_metadata(&mut self) -> Value {
        let distribution = self.maybe(5, &["PreferClose", "PreferSameNode", "Anywhere"]);
        let ingress = json!({"istio.io/ingress-use-waypoint": self.maybe(3, &["true", "false"])});
        json!({
            "labels": merged(ingress, self.waypoint_choice()),
            "annotations": {"networking.istio.io/traffic-distribution": distribution},
        })
    }

    fn waypoint_choice(&mut self) -> Value {
        json!({
            "istio.io/use-waypoint": self.maybe(3, &[&WAYPOINTS[..], &["none"]].concat()),
            "istio.io/use-waypoint-namespace": self.maybe(4, &NAMESPACES),
        })
    }

    pub(crate) fn namespace_selector(&mut self) -> Value {
        let operator = self.pick(&["In", "NotIn"]);
        let expression = json!({"key": "team", "operator": operator, "values": ["blue"]});
        self.pick(&[
            json!({"matchLabels": {"team": "red"}}),
            json!({"matchExpressions": [expression]}),
        ])
    }
}

//! The kinds of `networking.istio.io`.

use serde_json::{Value, json};

use crate::Generator;
use crate::universe::{ACCOUNTS, ADDRESSES, NETWORKS, PORT_NAMES, TARGET_PORTS};

const VERSION: &str = "networking.istio.io/v1";
/// The last is a Service's too.
const HOSTS: [&str; 3] = ["one.example.com", "two.example.com", "a.shop.svc.cluster.local"];

impl Generator {
    pub(crate) fn service_entry(&mut self) -> Value {
        let resolution = self.pick(&["NONE", "STATIC", "STATIC", "DNS"]);
        let named = self.few(&PORT_NAMES).into_iter().zip(self.few(&[80, 443, 3306]));
        let ports = Value::from_iter(named.map(|(name, number)| {
            json!({
                "name": name,
                "number": number,
                "protocol": self.pick(&["HTTP", "TCP", "TLS", "GRPC"]),
                "targetPort": self.maybe(3, &TARGET_PORTS),
            })
        }));
        let range = if resolution == "DNS" { "192.0.2.3" } else { "198.51.100.0/24" };
        let mut spec = json!({
            "hosts": self.few(&HOSTS),
            "addresses": self.sometimes(2, |this| this.few(&["192.0.2.1", "192.0.2.2", range]).into()),
            "ports": ports,
            "resolution": resolution,
            "location": self.maybe(2, &["MESH_INTERNAL"]),
            "subjectAltNames": self.maybe(6, &[json!(["spiffe://cluster.local/ns/shop/sa/clerk"])]),
        });
        if self.one_in(3) {
            spec["workloadSelector"] = json!({"labels": self.selector()});
        } else if resolution != "NONE" && !self.one_in(4) {
            spec["endpoints"] = self.list(|this| this.endpoint(resolution == "DNS"));
        }
        let fields = json!({"metadata": self.routing_metadata(), "spec": spec});
        self.namespaced(VERSION, "ServiceEntry", fields)
    }

    pub(crate) fn workload_entry(&mut self) -> Value {
        let metadata = json!({
            "labels": self.sometimes(3, Self::workload_labels),
            "annotations": self.workload_annotations(),
        });
        let is_named = self.one_in(5);
        let fields = json!({"metadata": metadata, "spec": self.endpoint(is_named)});
        self.namespaced(VERSION, "WorkloadEntry", fields)
    }

    fn endpoint(&mut self, is_named: bool) -> Value {
        let names = ["vm-1.example.com", "vm-2.example.com"];
        json!({
            "address": self.pick(if is_named { &names[..] } else { &ADDRESSES }),
            "labels": self.workload_labels(),
            "ports": self.sometimes(3, |this| json!({this.pick(&PORT_NAMES): 7000})),
            "network": self.maybe(4, &NETWORKS),
            "locality": self.maybe(3, &["north", "south/two/rack"]),
            "weight": self.maybe(4, &[3]),
            "serviceAccount": self.maybe(2, &ACCOUNTS),
        })
    }
}

//! The kinds of `security.istio.io`.

use serde_json::{Value, json};

use crate::Generator;
use crate::universe::TARGET_PORTS;

const VERSION: &str = "security.istio.io/v1";
const MODES: [&str; 5] = ["UNSET", "DISABLE", "PERMISSIVE", "STRICT", "STRICT"];
const PRINCIPALS: &[&str] =
    &["cluster.local/ns/shop/sa/clerk", "*/sa/default", "example.org/*", "*"];
const NAMESPACES: &[&str] = &["shop", "ba*", "*"];
const RANGES: &[&str] = &["10.0.0.1", "10.0.0.0/30", "fd00::/8"];
const PORTS: &[&str] = &["80", "8080"];

/// The names of fields or conditions, each with the values that it takes.
type Fields = [(&'static str, &'static [&'static str])];

const SOURCES: &Fields = &[
    ("principals", PRINCIPALS),
    ("notPrincipals", PRINCIPALS),
    ("namespaces", NAMESPACES),
    ("notNamespaces", NAMESPACES),
    ("ipBlocks", RANGES),
    ("notIpBlocks", RANGES),
    ("requestPrincipals", &["issuer/*"]),
    ("trustDomains", &["example.org"]),
];
/// These may not stand beside principals or namespaces.
const ACCOUNT_SOURCES: &Fields =
    &[("serviceAccounts", &["clerk", "bank/default"]), ("notServiceAccounts", &["default"])];
const OPERATIONS: &Fields = &[("ports", PORTS), ("notPorts", PORTS), ("methods", &["GET"])];
const CONDITIONS: &Fields = &[
    ("source.ip", RANGES),
    ("source.namespace", NAMESPACES),
    ("source.principal", PRINCIPALS),
    ("destination.ip", RANGES),
    ("destination.port", PORTS),
    ("request.headers[x-team]", &["red"]),
];

impl Generator {
    pub(crate) fn authorization_policy(&mut self) -> Value {
        let mut spec = json!({
            "action": self.maybe(2, &["ALLOW", "DENY", "DENY", "DENY", "AUDIT"]),
            "rules": (!self.one_in(8)).then(|| self.list(Self::rule)),
        });
        if self.one_in(10) {
            spec["targetRefs"] = json!([{"group": "", "kind": "Service", "name": "a"}]);
        } else {
            spec["selector"] = self.policy_selector();
        }
        let annotations = json!({"istio.io/dry-run": self.maybe(8, &["true", "false"])});
        let fields = json!({"metadata": {"annotations": annotations}, "spec": spec});
        self.namespaced(VERSION, "AuthorizationPolicy", fields)
    }

    pub(crate) fn peer_authentication(&mut self) -> Value {
        let mut spec = json!({
            "selector": self.policy_selector(),
            "mtls": (!self.one_in(5)).then(|| json!({"mode": self.pick(&MODES)})),
        });
        if spec["selector"]["matchLabels"].is_object() && !self.one_in(3) {
            for port in self.few(&TARGET_PORTS) {
                spec["portLevelMtls"][port.to_string()] = json!({"mode": self.pick(&MODES)});
            }
        }
        self.namespaced(VERSION, "PeerAuthentication", json!({"spec": spec}))
    }

    fn policy_selector(&mut self) -> Value {
        if self.one_in(2) {
            json!({"matchLabels": self.selector()})
        } else {
            self.maybe(20, &[json!({})])
        }
    }

    fn rule(&mut self) -> Value {
        let source = |this: &mut Self| {
            let fields = if this.one_in(5) { ACCOUNT_SOURCES } else { SOURCES };
            json!({"source": this.fields(fields)})
        };
        let operation = |this: &mut Self| json!({"operation": this.fields(OPERATIONS)});
        let condition = |this: &mut Self| {
            let (key, values) = this.pick(CONDITIONS);
            json!({"key": key, this.pick(&["values", "notValues"]): this.few(values)})
        };
        json!({
            "from": self.sometimes(2, |this| this.list(source)),
            "to": self.sometimes(2, |this| this.list(operation)),
            "when": self.sometimes(3, |this| this.list(condition)),
        })
    }

    fn fields(&mut self, fields: &Fields) -> Value {
        self.few(fields).into_iter().map(|(name, values)| (name, self.few(values))).collect()
    }
}

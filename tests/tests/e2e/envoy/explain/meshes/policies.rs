//! Random security policies.

use anyhow::Result;

use super::{Author, pick};

const SECURITY: &str = "security.istio.io/v1";

impl Author<'_> {
    /// A namespace, and what in it a policy is for.
    fn subject(&mut self) -> (&'static str, String) {
        let selector = |labels: &str| format!("selector: {{matchLabels: {{{labels}}}}}, ");
        let target = |group: &str, kind: &str, name: &str| {
            format!("targetRefs: [{{group: '{group}', kind: {kind}, name: {name}}}], ")
        };
        match self.dice.u8(..if self.cast.is_ambient { 14 } else { 9 }) {
            0..=2 => ("shop", selector("app: web")),
            3 => ("shop", selector("app: web, version: v2")),
            4 | 5 => ("shop", selector("app: db")),
            6 | 7 => ("edge", selector("app: gateway")),
            8 => (pick(self.dice, ["shop", "shop", "istio-system"]), String::new()),
            9 => ("shop", target("gateway.networking.k8s.io", "Gateway", "waypoint")),
            _ => ("shop", target("", "Service", "web")),
        }
    }

    pub(super) fn policies(&mut self) -> Result<()> {
        let modes = ["STRICT", "STRICT", "PERMISSIVE", "DISABLE"];
        if self.one_in(3) {
            let (path, mode) =
                (self.pick(["shop/default", "istio-system/default"]), self.pick(modes));
            self.add(SECURITY, "PeerAuthentication", &path, &format!("mtls: {{mode: {mode}}}"))?;
        }
        if self.one_in(3) {
            let (labels, mode, other) = (
                self.pick(["app: web", "version: v2", "app: db"]),
                self.pick(modes),
                self.pick(modes),
            );
            let spec = format!(
                "selector: {{matchLabels: {{{labels}}}}}, mtls: {{mode: {mode}}}, portLevelMtls: {{'9090': {{mode: {other}}}}}"
            );
            self.add(SECURITY, "PeerAuthentication", "shop/own", &spec)?;
        }
        for number in 0..self.dice.u8(..4) {
            let (namespace, subject) = self.subject();
            let options = [
                self.maybe(2, ["forwardOriginalToken: true"]),
                self.maybe(3, ["audiences: [shop]"]),
                self.maybe(4, ["fromHeaders: [{name: x-token}]"]),
                self.maybe(4, ["outputClaimToHeaders: [{header: x-user, claim: sub}]"]),
            ];
            let (issuer, keys) =
                (self.pick(["login", "login", "login", "stranger"]), self.cast.issuer.key_set());
            let spec = format!(
                "{subject}jwtRules: [{{{}issuer: {issuer}, jwks: '{keys}'}}]",
                options.concat()
            );
            self.add(
                SECURITY,
                "RequestAuthentication",
                &format!("{namespace}/tokens-{number}"),
                &spec,
            )?;
        }
        for number in 0..self.dice.u8(1..5) {
            let ((namespace, subject), action) =
                (self.subject(), self.pick(["ALLOW", "ALLOW", "DENY"]));
            let rules = if action == "DENY" {
                self.some(1, 2, Self::rule)
            } else {
                self.some(1, 4, Self::rule)
            };
            let (spec, is_dry_run) =
                (format!("{subject}action: {action}, rules: [{rules}]"), self.one_in(12));
            let policy = self.add(
                SECURITY,
                "AuthorizationPolicy",
                &format!("{namespace}/access-{number}"),
                &spec,
            )?;
            policy["metadata"]["annotations"]["istio.io/dry-run"] = is_dry_run.to_string().into();
        }
        Ok(())
    }

    fn rule(&mut self) -> String {
        let (bob, web) = (self.cast.host("bob").address, self.cast.host("web-v1").address);
        let source = |this: &mut Self| {
            let field = this.pick([
                "principals: [cluster.local/ns/front/sa/alice, cluster.local/ns/edge/sa/gateway]",
                "principals: ['*/sa/bob']",
                "principals: ['*']",
                "notPrincipals: ['cluster.local/ns/shop/*']",
                "namespaces: [shop, edge]",
                "namespaces: ['fr*']",
                "notNamespaces: [front]",
                "serviceAccounts: [front/alice, waypoint]",
                "notServiceAccounts: [bob]",
                &format!("ipBlocks: [{bob}]"),
                &format!("notIpBlocks: [{bob}/31], namespaces: ['*']"),
                &format!("remoteIpBlocks: [192.0.2.0/24, {bob}]"),
                "requestPrincipals: [login/ann]",
                "notRequestPrincipals: ['*']",
            ]);
            format!("{{source: {{{field}}}}}")
        };
        let operation = |this: &mut Self| {
            let fields = this.pick([
                "ports: ['8080']",
                "notPorts: ['9090', '90']",
                "methods: [GET, POST]",
                "notMethods: [GET]",
                "paths: ['/admin*']",
                "paths: [/admin, '*.json', /]",
                "notPaths: ['/admin/*'], methods: [GET]",
                "paths: ['/api/{*}/items', '/admin/{**}']",
                "hosts: ['web.*', shop.example]",
                "notHosts: ['*:80', '*:90']",
            ]);
            format!("{{operation: {{{fields}}}}}")
        };
        let condition = self.pick([
            "key: 'request.headers[x-user]', values: [ann]",
            "key: 'request.headers[x-user]', notValues: ['bo*']",
            "key: 'request.headers[X-Team]', values: ['*']",
            "key: 'request.auth.claims[groups]', values: [staff]",
            "key: 'request.auth.claims[scope]', values: [write]",
            "key: 'request.auth.claims[org][tier]', notValues: [tin]",
            "key: request.auth.audiences, values: [shop]",
            "key: connection.sni, values: ['outbound_.80_*']",
            &format!("key: destination.ip, values: [{web}]"),
        ]);
        let parts = [
            format!("from: [{}]", self.some(1, 2, source)),
            format!("to: [{}]", self.some(1, 2, operation)),
            format!("when: [{{{condition}}}]"),
        ];
        let chosen =
            pick(self.dice, [0b001, 0b001, 0b001, 0b010, 0b010, 0b100, 0b100, 0b011, 0b101]);
        let parts = parts.into_iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
        format!("{{{}}}", Vec::from_iter(parts.map(|(_, part)| part)).join(", "))
    }
}

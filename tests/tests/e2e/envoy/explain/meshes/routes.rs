//! Random routes, of both APIs.

use anyhow::Result;

use super::{Author, GATEWAY_API, NETWORKING};

impl Author<'_> {
    pub(super) fn routes(&mut self) -> Result<()> {
        let redirect = self.maybe(12, ["tls: {httpsRedirect: true}"]);
        let server = format!(
            "{{{redirect}port: {{name: http, number: 80, protocol: HTTP}}, hosts: [shop.example, '*.shop.example']}}"
        );
        self.add(
            NETWORKING,
            "Gateway",
            "edge/gateway",
            &format!("selector: {{app: gateway}}, servers: [{server}]"),
        )?;
        let (hosts, http) = (self.pick(["shop.example", "'*'", "'*'"]), self.http_rules(true));
        self.add(
            NETWORKING,
            "VirtualService",
            "shop/front-door",
            &format!("gateways: [edge/gateway], hosts: [{hosts}], http: [{http}]"),
        )?;
        match self.dice.u8(..5) {
            0 => {}
            1 | 2 => {
                let http = self.http_rules(false);
                self.add(
                    NETWORKING,
                    "VirtualService",
                    "shop/web",
                    &format!("hosts: [web], http: [{http}]"),
                )?;
            }
            _ => {
                let rules = self.some(1, 3, Self::gateway_api_rule);
                let spec = format!(
                    "parentRefs: [{{group: '', kind: Service, name: web}}], rules: [{rules}]"
                );
                self.add(GATEWAY_API, "HTTPRoute", "shop/web", &spec)?;
            }
        }
        if self.one_in(3) {
            let (condition, route) = (self.maybe(2, ["match: [{port: 90}]"]), self.destinations());
            self.add(
                NETWORKING,
                "VirtualService",
                "shop/db",
                &format!("hosts: [db], tcp: [{{{condition}route: [{route}]}}]"),
            )?;
        }
        Ok(())
    }

    fn http_rules(&mut self, is_for_gateway: bool) -> String {
        let rules = self.some(0, 3, |this| {
            let matches = this.some(1, 2, |this| this.http_match(is_for_gateway));
            format!("{{match: [{matches}], {}}}", this.http_action())
        });
        match (rules.is_empty(), self.one_in(5)) {
            (true, _) => format!("{{{}}}", self.http_action()),
            (false, true) => rules,
            (false, false) => format!("{rules}, {{route: [{}]}}", self.destinations()),
        }
    }

    fn http_match(&mut self, is_for_gateway: bool) -> String {
        let path = self.pick([
            "prefix: /api",
            "prefix: /admin/",
            "exact: /admin",
            "regex: '/api/v[0-9]+/.*'",
            "prefix: /",
        ]);
        let case = self.maybe(5, ["ignoreUriCase: true"]);
        let special = match is_for_gateway {
            true => "headers: {'@request.auth.claims.groups': {exact: staff}}",
            false => "sourceNamespace: front",
        };
        let more = self.maybe(
            2,
            [
                "headers: {x-user: {exact: ann}}",
                "headers: {x-user: {prefix: an}, x-team: {}}",
                "withoutHeaders: {x-team: {regex: '(?i)red'}}",
                "withoutHeaders: {x-user: {}}",
                "method: {exact: GET}",
                "queryParams: {debug: {exact: '1'}}",
                "queryParams: {debug: {}}",
                "authority: {prefix: web.shop.svc}",
                "scheme: {exact: http}",
                "port: 90",
                special,
                special,
            ],
        );
        format!("{{{case}{more}uri: {{{path}}}}}")
    }

    fn http_action(&mut self) -> String {
        match self.dice.u8(..12) {
            0 => "redirect: {uri: /moved, redirectCode: 302}".into(),
            1 => format!("directResponse: {{status: {}}}", self.pick(["200", "403", "418"])),
            _ => {
                let edit = self.maybe(
                    2,
                    [
                        "rewrite: {uri: /admin}",
                        "rewrite: {uri: /, authority: inner.example}",
                        r"rewrite: {uriRegexRewrite: {match: '/(v\d)/', rewrite: '/admin/\1$'}}",
                        "headers: {request: {set: {x-user: ann}}}",
                        "headers: {request: {add: {x-user: bo}, remove: [x-team]}}",
                        "fault: {abort: {httpStatus: 418, percentage: {value: 50}}}",
                        "corsPolicy: {allowOrigins: [{exact: 'https://shop.example'}]}",
                    ],
                );
                format!("{edit}route: [{}]", self.destinations())
            }
        }
    }

    fn destinations(&mut self) -> String {
        self.some(1, 2, |this| {
            let (host, subset) = (
                this.pick(["web", "web", "web", "db", "legacy"]),
                this.maybe(2, ["subset: v1", "subset: v1", "subset: v2"]),
            );
            let port = this.pick(["80", "80", "80", "90"]);
            format!(
                "{{destination: {{{subset}host: {host}, port: {{number: {port}}}}}, weight: 50}}"
            )
        })
    }

    fn gateway_api_rule(&mut self) -> String {
        let path = self.pick([
            "value: /api",
            "value: /admin/",
            "value: /",
            "value: /",
            "type: Exact, value: /admin",
        ]);
        let more = self.maybe(
            3,
            [
                "method: GET",
                "headers: [{name: x-user, value: ann}]",
                "queryParams: [{name: debug, value: '1'}]",
            ],
        );
        let rewrite = "filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /admin/keys}}}]";
        let edit = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-team, value: red}]}}]";
        let filters = self.maybe(3, [rewrite, edit]);
        let backends = self.some(1, 2, |this| {
            format!(
                "{{name: {}, port: 80}}",
                this.pick(["web", "web", "web", "db", "legacy", "gone"])
            )
        });
        format!("{{matches: [{{{more}path: {{{path}}}}}], {filters}backendRefs: [{backends}]}}")
    }
}

//! Envoy's handling of an inbound request, as far as these tests need it.

use ipnet::IpNet;
use regex::Regex;
use serde_json::Value;

use super::{HTTP, TCP, Web, items};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transport {
    Plaintext,
    Mutual,
    Tunnel,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub(super) transport: Transport,
    pub(super) identity: &'a str,
    pub(super) address: &'a str,
    pub(super) port: u16,
    pub(super) host: &'a str,
    pub(super) path: &'a str,
}

pub(super) const CLERK: Request<'_> = Request {
    transport: Transport::Mutual,
    identity: "spiffe://cluster.local/ns/shop/sa/clerk",
    address: "10.0.0.7",
    port: HTTP,
    host: "web.shop",
    path: "/",
};

impl Web {
    pub(super) fn admits(&self, request: Request<'_>) -> bool {
        self.filters(request).is_some_and(|filters| {
            filters.iter().all(|filter| request.passes(&filter["typedConfig"]["rules"]))
        })
    }

    /// The verdict on each way in that has an identity: HTTP and TCP, direct and then tunnelled.
    pub(super) fn verdicts(&self, request: Request<'_>) -> [bool; 4] {
        use Transport::{Mutual, Tunnel};
        [(Mutual, HTTP), (Mutual, TCP), (Tunnel, HTTP), (Tunnel, TCP)]
            .map(|(transport, port)| self.admits(Request { transport, port, ..request }))
    }

    /// The network and HTTP filters of the chain that takes the request, if one does.
    pub(super) fn filters(&self, request: Request<'_>) -> Option<Vec<Value>> {
        let is_tunnelled = request.transport == Transport::Tunnel;
        let listener = self.listener(if is_tunnelled { "main_internal" } else { "virtualInbound" });
        let is_mutual = request.transport == Transport::Mutual;
        let offered = [
            ("destinationPort", Value::from(request.port)),
            ("transportProtocol", if is_mutual { "tls" } else { "raw_buffer" }.into()),
            ("applicationProtocols", if is_mutual { "istio" } else { "" }.into()),
        ];
        let mut chains = Vec::from_iter(items(&listener["filterChains"]));
        for (field, offered) in offered {
            let names = |chain: &&Value| {
                let wanted = &chain["filterChainMatch"][field];
                *wanted == offered || items(wanted).any(|wanted| *wanted == offered)
            };
            let is_named = chains.iter().any(names);
            chains.retain(|chain| {
                if is_named { names(chain) } else { chain["filterChainMatch"][field].is_null() }
            });
        }
        assert!(chains.len() < 2, "several chains match {request:?}");
        let chain =
            chains.first().filter(|chain| chain["transportSocket"].is_object() == is_mutual)?;
        let network = || items(&chain["filters"]);
        let http = network().flat_map(|filter| items(&filter["typedConfig"]["httpFilters"]));
        Some(network().chain(http).cloned().collect())
    }
}

impl Request<'_> {
    pub(super) fn passes(&self, rules: &Value) -> bool {
        let Some(rules) = rules.as_object() else { return true };
        let policies = rules.get("policies").and_then(Value::as_object).into_iter().flatten();
        let is_matched = policies.into_iter().any(|(_, policy)| {
            ["permissions", "principals"]
                .iter()
                .all(|side| items(&policy[side]).any(|test| self.meets(test)))
        });
        match rules.get("action").and_then(Value::as_str) {
            None => is_matched,
            Some("DENY") => !is_matched,
            Some(_) => true,
        }
    }

    fn meets(&self, test: &Value) -> bool {
        let (kind, test) = test.as_object().unwrap().iter().next().unwrap();
        let parts = || items(&test["rules"]).chain(items(&test["ids"]));
        let of_request = |text| {
            assert_eq!(self.port, HTTP, "{kind} cannot be tested on TCP");
            text
        };
        match kind.as_str() {
            "any" => true,
            "andRules" | "andIds" => parts().all(|part| self.meets(part)),
            "orRules" | "orIds" => parts().any(|part| self.meets(part)),
            "notRule" | "notId" => !self.meets(test),
            "destinationPort" => *test == self.port,
            "authenticated" => {
                self.transport == Transport::Mutual
                    && matches(&test["principalName"], self.identity)
            }
            "filterState" => {
                self.transport == Transport::Tunnel && matches(&test["stringMatch"], self.identity)
            }
            // Behind a tunnel the direct peer is an internal listener.
            "directRemoteIp" if self.transport == Transport::Tunnel => false,
            "directRemoteIp" | "sourceIp" => {
                let range =
                    format!("{}/{}", test["addressPrefix"].as_str().unwrap(), test["prefixLen"]);
                range
                    .parse::<IpNet>()
                    .unwrap()
                    .contains(&self.address.parse::<std::net::IpAddr>().unwrap())
            }
            "urlPath" => matches(&test["path"], of_request(self.path)),
            "header" if test["name"] == ":authority" => {
                matches(&test["stringMatch"], of_request(self.host))
            }
            _ => panic!("{kind} is not modelled"),
        }
    }
}

fn matches(matcher: &Value, text: &str) -> bool {
    let fold =
        |text: &str| if matcher["ignoreCase"] == true { text.to_lowercase() } else { text.into() };
    let (text, wanted) = (fold(text), |kind: &str| matcher[kind].as_str().map(fold));
    let regex = matcher["safeRegex"]["regex"].as_str();
    wanted("exact").is_some_and(|wanted| text == wanted)
        || wanted("prefix").is_some_and(|wanted| text.starts_with(&wanted))
        || wanted("suffix").is_some_and(|wanted| text.ends_with(&wanted))
        || regex.is_some_and(|regex| Regex::new(&format!("^(?:{regex})$")).unwrap().is_match(&text))
}

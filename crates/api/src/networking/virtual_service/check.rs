//! Reports what a VirtualService says to no effect. What a proxy would reject shows only once
//! delegates are merged, and is left to [`HttpRoute::check`].

use super::VirtualService;
use crate::networking::HttpRoute;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Severity};

/// istiod marks the objects that it derives from Gateway API and Ingress with it.
const ROUTE_SEMANTICS: &str = "internal.istio.io/route-semantics";

impl Shape for VirtualService {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        let spec = &self.spec;
        let mut warn = |field: String, message: &str| faults.add(Severity::Warning, field, message);
        if self.metadata.annotations.get(ROUTE_SEMANTICS).is_some() {
            warn(
                format!("metadata.annotations.{ROUTE_SEMANTICS}"),
                crate::diagnostic::NOT_HONOURED,
            );
        }
        for (position, rule) in spec.http.iter().enumerate() {
            for (field, message) in idle_fields(rule) {
                warn(format!("spec.http[{position}].{field}"), message);
            }
        }
        for (kind, rules) in [("tls", &spec.tls), ("tcp", &spec.tcp)] {
            if spec.hosts.is_empty() && !rules.is_empty() {
                warn(format!("spec.{kind}"), "without hosts, only HTTP rules can be of use");
            }
            for (position, rule) in rules.iter().enumerate() {
                if rule.route.len() != 1 && rule.route.iter().all(|route| route.weight <= 0) {
                    let message = "it has no destination with a weight, so the rule is left out";
                    warn(format!("spec.{kind}[{position}].route"), message);
                }
                let subnets =
                    rule.matches.iter().flat_map(|condition| &condition.destination_subnets);
                for subnet in subnets.filter(|subnet| crate::address::parse_range(subnet).is_none())
                {
                    let message = format!(
                        "{subnet:?} is not a subnet, and a match with no other takes every address"
                    );
                    warn(format!("spec.{kind}[{position}].match"), &message);
                }
                if rule.matches.iter().any(|condition| !condition.source_subnet.is_empty()) {
                    warn(format!("spec.{kind}[{position}].match"), "sourceSubnet has no effect");
                }
            }
        }
        for (position, host) in spec.hosts.iter().enumerate() {
            if host.is_empty() || host.contains(char::is_control) {
                faults.error(
                    format!("spec.hosts[{position}]"),
                    format!("{host:?} is not a host name"),
                );
            }
        }
        Ok(())
    }
}

fn idle_fields(rule: &HttpRoute) -> impl Iterator<Item = (&'static str, &'static str)> {
    let delay = rule.fault.as_ref().and_then(|fault| fault.delay.as_ref());
    let abort = rule.fault.as_ref().and_then(|fault| fault.abort.as_ref());
    let actions = [
        rule.delegate.is_some(),
        rule.redirect.is_some(),
        rule.direct_response.is_some() && rule.delegate.is_none(),
        !rule.route.is_empty(),
    ];
    let findings = [
        (
            actions.into_iter().filter(|is_set| *is_set).count() > 1,
            "route",
            "only the first of delegate, redirect, directResponse and route has an effect",
        ),
        (
            delay.is_some_and(|delay| delay.fixed_delay.is_none()),
            "fault.delay",
            "it has no effect without fixedDelay",
        ),
        (
            abort.is_some_and(|abort| abort.http_status.is_none() && abort.grpc_status.is_none()),
            "fault.abort",
            "it has no effect without httpStatus or grpcStatus",
        ),
        (
            abort.is_some_and(|abort| abort.grpc_status.is_some() && abort.grpc_code().is_none()),
            "fault.abort.grpcStatus",
            "it names no status, and so counts as OK",
        ),
    ];
    findings.into_iter().filter_map(|(holds, field, message)| holds.then_some((field, message)))
}

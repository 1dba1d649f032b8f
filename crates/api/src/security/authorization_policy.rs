//! An AuthorizationPolicy: who may reach a workload.

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

use super::{PolicySelector, TargetRef};
use crate::address::parse_range;
use crate::names::{annotation, parse_bool};
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct AuthorizationPolicy {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: AuthorizationPolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthorizationPolicySpec {
    pub selector: Option<PolicySelector>,
    target_ref: Option<TargetRef>,
    target_refs: Vec<TargetRef>,
    /// Whether it takes the place of one that cannot be read.
    #[serde(skip)]
    pub is_stand_in: bool,
    pub action: Action,
    pub provider: Option<Provider>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Action {
    #[default]
    Allow,
    Deny,
    Audit,
    Custom,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub name: Text,
}

/// Matches when any source, any operation and every condition does. An empty list matches.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub from: Vec<From>,
    pub to: Vec<To>,
    pub when: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct From {
    pub source: Source,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct To {
    pub operation: Operation,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub principals: Box<[Text]>,
    pub not_principals: Box<[Text]>,
    pub request_principals: Box<[Text]>,
    pub not_request_principals: Box<[Text]>,
    pub namespaces: Box<[Text]>,
    pub not_namespaces: Box<[Text]>,
    pub service_accounts: Box<[Text]>,
    pub not_service_accounts: Box<[Text]>,
    pub ip_blocks: Box<[Text]>,
    pub not_ip_blocks: Box<[Text]>,
    pub remote_ip_blocks: Box<[Text]>,
    pub not_remote_ip_blocks: Box<[Text]>,
    pub trust_domains: Box<[Text]>,
    pub not_trust_domains: Box<[Text]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operation {
    pub hosts: Box<[Text]>,
    pub not_hosts: Box<[Text]>,
    pub ports: Box<[Text]>,
    pub not_ports: Box<[Text]>,
    pub methods: Box<[Text]>,
    pub not_methods: Box<[Text]>,
    pub paths: Box<[Text]>,
    pub not_paths: Box<[Text]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub key: Text,
    pub values: Box<[Text]>,
    pub not_values: Box<[Text]>,
}

impl AuthorizationPolicy {
    pub fn is_dry_run(&self) -> bool {
        self.metadata.annotations.get(annotation::DRY_RUN).and_then(|value| parse_bool(value))
            == Some(true)
    }
}

impl AuthorizationPolicySpec {
    /// The gateways and services that this applies to in place of workloads.
    pub fn targets(&self) -> &[TargetRef] {
        TargetRef::either(&self.target_ref, &self.target_refs)
    }
}

impl Shape for AuthorizationPolicy {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        if self
            .metadata
            .annotations
            .get(annotation::DRY_RUN)
            .is_some_and(|value| parse_bool(value).is_none())
        {
            faults.error(
                format!("metadata.annotations[{}]", annotation::DRY_RUN),
                "not a boolean; the policy is enforced",
            );
        }
        for (position, rule) in self.spec.rules.iter().enumerate() {
            rule.check(&format!("spec.rules[{position}]"), faults);
        }
        Ok(())
    }

    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        let (target_ref, target_refs) = TargetRef::readable_part(spec);
        let spec = AuthorizationPolicySpec {
            selector: PolicySelector::readable_part(spec),
            target_ref,
            target_refs,
            is_stand_in: true,
            action: Action::Deny,
            provider: None,
            rules: vec![Rule::default()],
        };
        Some(Self { metadata, spec })
    }
}

impl Rule {
    /// The names of the fields that it sets and that ztunnel, which sees only connections, cannot
    /// evaluate.
    pub fn request_fields(&self, denies: bool) -> impl Iterator<Item = &str> {
        let of_operations = self.to.iter().flat_map(|To { operation }| {
            [
                ("hosts", &operation.hosts),
                ("notHosts", &operation.not_hosts),
                ("methods", &operation.methods),
                ("notMethods", &operation.not_methods),
                ("paths", &operation.paths),
                ("notPaths", &operation.not_paths),
            ]
        });
        let of_sources = self.from.iter().flat_map(|From { source }| {
            [
                ("requestPrincipals", &source.request_principals),
                ("notRequestPrincipals", &source.not_request_principals),
                ("remoteIpBlocks", &source.remote_ip_blocks),
                ("notRemoteIpBlocks", &source.not_remote_ip_blocks),
            ]
        });
        let set = of_operations.chain(of_sources).filter(|(_, values)| !values.is_empty());
        let keys = self.when.iter().map(|condition| condition.key.as_str());
        let keys = keys.filter(move |key| match *key {
            "source.ip" | "source.namespace" | "source.principal" => false,
            "destination.ip" | "destination.port" => false,
            // istiod takes these two for HTTP fields. In an ALLOW rule that is safe, so it is copied.
            "source.serviceAccount" | "source.trustDomain" => !denies,
            _ => true,
        });
        set.map(|(name, _)| name).chain(keys)
    }

    fn check(&self, path: &str, faults: &mut Faults) {
        type Form = (&'static str, fn(&str) -> bool);
        const RANGE: Form = ("an IP address or a CIDR range", |text| parse_range(text).is_some());
        const PORT: Form = ("a port number", |text| text.parse::<u16>().is_ok());
        let mut check = |field: String, values: &[Text], (form, is_valid): Form| {
            for value in values.iter().filter(|value| !is_valid(value)) {
                faults.error(format!("{path}.{field}"), format!("{value:?} is not {form}"));
            }
        };
        for (position, From { source }) in self.from.iter().enumerate() {
            for (field, values) in [
                ("ipBlocks", &source.ip_blocks),
                ("notIpBlocks", &source.not_ip_blocks),
                ("remoteIpBlocks", &source.remote_ip_blocks),
                ("notRemoteIpBlocks", &source.not_remote_ip_blocks),
            ] {
                check(format!("from[{position}].source.{field}"), values, RANGE);
            }
        }
        for (position, To { operation }) in self.to.iter().enumerate() {
            check(format!("to[{position}].operation.ports"), &operation.ports, PORT);
            check(format!("to[{position}].operation.notPorts"), &operation.not_ports, PORT);
        }
        for (position, condition) in self.when.iter().enumerate() {
            let form = match condition.key.as_str() {
                "source.ip" | "remote.ip" | "destination.ip" => RANGE,
                "destination.port" => PORT,
                _ => continue,
            };
            check(format!("when[{position}].values"), &condition.values, form);
            check(format!("when[{position}].notValues"), &condition.not_values, form);
        }
    }
}

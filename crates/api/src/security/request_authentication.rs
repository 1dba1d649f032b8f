//! A RequestAuthentication: which tokens a workload accepts.

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::Value;

use super::keys::{KeySource, key_server, rejecting_keys, replacement};
use super::{PolicySelector, TargetRef};
use crate::record::Shape;
use crate::{Duration, Metadata};

const DEFAULT_FETCH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RequestAuthentication {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: RequestAuthenticationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestAuthenticationSpec {
    pub selector: Option<PolicySelector>,
    target_ref: Option<TargetRef>,
    target_refs: Vec<TargetRef>,
    /// Whether it takes the place of one that cannot be read.
    #[serde(skip)]
    pub is_stand_in: bool,
    pub jwt_rules: Vec<JwtRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JwtRule {
    pub issuer: Text,
    pub audiences: Vec<Text>,
    #[serde(alias = "jwks_uri")]
    pub jwks_uri: Text,
    pub jwks: Text,
    pub from_headers: Vec<TokenHeader>,
    pub from_params: Vec<Text>,
    pub from_cookies: Vec<Text>,
    pub output_payload_to_header: Text,
    pub output_claim_to_headers: Vec<ClaimHeader>,
    pub forward_original_token: bool,
    pub space_delimited_claims: Vec<Text>,
    timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct TokenHeader {
    pub name: Text,
    pub prefix: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ClaimHeader {
    pub header: Text,
    pub claim: Text,
}

impl RequestAuthenticationSpec {
    /// The gateways and services that this applies to in place of workloads.
    pub fn targets(&self) -> &[TargetRef] {
        TargetRef::either(&self.target_ref, &self.target_refs)
    }
}

impl JwtRule {
    /// Where the keys must be fetched from, unless the rule holds them.
    pub fn key_source(&self) -> Option<KeySource> {
        self.jwks.is_empty().then(|| match self.jwks_uri.as_str() {
            "" => KeySource::Discovery(self.issuer.clone()),
            _ => KeySource::Uri(self.jwks_uri.clone()),
        })
    }

    pub fn fetch_timeout(&self) -> std::time::Duration {
        self.timeout.and_then(Duration::unsigned).unwrap_or(DEFAULT_FETCH_TIMEOUT)
    }

    /// The host and port of `jwks_uri`.
    pub fn key_server(&self) -> Option<(Text, u16)> {
        let uri: http::Uri = self.jwks_uri.parse().ok()?;
        key_server(&uri).map(|(host, port)| (host.into(), port))
    }

    /// Takes out what Envoy would refuse a whole listener for, and reports each field and fault.
    pub fn mend(&mut self, report: impl Fn(&str, &str)) {
        if !self.jwks.is_empty()
            && let Some((keys, reason)) = replacement(&self.jwks)
        {
            report("jwks", reason);
            self.jwks = keys;
        }
        let count = self.from_headers.len();
        self.from_headers.retain(|from| is_header_name(&from.name) && fits_header(&from.prefix));
        if self.from_headers.len() < count {
            report("fromHeaders", "an entry that is not a valid header is left out");
        }
        let count = self.output_claim_to_headers.len();
        self.output_claim_to_headers
            .retain(|to| is_header_name(&to.header) && !to.claim.is_empty());
        if self.output_claim_to_headers.len() < count {
            report(
                "outputClaimToHeaders",
                "an entry without a claim and a valid header is left out",
            );
        }
        if !fits_header(&self.output_payload_to_header) {
            report("outputPayloadToHeader", "it is not a valid header, and is left out");
            self.output_payload_to_header = Text::default();
        }
    }
}

/// Whether Envoy takes this as the name of a header to read.
pub fn is_header_name(name: &str) -> bool {
    !name.is_empty() && fits_header(name)
}

fn fits_header(text: &str) -> bool {
    !text.contains(['\0', '\r', '\n'])
}

impl Shape for RequestAuthentication {
    /// Rejects every token. Rules that can be read still say where tokens are, and which headers
    /// a client must not set.
    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        let written = spec["jwtRules"].as_array().filter(|rules| !rules.is_empty());
        let rejecting = |written: &Value| {
            let rule = JwtRule::deserialize(written).unwrap_or_default();
            JwtRule {
                issuer: Text::default(),
                jwks_uri: Text::default(),
                jwks: rejecting_keys(),
                ..rule
            }
        };
        let (target_ref, target_refs) = TargetRef::readable_part(spec);
        let spec = RequestAuthenticationSpec {
            selector: PolicySelector::readable_part(spec),
            target_ref,
            target_refs,
            is_stand_in: true,
            jwt_rules: written
                .map_or(&[Value::Null][..], Vec::as_slice)
                .iter()
                .map(rejecting)
                .collect(),
        };
        Some(Self { metadata, spec })
    }
}

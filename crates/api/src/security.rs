//! The kinds of `security.istio.io`.

mod authorization_policy;
mod keys;
mod peer_authentication;
mod request_authentication;
mod spiffe;
mod usable_key;
mod wildcard;

use mizzen_collections::{Labels, Text};
use serde::Deserialize;
use serde_json::Value;

pub use self::authorization_policy::{
    Action, AuthorizationPolicy, AuthorizationPolicySpec, Condition, From, Operation, Rule, Source,
    To,
};
pub use self::keys::{FetchedKeys, KeySource, key_server, public_keys, rejecting_keys};
pub use self::peer_authentication::{
    MtlsMode, MutualTls, PeerAuthentication, PeerAuthenticationSpec,
};
pub use self::request_authentication::{
    ClaimHeader, JwtRule, RequestAuthentication, RequestAuthenticationSpec, TokenHeader,
    is_header_name,
};
pub use self::spiffe::spiffe_name;
pub use self::wildcard::Wildcard;
use crate::ObjectKey;
use crate::record::readable_labels;

/// Picks workloads by label. One with no labels is the same as none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySelector {
    pub match_labels: Labels,
}

impl PolicySelector {
    /// The labels of a selector, if it narrows anything.
    pub fn labels(selector: &Option<Self>) -> Option<&Labels> {
        selector.as_ref().map(|selector| &selector.match_labels).filter(|labels| !labels.is_empty())
    }

    /// The same for the policy with this key. If its namespace could not be read, its selector
    /// means nothing.
    pub fn effective<'a>(key: &ObjectKey, selector: &'a Option<Self>) -> Option<&'a Labels> {
        Self::labels(selector).filter(|_| !key.namespace.is_empty())
    }

    /// Leaving out the labels that cannot be read selects more, never less.
    pub(crate) fn readable_part(spec: &Value) -> Option<Self> {
        let match_labels = readable_labels(&spec["selector"]["matchLabels"]);
        (!match_labels.is_empty()).then_some(Self { match_labels })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TargetRef {
    #[serde(default)]
    pub group: Text,
    pub kind: Text,
    pub name: Text,
    #[serde(default)]
    pub namespace: Text,
}

impl TargetRef {
    /// A policy's `targetRefs`, or else the single one that they replaced.
    pub(crate) fn either<'a>(single: &'a Option<Self>, list: &'a [Self]) -> &'a [Self] {
        if list.is_empty() { single.as_slice() } else { list }
    }

    pub(crate) fn readable_part(spec: &Value) -> (Option<Self>, Vec<Self>) {
        (
            Deserialize::deserialize(&spec["targetRef"]).unwrap_or_default(),
            Deserialize::deserialize(&spec["targetRefs"]).unwrap_or_default(),
        )
    }
}

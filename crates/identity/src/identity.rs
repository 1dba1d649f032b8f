//! SPIFFE identities and the callers that hold them.

use std::fmt;
use std::str::FromStr;

use mizzen_collections::Text;

const MAX_SEGMENT_LENGTH: usize = 255;

/// Why some text does not name an identity. The text may come from a caller, so it is not quoted.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("expected spiffe://TRUST-DOMAIN/ns/NAMESPACE/sa/ACCOUNT")]
    NotSpiffe,
    #[error("expected NAMESPACE/ACCOUNT")]
    NotAccount,
    #[error("the {0} must be 1 to {MAX_SEGMENT_LENGTH} letters, digits, '-', '_' or inner '.'")]
    Segment(&'static str),
}

/// A Kubernetes service account, written `NAMESPACE/ACCOUNT`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceAccount {
    namespace: Text,
    name: Text,
}

impl ServiceAccount {
    pub fn new(namespace: &str, name: &str) -> Result<Self, Error> {
        Ok(Self {
            namespace: segment("namespace", namespace)?,
            name: segment("service account", name)?,
        })
    }

    pub fn namespace(&self) -> &Text {
        &self.namespace
    }

    pub fn name(&self) -> &Text {
        &self.name
    }
}

impl FromStr for ServiceAccount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (namespace, name) = text.split_once('/').ok_or(Error::NotAccount)?;
        Self::new(namespace, name)
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// `spiffe://TRUST-DOMAIN/ns/NAMESPACE/sa/ACCOUNT`. Each part is checked on the way in, so the
/// printed form always parses back to the same identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    trust_domain: Text,
    account: ServiceAccount,
}

impl Identity {
    pub fn new(trust_domain: &str, account: ServiceAccount) -> Result<Self, Error> {
        Ok(Self { trust_domain: segment("trust domain", trust_domain)?, account })
    }

    pub fn trust_domain(&self) -> &Text {
        &self.trust_domain
    }

    pub fn namespace(&self) -> &Text {
        &self.account.namespace
    }

    pub fn service_account(&self) -> &Text {
        &self.account.name
    }

    /// The namespace and service account together.
    pub fn account(&self) -> &ServiceAccount {
        &self.account
    }
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self, Error> {
        let path = uri.strip_prefix("spiffe://").ok_or(Error::NotSpiffe)?;
        match path.splitn(5, '/').collect::<Vec<_>>()[..] {
            [trust_domain, "ns", namespace, "sa", name] => {
                Self::new(trust_domain, ServiceAccount::new(namespace, name)?)
            }
            _ => Err(Error::NotSpiffe),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ServiceAccount { namespace, name } = &self.account;
        write!(formatter, "spiffe://{}/ns/{namespace}/sa/{name}", self.trust_domain)
    }
}

/// Admits nothing that a URI parser, or a reader of comma-joined names, would take for structure.
fn segment(part: &'static str, text: &str) -> Result<Text, Error> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if plain && (1..=MAX_SEGMENT_LENGTH).contains(&text.len()) && !text.starts_with('.') {
        Ok(text.into())
    } else {
        Err(Error::Segment(part))
    }
}

/// The pod that a token is bound to. It is in the namespace of the token's account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub name: Text,
    /// Absent only from local tokens, since pods in files seldom have one.
    pub uid: Option<Text>,
}

/// What a verified credential says about whoever presented it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// One for a token, one or more for a certificate.
    pub identities: Vec<Identity>,
    pub pod: Option<Pod>,
    /// The cluster that reviewed the token. A certificate or a local token names none.
    pub cluster: Option<Text>,
}

impl Caller {
    /// The identity that entitles the caller to be a proxy of this namespace and, if the proxy
    /// names one, of this account.
    pub fn may_act_as(&self, namespace: &str, service_account: Option<&str>) -> Option<&Identity> {
        self.identities.iter().find(|identity| {
            identity.namespace() == namespace
                && service_account.is_none_or(|name| identity.service_account() == name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_prints_as_it_was_parsed() {
        let uri = "spiffe://cluster.local/ns/shop/sa/cart.v2";
        let identity: Identity = uri.parse().unwrap();
        assert_eq!(identity.trust_domain(), "cluster.local");
        assert_eq!(identity.account(), &"shop/cart.v2".parse().unwrap());
        assert_eq!(identity.to_string(), uri);
    }

    #[test]
    fn nothing_can_ride_along_with_an_identity() {
        for uri in [
            "spiffe://td/ns/shop/sa/cart,istiod.istio-system.svc",
            "spiffe://td/ns/shop/sa/cart/ns/bank/sa/vault",
            "spiffe://td/ns/shop/sa/cart/",
            "spiffe://td/ns/shop/sa/cart?x",
            "spiffe://td/ns/shop/sa/cart#x",
            "spiffe://td/ns/shop/sa/cart\0",
            "spiffe://td/ns/shop/sa/c%2fart",
            "spiffe://td/ns/shop/sa/cärt",
            "spiffe://td/ns/../sa/cart",
            "spiffe://td/ns//sa/cart",
            "spiffe://td/sa/cart/ns/shop",
            "spiffe://user@td/ns/shop/sa/cart",
            "spiffe://td:443/ns/shop/sa/cart",
            "spiffe:///ns/shop/sa/cart",
            "https://td/ns/shop/sa/cart",
            &format!("spiffe://td/ns/shop/sa/{}", "a".repeat(256)),
        ] {
            assert!(uri.parse::<Identity>().is_err(), "{uri}");
        }
    }

    #[test]
    fn one_identity_must_match_both_namespace_and_account() {
        let identities = ["spiffe://td/ns/shop/sa/cart", "spiffe://td/ns/bank/sa/vault"]
            .map(|uri| uri.parse::<Identity>().unwrap());
        let caller = Caller { identities: identities.to_vec(), pod: None, cluster: None };
        assert_eq!(caller.may_act_as("shop", None), Some(&identities[0]));
        assert_eq!(caller.may_act_as("bank", Some("vault")), Some(&identities[1]));
        assert_eq!(caller.may_act_as("shop", Some("vault")), None);
        assert_eq!(caller.may_act_as("", None), None);
    }
}

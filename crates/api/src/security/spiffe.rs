//! The name by which a workload's certificate knows it.

/// As with istiod, an `@` in the trust domain becomes a dot, since a URI's host cannot hold one.
pub fn spiffe_name(trust_domain: &str, namespace: &str, account: &str) -> String {
    if trust_domain.contains('@') {
        return spiffe_name(&trust_domain.replace('@', "."), namespace, account);
    }
    format!("spiffe://{trust_domain}/ns/{namespace}/sa/{account}")
}

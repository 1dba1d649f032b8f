//! The variables that a webhook's path sets on the proxy.

use std::collections::BTreeMap;

pub(crate) const CLUSTER: &str = "ISTIO_META_CLUSTER_ID";
pub(crate) const NETWORK: &str = "ISTIO_META_NETWORK";

/// Reads `/inject/KEY/VALUE/...` or `/inject/:ENV:KEY=VALUE:ENV:...`.
pub(crate) fn variables(path: &str) -> BTreeMap<String, String> {
    let rest = path.strip_prefix("/inject/").unwrap_or_default();
    let rest = rest.strip_suffix('/').unwrap_or(rest);
    let pairs: Vec<(&str, String)> = if rest.starts_with(":ENV:") {
        let pairs = rest.split(":ENV:").filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key, value.to_owned())).collect()
    } else {
        let steps = Vec::from_iter(rest.split('/'));
        steps.chunks_exact(2).map(|pair| (pair[0], pair[1].replace("--slash--", "/"))).collect()
    };
    let name = |key: &str| match key {
        "cluster" => CLUSTER.to_owned(),
        "net" => NETWORK.to_owned(),
        _ => key.to_uppercase(),
    };
    let named = pairs.into_iter().filter(|(key, _)| !key.is_empty());
    named.map(|(key, value)| (name(key), value)).collect()
}

//! Whether a pod gets a sidecar.

use mizzen_api::LabelSelector;
use mizzen_api::names::label::INJECT;

use crate::config::{Config, Policy};
use crate::pod::Pod;

const SYSTEM_NAMESPACES: [&str; 4] =
    ["kube-system", "kube-public", "kube-node-lease", "local-path-storage"];

/// Why a pod is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Skip {
    #[error("it uses the host's network")]
    HostNetwork,
    #[error("it is in one of Kubernetes' own namespaces")]
    SystemNamespace,
    #[error("it has {INJECT}: \"false\"")]
    OptedOut,
    #[error("it matches neverInjectSelector")]
    NeverSelected,
    #[error("the injector's policy is not enabled")]
    Policy,
}

pub(crate) fn skip(pod: &Pod, namespace: &str, config: &Config, policy: Policy) -> Option<Skip> {
    let selected = |selectors: &[LabelSelector]| {
        !selectors.is_empty() && {
            let labels = pod.labels();
            selectors.iter().any(|selector| selector.0.matches(&labels))
        }
    };
    match pod.label(INJECT).or_else(|| pod.annotation(INJECT)) {
        _ if pod.spec()["hostNetwork"] == true => Some(Skip::HostNetwork),
        _ if SYSTEM_NAMESPACES.contains(&namespace) => Some(Skip::SystemNamespace),
        _ if policy == Policy::Off => Some(Skip::Policy),
        Some("true") => None,
        Some("false") => Some(Skip::OptedOut),
        _ if selected(&config.never_inject) => Some(Skip::NeverSelected),
        _ if selected(&config.always_inject) => None,
        _ => (policy == Policy::Disabled).then_some(Skip::Policy),
    }
}

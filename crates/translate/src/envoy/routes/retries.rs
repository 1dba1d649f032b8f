//! When a request is tried again, and where.

use mizzen_api::networking::Retries;
use mizzen_wire::envoy::config::route::v3::RetryPolicy;
use mizzen_wire::envoy::config::route::v3::retry_policy::{
    RetryBackOff, RetryHostPredicate, RetryPriority, retry_host_predicate, retry_priority,
};
use mizzen_wire::envoy::extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate;
use mizzen_wire::envoy::extensions::retry::priority::previous_priorities::v3::PreviousPrioritiesConfig;
use mizzen_wire::pack;

use crate::envoy::values::duration;

const ON_LISTED_STATUSES: &str = "retriable-status-codes";
const USUAL_CONDITIONS: &str =
    "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes";

/// A retry of a request that `is_hashed` to its endpoint may go back there.
pub(super) fn policy(written: Option<&Retries>, is_hashed: bool) -> Option<RetryPolicy> {
    let usual = Retries { attempts: 2, ..Retries::default() };
    let retries = written.unwrap_or(&usual);
    let attempts = u32::try_from(retries.attempts).ok().filter(|attempts| *attempts > 0)?;
    let (retry_on, retriable_status_codes) = conditions(&retries.retry_on);
    let avoids_previous_hosts = retries.retry_ignore_previous_hosts.unwrap_or(!is_hashed);
    Some(RetryPolicy {
        retry_on,
        retriable_status_codes,
        num_retries: Some(attempts.into()),
        per_try_timeout: retries.per_try_timeout.map(duration),
        retry_host_predicate: Vec::from_iter(avoids_previous_hosts.then(other_hosts)),
        host_selection_retry_max_attempts: 5,
        retry_priority: (retries.retry_remote_localities == Some(true)).then(other_priorities),
        retry_back_off: retries.backoff.map(|interval| RetryBackOff {
            base_interval: Some(duration(interval)),
            max_interval: None,
        }),
        ..Default::default()
    })
}

/// Parts Envoy's own conditions from status codes, which it takes in another field.
fn conditions(written: &str) -> (String, Vec<u32>) {
    if written.is_empty() {
        return (USUAL_CONDITIONS.into(), Vec::new());
    }
    let (mut named, mut statuses) = (Vec::new(), Vec::new());
    for word in written.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        match word.parse() {
            Ok(status) if is_registered_status(status) => statuses.push(status),
            _ => named.push(word),
        }
    }
    let mut named = named.join(",");
    if !statuses.is_empty() && !named.contains(ON_LISTED_STATUSES) {
        // istiod puts the comma there even when nothing comes before it.
        named = format!("{named},{ON_LISTED_STATUSES}");
    }
    (named, statuses)
}

fn is_registered_status(status: u32) -> bool {
    matches!(
        status,
        100..=103 | 200..=208 | 226 | 300..=305 | 307 | 308 | 400..=418 | 421..=426 | 428 | 429
            | 431 | 451 | 500..=508 | 510 | 511
    )
}

fn other_hosts() -> RetryHostPredicate {
    let config = pack(&PreviousHostsPredicate {});
    RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(retry_host_predicate::ConfigType::TypedConfig(config)),
    }
}

fn other_priorities() -> RetryPriority {
    let config = pack(&PreviousPrioritiesConfig { update_frequency: 2 });
    RetryPriority {
        name: "envoy.retry_priorities.previous_priorities".into(),
        config_type: Some(retry_priority::ConfigType::TypedConfig(config)),
    }
}

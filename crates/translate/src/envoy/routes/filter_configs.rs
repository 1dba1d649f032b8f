//! What a route tells the fault and CORS filters.

use mizzen_api::networking::{
    Abort, CorsPolicy, Delay, FaultInjection, StringMatch, UnmatchedPreflights,
};
use mizzen_collections::Text;
use mizzen_wire::envoy::extensions::filters::common::fault::v3::FaultDelay;
use mizzen_wire::envoy::extensions::filters::common::fault::v3::fault_delay::FaultDelaySecifier;
use mizzen_wire::envoy::extensions::filters::http::cors::v3 as cors;
use mizzen_wire::envoy::extensions::filters::http::fault::v3::fault_abort::ErrorType;
use mizzen_wire::envoy::extensions::filters::http::fault::v3::{FaultAbort, HttpFault};
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::pack;

use super::{matching, share};
use crate::envoy::values::duration;

pub(super) fn fault(fault: &FaultInjection) -> (String, Any) {
    let config = HttpFault {
        delay: fault.delay.as_ref().and_then(delay),
        abort: fault.abort.as_ref().and_then(abort),
        ..Default::default()
    };
    ("envoy.filters.http.fault".into(), pack(&config))
}

fn delay(delay: &Delay) -> Option<FaultDelay> {
    let whole = share::whole(delay.percent.cast_unsigned());
    Some(FaultDelay {
        fault_delay_secifier: Some(FaultDelaySecifier::FixedDelay(duration(delay.fixed_delay?))),
        percentage: Some(delay.percentage.map_or(whole, share::fine)),
    })
}

fn abort(abort: &Abort) -> Option<FaultAbort> {
    let error = match (abort.http_status, &abort.grpc_status) {
        (Some(status), _) => ErrorType::HttpStatus(status.cast_unsigned()),
        (None, Some(_)) => ErrorType::GrpcStatus(abort.grpc_code().unwrap_or_default()),
        (None, None) => return None,
    };
    Some(FaultAbort {
        percentage: abort.percentage.map(share::fine),
        error_type: Some(error),
        ..Default::default()
    })
}

pub(super) fn cors(policy: &CorsPolicy) -> (String, Any) {
    let list = |items: &[Text]| Vec::from_iter(items.iter().map(Text::as_str)).join(",");
    let exact = Vec::from_iter(policy.allow_origin.iter().cloned().map(StringMatch::Exact));
    let origins = if policy.allow_origins.is_empty() { &exact } else { &policy.allow_origins };
    let forwards_preflights = policy.unmatched_preflights == UnmatchedPreflights::Forward;
    let config = cors::CorsPolicy {
        allow_origin_string_match: origins.iter().filter_map(matching::string).collect(),
        allow_methods: list(&policy.allow_methods),
        allow_headers: list(&policy.allow_headers),
        expose_headers: list(&policy.expose_headers),
        max_age: policy.max_age.map(|age| age.seconds().to_string()).unwrap_or_default(),
        allow_credentials: policy.allow_credentials.map(Into::into),
        filter_enabled: Some(share::fixed(share::whole(100))),
        forward_not_matching_preflights: Some(forwards_preflights.into()),
        ..Default::default()
    };
    ("envoy.filters.http.cors".into(), pack(&config))
}

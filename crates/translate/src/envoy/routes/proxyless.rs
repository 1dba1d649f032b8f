//! Routes as gRPC takes them.
//!
//! A table has every host of its port, and grpc-go rejects all of it for one thing that it does not know.

use mizzen_api::re2;
use mizzen_wire::envoy::config::route::v3::route_match::PathSpecifier;
use mizzen_wire::envoy::config::route::v3::{FilterConfig, RouteMatch};
use mizzen_wire::google::protobuf::Any;
use mizzen_wire::pack;

use super::matching;

pub(super) fn restate(matcher: &mut RouteMatch) {
    if let Some(PathSpecifier::PathSeparatedPrefix(prefix)) = &matcher.path_specifier {
        let pattern = format!("{}(/.*)?", re2::quote(prefix));
        matcher.path_specifier = Some(PathSpecifier::SafeRegex(matching::regex(&pattern.into())));
    }
    matcher.headers.iter_mut().for_each(|header| header.name.make_ascii_lowercase());
}

/// For a filter that only some gRPC libraries have.
pub(super) fn optional(config: Any) -> Any {
    pack(&FilterConfig { config: Some(config), is_optional: true, disabled: false })
}

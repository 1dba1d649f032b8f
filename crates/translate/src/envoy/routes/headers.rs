//! Headers that a route sets, adds and removes.

use mizzen_api::networking::{HeaderOperations, Headers, is_reserved_header};
use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use mizzen_wire::envoy::config::core::v3::{HeaderValue, HeaderValueOption};

/// The edits to requests, or to responses.
#[derive(Default)]
pub(super) struct Edits {
    pub(super) additions: Vec<HeaderValueOption>,
    pub(super) removals: Vec<String>,
}

/// The edits to requests and to responses of each of `layers` in turn.
pub(super) fn edits<'a>(layers: impl IntoIterator<Item = &'a Box<Headers>>) -> (Edits, Edits) {
    let (mut request, mut response) = <(Edits, Edits)>::default();
    for headers in layers {
        request.append(&headers.request);
        response.append(&headers.response);
    }
    (request, response)
}

/// The host that a request is given. Envoy takes that apart from other headers.
pub(super) fn authority(headers: Option<&Headers>) -> Option<&Text> {
    headers?.request.authority()
}

impl Edits {
    fn append(&mut self, operations: &HeaderOperations) {
        for (headers, action) in [
            (&operations.set, HeaderAppendAction::OverwriteIfExistsOrAdd),
            (&operations.add, HeaderAppendAction::AppendIfExistsOrAdd),
        ] {
            let ordinary = headers.iter().filter(|(name, _)| !is_reserved_header(name));
            self.additions.extend(ordinary.map(|(name, value)| HeaderValueOption {
                header: Some(HeaderValue {
                    key: name.into(),
                    value: value.into(),
                    ..Default::default()
                }),
                append_action: action.into(),
                ..Default::default()
            }));
        }
        let ordinary = operations.remove.iter().filter(|name| !is_reserved_header(name));
        self.removals.extend(ordinary.map(String::from));
    }
}

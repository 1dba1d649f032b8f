//! gRPC's length prefix, for streams that carry bytes made ready beforehand.

use bytes::{BufMut, Bytes};
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryResponse, Resource};
use mizzen_wire::google::protobuf::Any;
use prost::Message;

use super::Expected;

/// A flag for compression, then the length.
pub(super) const PREFIX_LENGTH: usize = 5;

/// Protobuf merges fields that follow each other, so `more_fields` become part of `message`.
pub(super) fn frame(message: &impl Message, more_fields: &[u8]) -> Bytes {
    let length = message.encoded_len() + more_fields.len();
    let mut frame = Vec::with_capacity(PREFIX_LENGTH + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode_raw(&mut frame);
    frame.extend(more_fields);
    frame.into()
}

fn response(type_url: &str) -> DeltaDiscoveryResponse {
    DeltaDiscoveryResponse { type_url: type_url.into(), nonce: "0".into(), ..Default::default() }
}

pub(crate) fn empty_response(type_url: &str) -> Bytes {
    frame(&response(type_url), &[])
}

/// The least that a server could send to deliver `resources`: one response for each type.
pub(crate) fn responses(resources: impl IntoIterator<Item = Expected>) -> Vec<u8> {
    let mut by_type = indexmap::IndexMap::<_, DeltaDiscoveryResponse>::new();
    for Expected { type_url, name, body, .. } in resources {
        let response = by_type.entry(type_url).or_insert_with(|| response(type_url));
        match body {
            Some(value) => {
                let resource = Some(Any { type_url: type_url.into(), value });
                response.resources.push(Resource { name, resource, ..Resource::default() });
            }
            None => response.removed_resources.push(name),
        }
    }
    by_type.values().map(|response| frame(response, &[])).collect::<Vec<_>>().concat()
}

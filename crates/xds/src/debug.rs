//! The `istio.io/debug` types: questions that are answered once, with no subscription.

use bytes::{BufMut, Bytes};
use futures::future::BoxFuture;
use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::ControlPlane;
use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryResponse, DiscoveryResponse, Resource,
};
use mizzen_wire::google::protobuf::Any;
use prost::Message;
use tonic::Status;

use crate::framing::GRPC_PREFIX_BYTES;
use crate::requests::Request;

/// The type of a debug page, and the start of the other debug types.
pub const DEBUG_TYPE_URL: &str = "istio.io/debug";
/// Every answer has it, so that an ACK is not taken for the same question again.
const NONCE: &str = "debug";

pub struct Question {
    /// The verified namespace of whoever asks.
    pub namespace: Text,
    pub type_url: String,
    pub name: Option<String>,
}

pub struct Answer {
    /// Says which replica gave it.
    pub identifier: String,
    pub resources: Vec<Any>,
}

pub trait Debugger: Send + Sync {
    fn answer(&self, question: Question) -> BoxFuture<'_, Result<Answer, Status>>;
}

/// The whole gRPC message that answers `request`, unless it is an ACK.
pub(crate) async fn respond(
    debugger: Option<&dyn Debugger>,
    namespace: Text,
    Request { fields, listed }: &Request,
) -> Result<Option<Bytes>, Status> {
    let debugger = debugger.ok_or_else(|| {
        Status::unauthenticated("debug types are served only to callers on the TLS port")
    })?;
    if fields.nonce == NONCE {
        return Ok(None);
    }
    let mut names = Vec::from_iter(fields.subscribe.iter().take(2).cloned());
    let listed_names = listed.iter().flat_map(|listed| listed.iter().take(2));
    names.extend(listed_names.map(|name| String::from_utf8_lossy(name).into_owned()));
    if names.len() > 1 {
        return Err(Status::invalid_argument("a debug request has at most one name"));
    }
    let (type_url, name, nonce) = (fields.type_url.clone(), names.pop(), NONCE.to_owned());
    let question = Question { namespace, type_url: type_url.clone(), name: name.clone() };
    let Answer { identifier, resources } = debugger.answer(question).await?;
    let control_plane = Some(ControlPlane { identifier });
    Ok(Some(if listed.is_some() {
        frame(&DiscoveryResponse {
            type_url,
            nonce,
            control_plane,
            resources,
            ..Default::default()
        })
    } else {
        let name = name.unwrap_or_default();
        let named =
            |any| Resource { name: name.clone(), resource: Some(any), ..Default::default() };
        let resources = resources.into_iter().map(named).collect();
        frame(&DeltaDiscoveryResponse {
            type_url,
            nonce,
            control_plane,
            resources,
            ..Default::default()
        })
    }))
}

fn frame(response: &impl Message) -> Bytes {
    let size = response.encoded_len();
    let mut frame = Vec::with_capacity(GRPC_PREFIX_BYTES + size);
    frame.put_u8(0);
    frame.put_u32(size as u32);
    response.encode(&mut frame).expect("a vector grows as needed");
    frame.into()
}

//! Reading requests from a gRPC body.
//!
//! A proxy that reconnects lists every name it holds, which can be megabytes. tonic's decoder would
//! keep a buffer of that size for the life of the stream, and admit all of them at once.

use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::Node;
use prost::Message;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

use crate::framing::GRPC_PREFIX_BYTES;

/// Enough for the names of some 800,000 workloads.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// How many bytes of large requests are read at one time, over all streams.
pub(crate) const BUDGET_BYTES: usize = 8 << 20;
const LARGE_BYTES: usize = 16 << 10;
/// After this a request goes ahead over budget, so that slow senders cannot shut others out.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const LONGEST_READ: Duration = Duration::from_secs(30);

/// The fields of a `DeltaDiscoveryRequest` that are read. Names stay slices of the request.
#[derive(Message)]
pub(crate) struct DeltaRequest {
    #[prost(message, optional, boxed, tag = "1")]
    pub(crate) node: Option<Box<Node>>,
    #[prost(string, tag = "2")]
    pub(crate) type_url: String,
    #[prost(string, repeated, tag = "3")]
    pub(crate) subscribe: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub(crate) unsubscribe: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    pub(crate) held: Vec<HeldVersion>,
    #[prost(string, tag = "6")]
    pub(crate) nonce: String,
    #[prost(message, optional, tag = "7")]
    pub(crate) error: Option<mizzen_wire::google::rpc::Status>,
}

/// An entry of `initial_resource_versions`.
#[derive(Message)]
pub(crate) struct HeldVersion {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) name: Bytes,
    #[prost(string, tag = "2")]
    version: String,
}

impl HeldVersion {
    pub(crate) fn is(&self, resource: &Resource) -> bool {
        self.version.parse() == Ok(resource.version())
    }
}

pub(crate) struct Requests {
    body: Body,
    /// What is left of the last frame.
    unread: Bytes,
    prefix: Vec<u8>,
}

impl Requests {
    pub(crate) fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), prefix: Vec::new() }
    }

    /// Waits for a request to begin and gives its size, or `None` at the end. Safe to cancel.
    pub(crate) async fn next_size(&mut self) -> Result<Option<usize>, Status> {
        while self.prefix.len() < GRPC_PREFIX_BYTES {
            let Some(part) = self.take(GRPC_PREFIX_BYTES - self.prefix.len()).await? else {
                return Ok(None);
            };
            self.prefix.extend_from_slice(&part);
        }
        let (is_compressed, size) = (self.prefix[0] != 0, (&self.prefix[1..]).get_u32() as usize);
        self.prefix.clear();
        if is_compressed {
            return Err(Status::unimplemented("compressed requests are not supported"));
        }
        if size > MAX_REQUEST_BYTES {
            return Err(Status::resource_exhausted(format!(
                "a request of {size} bytes is over the limit of {MAX_REQUEST_BYTES}"
            )));
        }
        Ok(Some(size))
    }

    /// Reads the request that has begun, and holds its share of `budget` while `handle` runs.
    pub(crate) async fn read<T>(
        &mut self,
        size: usize,
        budget: &Semaphore,
        handle: impl FnOnce(DeltaRequest) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let _share = match size {
            ..LARGE_BYTES => None,
            _ => timeout(LONGEST_QUEUE, budget.acquire_many(size.min(BUDGET_BYTES) as u32))
                .await
                .ok(),
        };
        let bytes = if self.unread.len() >= size {
            self.split(size)
        } else {
            timeout(LONGEST_READ, self.gather(size))
                .await
                .map_err(|_| Status::deadline_exceeded("the request arrived too slowly"))??
        };
        handle(
            DeltaRequest::decode(bytes)
                .map_err(|error| Status::invalid_argument(error.to_string()))?,
        )
    }

    async fn gather(&mut self, size: usize) -> Result<Bytes, Status> {
        let mut bytes = Vec::with_capacity(size);
        while bytes.len() < size {
            let part = self.take(size - bytes.len()).await?;
            bytes
                .extend_from_slice(&part.ok_or_else(|| {
                    Status::invalid_argument("the stream ended within a request")
                })?);
        }
        Ok(bytes.into())
    }

    async fn take(&mut self, at_most: usize) -> Result<Option<Bytes>, Status> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        Ok(Some(self.split(at_most)))
    }

    /// Leaves no empty slice behind to pin the connection's read buffer.
    fn split(&mut self, at_most: usize) -> Bytes {
        if at_most >= self.unread.len() {
            std::mem::take(&mut self.unread)
        } else {
            self.unread.split_to(at_most)
        }
    }
}

//! Reading requests from a gRPC body.
//!
//! A proxy that reconnects lists every name it holds, which can be megabytes. tonic's decoder would
//! keep a buffer of that size for the life of the stream, and admit all of them at once.

mod limits;
mod message;

use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use smallvec::SmallVec;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;
use tonic::Status;

use self::limits::MOST_BYTES;
pub(crate) use self::limits::{Budget, check_names};
pub use self::message::Protocol;
pub(crate) use self::message::{DeltaRequest, HeldVersion, NameList, Request, WILDCARD, named};
use crate::framing::GRPC_PREFIX_BYTES;

const LONGEST_READ: Duration = Duration::from_secs(30);
/// A client may send 64 KiB in each round trip, and one of those may take a quarter of a second.
const EXTRA_FOR_EACH_MEBIBYTE: Duration = Duration::from_secs(4);

/// The request side of a call.
pub trait RequestBody:
    http_body::Body<Data = Bytes, Error = Status> + Send + Unpin + 'static
{
}
impl<B: http_body::Body<Data = Bytes, Error = Status> + Send + Unpin + 'static> RequestBody for B {}

pub(crate) struct Requests<B> {
    pub(crate) protocol: Protocol,
    body: B,
    /// What is left of the last frame.
    unread: Bytes,
    prefix: SmallVec<[u8; GRPC_PREFIX_BYTES]>,
}

impl<B: RequestBody> Requests<B> {
    pub(crate) fn new(protocol: Protocol, body: B) -> Self {
        Self { protocol, body, unread: Bytes::new(), prefix: SmallVec::new() }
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
        if size > MOST_BYTES {
            return Err(Status::resource_exhausted(format!(
                "a request of {size} bytes is over the limit of {MOST_BYTES}"
            )));
        }
        Ok(Some(size))
    }

    /// Reads the request that has begun. Its share of `budget` is to be kept as long as it is.
    pub(crate) async fn read<'a>(
        &mut self,
        size: usize,
        budget: &'a Budget,
    ) -> Result<(Request, Option<SemaphorePermit<'a>>), Status> {
        let share = budget.share(size).await?;
        let bytes = if self.unread.len() >= size {
            self.split(size)
        } else {
            timeout(LONGEST_READ + EXTRA_FOR_EACH_MEBIBYTE * (size >> 20) as u32, self.gather(size))
                .await
                .map_err(|_| Status::deadline_exceeded("the request arrived too slowly"))??
        };
        limits::check_encoded(self.protocol, &bytes)?;
        let request = Request::decode(self.protocol, bytes);
        Ok((request.map_err(|error| Status::invalid_argument(error.to_string()))?, share))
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

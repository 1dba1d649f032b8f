//! Reading a review's body, within limits of size, time and memory.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Body as HttpBody;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::review::Refusal;

/// An API server takes objects of up to 3 MiB, and the review of an update holds two.
const MOST_BYTES: usize = 6 << 20;
/// Nearly every review is below this, and never waits behind large ones.
pub(super) const SMALL_BYTES: usize = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 8;
/// The longest that an API server can be told to wait for a webhook.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Intake {
    large_bodies: Arc<Semaphore>,
}

pub(super) struct Body {
    bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Default for Intake {
    fn default() -> Self {
        Self { large_bodies: Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE)) }
    }
}

impl Intake {
    pub(super) async fn read(
        &self,
        request: Request<impl HttpBody<Data = Bytes, Error: ToString> + Unpin>,
    ) -> Result<Body, Refusal> {
        if request.method() != Method::POST {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "the method must be POST"));
        }
        let declared = request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        if declared.and_then(|it| it.split(';').next()) != Some("application/json") {
            let message = "the content type must be application/json";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
        tokio::time::timeout(PATIENCE, self.collect(request.into_body())).await.map_err(late)?
    }

    async fn collect(
        &self,
        mut incoming: impl HttpBody<Data = Bytes, Error: ToString> + Unpin,
    ) -> Result<Body, Refusal> {
        let within_limit = |size: usize| match size <= MOST_BYTES {
            true => Ok(size),
            false => {
                let message = format!("the review is larger than {} MiB", MOST_BYTES >> 20);
                Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message))
            }
        };
        let declared = within_limit(incoming.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let mut body = Body { bytes: Vec::with_capacity(declared.min(SMALL_BYTES)), room: None };
        while let Some(frame) = incoming.frame().await {
            let frame = frame.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
            let Some(data) = frame.data_ref() else { continue };
            if within_limit(body.len() + data.len())? > SMALL_BYTES && body.room.is_none() {
                body.room = self.large_bodies.clone().acquire_owned().await.ok();
            }
            body.bytes.extend_from_slice(data);
        }
        Ok(body)
    }
}

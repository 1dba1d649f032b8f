//! Kubernetes' protobuf encoding of lists, watches and errors, for the kinds that are many. The API
//! server writes it several times faster than JSON, and what we do not read is skipped by its length.

mod deserializer;
mod fields;
pub(super) mod schema;

use std::borrow::Cow;
use std::error::Error as _;
use std::io;

use futures::{AsyncBufRead, AsyncReadExt, Stream, TryStreamExt, stream};
use http::{HeaderValue, Request, header};
use http_body_util::BodyExt;
use kube::api::WatchEvent;
use kube::client::Body;
use kube::core::Status;
use kube::core::watch::{Bookmark, BookmarkMeta};
use kube::{Client, Error, Result};
use serde::Deserializer;
use serde::de::Error as _;

use self::deserializer::Value;
use self::fields::{Fields, Payload};
use self::schema::Schema;
use super::encoded::{Encoded, Page};

/// Some proxies in front of an API server answer only in JSON.
const ACCEPTED: &str = "application/vnd.kubernetes.protobuf, application/json";
pub(super) const MAGIC: &[u8] = b"k8s\0";
/// etcd stores no object of over a few megabytes.
const LARGEST_EVENT: usize = 64 << 20;

pub(super) fn deserializer(
    schema: Schema,
    object: &[u8],
) -> impl Deserializer<'_, Error = fields::Error> + Copy {
    Value::message(schema, object)
}

/// kube's own `request_stream` takes an error's body for text.
pub(super) async fn request_stream(
    client: &Client,
    mut request: Request<Vec<u8>>,
) -> Result<impl AsyncBufRead + Unpin + use<>> {
    request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(ACCEPTED));
    let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
    if head.status.is_success() {
        return Ok(body.into_data_stream().map_err(io::Error::other).into_async_read());
    }
    let body = body.collect().await?.to_bytes();
    // Throttling, and proxies on the way, answer in text.
    let in_text = |_| Status::failure(String::from_utf8_lossy(&body).trim(), "");
    let status = content(&body).and_then(status).unwrap_or_else(in_text);
    Err(Error::Api(status.with_code(head.status.as_u16()).boxed()))
}

pub(super) fn page(schema: Schema, body: &[u8]) -> Result<Page<'_>> {
    let read = || {
        let (mut list, mut items) = (content(body)?, Vec::new());
        let metadata = list.inner(1)?;
        while let Some(Payload::Bytes(item)) = list.next_numbered(2)? {
            items.push(Encoded::Protobuf(schema, Cow::Borrowed(item)));
        }
        Ok(Page { version: metadata.text(2)?, next: metadata.text(3)?, items })
    };
    read().map_err(unreadable)
}

/// Each event follows its length. A connection that is cut ends the watch, as it does for JSON.
pub(super) fn events(
    schema: Schema,
    body: impl AsyncBufRead + Unpin,
) -> impl Stream<Item = Result<WatchEvent<Encoded<'static>>>> {
    stream::try_unfold(body, move |mut body| async move {
        match next_frame(&mut body).await {
            Ok(frame) => Ok(Some((event(schema, &frame).map_err(unreadable)?, body))),
            Err(error) if is_cut(&error) => Ok(None),
            Err(error) => Err(Error::ReadEvents(error)),
        }
    })
}

async fn next_frame(body: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    body.read_exact(&mut length).await?;
    let length = u32::from_be_bytes(length) as usize;
    if length > LARGEST_EVENT {
        return Err(io::Error::other("a watch event is larger than 64 MiB"));
    }
    let mut frame = vec![0; length];
    body.read_exact(&mut frame).await?;
    Ok(frame)
}

fn is_cut(error: &io::Error) -> bool {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let mut errors = [error].into_iter().chain(causes.filter_map(|cause| cause.downcast_ref()));
    errors.any(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

fn event(schema: Schema, frame: &[u8]) -> Result<WatchEvent<Encoded<'static>>, fields::Error> {
    let object = content(Fields(frame).inner(2)?.inner(1)?.0)?;
    let encoded = || Encoded::Protobuf(schema, Cow::Owned(object.0.to_vec()));
    Ok(match Fields(frame).inner(1)?.0 {
        b"ADDED" => WatchEvent::Added(encoded()),
        b"MODIFIED" => WatchEvent::Modified(encoded()),
        b"DELETED" => WatchEvent::Deleted(encoded()),
        b"BOOKMARK" => {
            let (resource_version, annotations) = (object.inner(1)?.text(6)?, Default::default());
            let metadata = BookmarkMeta { resource_version, annotations };
            WatchEvent::Bookmark(Bookmark { types: Default::default(), metadata })
        }
        b"ERROR" => WatchEvent::Error(status(object)?.boxed()),
        _ => return Err(fields::Error::custom("a watch event is of no known type")),
    })
}

/// What an envelope holds.
fn content(envelope: &[u8]) -> Result<Fields<'_>, fields::Error> {
    let wrapper = envelope.strip_prefix(MAGIC);
    Fields(wrapper.ok_or_else(|| fields::Error::custom("the answer is not protobuf"))?).inner(2)
}

fn status(status: Fields<'_>) -> Result<Status, fields::Error> {
    Ok(Status::failure(&status.text(3)?, &status.text(4)?).with_code(status.number(6)? as u16))
}

fn unreadable(error: fields::Error) -> Error {
    Error::SerdeError(serde_json::Error::custom(error))
}

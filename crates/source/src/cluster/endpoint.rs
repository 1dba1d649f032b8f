//! The requests for one kind at one API version.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use futures::io::copy_buf;
use futures::stream::BoxStream;
use http::{HeaderValue, header};
use kube::api::{ApiResource, DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::{GroupVersionKind, Request};
use kube::{Client, Error, Resource, Result};
use mizzen_api::{Kind, ObjectKey};
use serde_json::value::RawValue;

use super::encoded::{Encoded, Page};
use super::patience::{LONGEST_SILENCE, watch_seconds, within};
use super::protobuf::{self, schema};

/// Two pages are held at a time. The server's work for each grows with the whole list, so pages do too.
const SMALLEST_PAGE: usize = 500;
const LARGEST_PAGE: usize = 4000;
const PAGE_GROWTH: usize = 6;
/// Between these, the next page and the other watches get the thread.
const OBJECTS_AT_A_TIME: usize = 32;

pub(super) type Event = WatchEvent<Box<RawValue>>;

pub(super) struct Endpoint {
    client: Client,
    request: Request,
    fields: Option<String>,
    /// With none, the kind is read as JSON.
    schema: Option<schema::Schema>,
    /// Of the last page. A watch follows a list, and asks for what that came in.
    came_as_protobuf: AtomicBool,
}

impl Endpoint {
    pub(super) fn new(client: Client, kind: Kind, version: &str, only: Option<&ObjectKey>) -> Self {
        let info = kind.info();
        let names = GroupVersionKind::gvk(info.group, version, info.name);
        let resource = &ApiResource::from_gvk_with_plural(&names, info.plural);
        let namespace = only.map(|key| key.namespace.as_str()).filter(|name| !name.is_empty());
        let path = DynamicObject::url_path(resource, namespace);
        let fields = only.map(|key| format!("metadata.name={}", key.name));
        let (schema, came_as_protobuf) = (schema::of(kind), AtomicBool::default());
        Self { client, request: Request::new(path), fields, schema, came_as_protobuf }
    }

    /// The version that the server's cache has reached. Since Kubernetes 1.34 a list at that version
    /// is served from memory, several times faster than from etcd.
    pub(super) async fn cached_version(&self) -> Result<Option<String>> {
        let (mut body, nothing) = (Vec::new(), ListParams::default().fields("metadata.name=-"));
        self.fetch(&nothing.match_any(), &mut body).await?;
        Ok(Some(self.page(&body)?.version).filter(|it| !matches!(&**it, "" | "0")))
    }

    /// Lists at `version`, or else the present. Gives the version to watch from.
    pub(super) async fn list<T>(
        &self,
        version: Option<String>,
        read: impl Fn(&Encoded<'_>) -> T,
    ) -> Result<(Vec<T>, String)> {
        let page_after = |listed: usize| ListParams {
            field_selector: self.fields.clone(),
            limit: Some((listed / PAGE_GROWTH).clamp(SMALLEST_PAGE, LARGEST_PAGE) as u32),
            ..ListParams::default()
        };
        let version_match = version.is_some().then_some(VersionMatch::Exact);
        let first = ListParams { resource_version: version, version_match, ..page_after(0) };
        let (mut listed, mut body, mut next_body) = (Vec::new(), Vec::new(), Vec::new());
        self.fetch(&first, &mut body).await?;
        loop {
            let Page { version, next, items } = self.page(&body)?;
            let next = Some(next).filter(|token| !token.is_empty());
            let next = next.map(|token| page_after(listed.len()).continue_token(&token));
            let fetching = async {
                let Some(next) = &next else { return Ok(()) };
                self.fetch(next, &mut next_body).await
            };
            let reading = async {
                for objects in items.chunks(OBJECTS_AT_A_TIME) {
                    tokio::task::yield_now().await;
                    listed.extend(objects.iter().map(&read));
                }
            };
            tokio::join!(fetching, reading).0?;
            if next.is_none() {
                let version = Some(version).filter(|version| !version.is_empty());
                return Ok((listed, version.ok_or_else(lacks_version)?));
            }
            drop(items);
            std::mem::swap(&mut body, &mut next_body);
        }
    }

    pub(super) async fn watch(
        &self,
        version: &str,
    ) -> Result<BoxStream<'static, Result<WatchEvent<Encoded<'static>>>>> {
        let params = WatchParams { field_selector: self.fields.clone(), ..WatchParams::default() };
        let request = self.request.watch(&params.timeout(watch_seconds()), version);
        let (client, request) = (&self.client, request.map_err(Error::BuildRequest)?);
        Ok(match self.schema.filter(|_| self.came_as_protobuf.load(Relaxed)) {
            Some(schema) => {
                protobuf::events(schema, protobuf::request_stream(client, request).await?).boxed()
            }
            None => {
                let events = client.request_events(request).await?;
                events.map(|event| event.map(Encoded::in_event)).boxed()
            }
        })
    }

    fn page<'a>(&self, body: &'a [u8]) -> Result<Page<'a>> {
        let schema = self.schema.filter(|_| body.starts_with(protobuf::MAGIC));
        self.came_as_protobuf.store(schema.is_some(), Relaxed);
        schema.map_or_else(|| Page::from_json(body), |schema| protobuf::page(schema, body))
    }

    /// A page grows its connection's buffer to 400 KB, which the pool or a watch would keep.
    async fn fetch(&self, params: &ListParams, body: &mut Vec<u8>) -> Result<()> {
        let mut request = self.request.list(params).map_err(Error::BuildRequest)?;
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        body.clear();
        let fetching = async {
            let copied = match self.schema {
                Some(_) => {
                    copy_buf(protobuf::request_stream(&self.client, request).await?, body).await
                }
                None => copy_buf(self.client.request_stream(request).await?, body).await,
            };
            copied.map(drop).map_err(Error::ReadEvents)
        };
        within(LONGEST_SILENCE, fetching).await
    }
}

fn lacks_version() -> Error {
    Error::SerdeError(serde::de::Error::missing_field("metadata.resourceVersion"))
}

//! The requests for one kind at one API version. Objects stay JSON, so a bad one fails no list.

use std::time::Duration;

use futures::{Stream, StreamExt};
use http::{HeaderValue, header};
use kube::api::{ApiResource, DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::{ListMeta, Request};
use kube::{Client, Error, Resource, Result};
use mizzen_api::ObjectKey;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Two pages are held at a time. The server's work for each grows with the whole list, so pages do too.
const SMALLEST_PAGE: usize = 250;
const LARGEST_PAGE: usize = 4000;
const PAGE_GROWTH: usize = 16;
/// Between these, the next page and the other watches get the thread.
const OBJECTS_AT_A_TIME: usize = 32;
pub(super) const WATCH_SECONDS: u32 = 290;
/// The server ends each watch on time, so a longer silence is a dead connection.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

pub(super) type Event = WatchEvent<Box<RawValue>>;

pub(super) struct Endpoint {
    client: Client,
    request: Request,
    fields: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Endpoint {
    pub(super) fn new(client: Client, resource: &ApiResource, only: Option<&ObjectKey>) -> Self {
        let namespace = only.map(|key| key.namespace.as_str()).filter(|name| !name.is_empty());
        let path = DynamicObject::url_path(resource, namespace);
        let fields = only.map(|key| format!("metadata.name={}", key.name));
        Self { client, request: Request::new(path), fields }
    }

    /// The version that the server's cache has reached. Since Kubernetes 1.34 a list at that version
    /// is served from memory, several times faster than from etcd.
    pub(super) async fn cached_version(&self) -> Result<Option<String>> {
        let (mut body, nothing) = (Vec::new(), ListParams::default().fields("metadata.name=-"));
        self.fetch(&nothing.match_any(), &mut body).await?;
        Ok(Page::read(&body)?.metadata.resource_version.filter(|it| !matches!(&**it, "" | "0")))
    }

    /// Lists at `version`, or else the present. Gives the version to watch from.
    pub(super) async fn list<T>(
        &self,
        version: Option<String>,
        read: impl Fn(&RawValue) -> T,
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
            let Page { metadata, items } = Page::read(&body)?;
            let next = metadata.continue_.filter(|token| !token.is_empty());
            let next = next.map(|token| page_after(listed.len()).continue_token(&token));
            let fetching = async {
                let Some(next) = &next else { return Ok(()) };
                self.fetch(next, &mut next_body).await
            };
            let reading = async {
                for objects in items.unwrap_or_default().chunks(OBJECTS_AT_A_TIME) {
                    tokio::task::yield_now().await;
                    listed.extend(objects.iter().map(|object| read(object)));
                }
            };
            tokio::join!(fetching, reading).0?;
            if next.is_none() {
                let version = metadata.resource_version.filter(|version| !version.is_empty());
                return Ok((listed, version.ok_or_else(lacks_version)?));
            }
            std::mem::swap(&mut body, &mut next_body);
        }
    }

    pub(super) async fn watch(
        &self,
        version: &str,
    ) -> Result<impl Stream<Item = Result<Event>> + Unpin + use<>> {
        let params = WatchParams { field_selector: self.fields.clone(), ..WatchParams::default() };
        let request = self.request.watch(&params.timeout(WATCH_SECONDS), version);
        let events = self.client.request_events(request.map_err(Error::BuildRequest)?).await?;
        Ok(events.boxed())
    }

    /// A page grows its connection's buffer to 400 KB, which the pool or a watch would keep.
    async fn fetch(&self, params: &ListParams, body: &mut Vec<u8>) -> Result<()> {
        let mut request = self.request.list(params).map_err(Error::BuildRequest)?;
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        let mut response = Box::pin(self.client.request_stream(request).await?);
        body.clear();
        futures::io::copy_buf(&mut response, body).await.map(drop).map_err(Error::ReadEvents)
    }
}

impl<'a> Page<'a> {
    fn read(body: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(body).map_err(Error::SerdeError)
    }
}

pub(super) fn version_of(object: &RawValue) -> Result<String> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Versioned,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        resource_version: String,
    }

    let version =
        serde_json::from_str(object.get()).map(|head: Head| head.metadata.resource_version);
    version.ok().filter(|version| !version.is_empty()).ok_or_else(lacks_version)
}

fn lacks_version() -> Error {
    Error::SerdeError(serde::de::Error::missing_field("metadata.resourceVersion"))
}

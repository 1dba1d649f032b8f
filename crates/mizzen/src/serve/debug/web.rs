//! Serving the web page under `/ui`.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;
use mizzen_api::ObjectRef;
use mizzen_inspect::standing::ProxyStanding;
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_web::{Page, Push, Server};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::{DebugPages, Refusal, Viewer, in_turn, replica_name};

pub(in crate::serve) struct WebPage {
    debug: Arc<DebugPages>,
    files: Option<Arc<Mutex<Files>>>,
    replica: String,
    /// So that there is at most one copy of the graph, and nothing else waits for it.
    copying_turn: Arc<Semaphore>,
    listing_turn: Arc<Semaphore>,
}

impl WebPage {
    pub(in crate::serve) fn new(debug: Arc<DebugPages>, files: Option<Arc<Mutex<Files>>>) -> Self {
        let [copying_turn, listing_turn] = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
        Self { debug, files, replica: replica_name(), copying_turn, listing_turn }
    }

    pub(in crate::serve) async fn content(
        self: Arc<Self>,
        viewer: Viewer,
        request: &Parts,
    ) -> Result<(&'static str, Bytes), Refusal> {
        // Every view spans namespaces.
        viewer.may_open("ui")?;
        if is_embedded_elsewhere(&request.headers) {
            return Err(Refusal::FORBIDDEN);
        }
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        if let Some((content_type, text)) = mizzen_web::asset(path) {
            return Ok((content_type, text.into()));
        }
        let (page, query) = (Page::at(path).ok_or(Refusal::NO_PAGE)?, query.to_owned());
        let turn =
            if page.copies_graph() { &self.copying_turn } else { &self.listing_turn }.clone();
        let render = move || {
            let html = page.render(&*self, &query);
            // Or a copy of the graph would stay with this thread after it was dropped.
            mimalloc::collect(true);
            html.ok_or(Refusal::NOT_READY)
        };
        Ok((mizzen_web::HTML, in_turn(&turn, render).await?.into()))
    }
}

/// Any site that is open in an operator's browser can make it ask localhost, as for an image. The
/// site could not read the answer, but it could keep a core busy. A link is still followed.
fn is_embedded_elsewhere(headers: &HeaderMap) -> bool {
    let is = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
    (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site"))
        && !is("sec-fetch-dest", "document")
}

impl Server for WebPage {
    fn settings(&self) -> &Settings {
        &self.debug.settings
    }

    fn replica(&self) -> &str {
        &self.replica
    }

    fn read<T: Send + 'static>(&self, read: fn(&Pipeline) -> T) -> Option<T> {
        Handle::current().block_on(self.debug.engine.query(read))
    }

    fn proxies(&self) -> Option<Vec<ProxyStanding>> {
        Handle::current().block_on(self.debug.standings(&Viewer::Operator)).ok()
    }

    fn pushes(&self) -> Vec<Push> {
        self.debug.engine.history.lock().pushes()
    }

    fn locate(&self, object: &ObjectRef) -> Option<String> {
        Some(self.files.as_ref()?.lock().location(object)?.to_string())
    }
}

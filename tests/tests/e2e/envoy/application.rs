//! A web server that answers with its name, and misbehaves on request.

use std::{future, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use mizzen_testbed::Host;
use tokio::sync::Mutex;

use super::web;

pub(super) const PORT: u16 = 8080;
/// Set by a sidecar that verified the caller's certificate. The application echoes it.
pub(super) const CALLER_HEADER: &str = "x-forwarded-client-cert";

#[derive(Clone)]
pub(super) struct Application {
    name: &'static str,
    paths_asked: Arc<Mutex<Vec<String>>>,
}

impl Application {
    pub(super) fn start(host: &Host, name: &'static str) -> Result<Self> {
        let application = Self { name, paths_asked: Arc::default() };
        let serving = application.clone();
        web::serve(host.listen(PORT)?, move |request| serving.clone().answer(request));
        Ok(application)
    }

    pub(super) async fn times_asked(&self, path: &str) -> usize {
        self.paths_asked.lock().await.iter().filter(|asked| *asked == path).count()
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let path = request.uri().path();
        self.paths_asked.lock().await.push(path.to_owned());
        let status = match Vec::from_iter(path.split('/'))[1..] {
            ["hang"] => future::pending().await,
            ["fail-twice", ..] if self.times_asked(path).await <= 2 => 500,
            ["fail-on", name] if name == self.name => 500,
            _ => 200,
        };
        let mut response = Response::builder().status(status);
        if let Some(caller) = request.headers().get(CALLER_HEADER) {
            response = response.header(CALLER_HEADER, caller);
        }
        Ok(response.body(self.name.into())?)
    }
}

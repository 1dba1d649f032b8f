//! The `istio.io/debug` types of xDS, by which istioctl asks for the debug pages.

use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use mizzen_wire::google::protobuf::Any;
use mizzen_xds::{Answer, DEBUG_TYPE_URL, Debugger, Question};
use serde_json::json;
use tonic::Status;

use super::{DebugPages, Refusal, config_dump, connections, replica_name};

impl Debugger for DebugPages {
    fn answer(&self, question: Question) -> BoxFuture<'_, Result<Answer, Status>> {
        let version = env!("CARGO_PKG_VERSION");
        let identifier = json!({
            "Component": "istiod",
            "ID": replica_name(),
            "Info": { "version": version, "revision": "mizzen", "status": "Clean", "tag": version },
        });
        let identifier = identifier.to_string();
        async { Ok(Answer { identifier, resources: self.over_xds(question).await? }) }.boxed()
    }
}

impl DebugPages {
    async fn over_xds(&self, question: Question) -> Result<Vec<Any>, Status> {
        let viewer = self.access.viewer(&question.namespace).await?;
        let name = question.name.unwrap_or_default();
        match question.type_url.strip_prefix(DEBUG_TYPE_URL) {
            Some("/syncz") => {
                let listed = self.visible(&viewer);
                Ok(self.in_turn(move || Ok(connections::client_configs(&listed))).await?)
            }
            // An empty answer sends istioctl on to the next replica.
            Some("/config_dump") => {
                let (Ok(proxy), hub) = (self.find(&viewer, &name), self.hub.clone()) else {
                    return Ok(Vec::new());
                };
                let extensions = self.extensions(&proxy).await?;
                let dump = move || Ok(config_dump::of(&hub, &proxy, &extensions, None, false));
                Ok(self.in_turn(dump).await?)
            }
            Some("") => {
                let (page, query) = name.split_once('?').unwrap_or((&name, ""));
                let value = match self.page(viewer, page, query).await {
                    Err(Refusal(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST, reason)) => {
                        reason.into()
                    }
                    outcome => outcome?,
                };
                Ok(vec![Any { type_url: DEBUG_TYPE_URL.to_owned(), value }])
            }
            _ => Err(Status::unimplemented("there is no such debug type")),
        }
    }
}

impl From<Refusal> for Status {
    fn from(Refusal(status, reason): Refusal) -> Self {
        match status {
            StatusCode::FORBIDDEN => Self::permission_denied(reason),
            _ => Self::unavailable(reason),
        }
    }
}

//! The log levels, and the problems that stand.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use mizzen_translate::Pipeline;
use serde_json::{Value, json};

use super::{Query, Refusal, Viewer};
use crate::logging::{Levels, Logz};

pub(super) const LEVELS_PAGE: &str = "logz";
const USUAL_DURATION: Duration = Duration::from_mins(15);
const BAD_CHANGE: Refusal = Refusal(
    StatusCode::BAD_REQUEST,
    "give levels=, as in debug or mizzen_xds:debug, and perhaps for=, up to 24h",
);

pub(super) fn levels() -> Result<Logz, Refusal> {
    Ok(Levels::installed().ok_or(Refusal::NO_PAGE)?.show())
}

/// It takes a PUT, which no other site's page can make a browser send.
pub(in crate::serve) fn put(viewer: &Viewer, page: &str, query: &str) -> Result<Bytes, Refusal> {
    viewer.may_open(page)?;
    if page != LEVELS_PAGE {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "this page cannot be changed"));
    }
    let (query, installed) = (Query::parse(query), Levels::installed().ok_or(Refusal::NO_PAGE)?);
    let duration = query.get("for").map_or(Ok(USUAL_DURATION), humantime::parse_duration);
    let (levels, duration) = query.get("levels").zip(duration.ok()).ok_or(BAD_CHANGE)?;
    installed.change(levels, duration).map_err(|_| BAD_CHANGE)?;
    query.write(&installed.show())
}

pub(super) fn diagnostics(pipeline: &Pipeline) -> Vec<Value> {
    Vec::from_iter(pipeline.graph.diagnostics().map(|it| {
        json!({
            "severity": it.severity.name(),
            "subject": it.subject.to_string(),
            "field": it.field,
            "message": it.message,
        })
    }))
}

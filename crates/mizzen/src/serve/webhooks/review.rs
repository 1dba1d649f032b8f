//! The AdmissionReview that wraps each question and its answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
const KIND: &str = "AdmissionReview";

/// For what is not a review at all, and so cannot be answered with one.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: format!("{:.300}", message.to_string()) }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request<'a> {
    uid: String,
    pub(super) operation: String,
    pub(super) dry_run: bool,
    pub(super) namespace: String,
    pub(super) resource: Resource,
    #[serde(borrow)]
    pub(super) object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) resource: String,
}

pub(super) enum Verdict {
    Allowed { patch: Option<Vec<u8>>, warnings: Vec<String> },
    Denied(String),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    message: String,
}

pub(super) fn answer(
    body: &[u8],
    decide: impl FnOnce(&Request<'_>) -> Verdict,
) -> Result<Vec<u8>, Refusal> {
    let malformed = |why: &dyn std::fmt::Display| {
        Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not an {KIND}: {why}"))
    };
    let Question { api_version, kind, request } =
        serde_json::from_slice(body).map_err(|error| malformed(&error))?;
    if kind != KIND || !VERSIONS.contains(&api_version.as_str()) {
        return Err(malformed(&format_args!(
            "expected the apiVersion {} and that kind",
            VERSIONS[0]
        )));
    }
    let blank = Response { uid: &request.uid, ..Response::default() };
    let response = match decide(&request) {
        Verdict::Allowed { patch, warnings } => Response {
            allowed: true,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|patch| BASE64_STANDARD.encode(patch)),
            warnings,
            ..blank
        },
        Verdict::Denied(message) => Response {
            status: Some(Status { code: StatusCode::BAD_REQUEST.as_u16(), message }),
            ..blank
        },
    };
    let mut json = Vec::with_capacity(256 + response.patch.as_ref().map_or(0, String::len));
    serde_json::to_writer(&mut json, &Answer { api_version: &api_version, kind: KIND, response })
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(json)
}

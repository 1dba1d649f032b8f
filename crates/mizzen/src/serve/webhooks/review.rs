//! The AdmissionReview that wraps each question and its answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde::{Deserialize, Serialize};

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
struct Question<O> {
    api_version: String,
    kind: String,
    request: Request<O>,
}

/// `O` is the form in which a webhook reads objects.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<O> {
    #[serde(default)]
    uid: String,
    #[serde(default)]
    pub(super) operation: String,
    #[serde(default)]
    pub(super) dry_run: bool,
    #[serde(default)]
    pub(super) namespace: String,
    #[serde(default)]
    pub(super) resource: Resource,
    pub(super) sub_resource: Option<String>,
    pub(super) object: Option<O>,
    pub(super) old_object: Option<O>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    message: String,
}

pub(super) fn answer<'a, O: Deserialize<'a>>(
    body: &'a [u8],
    decide: impl FnOnce(Request<O>) -> Verdict,
) -> Result<Vec<u8>, Refusal> {
    let malformed = |why: &dyn std::fmt::Display| {
        Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not an {KIND}: {why}"))
    };
    let text = str::from_utf8(body).map_err(|error| malformed(&error))?;
    let Question { api_version, kind, mut request } =
        serde_json::from_str(text).map_err(|error| malformed(&error))?;
    if kind != KIND || !VERSIONS.contains(&api_version.as_str()) {
        return Err(malformed(&format_args!(
            "expected the apiVersion {} and that kind",
            VERSIONS[0]
        )));
    }
    let uid = std::mem::take(&mut request.uid);
    let blank = Response { uid: &uid, ..Response::default() };
    let (response, patch) = match decide(request) {
        Verdict::Allowed { patch, warnings } => {
            (Response { allowed: true, warnings, ..blank }, patch)
        }
        Verdict::Denied(message) => {
            let status = Some(Status { code: StatusCode::BAD_REQUEST.as_u16(), message });
            (Response { status, ..blank }, None)
        }
    };
    let answer = Answer { api_version: &api_version, kind: KIND, response };
    let json = serde_json::to_string(&answer)
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    let (Some(patch), Some(opening)) = (patch, json.strip_suffix("}}")) else {
        return Ok(json.into());
    };
    // The patch is most of the answer, and in base64 it needs no escaping.
    let fields = r#","patchType":"JSONPatch","patch":""#;
    let mut json = String::with_capacity(json.len() + fields.len() + patch.len() * 3 / 2);
    json.extend([opening, fields]);
    BASE64_STANDARD.encode_string(patch, &mut json);
    Ok((json + r#""}}"#).into())
}

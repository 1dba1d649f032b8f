//! `/validate`: the verdict on an Istio object that is about to be stored.

use http::StatusCode;
use mizzen_validate::{Finding, IstioKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use serde_json::Value;
use serde_json::value::RawValue;

use super::review::{self, Refusal, Verdict};

/// Of errors, and of warnings. The API server cuts long answers short.
const MOST_SHOWN: usize = 10;

type Request<'a> = review::Request<&'a RawValue>;
type Labels = Vec<(&'static str, &'static str)>;

#[derive(Default)]
pub(super) struct Validator {
    passed: Family<Labels, Counter>,
    failed: Family<Labels, Counter>,
    http_errors: Family<[(&'static str, u16); 1], Counter>,
}

/// The `reason` of istiod's metric, and the message.
type Denial = (&'static str, String);

impl Validator {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let own = Self::default();
        registry.register("galley_validation_passed", "Objects admitted", own.passed.clone());
        registry.register("galley_validation_failed", "Objects refused", own.failed.clone());
        let help = "Requests for validation that were not reviews";
        registry.register("galley_validation_http_error", help, own.http_errors.clone());
        own
    }

    /// From one AdmissionReview to another.
    pub(super) fn review(&self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        review::answer(body, |request| match judge(&request) {
            Ok(warnings) => {
                self.passed.get_or_create(&labels(&request)).inc();
                Verdict::Allowed { patch: None, warnings }
            }
            Err((reason, message)) => {
                // A control plane's own trial of its webhook is a dry run, and must raise no alert.
                if !request.dry_run {
                    let labels = [labels(&request), vec![("reason", reason)]].concat();
                    self.failed.get_or_create(&labels).inc();
                }
                Verdict::Denied(message)
            }
        })
    }

    pub(super) fn count_refusal(&self, status: StatusCode) {
        self.http_errors.get_or_create(&[("status", status.as_u16())]).inc();
    }
}

fn kind_of(request: &Request<'_>) -> Option<&'static IstioKind> {
    let resource = &request.resource;
    IstioKind::ALL
        .iter()
        .find(|kind| kind.group == resource.group && kind.plural == resource.resource)
}

/// Anyone may call the webhook, so only names that we know become labels.
fn labels(request: &Request<'_>) -> Labels {
    const UNKNOWN: &str = "unknown";
    let kind = kind_of(request);
    let mut versions = kind.iter().flat_map(|kind| kind.versions).copied();
    vec![
        ("group", kind.map_or(UNKNOWN, |kind| kind.group)),
        ("version", versions.find(|own| *own == request.resource.version).unwrap_or(UNKNOWN)),
        ("resource", kind.map_or(UNKNOWN, |kind| kind.plural)),
    ]
}

/// Gives the warnings about an object that may be stored.
fn judge(request: &Request<'_>) -> Result<Vec<String>, Denial> {
    if !matches!(&*request.operation, "CREATE" | "UPDATE") {
        return Ok(Vec::new());
    }
    let parse =
        |json: Option<&RawValue>| serde_json::from_str::<Value>(json.map_or("", RawValue::get));
    let object = parse(request.object)
        .map_err(|error| ("yaml_decode_error", format!("the object cannot be read: {error}")))?;
    let [api_version, name] =
        ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    let group = api_version.split('/').next().unwrap_or_default();
    let Some(kind) = IstioKind::find(group, name) else {
        return match group {
            "gateway.networking.k8s.io" => Ok(Vec::new()),
            _ => Err((
                "unknown_type",
                format!("{name:.100} of {group:.100} is not one of Istio's kinds"),
            )),
        };
    };
    let verdict = kind.admit(&object, parse(request.old_object).ok().as_ref());
    if verdict.errors.is_empty() {
        return Ok(shown(&verdict.warnings));
    }
    let [namespace, own] =
        ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
    let errors = shown(&verdict.errors).join("; ");
    Err(("invalid_resource", format!("{name} {namespace:.63}/{own:.253} is invalid: {errors}")))
}

fn shown(findings: &[Finding]) -> Vec<String> {
    let more = (findings.len() > MOST_SHOWN).then(|| "and more".to_owned());
    // The API server drops a warning that has a control character.
    let on_one_line = |finding: &Finding| finding.to_string().replace(char::is_control, " ");
    findings.iter().take(MOST_SHOWN).map(on_one_line).chain(more).collect()
}

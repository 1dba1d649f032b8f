//! CustomResourceDefinitions that are too old.

use serde_json::Value;

use crate::{Code, Finding, Name};

const BUNDLE_VERSION: &str = "gateway.networking.k8s.io/bundle-version";
/// The release of Gateway API in which each kind became `v1`.
const STABLE_SINCE: [(&str, (u32, u32)); 3] =
    [("grpcroutes", (1, 1)), ("backendtlspolicies", (1, 4)), ("tlsroutes", (1, 5))];

pub(super) fn check(name: &Name, metadata: &Value) -> Option<Finding> {
    let (plural, group) = name.name.split_once('.')?;
    if group == "rbac.istio.io" {
        let message =
            "Istio removed this kind, and its objects have no effect: use AuthorizationPolicy";
        return Some(
            name.finding(Code::OldDefinition, "metadata.name", message).like(&["IST0002"]),
        );
    }
    let (_, stable) = STABLE_SINCE.into_iter().find(|(own, _)| *own == plural)?;
    let version = metadata["annotations"][BUNDLE_VERSION].as_str()?;
    let mut numbers = version.trim_start_matches('v').split('.').map(str::parse::<u32>);
    let release = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    (release < stable).then(|| {
        let (major, minor) = stable;
        let message = format!(
            "it is from {version}, and istiod reads this kind only from v{major}.{minor} on"
        );
        name.finding(Code::OldDefinition, format!("metadata.annotations.{BUNDLE_VERSION}"), message)
            .like(&["IST0176"])
    })
}

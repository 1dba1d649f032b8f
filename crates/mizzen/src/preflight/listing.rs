//! Reading from a cluster what the survey looks at.

use anyhow::{Context, Result};
use kube::Client;

use super::survey::Survey;
use super::{Report, kinds};
use crate::listing::Listing;

pub(super) async fn visit_all(
    client: &Client,
    survey: &mut Survey,
    report: &mut Report,
) -> Result<()> {
    let [deployments, secrets] = ["deployments", "secrets"]
        .map(|plural| format!("namespaces/{}/{plural}", survey.namespace));
    let all = |group, kind, plural| Listing { group, kind, plural, labels: "" };
    let listings = [
        Listing { labels: "app=istiod", ..all("apps", "Deployment", &deployments) },
        Listing { labels: mizzen_source::remotes::LABEL, ..all("", "Secret", &secrets) },
        all("", "Pod", "pods"),
        all("", "ConfigMap", "configmaps"),
        all("gateway.networking.k8s.io", "Gateway", "gateways"),
        all("gateway.networking.k8s.io", "GatewayClass", "gatewayclasses"),
    ];
    let unread = kinds::unread().map(|kind| all(kind.group, kind.name, kind.plural));
    for listing in listings.into_iter().chain(unread) {
        match listing.visit(client, |object| survey.visit(object)).await {
            Err(kube::Error::Api(status)) if status.code == 403 && listing.kind != "Deployment" => {
                report.block(listing.kind, format_args!("cannot be checked: {}", status.message))
            }
            outcome => outcome.with_context(|| format!("listing {}", listing.plural))?,
        }
    }
    Ok(())
}

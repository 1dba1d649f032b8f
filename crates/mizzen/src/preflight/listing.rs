//! Reading from a cluster what the survey looks at, a page at a time.

use anyhow::{Context, Result};
use http::{Request, header};
use kube::Client;
use serde_json::Value;

use super::survey::{REMOTE_CLUSTER_LABEL, Survey, items, text};
use super::{Report, kinds};

const PAGE_SIZE: &str = "250";
const WHOLE: &str = "application/json";
/// The credentials in a Secret are none of our business.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// Every kind that is looked at is served under one of these.
const VERSIONS: [&str; 5] = ["v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1"];

struct Listing<'a> {
    group: &'a str,
    kind: &'a str,
    /// The end of the path, with the namespace if there is one.
    plural: &'a str,
    labels: &'a str,
}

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
        Listing { labels: REMOTE_CLUSTER_LABEL, ..all("", "Secret", &secrets) },
        all("", "Pod", "pods"),
        all("", "ConfigMap", "configmaps"),
        all("gateway.networking.k8s.io", "Gateway", "gateways"),
        all("gateway.networking.k8s.io", "GatewayClass", "gatewayclasses"),
    ];
    let unread = kinds::unread().map(|kind| all(kind.group, kind.name, kind.plural));
    for listing in listings.into_iter().chain(unread) {
        for version in VERSIONS {
            match listing.visit(client, version, survey).await {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                Err(kube::Error::Api(status))
                    if status.code == 403 && listing.kind != "Deployment" =>
                {
                    report
                        .block(listing.kind, format_args!("cannot be checked: {}", status.message))
                }
                outcome => outcome.with_context(|| format!("listing {}", listing.plural))?,
            }
            break;
        }
    }
    Ok(())
}

impl Listing<'_> {
    async fn visit(&self, client: &Client, version: &str, survey: &mut Survey) -> kube::Result<()> {
        let (root, api_version) = match self.group {
            "" => ("api", version.to_owned()),
            group => ("apis", format!("{group}/{version}")),
        };
        let mut next = String::new();
        loop {
            let query = [("limit", PAGE_SIZE), ("labelSelector", self.labels), ("continue", &next)];
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            let request = Request::get(format!("/{root}/{api_version}/{}?{query}", self.plural))
                .header(header::ACCEPT, if self.kind == "Secret" { METADATA_ONLY } else { WHOLE })
                .body(Vec::new());
            let page: Value = client.request(request.map_err(kube::Error::HttpError)?).await?;
            for item in items(&page["items"]).iter().filter(|item| item.is_object()) {
                let mut object = item.clone();
                (object["apiVersion"], object["kind"]) =
                    (api_version.as_str().into(), self.kind.into());
                survey.visit(&object);
            }
            next = text(&page["metadata"]["continue"]).to_owned();
            if next.is_empty() {
                return Ok(());
            }
        }
    }
}

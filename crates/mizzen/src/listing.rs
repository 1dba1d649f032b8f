//! Reading objects of any kind from a cluster as they are stored, a page at a time.

use http::{Request, header};
use kube::Client;
use serde_json::Value;

const PAGE_SIZE: &str = "250";
const WHOLE: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The credentials in a Secret are none of our business, and a definition's schema is large.
const KINDS_READ_IN_PART: [&str; 2] = ["Secret", "CustomResourceDefinition"];
/// Every kind that is looked at is served under one of these.
const VERSIONS: [&str; 5] = ["v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1"];

pub(crate) struct Listing<'a> {
    pub(crate) group: &'a str,
    pub(crate) kind: &'a str,
    /// The end of the path, with the namespace if there is one.
    pub(crate) plural: &'a str,
    pub(crate) labels: &'a str,
}

impl Listing<'_> {
    /// A kind that is not installed has no objects.
    pub(crate) async fn visit(
        &self,
        client: &Client,
        mut visit: impl FnMut(&Value),
    ) -> kube::Result<()> {
        for version in VERSIONS {
            match self.visit_version(client, version, &mut visit).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }

    async fn visit_version(
        &self,
        client: &Client,
        version: &str,
        visit: &mut impl FnMut(&Value),
    ) -> kube::Result<()> {
        let (root, api_version) = match self.group {
            "" => ("api", version.to_owned()),
            group => ("apis", format!("{group}/{version}")),
        };
        let form = if KINDS_READ_IN_PART.contains(&self.kind) { METADATA_ONLY } else { WHOLE };
        let mut next = String::new();
        loop {
            let query = [("limit", PAGE_SIZE), ("labelSelector", self.labels), ("continue", &next)];
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            let request = Request::get(format!("/{root}/{api_version}/{}?{query}", self.plural))
                .header(header::ACCEPT, form)
                .body(Vec::new());
            let mut page: Value = client.request(request.map_err(kube::Error::HttpError)?).await?;
            let items = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for object in items.filter(|item| item.is_object()) {
                (object["apiVersion"], object["kind"]) =
                    (api_version.as_str().into(), self.kind.into());
                visit(object);
            }
            next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            if next.is_empty() {
                return Ok(());
            }
        }
    }
}

//! Trying a new kubeconfig while the one before it stays in use.

use kube::api::ListParams;
use kube::core::Request;
use kube::{Client, Error, Result};
use tokio::sync::mpsc;

use super::secrets::Offer;
use crate::cluster::describe;
use crate::cluster::patience::{Backoff, LONGEST_OPENING, within};

/// A cluster cannot be read without these.
const PATHS: [&str; 6] = [
    "/api/v1/namespaces",
    "/api/v1/nodes",
    "/api/v1/pods",
    "/api/v1/services",
    "/apis/discovery.k8s.io/v1/endpointslices",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
];

/// An offer with its client once that works, or else with why it does not yet.
pub(super) type Verdict = (Offer, Result<Client, String>);

/// Ends with the first verdict in its favour. A token's rights may come later than the token.
pub(super) async fn run(offer: Offer, client: Client, verdicts: mpsc::UnboundedSender<Verdict>) {
    let mut backoff = Backoff::new();
    while let Err(error) = list_each(&client).await {
        drop(verdicts.send((offer.clone(), Err(describe(&error)))));
        backoff.wait().await;
    }
    drop(verdicts.send((offer, Ok(client))));
}

async fn list_each(client: &Client) -> Result<()> {
    for path in PATHS {
        let request = Request::new(path).list_metadata(&ListParams::default().limit(1));
        within(LONGEST_OPENING, client.request_text(request.map_err(Error::BuildRequest)?)).await?;
    }
    Ok(())
}

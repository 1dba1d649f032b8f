//! The reviews of remote clusters' tokens, each through that cluster's present client.

use std::collections::HashMap;
use std::sync::Arc;

use mizzen_collections::Text;
use mizzen_identity::{RemoteReviews, TokenReviews};
use mizzen_source::remotes::Remotes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(super) struct ReviewsByCluster {
    remotes: Remotes,
    audiences: Vec<String>,
    /// Each with the retirement of its client.
    made: Mutex<HashMap<Text, (Arc<TokenReviews>, CancellationToken)>>,
}

impl ReviewsByCluster {
    pub(super) fn new(remotes: Remotes, audiences: Vec<String>) -> Self {
        Self { remotes, audiences, made: Mutex::default() }
    }
}

impl RemoteReviews for ReviewsByCluster {
    fn of(&self, cluster: &str) -> Option<Arc<TokenReviews>> {
        let mut made = self.made.lock();
        made.retain(|_, (_, retired)| !retired.is_cancelled());
        let remote = self.remotes.get(cluster)?;
        let (reviews, _) = made.entry(remote.id.clone()).or_insert_with(|| {
            let reviews = TokenReviews::new(remote.client.clone(), self.audiences.clone());
            (Arc::new(reviews), remote.retired())
        });
        Some(reviews.clone())
    }
}

//! Service account tokens, which only the API server can judge.

use std::fmt;
use std::time::{Duration, Instant};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::api::{Api, PostParams};
use mizzen_collections::Text;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::recent::{Fingerprint, Recent};
use super::{Bearer, Error};
use crate::identity::{Pod, ServiceAccount};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Each review under way takes a connection to the API server, which is then kept for the next.
const MOST_AT_ONCE: usize = 8;
const LONGEST_QUEUE: Duration = Duration::from_secs(30);
const ACCOUNT_GROUP: &str = "system:serviceaccounts";
const ACCOUNT_PREFIX: &str = "system:serviceaccount:";
const POD_NAME: &str = "authentication.kubernetes.io/pod-name";
const POD_UID: &str = "authentication.kubernetes.io/pod-uid";

/// Asks the API server about each token. A verdict is reused for seconds only, so a token dies with
/// its pod.
pub struct TokenReviews {
    client: kube::Client,
    audiences: Vec<String>,
    slots: Semaphore,
    recent: Box<Mutex<Recent>>,
}

impl TokenReviews {
    /// The audience of the tokens that Istio's charts mount.
    pub const DEFAULT_AUDIENCE: &str = "istio-ca";

    /// A token must be meant for one of `audiences`. With none, every token is refused.
    pub fn new(client: kube::Client, audiences: Vec<String>) -> Self {
        Self { client, audiences, slots: Semaphore::new(MOST_AT_ONCE), recent: Box::default() }
    }

    pub(super) async fn review(&self, token: &str) -> Result<Bearer, Error> {
        let (fingerprint, asked_at) = (Fingerprint::of(token), Instant::now());
        if let Some(bearer) = self.recent.lock().get(fingerprint, asked_at) {
            return Ok(bearer);
        }
        let _slot = timeout(LONGEST_QUEUE, self.slots.acquire())
            .await
            .map_err(|_| Error::ReviewUnavailable("too many tokens are waiting".to_owned()))?;
        // Boxed, so that those who wait do not each hold room for a request.
        let bearer = Box::pin(self.ask(token)).await?;
        self.recent.lock().insert(fingerprint, bearer.clone(), asked_at);
        Ok(bearer)
    }

    async fn ask(&self, token: &str) -> Result<Bearer, Error> {
        let spec = TokenReviewSpec {
            token: token.to_owned().into(),
            audiences: Some(self.audiences.clone()),
        };
        let request = TokenReview { spec, ..TokenReview::default() };
        let api = Api::<TokenReview>::all(self.client.clone());
        let answer = timeout(TIMEOUT, api.create(&PostParams::default(), &request))
            .await
            .map_err(|_| Error::ReviewUnavailable(format!("no answer in {TIMEOUT:?}")))?
            .map_err(|error| Error::ReviewUnavailable(error.to_string()))?;
        read_verdict(answer.status.unwrap_or_default(), &self.audiences)
    }
}

impl fmt::Debug for TokenReviews {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TokenReviews")
            .field("audiences", &self.audiences)
            .finish_non_exhaustive()
    }
}

fn read_verdict(status: TokenReviewStatus, audiences: &[String]) -> Result<Bearer, Error> {
    let refuse = |reason: &str| Error::BadToken(reason.to_owned());
    if let Some(reason) = status.error.filter(|reason| !reason.is_empty()) {
        return Err(Error::BadToken(reason));
    }
    if status.authenticated != Some(true) {
        return Err(refuse("the API server does not know it"));
    }
    // An authenticator that ignores audiences says yes to a token meant for anybody.
    if !status.audiences.iter().flatten().any(|audience| audiences.contains(audience)) {
        return Err(refuse("it is meant for another audience"));
    }

    let user = status.user.unwrap_or_default();
    let (namespace, name) = user
        .username
        .as_deref()
        .filter(|_| user.groups.iter().flatten().any(|group| group == ACCOUNT_GROUP))
        .and_then(|username| username.strip_prefix(ACCOUNT_PREFIX)?.split_once(':'))
        .ok_or_else(|| refuse("it is not a service account's"))?;
    let extra = |key| Some(Text::from(user.extra.as_ref()?.get(key)?.first()?.as_str()));
    // Without its UID, a pod could be mistaken for a later one of the same name.
    let pod = extra(POD_NAME).zip(extra(POD_UID)).map(|(name, uid)| Pod { name, uid: Some(uid) });
    Ok(Bearer { account: ServiceAccount::new(namespace, name)?, pod })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::authentication::v1::UserInfo;

    use super::*;

    type Edit = fn(&mut TokenReviewStatus, &mut UserInfo);

    fn verdict(edit: Edit) -> Result<Bearer, Error> {
        let extra = [(POD_NAME, "cart-1"), (POD_UID, "1234")];
        let mut user = UserInfo {
            username: Some("system:serviceaccount:shop:cart".into()),
            groups: Some(vec![ACCOUNT_GROUP.into()]),
            extra: Some(extra.map(|(key, value)| (key.into(), vec![value.into()])).into()),
            uid: None,
        };
        let mut status = TokenReviewStatus {
            authenticated: Some(true),
            audiences: Some(vec!["istio-ca".into()]),
            ..TokenReviewStatus::default()
        };
        edit(&mut status, &mut user);
        read_verdict(TokenReviewStatus { user: Some(user), ..status }, &["istio-ca".into()])
    }

    #[test]
    fn a_bound_token_gives_its_account_and_pod() {
        let bearer = verdict(|_, _| {}).unwrap();
        assert_eq!(bearer.account.to_string(), "shop/cart");
        assert_eq!(bearer.pod, Some(Pod { name: "cart-1".into(), uid: Some("1234".into()) }));
    }

    #[test]
    fn a_pod_without_a_uid_is_no_pod() {
        let bearer = verdict(|_, user| drop(user.extra.as_mut().unwrap().remove(POD_UID)));
        assert_eq!(bearer.unwrap().pod, None);
    }

    #[test]
    fn anything_short_of_a_plain_yes_is_a_refusal() {
        let edits: [Edit; 8] = [
            |status, _| status.authenticated = None,
            |status, _| status.authenticated = Some(false),
            |status, _| status.error = Some("expired".into()),
            |status, _| status.audiences = None,
            |status, _| status.audiences = Some(vec!["vault".into()]),
            |_, user| user.groups = None,
            |_, user| user.username = Some("oidc:user:shop:cart".into()),
            |_, user| user.username = Some("system:serviceaccount:shop:cart:more".into()),
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert!(verdict(edit).is_err(), "edit {index}");
        }
    }
}

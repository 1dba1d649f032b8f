use std::time::Duration;

use http::HeaderMap;
use mizzen_identity::authenticate::Error;
use mizzen_identity::{Caller, Pod};
use tonic::{Code, Status};

use crate::support::*;

#[tokio::test]
async fn a_token_gives_its_account_in_the_current_trust_domain() {
    let local = Local::new();
    let headers = bearing(&local.token("shop/cart", Some("cart-1"), HOUR));
    let caller = local.authenticator.authenticate(&headers, None).await.unwrap();
    let pod = Some(Pod { name: "cart-1".into(), uid: None });
    assert_eq!(caller, Caller { identities: cart().into(), pod, cluster: None });

    local.trust_domain.send_replace("example.org".into());
    let caller = local.authenticator.authenticate(&headers, None).await.unwrap();
    assert_eq!(caller.identities[0].to_string(), "spiffe://example.org/ns/shop/sa/cart");

    local.trust_domain.send_replace("example.org/ns/bank/sa/vault,x".into());
    let result = local.authenticator.authenticate(&headers, None).await;
    assert!(matches!(result, Err(Error::BadIdentity(_))));
}

#[tokio::test]
async fn expired_and_forged_tokens_are_refused_without_being_quoted() {
    let local = Local::new();
    let [cart, vault] = ["shop/cart", "bank/vault"].map(|name| local.token(name, None, HOUR));
    let (_, cart_signature) = cart.rsplit_once('.').unwrap();
    let (vault_signed_part, _) = vault.rsplit_once('.').unwrap();
    let (_, vault_claims) = vault_signed_part.split_once('.').unwrap();
    let algorithm_none = "eyJhbGciOiJub25lIn0";
    for token in [
        local.token("shop/cart", None, Duration::ZERO),
        Local::new().token("shop/cart", None, HOUR),
        format!("{vault_signed_part}.{cart_signature}"),
        format!("{algorithm_none}.{vault_claims}."),
        "hunter2".to_owned(),
        "a".repeat(20_000),
    ] {
        let error = local.authenticator.authenticate(&bearing(&token), None).await.unwrap_err();
        assert!(matches!(error, Error::BadToken(_)), "{error}");
        assert!(!format!("{error} {error:?}").contains(&token));
        let status = Status::from(error);
        assert_eq!(
            (status.code(), status.message()),
            (Code::Unauthenticated, "authentication failed")
        );
    }
    let result = local.authenticator.authenticate(&HeaderMap::new(), None).await;
    assert!(matches!(result, Err(Error::NoCredential)));
}

#[tokio::test]
async fn a_token_over_sixteen_kibibytes_is_refused_unread() {
    let local = Local::new();
    for (length, is_too_long) in [(16 << 10, false), ((16 << 10) + 1, true)] {
        let headers = bearing(&"a".repeat(length));
        let error = local.authenticator.authenticate(&headers, None).await.unwrap_err();
        let Error::BadToken(reason) = &error else { panic!("{error}") };
        assert_eq!(reason.contains("bytes long"), is_too_long, "{reason}");
    }
}

#[tokio::test]
async fn a_token_for_another_cluster_is_refused() {
    let local = Local::new();
    let mut headers = bearing(&local.token("shop/cart", None, HOUR));
    for (cluster, accepted) in [("Kubernetes", true), ("", true), ("east", false)] {
        headers.insert("clusterid", cluster.parse().unwrap());
        let result = local.authenticator.authenticate(&headers, None).await;
        assert_eq!(result.is_ok(), accepted, "{cluster}");
    }
}

#[tokio::test]
async fn a_certificate_comes_before_a_token_until_it_expires() {
    let local = Local::new();
    let headers = bearing(&local.token("bank/vault", None, HOUR));
    for (expiry_year, namespace) in [(4000, "shop"), (2000, "bank")] {
        let holder = custom_root(|params| {
            params.subject_alt_names = vec![rcgen::SanType::URI(CART.try_into().unwrap())];
            params.not_after = rcgen::date_time_ymd(expiry_year, 1, 1);
        });
        let peer = der(&holder.certificate);
        let caller = local.authenticator.authenticate(&headers, Some(&peer)).await.unwrap();
        assert_eq!(caller.identities[0].namespace(), namespace);
    }
}

//! Who may read config from the TLS port.

use anyhow::Result;
use mizzen_testbed::{Bed, control_plane::TLS_PORT, wait};
use mizzen_wire::type_url::ADDRESS;
use rcgen::{CertificateParams, KeyPair, SanType};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tonic::{Code, transport::Identity};

use crate::support::{
    ads::Ads,
    ca::{self, HOUR},
    dial::{Dial, refusal},
    mizzen, shop_cluster, shop_pod,
};

async fn sync(dial: &Dial, namespace: &str, account: &str) -> Result<Ads> {
    Ads::open(dial, namespace, account).await?.synced().await
}

#[test]
fn a_token_or_a_certificate_admits_only_its_own_identity() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let by_token = Dial::as_pod(&cluster, &cart).await?;
        let issued = ca::request(&by_token, HOUR, None).await?;
        let by_certificate = Dial::tls(&cluster).await?.with_certificate(issued.identity()?);

        for dial in [by_token, by_certificate] {
            let ads = sync(&dial, "shop", "cart").await?;
            ads.check(ADDRESS, &cart.uid(), "workload: {name: cart}")?;
            assert_eq!(refusal(sync(&dial, "istio-system", "cart").await)?, Code::PermissionDenied);
            assert_eq!(refusal(sync(&dial, "shop", "till").await)?, Code::PermissionDenied);
        }
        Ok(())
    })
}

#[test]
fn callers_without_a_valid_credential_get_no_config_and_no_certificate() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let anonymous = Dial::tls(&cluster).await?;
        let for_others = cluster.token_for_audience("vault", "shop", "cart", None).await?;
        let wrong_audience = anonymous.with_token(for_others);
        let nonsense = anonymous.with_token("nonsense".into());

        for dial in [&anonymous, &wrong_audience, &nonsense] {
            assert_eq!(refusal(sync(dial, "shop", "cart").await)?, Code::Unauthenticated);
            assert_eq!(refusal(ca::request(dial, HOUR, None).await)?, Code::Unauthenticated);
        }
        // This fails in the handshake or after it, so it has no one status.
        let self_signed = anonymous.with_certificate(self_signed(&cart.spiffe_id())?);
        assert!(sync(&self_signed, "shop", "cart").await.is_err());
        assert!(ca::request(&Dial::plaintext(), HOUR, None).await.is_err());

        sync(&Dial::as_pod(&cluster, &cart).await?, "shop", "cart").await.map(drop)
    })
}

#[test]
fn a_token_that_was_accepted_dies_with_its_pod() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let dial = Dial::as_pod(&cluster, &cart).await?;
        ca::request(&dial, HOUR, None).await?;

        cluster.delete(&cart.object()).await?;
        let refused = async || refusal(ca::request(&dial, HOUR, None).await);
        let code = wait::until_within(wait::START_UP, "a refusal of the token", refused).await?;
        assert_eq!(code, Code::Unauthenticated);
        Ok(())
    })
}

#[test]
fn connections_that_never_finish_a_handshake_shut_nobody_out() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut unfinished = Vec::new();
        for _ in 0..100 {
            const HANDSHAKE_RECORD: u8 = 22;
            let mut stream = TcpStream::connect(("127.0.0.1", TLS_PORT)).await?;
            stream.write_u8(HANDSHAKE_RECORD).await?;
            unfinished.push(stream);
        }
        let ads = sync(&Dial::as_pod(&cluster, &cart).await?, "shop", "cart").await?;
        ads.check(ADDRESS, &cart.uid(), "workload: {name: cart}")
    })
}

fn self_signed(spiffe_id: &str) -> Result<Identity> {
    let key = KeyPair::generate()?;
    let mut parameters = CertificateParams::default();
    parameters.subject_alt_names = vec![SanType::URI(spiffe_id.try_into()?)];
    Ok(Identity::from_pem(parameters.self_signed(&key)?.pem(), key.serialize_pem()))
}

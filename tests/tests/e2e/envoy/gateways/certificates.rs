//! Certificates from Secrets and ConfigMaps, as they change and as grants come and go.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, ensure};
use mizzen_testbed::SYSTEM_NAMESPACE;
use serde_json::json;
use tokio::{net::TcpStream, time::sleep};

use super::Rig;
use crate::{
    certificates::test_ca::TestCa,
    envoy::web::Connection,
    support::{
        objects::yaml,
        tls::{Leaf, base64, handshake},
    },
};

const ROTATED: [(u16, &str, &str); 2] =
    [(8443, "istio", "istio.example"), (8444, "api", "api.example")];

/// Requests go on throughout, on new connections and on one that is kept, and none may fail.
pub(super) async fn rotate(rig: &Rig<'_>) -> Result<()> {
    let (mut kept, is_done) = (Vec::new(), Cell::new(false));
    for router in &rig.routers {
        for (port, _, host) in ROTATED {
            let stream = TcpStream::connect((router.address, port)).await?;
            let connection =
                Connection::over(handshake(stream, host, &rig.ca, None).await?.0).await?;
            kept.push((router, port, host, connection));
        }
    }
    let asking = async {
        loop {
            let is_last = is_done.get();
            for (router, port, host, connection) in &mut kept {
                rig.https(router, *port, host, None).await?;
                let reply = connection.get(host, "/", &[]).await?;
                ensure!(reply.status == 200, "{reply:?}");
            }
            if is_last {
                return Ok(());
            }
            sleep(Duration::from_millis(2)).await;
        }
    };
    let rotating = async {
        for (port, secret, host) in ROTATED.repeat(5) {
            rig.until_https(port, host, &rig.certify(secret, host).await?).await?;
        }
        // A key that is not the certificate's never reaches Envoy, which keeps the last good pair.
        let (_, secret, host) = ROTATED[0];
        let mismatched = Leaf { key: Leaf::of(&rig.ca, host)?.key, ..Leaf::of(&rig.ca, host)? };
        rig.put(&mismatched.secret(SYSTEM_NAMESPACE, secret)).await?;
        rig.plane
            .process
            .logged(&["Secret istio-system/istio", "not that of its certificate"])
            .await?;
        rig.until_https(ROTATED[0].0, host, &rig.certify(secret, host).await?).await?;
        is_done.set(true);
        anyhow::Ok(())
    };
    tokio::try_join!(asking, rotating).map(drop)
}

pub(super) async fn verify_clients(rig: &Rig<'_>) -> Result<()> {
    let (host, partners) = ("mutual.example", TestCa::root("partners")?);
    let (partner, stranger) = (Leaf::of(&partners, "partner")?, Leaf::of(&rig.ca, "stranger")?);
    for router in &rig.routers {
        ensure!(
            rig.https(router, 8443, host, Some(&partner)).await.is_err(),
            "it has no roots yet"
        );
    }
    let mut secret = Leaf::of(&rig.ca, host)?.secret(SYSTEM_NAMESPACE, "mutual");
    secret["data"]["ca.crt"] = json!(base64(&partners.certificate()));
    rig.put(&secret).await?;
    rig.until("a partner to be let in", async |router| {
        rig.https(router, 8443, host, Some(&partner)).await.map(drop)
    })
    .await?;
    for router in &rig.routers {
        for own in [None, Some(&stranger)] {
            ensure!(rig.https(router, 8443, host, own).await.is_err(), "a stranger was let in");
        }
    }
    Ok(())
}

pub(super) async fn verify_backend(rig: &Rig<'_>) -> Result<()> {
    let roots = |ca: &TestCa| {
        let metadata = json!({"name": "roots", "namespace": "shop"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": ca.certificate()}})
    };
    rig.put(&roots(&TestCa::root("wrong")?)).await?;
    rig.apply(
        "apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: web, namespace: shop}
spec:
  targetRefs: [{group: '', kind: Service, name: web, sectionName: http-secure}]
  validation: {hostname: through.example, caCertificateRefs: [{group: '', kind: ConfigMap, name: roots}]}",
    )
    .await?;
    rig.until("the backend's certificate to be refused", async |router| {
        let stream = TcpStream::connect((router.address, 8081)).await?;
        let reply = Connection::over(stream).await?.get("api.example", "/secure", &[]).await?;
        ensure!(reply.status == 503, "{reply:?}");
        ensure!(router.envoy.count("ssl.fail_verify_error").await? > 0, "no handshake has failed");
        Ok(())
    })
    .await?;
    rig.put(&roots(&rig.ca)).await?;
    rig.until_http(8081, "api.example", "/secure", 200).await
}

pub(super) async fn cross_namespaces(rig: &Rig<'_>) -> Result<()> {
    let (port, host) = (8445, "api.example");
    let grant = yaml(
        "apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: edge, namespace: shop}
spec:
  from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: istio-system}]
  to: [{group: '', kind: Secret, name: foreign}]",
    )?;
    for _ in 0..2 {
        let leaf = Leaf::of(&rig.ca, host)?;
        rig.put(&leaf.secret("shop", "foreign")).await?;
        // This one travels the same way, so the first has had its chance when this has arrived.
        rig.until_https(8444, host, &rig.certify("api", host).await?).await?;
        for router in &rig.routers {
            ensure!(
                rig.https(router, port, host, None).await.is_err(),
                "it is served with no grant"
            );
        }
        rig.put(&grant).await?;
        rig.until_https(port, host, &leaf).await?;
        rig.source.remove(rig.bed, &grant).await?;
        rig.until("the listener to close", async |router| {
            ensure!(TcpStream::connect((router.address, port)).await.is_err(), "it is open");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

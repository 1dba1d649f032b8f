//! Serving under certificates that something else issues, as with cert-manager's istio-csr.

use anyhow::Result;
use mizzen_testbed::{Bed, SYSTEM_NAMESPACE, wait};
use tonic::Code;

use super::{
    stored_ca::refuses_to_start,
    test_ca::TestCa,
    webhook_roots::{injector, until_bundles},
};
use crate::support::{
    ads::Ads,
    ca::{self, HOUR},
    dial::{Dial, refusal},
    mizzen, shop_cluster, stored,
};

#[test]
fn mounted_certificates_are_served_and_reloaded_and_no_ca_is_written() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let injector = cluster.apply_object(injector("istio-sidecar-injector", "default")).await?;
        let token = cluster.token("shop", "cart", None).await?;
        let trusting = |ca: &TestCa| Dial::trusting(&ca.certificate()).with_token(token.clone());
        let write = |name, content| bed.write(format!("var/run/secrets/istiod/{name}"), content);
        let mount = |ca: &TestCa| {
            let [certificate, key] = ca.serving()?;
            write("tls/tls.crt", certificate)?;
            write("tls/tls.key", key)?;
            write("ca/root-cert.pem", ca.certificate())
        };
        let (first, second) = (TestCa::root("first")?, TestCa::root("second")?);

        let launch = mizzen(&cluster)?.env("ENABLE_CA_SERVER", "false");
        refuses_to_start(bed, &launch, &["ENABLE_CA_SERVER=false", "--tlsCertFile"]).await?;
        mount(&first)?;
        let plane = launch.start(bed).await?;
        Ads::open(&trusting(&first), "shop", "cart").await?.synced().await?;
        assert_eq!(refusal(ca::request(&trusting(&first), HOUR, None).await)?, Code::Unimplemented);
        until_bundles(&cluster, &injector, &[Some(&first.certificate()), None]).await?;

        write("tls/tls.key", second.key())?;
        plane.process.logged(&["keeping the serving certificate", "does not belong"]).await?;
        trusting(&first).connect().await?;
        mount(&second)?;
        wait::until("the new certificate", async || trusting(&second).connect().await).await?;
        until_bundles(&cluster, &injector, &[Some(&second.certificate()), None]).await?;
        plane.terminate().await?;

        let [certificate, key] = first.serving()?;
        bed.write("own/chain", certificate)?;
        bed.write("own/key", key)?;
        bed.write("own/roots", first.certificate())?;
        let flags = ["--tlsCertFile=own/chain", "--tlsKeyFile=own/key", "--caCertFile=own/roots"];
        let _plane = launch.args(flags).start(bed).await?;
        trusting(&first).connect().await?;

        for (kind, name) in [
            ("Secret", "istio-ca-secret"),
            ("ConfigMap", "istio-ca-root-cert"),
            ("ConfigMap", "istio-namespace-controller-election"),
        ] {
            assert_eq!(cluster.get(&stored::name("v1", kind, SYSTEM_NAMESPACE, name)).await?, None);
        }
        Ok(())
    })
}

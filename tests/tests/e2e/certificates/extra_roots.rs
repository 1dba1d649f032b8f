//! Roots from mesh config, as a sidecar's agent asks for them.

use std::collections::BTreeSet;

use anyhow::Result;
use mizzen_testbed::{Bed, SYSTEM_NAMESPACE};
use mizzen_wire::type_url::PROXY_CONFIG;
use prost::Message;
use serde_json::json;

use super::test_ca::TestCa;
use crate::support::{ads::Ads, mizzen, objects::mesh_config, shop_cluster};

#[derive(Message)]
struct ProxyConfig {
    #[prost(string, repeated, tag = "34")]
    ca_certificates_pem: Vec<String>,
}

async fn next_roots(ads: &mut Ads) -> Result<BTreeSet<String>> {
    let config = ProxyConfig::decode(&*ads.next_bodies().await?.concat())?;
    Ok(config.ca_certificates_pem.into_iter().collect())
}

#[test]
fn agents_get_the_cas_root_and_each_usable_one_of_mesh_config() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let plane = mizzen(&cluster)?.env("ISTIO_MULTIROOT_MESH", "true").start(bed).await?;
        let own = cluster.root_certificate(SYSTEM_NAMESPACE).await?;
        let mut ads = Ads::open_plaintext().await?;
        ads.subscribe(PROXY_CONFIG, &[], &[])?;
        assert_eq!(next_roots(&mut ads).await?, [own.clone()].into());

        let partner = TestCa::root("partner")?;
        let [leaf, _] = partner.serving()?;
        let written = ["not PEM".into(), leaf, partner.certificate().replace('\n', "\r\n")];
        let mesh = json!({"caCertificates": written.map(|pem| json!({"pem": pem}))});
        cluster.apply_object(mesh_config("istio", &mesh.to_string())).await?;
        assert_eq!(next_roots(&mut ads).await?, [own.clone(), partner.certificate()].into());
        let log = plane.process.log()?;
        assert!(log.contains("caCertificates[0].pem") && log.contains("caCertificates[1].pem"));

        cluster.apply_object(mesh_config("istio", "{}")).await?;
        assert_eq!(next_roots(&mut ads).await?, [own].into());
        Ok(())
    })
}

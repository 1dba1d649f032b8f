//! `serve --config` with the files of a remote cluster.

use anyhow::Result;
use mizzen_testbed::{Bed, controllers::Pod};
use mizzen_wire::type_url::ASSIGNMENT;
use tonic::Code;

use crate::support::{
    ads::Ads,
    ca::{self, HOUR},
    dial::{Dial, refusal},
    objects::{service, sidecar_pod},
    source::Source,
};

#[test]
fn edits_are_followed_and_a_local_token_is_not_the_remotes() -> Result<()> {
    Bed::run(async |bed| {
        let write_pod = |last: u8| {
            let (_, pod) = sidecar_pod("server", "v1", [10, 1, 0, last].into());
            bed.write("east/pod.json", pod.to_string())
        };
        Source::Files.put(bed, &service("server", "10.96.0.10")?).await?;
        bed.write("east/service.json", service("server", "10.97.0.10")?.to_string())?;
        write_pod(1)?;
        let remote = format!("--remote=east={}", bed.path("east").display());
        let _plane = Source::Files.launch(bed)?.args([remote]).start(bed).await?;

        let name = "outbound|80||server.shop.svc.cluster.local";
        let at = |last: u8| {
            let endpoint = format!("{{address: {{socketAddress: {{address: 10.1.0.{last}}}}}}}");
            format!("endpoints: [{{lbEndpoints: [{{endpoint: {endpoint}}}]}}]")
        };
        let mut ads = Ads::sidecar("web", "10.0.0.9").await?;
        ads.check(ASSIGNMENT, name, &at(1))?;
        write_pod(2)?;
        ads.expect(ASSIGNMENT, name, &at(2)).await?;

        let token = Source::Files.token(bed, &Pod::new("shop", "cart", [0; 4])).await?;
        let root = Source::Files.root_certificate(bed).await?;
        let dial = Dial::trusting(&root).with_token(token.trim().into());
        ca::request(&dial, HOUR, None).await?;
        let as_remote = ca::request(&dial.in_cluster("east"), HOUR, None).await;
        assert_eq!(refusal(as_remote)?, Code::Unauthenticated);
        Ok(())
    })
}

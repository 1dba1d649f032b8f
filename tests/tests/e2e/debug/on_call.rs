//! Log levels that change at run time, and the support bundle.

use std::fs;

use ::http::Method;
use anyhow::{Result, ensure};
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Network, Program, control_plane::MONITORING_PORT, http, locate,
    wait,
};

use super::{dial_from, page, shop, token};
use crate::support::{
    ads::Ads,
    ca::{self, HOUR},
    objects::{mesh_config, request_authentication},
};

const DETAIL: &str = "issued a certificate";

fn at_localhost(command: &[&str]) -> Result<Program> {
    Ok(Program::new(locate::mizzen()?).args(command).args(["--at", "127.0.0.1"]))
}

#[test]
fn an_operator_changes_the_log_levels_for_a_while() -> Result<()> {
    Bed::run(async |bed| {
        let _network = Network::new(bed)?;
        let (plane, _proxies) = shop(bed).await?;
        let dial = dial_from(bed, "shop")?;
        let details_after_a_request = async || {
            ca::request(&dial, HOUR, None).await?;
            anyhow::Ok(plane.process.log()?.matches(DETAIL).count())
        };
        let url = |query| format!("http://{BED_ADDRESS}:{MONITORING_PORT}/debug/logz?{query}");
        let [tenant, operator] = [token(bed, "shop")?, token(bed, "istio-system")?];
        for (method, token, query, status) in [
            (Method::PUT, None, "levels=debug", 401),
            (Method::PUT, Some(tenant.trim()), "levels=debug", 403),
            (Method::PUT, Some(operator.trim()), "levels=kube_client:trace", 400),
            (Method::PUT, Some(operator.trim()), "levels=debug&for=25h", 400),
            (Method::GET, Some(operator.trim()), "levels=debug", 200),
        ] {
            let answer = http::send(method, token, &url(query), String::new()).await?;
            assert_eq!(answer.0, status, "{query}");
        }
        assert_eq!(details_after_a_request().await?, 0);

        let shown = at_localhost(&["log-level", "mizzen_identity:debug"])?.stdout()?;
        assert!(shown.contains("default:info  mizzen_identity:debug"), "{shown}");
        assert_eq!(details_after_a_request().await?, 1);
        at_localhost(&["log-level", "--reset"])?.succeed()?;
        assert_eq!(details_after_a_request().await?, 1);

        at_localhost(&["log-level", "debug", "--for", "100ms"])?.succeed()?;
        wait::until("the change to end", async || {
            ensure!(page("logz").await?["changed"].is_null());
            Ok(())
        })
        .await?;
        assert_eq!(details_after_a_request().await?, 1);
        Ok(())
    })
}

#[test]
fn a_support_bundle_has_the_problems_and_no_credential() -> Result<()> {
    Bed::run(async |bed| {
        let mesh = "
defaultConfig: {proxyMetadata: {LICENCE: hunter22}}
extensionProviders:
  - name: gatekeeper
    envoyExtAuthzHttp: {service: authz.example, port: 80, includeAdditionalHeadersInCheck: {key: hunter22}}";
        // Nothing listens there, so the address ends up in a diagnostic.
        let rules =
            "jwtRules: [{issuer: login, jwksUri: 'http://127.0.0.1:9/keys?access=hunter22'}]";
        bed.write("config/mesh.json", mesh_config("istio", mesh).to_string())?;
        let mut tokens = request_authentication("tokens", rules)?;
        tokens["metadata"]["namespace"] = "default".into();
        bed.write("config/tokens.json", tokens.to_string())?;
        let launch =
            ControlPlane::on_files(locate::mizzen()?, &bed.path("config"), &bed.path("state"));
        let _plane = launch.start(bed).await?;
        let _sidecar = Ads::sidecar("web", "10.0.0.9").await?;
        for name in ["mesh", "diagnosticz"] {
            wait::until(&format!("{name} to hold the credential"), async || {
                let page = page(name).await?.to_string();
                ensure!(page.contains("hunter22"), "{page}");
                Ok(())
            })
            .await?;
        }

        let save = at_localhost(&["support-bundle"])?.args([bed.path("bundle")]);
        save.succeed()?;
        let read = |name| fs::read_to_string(bed.path("bundle/127_0_0_1_15014").join(name));
        for file in fs::read_dir(bed.path("bundle/127_0_0_1_15014"))? {
            let content = fs::read_to_string(file?.path())?;
            assert!(!content.contains("hunter22"), "{content}");
        }
        assert!(read("mesh.json")?.contains("gatekeeper"));
        assert!(read("diagnosticz.json")?.contains("127.0.0.1:9/keys"));
        assert!(read("statusz.json")?.contains("web.default"));
        assert!(read("metrics.txt")?.contains("mizzen_xds_streams"));
        assert_eq!(save.output()?.status.code(), Some(2), "it wrote over a bundle");
        Ok(())
    })
}

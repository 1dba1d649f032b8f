//! The web page: who may open it, and what a real browser shows of it.

mod in_chromium;

use anyhow::{Result, ensure};
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Network, Program, control_plane::MONITORING_PORT,
    controllers::endpoint_slice_of, http, locate, wait,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{ads::Ads, mizzen, objects::yaml, shop_cluster, shop_pod};

const VIEWS: [&str; 7] = [
    "/ui",
    "/ui/services",
    "/ui/proxies",
    "/ui/diagnostics",
    "/ui/pushes",
    "/ui/map",
    "/ui/explain?from=shop/storefront&url=http://catalog.shop",
];

#[test]
fn only_an_operator_may_open_it_and_no_view_causes_a_push() -> Result<()> {
    Bed::run(async |bed| {
        let (_network, example) = (Network::new(bed)?, locate::in_workspace("examples/shop"));
        let launch = ControlPlane::on_files(locate::mizzen()?, &example, &bed.path("state"));
        let plane = launch.start(bed).await?;
        let _proxies = [Ads::sidecar("web", "10.0.0.9").await?, Ads::ztunnel().await?];
        let token = |account| {
            let program = Program::new(locate::mizzen()?).args(["token", account]);
            program.flag("--state-dir", bed.path("state")).stdout()
        };
        let callers = [
            (None, 401),
            (Some("forged".to_owned()), 401),
            (Some(token("shop/default")?), 403),
            (Some(token("istio-system/default")?), 200),
        ];
        let responses = async || {
            anyhow::Ok(http::metric(&plane.metrics().await?, "mizzen_xds_responses_total", &[]))
        };
        let before = responses().await?;
        for path in VIEWS.into_iter().chain(["/ui/style.css"]) {
            let url = format!("http://{BED_ADDRESS}:{MONITORING_PORT}{path}");
            for (token, expected) in &callers {
                assert_eq!(http::get_as(token.as_deref(), &url).await?.0, *expected, "{url}");
            }
        }
        for (site, purpose, expected) in [
            ("cross-site", "image", "403"),
            ("same-site", "iframe", "403"),
            ("cross-site", "document", "200"),
        ] {
            let mut browser = TcpStream::connect(("127.0.0.1", MONITORING_PORT)).await?;
            let headers = format!("sec-fetch-site: {site}\r\nsec-fetch-dest: {purpose}");
            let request = format!("GET /ui/map HTTP/1.0\r\nhost: localhost\r\n{headers}\r\n\r\n");
            browser.write_all(request.as_bytes()).await?;
            let mut response = String::new();
            browser.read_to_string(&mut response).await?;
            assert_eq!(response.split(' ').nth(1), Some(expected), "{headers}");
        }
        assert!(before > 0.0);
        assert_eq!(responses().await?, before);
        Ok(())
    })
}

#[test]
fn in_a_cluster_it_follows_the_api_server() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let pod = shop_pod(&cluster, "web", 1).await?.object();
        let service = yaml(
            "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop},
              spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}",
        )?;
        let mut slice = endpoint_slice_of(&cluster.apply_object(service).await?, &[pod])?;
        let starting = yaml("{addresses: [10.0.0.2], conditions: {ready: false}}")?;
        slice["endpoints"] = [slice["endpoints"][0].take(), starting].into_iter().collect();
        cluster.apply_object(slice).await?;
        for (path, expected) in [
            ("services?q=web", "1 of 2 ready"),
            ("pushes?q=shop/web&cause=endpoints", "Pod</span> <b>shop/web</b>"),
            ("map", "shop/web to shop/web:80: allowed"),
        ] {
            let url = format!("http://localhost:{MONITORING_PORT}/ui/{path}");
            let is_shown = async || {
                let page = http::get(&url).await?;
                ensure!(page.contains(expected), "{page}");
                Ok(())
            };
            wait::until(expected, is_shown).await?;
        }
        Ok(())
    })
}

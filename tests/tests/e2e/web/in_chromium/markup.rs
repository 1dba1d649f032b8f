//! Names that are full of markup. Files and proxies can hold any, though an API server would not.

use anyhow::{Context, Result, ensure};
use futures::channel::mpsc::unbounded;
use mizzen_testbed::{Bed, wait};
use mizzen_wire::{
    envoy::service::discovery::v3::{
        DiscoveryRequest, aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
    google::rpc::Status,
    json,
    type_url::CLUSTER,
};
use serde_json::json;

use super::{Browser, ROWS, application, go_to, named, policy, reload_until, serve, write};
use crate::support::dial::Dial;

/// It would end an attribute or an element, and has no character that parts a pod's name or a URL.
const NAME: &str = r#""'><i id=leak>&amp;<img src=x onerror=alert(1)>"#;
const TEXT: &str = "</textarea></title></select><script id=leak>alert(1)</script>";

/// A sidecar that has rejected its clusters. It is connected until this is dropped.
async fn rejecting_proxy() -> Result<impl Sized> {
    let id = format!("sidecar~10.0.0.9~{NAME}.default~default.svc.cluster.local");
    let metadata = json!({"NAMESPACE": "default", "ISTIO_VERSION": format!("1.30.3-{NAME}")});
    let node = Some(json::parse(&json!({"id": id, "metadata": metadata}))?);
    let (requests, outgoing) = unbounded();
    let request = DiscoveryRequest { node, type_url: CLUSTER.into(), ..Default::default() };
    requests.unbounded_send(request.clone())?;
    let mut client = AggregatedDiscoveryServiceClient::new(Dial::plaintext().connect().await?);
    let mut responses = client.stream_aggregated_resources(outgoing).await?.into_inner();
    let response = wait::once("clusters", responses.message()).await??.context("no answer")?;
    requests.unbounded_send(DiscoveryRequest {
        response_nonce: response.nonce,
        error_detail: Some(Status { message: TEXT.into(), ..Default::default() }),
        ..request
    })?;
    Ok((requests, responses))
}

async fn ensure_text(browser: &Browser, selector: &str, parts: &[&str]) -> Result<()> {
    let leaked = browser.texts("#leak, main img, script").await?;
    ensure!(leaked.is_empty(), "a name has become an element");
    browser.shows(selector, parts).await
}

#[test]
fn they_are_shown_as_text_on_every_page() -> Result<()> {
    Bed::run(async |bed| {
        let applications = [application(NAME, NAME, 0, 1), application("shop", "web", 1, 1)];
        write(bed, NAME, applications.concat())?;
        let (_plane, browser) = serve(bed).await?;
        let _proxy = rejecting_proxy().await?;
        let rules = json!([{"from": [{"source": {"namespaces": [TEXT]}}]}]);
        let unreadable = policy(NAME, NAME, json!({"action": TEXT}));
        write(bed, "edit", [policy("shop", NAME, json!({"rules": rules})), unreadable])?;

        let qualified = format!("{NAME}/{NAME}");
        for (path, row) in [
            ("/ui/pushes", &[&qualified, "added"][..]),
            ("/ui/proxies", &[&format!("{NAME}.default"), "rejecting", TEXT]),
            ("/ui/diagnostics", &[&qualified, TEXT]),
            ("/ui", &[NAME, "rejecting", TEXT]),
            ("/ui/services", &[&format!("{NAME} {NAME} 10.96.0.1")]),
        ] {
            reload_until(&browser, path, row).await?;
            ensure_text(&browser, ROWS, row).await?;
            browser.screenshot(&format!("markup{}", path.replace('/', "-"))).await?;
        }

        // A name comes back whole from a link, a menu and a field.
        browser.follow("tbody a").await?;
        browser.fill("q", NAME).await?;
        browser.follow(&named("Filter")).await?;
        ensure_text(&browser, ROWS, &[NAME]).await?;
        let fields = "[...new FormData(document.forms[0]).values()]";
        assert_eq!(browser.evaluate(fields, &[]).await?, json!([NAME, NAME]));

        go_to(&browser, "Map").await?;
        ensure_text(&browser, "thead th", &[&format!("{NAME}:80")]).await?;
        ensure_text(&browser, "tbody th", &[&qualified]).await?;
        browser.follow("tbody tr:first-child td:last-child a").await?;
        browser.click("summary").await?;
        browser.fill("headers", &format!("x-name: {TEXT}")).await?;
        browser.follow(&named("Explain")).await?;
        ensure_text(&browser, ".verdict", &["Denied", &format!("shop/{NAME}")]).await?;
        ensure_text(&browser, "h2", &[&qualified]).await?;
        assert_eq!(browser.evaluate(fields, &[]).await?[3], format!("x-name: {TEXT}"));
        browser.screenshot("markup-explain").await?;

        // If one ever were an element, the browser would not run it.
        let plant = "(document.body.appendChild(document.createElement('script')).text =
            'window.hasRun = true', window.hasRun === true)";
        assert_eq!(browser.evaluate(plant, &[]).await?, false);
        assert!(json!(browser.complaints().await?).to_string().contains("Content Security Policy"));
        Ok(())
    })
}

//! The page in a browser. Each load fails the test if the browser's console has a complaint.

mod browser;
mod large;
mod markup;

use std::fs;

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, locate, wait};
use serde_json::{Value, json};

use self::browser::Browser;
use crate::support::ads::Ads;

const ROWS: &str = "tbody tr";

async fn serve(bed: &Bed) -> Result<(ControlPlane, Browser)> {
    let launch = ControlPlane::on_files(locate::mizzen()?, &bed.path("mesh"), &bed.path("state"));
    let launch = launch.env("POD_NAME", "istiod-1");
    tokio::try_join!(launch.start(bed), Browser::start(bed))
}

fn write(bed: &Bed, file: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
    bed.write(format!("mesh/{file}.json"), list.to_string()).map(drop)
}

fn policy(namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy",
        "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// A Service on port 80, and pods in ambient mode behind it. `number` picks their addresses.
fn application(namespace: &str, name: &str, number: usize, pods: usize) -> Vec<Value> {
    let (high, low) = (number / 250, number % 250 + 1);
    let service = json!({"apiVersion": "v1", "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"clusterIP": format!("10.96.{high}.{low}"), "selector": {"app": name},
            "ports": [{"name": "http", "port": 80}]}});
    let pods = (0..pods).map(|replica| {
        json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": namespace, "name": format!("{name}-{replica}"),
                "generateName": format!("{name}-"), "labels": {"app": name},
                "ownerReferences": [{"kind": "StatefulSet", "name": name, "controller": true}],
                "annotations": {"ambient.istio.io/redirection": "enabled"}},
            "spec": {"serviceAccountName": name, "nodeName": "node-a"},
            "status": {"podIP": format!("10.{replica}.{high}.{low}"),
                "conditions": [{"type": "Ready", "status": "True"}]}})
    });
    pods.chain([service]).collect()
}

/// A link or a button, by its words.
fn named(words: &str) -> String {
    format!("//main//*[self::a or self::button][.='{words}']")
}

async fn go_to(browser: &Browser, tab: &str) -> Result<()> {
    browser.follow(&format!("//header/nav/a[.='{tab}']")).await?;
    ensure!(browser.texts("[aria-current]").await? == [tab], "{tab} is not marked");
    Ok(())
}

async fn reload_until(browser: &Browser, path: &str, row: &[&str]) -> Result<()> {
    wait::until(path, async || {
        browser.open(path).await?;
        browser.shows(ROWS, row).await
    })
    .await
}

#[test]
fn an_operator_follows_an_edit_from_its_push_to_the_request_that_it_denies() -> Result<()> {
    Bed::run(async |bed| {
        for file in fs::read_dir(locate::in_workspace("examples/shop"))? {
            let file = file?;
            bed.write(bed.path("mesh").join(file.file_name()), fs::read(file.path())?)?;
        }
        let (_plane, browser) = serve(bed).await?;
        // Neither reads on, so the next push to one is left without an answer.
        let _proxies = [Ads::sidecar("web", "10.0.0.9").await?, Ads::ztunnel().await?];
        browser.open("/ui").await?;
        browser.shows(".tile", &["Services 4", "in 1 namespace"]).await?;
        let banner = "getComputedStyle(document.querySelector('header')).display";
        assert_eq!(browser.evaluate(banner, &[]).await?, "flex", "the style sheet is not applied");

        go_to(&browser, "Services").await?;
        browser.shows(ROWS, &["catalog", "10.96.0.11", "80 HTTP", "2 of 2 ready"]).await?;
        browser.shows(ROWS, &["payments.example.com", "443 TLS", "ServiceEntry payments"]).await?;
        browser.screenshot("services").await?;

        let rules = json!([{"from": [{"source": {"serviceAccounts": ["orders"]}}]}]);
        let selector = json!({"matchLabels": {"app": "catalog"}});
        let denial = json!({"action": "DENY", "selector": selector, "rules": rules});
        let unreadable = policy("billing", "unreadable", json!({"rules": 7}));
        write(bed, "edit", [policy("shop", "not-orders", denial), unreadable])?;
        let push = ["AuthorizationPolicy shop/not-orders added", "2 policies for ztunnel"];
        reload_until(&browser, "/ui/pushes", &push).await?;
        reload_until(&browser, "/ui/proxies", &["proxy.istio-system", "ztunnel", "pending"])
            .await?;
        reload_until(&browser, "/ui/proxies", &["web.default", "sidecar", "in sync"]).await?;
        go_to(&browser, "Diagnostics").await?;
        browser.shows(ROWS, &["error", "billing/unreadable", "edit.json:1", "spec.rules"]).await?;
        go_to(&browser, "Overview").await?;
        browser.screenshot("overview").await?;
        browser.follow(&named("1 pending")).await?;
        assert_eq!(browser.texts("tbody b").await?, ["proxy.istio-system"]);

        go_to(&browser, "Map").await?;
        browser.screenshot("map").await?;
        browser.shows(ROWS, &["shop/storefront ✓ ✓ ✓ ✓"]).await?;
        browser.follow("[title='shop/orders to shop/catalog:80: denied']").await?;
        browser.shows(".verdict", &["Denied", "AuthorizationPolicy shop/not-orders"]).await?;

        browser.fill("from", "shop/catalog-v1").await?;
        browser.fill("url", "grpc://orders.shop:9000").await?;
        browser.follow(&named("Explain")).await?;
        let miss = ["Denied", "nearest rule", "shop/orders", "security.yaml:", "storefront"];
        browser.shows(".verdict", &miss).await?;
        browser.screenshot("explain").await?;
        browser.fill("from", "shop/storefront").await?;
        browser.follow(&named("Explain")).await?;
        browser.shows(".verdict", &["Allowed"]).await?;
        browser.shows(".hops h3", &["ztunnel"]).await?;
        browser.shows(".note", &["10.244.1.12:9000"]).await?;

        browser.fill("from", "shop/nobody").await?;
        browser.follow(&named("Explain")).await?;
        browser.shows("[role=alert]", &["shop/nobody"]).await?;
        browser.click("summary").await?;
        browser.fill("claims", "[]").await?;
        browser.follow(&named("Explain")).await?;
        browser.shows("[role=alert]", &["claims"]).await
    })
}

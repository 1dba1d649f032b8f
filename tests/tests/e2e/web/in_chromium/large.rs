//! 1,000 services and 2,000 pods.

use anyhow::{Result, ensure};
use mizzen_testbed::Bed;
use serde_json::{Value, json};

use super::{Browser, ROWS, application, go_to, named, policy, serve, write};

const NAMESPACES: usize = 100;
/// The others are in ambient mode, and the two sorts have no identity to each other.
const TEAMS_WITH_SIDECARS: [usize; 2] = [2, 3];
const SERVICES_IN_EACH: usize = 10;

/// It admits itself and `team-00`, and the next team to its first service.
fn team(number: usize) -> Vec<Value> {
    let [own, next] = [number, (number + 1) % NAMESPACES].map(|it| format!("team-{it:02}"));
    let from = |namespaces: Value| json!([{"from": [{"source": {"namespaces": namespaces}}]}]);
    let first = json!({"matchLabels": {"app": "app-00"}});
    let policies = [
        policy(&own, "team", json!({"rules": from(json!([own, "team-00"]))})),
        policy(&own, "next", json!({"selector": first, "rules": from(json!([next]))})),
    ];
    let applications = (0..SERVICES_IN_EACH).flat_map(|it| {
        application(&own, &format!("app-{it:02}"), number * SERVICES_IN_EACH + it, 2)
    });
    let mut objects = Vec::from_iter(applications.chain(policies));
    if TEAMS_WITH_SIDECARS.contains(&number) {
        for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod") {
            pod["metadata"]["annotations"] = json!({"sidecar.istio.io/status": "{}"});
            pod["metadata"]["labels"]["security.istio.io/tlsMode"] = json!("istio");
        }
    }
    objects
}

async fn ensure_light(browser: &Browser) -> Result<()> {
    let elements = browser.evaluate("document.querySelectorAll('*').length", &[]).await?;
    ensure!(elements.as_u64() < Some(2000), "the page has {elements} elements");
    let fits = "[document.documentElement, ...document.querySelectorAll('.card')]
        .every(it => it.scrollWidth <= it.clientWidth)";
    ensure!(browser.evaluate(fits, &[]).await? == true, "the page is wider than the window");
    Ok(())
}

#[test]
fn any_of_a_thousand_services_is_a_few_light_pages_away() -> Result<()> {
    Bed::run(async |bed| {
        write(bed, "teams", (0..NAMESPACES).flat_map(team))?;
        let (_plane, browser) = serve(bed).await?;
        browser.open("/ui").await?;
        browser.shows(".tile", &["Services 1000", "in 100 namespaces"]).await?;
        go_to(&browser, "Services").await?;
        browser.shows(".pager", &["1–50 of 1000"]).await?;
        ensure_light(&browser).await?;
        browser.follow(&named("Last")).await?;
        browser.shows("tbody tr:last-child", &["app-09 team-99", "2 of 2 ready"]).await?;
        browser.screenshot("large-services").await?;
        browser.fill("q", "app-07 team-31").await?;
        browser.follow(&named("Filter")).await?;
        assert_eq!(browser.texts("tbody b").await?, ["app-07"]);

        browser.follow(&named("Who may reach it")).await?;
        assert_eq!(browser.texts("thead th").await?, ["app-07:80"]);
        browser.follow("//nav[@aria-label='Rows']/a[.='Next']").await?;
        browser.shows(ROWS, &["team-31 (10) ✓"]).await?;
        browser.shows(ROWS, &["team-32 (10) ✕"]).await?;

        go_to(&browser, "Map").await?;
        browser.shows(".pagers", &["Rows 1–25 of 100", "Columns 1–25 of 100"]).await?;
        browser.shows(ROWS, &["team-03 (10) ✕ ✕ 10% ✓ ✕"]).await?;
        ensure_light(&browser).await?;
        browser.screenshot("large-map").await?;
        browser.follow("[title='team-03 (10) to team-02 (10): allowed (10), denied (90)']").await?;
        ensure_light(&browser).await?;
        browser.screenshot("large-map-closer").await?;
        browser.follow("[title='team-03/app-09 to team-02/app-00:80: allowed']").await?;
        browser.shows(".hops h3", &["sidecar team-02/app-00"]).await?;
        browser.shows(".verdict", &["Allowed", "AuthorizationPolicy team-02/next"]).await
    })
}

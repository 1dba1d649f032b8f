use mizzen_api::ObjectRef;
use mizzen_inspect::standing::ProxyStanding;
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;

use super::*;
use crate::Push;

const SHOP: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: shop}
spec: {serviceAccountName: client}
status: {podIP: 10.0.0.1, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {app: web}}
spec: {serviceAccountName: web}
status: {podIP: 10.0.0.2, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: 10.96.0.1, selector: {app: web}, ports: [{name: http, port: 80}]}
"#;

struct Shop {
    pipeline: Pipeline,
    settings: Settings,
}

impl Server for Shop {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn replica(&self) -> &str {
        "only"
    }

    fn read<T: Send + 'static>(&self, read: fn(&Pipeline) -> T) -> Option<T> {
        Some(read(&self.pipeline))
    }

    fn proxies(&self) -> Option<Vec<ProxyStanding>> {
        None
    }

    fn pushes(&self) -> Vec<Push> {
        Vec::new()
    }

    fn locate(&self, _: &ObjectRef) -> Option<String> {
        None
    }
}

#[test]
fn a_page_that_runs_out_of_time_says_so_and_leaves_verdicts_unknown() {
    let settings = Settings { derives_endpoints: true, ..Settings::default() };
    let mut pipeline = Pipeline::new(&settings);
    pipeline.apply(Files::parse(settings.installation.clone(), "shop.yaml", SHOP.as_bytes()));
    let (shop, query) = (Shop { pipeline, settings }, Query::of(Page::Map));
    for (markup, verdict, is_late) in [
        (page(&shop, &query), "allowed", false),
        (page_by(Instant::now(), &shop, &query), "unknown", true),
    ] {
        let html = markup.unwrap().into_string();
        assert!(html.contains(&format!("shop/client to shop/web:80: {verdict}")), "{html}");
        assert_eq!(html.contains("Time ran out"), is_late, "{html}");
    }
}

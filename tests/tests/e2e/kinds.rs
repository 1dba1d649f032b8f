//! Creating, editing and deleting each kind reaches a client, and an irrelevant edit sends nothing.
//!
//! Each file in `kinds/` is one [`Case`]. It is played for two objects, a subject and a sentinel,
//! with `$name` and `$n` telling them apart. Each has a namespace `$name` with a pod `app` at
//! 10.0.$n.1 on the node `$name`.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Cluster, Crds, controllers::Pod};
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};
use serde::Deserialize;
use serde_json::Value;

use crate::support::{
    ads::{Ads, News},
    mizzen,
    objects::{mesh_config, yaml},
    shop_cluster, shop_pod,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// Objects that exist from the start.
    #[serde(default)]
    given: Vec<Value>,
    /// A merge patch for the pod `app`.
    pod: Option<Value>,
    object: Value,
    /// The resource that shows the object's effect.
    shown_in: Shown,
    /// Patterns for that resource at each stage.
    absent: Value,
    created: Value,
    edited: Value,
    /// Merge patches for the object.
    edit: Value,
    irrelevant_edit: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Shown {
    Address(String),
    Authorization(String),
}

impl Case {
    async fn set_up(cluster: &Cluster, template: &str, name: &str, number: u8) -> Result<Self> {
        let text = template.replace("$name", name).replace("$n", &number.to_string());
        let case: Self = serde_json::from_value(yaml(&text)?)?;
        let namespace = cluster.create_namespace(name).await?;
        let pod = Pod::new(name, "app", [10, 0, number, 1]).on_node(name);
        let pod = cluster.apply_object(pod.object()).await?;
        if let Some(patch) = &case.pod {
            cluster.patch(&pod, &patch.to_string()).await?;
        }
        for object in &case.given {
            cluster.apply_object(object.clone()).await?;
        }
        if case.object["kind"] == "Namespace" {
            // Its contents stay, as they seem to when the watch of namespaces lags.
            cluster.delete(&namespace).await?;
        }
        Ok(case)
    }

    async fn expect(&self, ads: &mut Ads, pattern: &Value) -> Result<()> {
        let (type_url, name) = match &self.shown_in {
            Shown::Address(name) => (ADDRESS, name),
            Shown::Authorization(name) => (AUTHORIZATION, name),
        };
        ads.expect(type_url, name, &pattern.to_string()).await
    }
}

fn play(template: &str) -> Result<()> {
    Bed::run(async |bed| {
        let cluster = Cluster::start(bed).await?;
        cluster.install_crds(Crds::best()).await?;
        let subject = Case::set_up(&cluster, template, "subject", 1).await?;
        let sentinel = Case::set_up(&cluster, template, "sentinel", 2).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;

        for case in [&subject, &sentinel] {
            case.expect(&mut ads, &case.absent).await?;
            cluster.apply_object(case.object.clone()).await?;
            case.expect(&mut ads, &case.created).await?;
        }

        // One watch carries both edits in order, so the sentinel's comes after any for the subject.
        ads.take_news();
        cluster.patch(&subject.object, &subject.irrelevant_edit.to_string()).await?;
        cluster.patch(&sentinel.object, &sentinel.edit.to_string()).await?;
        sentinel.expect(&mut ads, &sentinel.edited).await?;
        let news = ads.take_news();
        let only_sentinel = news.sent.union(&news.removed).all(|name| name.contains("sentinel"));
        ensure!(only_sentinel, "an irrelevant edit sent something: {news:?}");

        cluster.patch(&subject.object, &subject.edit.to_string()).await?;
        subject.expect(&mut ads, &subject.edited).await?;
        cluster.delete(&subject.object).await?;
        subject.expect(&mut ads, &subject.absent).await
    })
}

macro_rules! cases {
    ($($kind:ident),*) => {$(
        #[test]
        fn $kind() -> Result<()> {
            play(include_str!(concat!("kinds/", stringify!($kind), ".yaml")))
        }
    )*};
}

cases!(
    authorization_policy,
    endpoint_slice,
    gateway,
    gateway_class,
    namespace,
    node,
    peer_authentication,
    pod,
    service,
    service_entry,
    workload_entry
);

/// There is one mesh config, so its sentinel is a later edit that touches other resources.
#[test]
fn mesh_config_map() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        let cart = shop_pod(&cluster, "cart", 1).await?.uid();
        cluster.create_namespace("sentinel").await?;
        let sentinel = Pod::new("sentinel", "app", [10, 0, 0, 2]);
        cluster.apply_object(sentinel.object()).await?;
        let _plane = mizzen(&cluster)?.start(bed).await?;
        let mut ads = Ads::ztunnel().await?;
        let set = async |mesh: &str| cluster.apply_object(mesh_config("istio", mesh)).await;

        set("trustDomain: one.example").await?;
        ads.expect(ADDRESS, &cart, "workload: {trustDomain: one.example}").await?;
        set("trustDomain: two.example").await?;
        for uid in [&cart, &sentinel.uid()] {
            ads.expect(ADDRESS, uid, "workload: {trustDomain: two.example}").await?;
        }

        ads.take_news();
        set("{trustDomain: two.example, accessLogFile: /dev/stdout}").await?;
        let others = "{key: kubernetes.io/metadata.name, operator: NotIn, values: [sentinel]}";
        let selectors = format!("discoverySelectors: [{{matchExpressions: [{others}]}}]");
        let config = set(&format!("{{trustDomain: two.example, {selectors}}}")).await?;
        ads.expect_removal(&sentinel.uid()).await?;
        assert_eq!(ads.take_news(), News::of(&[], &[&sentinel.uid()]));

        cluster.delete(&config).await?;
        ads.expect(ADDRESS, &cart, "workload: {trustDomain: null}").await
    })
}

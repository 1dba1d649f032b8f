//! Who gets which Secret from a cluster, and what the control plane reads and shows of them.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use mizzen_testbed::{
    Bed, Cluster, ControlPlane, Program, control_plane::MONITORING_PORT, controllers::Pod, http,
    locate, wait,
};
use mizzen_wire::type_url::{CLUSTER, LISTENER, SECRET};
use serde_json::json;

use crate::{
    certificates::test_ca::TestCa,
    support::{
        ads::{Ads, News},
        dial::Dial,
        mizzen, number_from,
        objects::yaml,
        shop_cluster,
        source::Source,
        tls::{Leaf, base64},
    },
};

pub(crate) const OWN: &str = "kubernetes://site";
const OWN_ROOTS: &str = "kubernetes://site-cacert";
const FOREIGN: [&str; 4] = [
    "kubernetes://bank/site",
    "kubernetes://bank/site-cacert",
    "kubernetes-gateway://bank/site",
    "kubernetes-gateway://shop/site",
];

pub(crate) const ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sds, namespace: shop}
rules: [{apiGroups: [''], resources: [secrets], verbs: [list]}]";
pub(crate) const BINDING: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sds, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sds}
subjects: [{kind: ServiceAccount, name: edge, namespace: shop}]";

async fn envoy(cluster: &Cluster, kind: &str, account: &str, names: &[&str]) -> Result<Ads> {
    let dial = Dial::tls(cluster).await?.with_token(cluster.token("shop", account, None).await?);
    let mut ads = Ads::open(&dial, "shop", account).await?.of_kind(kind);
    ads.subscribe(SECRET, names, &[])?;
    Ok(ads)
}

pub(crate) async fn expect_key(ads: &mut Ads, name: &str, leaf: &Leaf) -> Result<()> {
    let pattern = json!({"tlsCertificate": {"privateKey": {"inlineBytes": base64(&leaf.key)}}});
    ads.expect(SECRET, name, &pattern.to_string()).await
}

/// How many Secrets, missing ones included, the graph holds.
pub(crate) async fn secrets_held(plane: &ControlPlane) -> Result<f64> {
    let metrics = plane.metrics().await?;
    let count = |event| http::metric(&metrics, "pilot_k8s_cfg_events", &["\"Secret\"", event]);
    Ok(count("\"add\"") - count("\"delete\""))
}

pub(crate) async fn until_none_is_held(plane: &ControlPlane) -> Result<()> {
    wait::until("the Secrets to be forgotten", async || {
        ensure!(secrets_held(plane).await? == 0.0);
        Ok(())
    })
    .await
}

#[test]
fn a_key_goes_only_to_an_account_that_may_list_its_namespace_and_only_while_it_may() -> Result<()> {
    Bed::run(async |bed| {
        let (cluster, ca) = (shop_cluster(bed).await?, TestCa::root("public")?);
        let [first, second, foreign] = ["first", "second", "bank"].map(|host| Leaf::of(&ca, host));
        let (first, second, foreign) = (first?, second?, foreign?);
        let with_roots = |leaf: &Leaf, namespace| {
            let mut secret = leaf.secret(namespace, "site");
            secret["data"]["ca.crt"] = json!(base64(&ca.certificate()));
            secret
        };
        cluster.create_namespace("bank").await?;
        cluster.apply_object(with_roots(&first, "shop")).await?;
        cluster.apply_object(with_roots(&foreign, "bank")).await?;
        let plane = mizzen(&cluster)?.args(["--log_output_level=default:debug"]).start(bed).await?;

        let mut router =
            envoy(&cluster, "router", "edge", &[&FOREIGN[..], &[OWN]].concat()).await?;
        for name in FOREIGN.into_iter().chain([OWN]) {
            router.expect_removal(name).await?;
        }
        assert_eq!(secrets_held(&plane).await?, 0.0, "what is refused is never looked up");
        let mut sidecar = envoy(&cluster, "sidecar", "cart", &[OWN, OWN_ROOTS]).await?;
        let mut unverified = Ads::open(&Dial::plaintext(), "shop", "edge").await?.of_kind("router");
        unverified.subscribe(SECRET, &[OWN, OWN_ROOTS], &[])?;
        unverified.watch_all(LISTENER, &[]).await?;

        cluster.apply(&format!("{ROLE}\n---\n{BINDING}")).await?;
        expect_key(&mut router, OWN, &first).await?;
        cluster.apply_object(with_roots(&second, "shop")).await?;
        expect_key(&mut router, OWN, &second).await?;
        assert_eq!(router.names(SECRET), [OWN]);

        let roots =
            json!({"validationContext": {"trustedCa": {"inlineBytes": base64(&ca.certificate())}}});
        sidecar.expect(SECRET, OWN_ROOTS, &roots.to_string()).await?;
        sidecar.expect_removal(OWN).await?;
        assert_eq!(sidecar.take_news(), News::of(&[OWN_ROOTS], &[OWN]));
        unverified.watch_all(CLUSTER, &[]).await?;
        assert_eq!(unverified.names(SECRET), [""; 0]);
        plane.process.logged(&["only to an Envoy that authenticates"]).await?;

        router.watch_all(CLUSTER, &[]).await?;
        let mut shown = plane.process.log()? + &plane.metrics().await?;
        for page in ["config_dump", "adsz", "syncz", "connections"] {
            for query in ["proxyID=proxy.shop", "proxyID=proxy.shop&types=sds"] {
                let url = format!("http://127.0.0.1:{MONITORING_PORT}/debug/{page}?{query}");
                shown += &http::get_as(None, &url).await?.1;
            }
        }
        for key in [&first.key, &second.key, &foreign.key] {
            let secret_line = key.lines().nth(2).unwrap_or_default();
            ensure!(
                !shown.contains(secret_line) && !shown.contains(&base64(key)),
                "a key is shown"
            );
        }

        router.take_news();
        cluster.delete(&yaml(BINDING)?).await?;
        router.expect_removal(OWN).await?;
        drop((router, sidecar));
        until_none_is_held(&plane).await
    })
}

#[test]
fn without_the_rights_for_gateways_it_starts_and_says_what_it_lacks() -> Result<()> {
    Bed::run(async |bed| {
        let (cluster, ca) = (shop_cluster(bed).await?, TestCa::root("public")?);
        let leaf = Leaf::of(&ca, "site")?;
        cluster.apply_object(leaf.secret("shop", "site")).await?;
        cluster.apply(&format!("{ROLE}\n---\n{BINDING}")).await?;
        let grant = async |more: &str| {
            cluster.apply(&include_str!("secrets/rights.yaml").replace("$more", more)).await
        };
        grant("backendtlspolicies").await?;
        let kubeconfig = cluster.kubeconfig_as(bed, "control-plane")?;
        let plane = ControlPlane::discovery_with(locate::mizzen()?, &kubeconfig).start(bed).await?;
        for lack in ["ingresses", "httproutes", "reading of secrets"] {
            plane.process.logged(&[lack, "forbidden"]).await?;
        }
        let render = Program::new(locate::mizzen()?).args(["render", "--ztunnel", "any"]);
        render.flag("--kubeconfig", &kubeconfig).succeed()?;

        let mut router = envoy(&cluster, "router", "edge", &[OWN]).await?;
        router.watch_all(CLUSTER, &[]).await?;
        plane.process.logged(&["cannot ask whether shop/edge may list Secrets"]).await?;
        grant("backendtlspolicies, subjectaccessreviews").await?;
        // With the right to get them in one namespace, and no watch, it asks again and again.
        let own = |text: &str| text.replace("name: sds", "name: reader");
        let subject = "ServiceAccount, name: edge, namespace: shop";
        cluster.apply(&own(ROLE).replace("list", "get")).await?;
        cluster.apply(&own(BINDING).replace(subject, "User, name: control-plane")).await?;
        expect_key(&mut router, OWN, &leaf).await?;
        let rotated = Leaf::of(&ca, "site")?;
        cluster.apply_object(rotated.secret("shop", "site")).await?;
        expect_key(&mut router, OWN, &rotated).await
    })
}

#[test]
fn from_files_too_a_secret_is_held_only_while_it_is_asked_for() -> Result<()> {
    Bed::run(async |bed| {
        let (source, leaf) = (Source::Files, Leaf::of(&TestCa::root("public")?, "site")?);
        for name in ["site", "unrelated"] {
            source.put(bed, &leaf.secret("shop", name)).await?;
        }
        let plane = source.launch(bed)?.start(bed).await?;
        assert_eq!(secrets_held(&plane).await?, 0.0);

        let token = source.token(bed, &Pod::new("shop", "edge", [10, 0, 0, 1])).await?;
        let dial =
            Dial::trusting(&source.root_certificate(bed).await?).with_token(token.trim().into());
        let mut router = Ads::open(&dial, "shop", "edge").await?.of_kind("router");
        router.subscribe(SECRET, &[OWN, "kubernetes://none"], &[])?;
        expect_key(&mut router, OWN, &leaf).await?;
        router.expect_removal("kubernetes://none").await?;
        assert_eq!(secrets_held(&plane).await?, 2.0);
        drop(router);
        until_none_is_held(&plane).await
    })
}

#[test]
fn of_many_secrets_only_those_asked_for_are_held_and_a_rotation_sends_one() -> Result<()> {
    Bed::run(async |bed| {
        let (mut cluster, ca) = (shop_cluster(bed).await?, TestCa::root("public")?);
        let (count, leaf) = (number_from("MIZZEN_SECRETS", 300)?, Leaf::of(&ca, "site")?);
        let creating = stream::iter(0..count + 50)
            .map(|number| cluster.apply_object(leaf.secret("shop", &format!("site-{number}"))));
        creating.buffer_unordered(16).map_ok(drop).try_collect::<()>().await?;
        cluster.apply(&format!("{ROLE}\n---\n{BINDING}")).await?;
        let plane = mizzen(&cluster)?.start(bed).await?;

        let names = Vec::from_iter((0..count).map(|number| format!("kubernetes://site-{number}")));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let mut router = envoy(&cluster, "router", "edge", &names).await?;
        for name in &names {
            router.expect(SECRET, name, "{tlsCertificate: {}}").await?;
        }
        assert_eq!(secrets_held(&plane).await?, count as f64);

        // The watch must find its place again.
        cluster.restart_api_server(bed).await?;
        router.take_news();
        let rotated = Leaf::of(&ca, "site")?;
        cluster.apply_object(rotated.secret("shop", &format!("site-{count}"))).await?;
        cluster.apply_object(rotated.secret("shop", "site-7")).await?;
        expect_key(&mut router, names[7], &rotated).await?;
        assert_eq!(router.take_news(), News::of(&[names[7]], &[]));
        cluster.delete(&rotated.secret("shop", "site-7")).await?;
        router.expect_removal(names[7]).await
    })
}

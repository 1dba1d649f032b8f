//! Who gets a Wasm module's pull secret from a cluster, and what is read and shown of it.

use anyhow::{Result, ensure};
use mizzen_testbed::{Bed, Program, control_plane::MONITORING_PORT, http, locate};
use mizzen_wire::type_url::{EXTENSION_CONFIG, LISTENER};
use serde_json::{Value, json};

use crate::{
    secrets::{secrets_held, until_none_is_held},
    support::{
        ads::{Ads, News},
        dial::Dial,
        mizzen, shop_cluster,
    },
};

fn name(path: &str) -> String {
    format!("extensions.istio.io/trafficextension/{path}~istio-translated-wasmplugin")
}

fn plugin(namespace: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "extensions.istio.io/v1alpha1",
        "kind": "WasmPlugin",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    })
}

fn secret(namespace: &str, password: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "pull", "namespace": namespace},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": credential(password)},
    })
}

fn credential(password: &str) -> String {
    json!({"auths": {"registry.example": {"password": password}}}).to_string()
}

async fn expect_secret(ads: &mut Ads, name: &str, secret: &str) -> Result<()> {
    let variables = json!({"keyValues": {"ISTIO_META_WASM_IMAGE_PULL_SECRET": secret}});
    let config = json!({"config": {"vmConfig": {"environmentVariables": variables}}});
    ads.expect(EXTENSION_CONFIG, name, &json!({"typedConfig": config}).to_string()).await
}

#[test]
fn go_only_to_verified_proxies_of_their_module_and_are_never_shown() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        cluster.create_namespace("bank").await?;
        let spec = json!({"url": "registry.example/guard", "imagePullSecret": "pull"});
        for namespace in ["shop", "bank"] {
            cluster.apply_object(secret(namespace, &format!("hush-{namespace}"))).await?;
            cluster.apply_object(plugin(namespace, "guard", spec.clone())).await?;
        }
        let plane = mizzen(&cluster)?.args(["--log_output_level=default:debug"]).start(bed).await?;
        let [own, foreign, sentinel] = ["shop.guard", "bank.guard", "shop.sentinel"].map(name);

        let mut unverified =
            Ads::open(&Dial::plaintext(), "shop", "cart").await?.of_kind("sidecar");
        unverified.subscribe(EXTENSION_CONFIG, &[&own, &foreign], &[])?;
        expect_secret(&mut unverified, &own, "").await?;
        assert_eq!(secrets_held(&plane).await?, 0.0, "what is refused is never looked up");

        let dial =
            Dial::tls(&cluster).await?.with_token(cluster.token("shop", "cart", None).await?);
        let mut ads = Ads::open(&dial, "shop", "cart").await?.of_kind("sidecar");
        ads.watch_all(LISTENER, &[]).await?;
        ads.subscribe(EXTENSION_CONFIG, &[&own, &foreign, &sentinel], &[])?;
        expect_secret(&mut ads, &own, &credential("hush-shop")).await?;
        cluster.apply_object(secret("shop", "hush-again")).await?;
        expect_secret(&mut ads, &own, &credential("hush-again")).await?;
        assert_eq!(ads.names(EXTENSION_CONFIG), [own.as_str()]);
        assert_eq!(secrets_held(&plane).await?, 1.0);

        let node = json!({"id": "sidecar~10.0.0.1~proxy.shop~shop.svc.cluster.local"});
        let render = Program::new(locate::mizzen()?)
            .args(["render"])
            .flag("--kubeconfig", cluster.kubeconfig())
            .flag("--node", bed.write("node.json", node.to_string())?);
        let mut shown = vec![render.stdout()?];
        for page in ["ecdsz", "config_dump"] {
            let url = format!("http://127.0.0.1:{MONITORING_PORT}/debug/{page}?proxyID=proxy.shop");
            shown.push(http::get(&url).await?);
        }
        ensure!(
            shown.iter().all(|text| text.contains("oci://registry.example/guard")),
            "{shown:?}"
        );
        ensure!(!(shown.concat() + &plane.process.log()?).contains("hush"), "a secret is shown");

        // A listener that is draining still runs a deleted plugin, and must keep its config.
        ads.take_news();
        cluster.delete(&plugin("shop", "guard", spec)).await?;
        cluster.apply_object(plugin("shop", "sentinel", json!({"url": "a"}))).await?;
        ads.expect(EXTENSION_CONFIG, &sentinel, "{}").await?;
        let News { sent, removed } = ads.take_news();
        ensure!(sent.contains("virtualInbound") && !sent.contains(&own) && removed.is_empty());
        ensure!(!ads.get(LISTENER, "virtualInbound").to_string().contains(&own));
        until_none_is_held(&plane).await
    })
}

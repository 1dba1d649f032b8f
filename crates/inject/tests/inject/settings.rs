//! How the ConfigMaps, nodes and ProxyConfig objects decide what a pod gets.

use std::process::Command;

use mizzen_api::{Installation, Update};
use mizzen_inject::{Injector, Options};
use mizzen_source::files::Files;
use serde_json::{Value, json};

use crate::support::{
    admit, admit_at, config_map, containers, injector, injector_config, injector_with, load, parse,
    pod, proxy, variable,
};

#[test]
fn the_first_rule_that_applies_decides() {
    let config = |policy| {
        let selectors =
            |key| json!([{}, {"matchExpressions": [{"key": key, "operator": "Exists"}]}]);
        let config = json!({
            "policy": policy,
            "neverInjectSelector": selectors("never"),
            "alwaysInjectSelector": selectors("always"),
        });
        injector(&[injector_config(&config, &json!({}))])
    };
    let injectors = ["enabled", "disabled", "off"].map(config);
    for (metadata, expected) in [
        ("{}", [true, false, false]),
        ("labels: {sidecar.istio.io/inject: 'true', never: x}", [true, true, false]),
        ("labels: {sidecar.istio.io/inject: 'false', always: x}", [false; 3]),
        ("labels: {sidecar.istio.io/inject: 'False'}", [true, false, false]),
        ("annotations: {sidecar.istio.io/inject: 'false'}", [false; 3]),
        (
            "{labels: {sidecar.istio.io/inject: 'true'}, annotations: {sidecar.istio.io/inject: 'false'}}",
            [true, true, false],
        ),
        ("labels: {always: x}", [true, true, false]),
        ("labels: {always: x, never: x}", [false; 3]),
        ("{namespace: kube-system, labels: {sidecar.istio.io/inject: 'true'}}", [false; 3]),
    ] {
        let is_injected =
            |injector| proxy(&admit(injector, &pod(parse(metadata))).unwrap()).is_object();
        assert_eq!(injectors.each_ref().map(is_injected), expected, "{metadata}");
    }
}

#[test]
fn each_layer_of_proxy_settings_beats_those_below() {
    // Each layer sets the variables from its own on, so a variable shows the highest that set it.
    let from =
        |layer: usize| Value::from_iter((layer..5).map(|it| (format!("V{it}"), layer.to_string())));
    let object = |path: &str, created: &str, spec: Value| {
        let (namespace, name) = path.split_once('/').unwrap();
        let metadata = json!({"namespace": namespace, "name": name, "creationTimestamp": created});
        json!({"apiVersion": "networking.istio.io/v1beta1", "kind": "ProxyConfig", "metadata": metadata, "spec": spec})
    };
    let (old, new) = ("2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z");
    let selector = |app| json!({"matchLabels": {"app": app}});
    let mesh = json!({"defaultConfig": {"proxyMetadata": from(0), "drain_duration": "1m", "concurrency": 4}});
    let injector = injector(&[
        config_map("istio", json!({"mesh": mesh.to_string()})),
        object(
            "istio-system/a",
            old,
            json!({"environmentVariables": from(1), "image": {"imageType": "distroless"}}),
        ),
        object("istio-system/b", old, json!({"selector": selector("web"), "concurrency": 9})),
        object("shop/a-newer", new, json!({"concurrency": 9})),
        object("shop/b-older", old, json!({"environmentVariables": from(2), "concurrency": 0})),
        object("shop/c", old, json!({"selector": selector("other"), "concurrency": 9})),
        object(
            "shop/d",
            old,
            json!({"selector": selector("web"), "environmentVariables": from(4)}),
        ),
    ]);
    let annotations =
        json!({"proxy.istio.io/config": json!({"proxyMetadata": from(3)}).to_string()});
    let admitted =
        admit(&injector, &pod(json!({"labels": {"app": "web"}, "annotations": annotations})))
            .unwrap();
    let variables = Value::from_iter((0..5).map(|it| (format!("V{it}"), it.to_string())));
    assert_eq!(
        parse(variable(proxy(&admitted), "PROXY_CONFIG").unwrap()),
        json!({"drainDuration": "60s", "concurrency": 0, "proxyMetadata": variables, "image": {"imageType": "distroless"}}),
    );
    assert_eq!(variable(proxy(&admitted), "V3"), Some("3"));
    assert_eq!(proxy(&admitted)["image"], "registry.istio.io/release/proxyv2:1.30.3-distroless");
}

#[test]
fn the_registry_digest_and_secrets_reach_every_template() {
    let values = parse(
        "global: {hub: mirror.example/mesh, tag: 7, imagePullSecrets: [a, {name: b}], proxy: {digest: 'sha256:1f'},
                  grpcBootstrapImage: 'mirror.example/mesh/proxyv2:7@sha256:1f'}",
    );
    let injector = injector(&[injector_config(&json!({}), &values)]);
    for (template, added) in [("sidecar", 2), ("gateway", 1), ("grpc-agent", 1), ("grpc-simple", 1)]
    {
        let admitted =
            admit(&injector, &pod(json!({"annotations": {"inject.istio.io/templates": template}})))
                .unwrap();
        let ours = containers(&admitted)
            .filter(|it| it["image"] == "mirror.example/mesh/proxyv2:7@sha256:1f");
        assert_eq!(ours.count(), added, "{template}");
        assert_eq!(admitted["spec"]["imagePullSecrets"], json!([{"name": "a"}, {"name": "b"}]));
    }
}

#[test]
fn one_old_node_turns_native_sidecars_off_for_pods_that_may_land_on_it() {
    let node = |name, version| {
        let status = json!({"nodeInfo": {"kubeletVersion": version}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})
    };
    let is_native = |injector: &Injector, node: &str| {
        let mut pod = pod(json!({}));
        pod["spec"]["nodeName"] = node.into();
        proxy(&admit(injector, &pod).unwrap())["restartPolicy"] == "Always"
    };
    let injector = injector(&[node("new", "v1.33.1-eks-1"), node("old", "v1.32.9")]);
    assert_eq!(["new", "old", ""].map(|node| is_native(&injector, node)), [true, false, false]);
    load(&injector, &[node("new", "v1.33.1"), node("old", "v1.34.0")]);
    assert!(is_native(&injector, ""));
    assert!(!is_native(
        &Injector::new(Options { native_sidecars: Some(false), ..Options::default() }),
        ""
    ));
}

#[test]
fn nodes_and_namespaces_are_those_of_the_cluster_in_the_path() {
    let cluster = |version: &str, users: &str| {
        let status = json!({"nodeInfo": {"kubeletVersion": version}});
        let shop = json!({"name": "shop", "annotations": {"openshift.io/sa.scc.uid-range": users}});
        [
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": status}),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": shop}),
        ]
    };
    let options = Options { is_on_openshift: true, ..Options::default() };
    let injector = injector_with(options, &cluster("v1.34.0", "1000/10"));
    for (id, version, users) in [("east", "v1.31.0", "2000/10"), ("west", "v1.33.0", "3000/10")] {
        let list = json!({"kind": "List", "items": cluster(version, users)}).to_string();
        for update in Files::parse_remote(&Installation::default(), id, list.as_bytes()) {
            assert_eq!(injector.apply(&update), [""; 0]);
        }
    }
    let sidecar = |path| {
        let admitted = admit_at(&injector, &pod(json!({})), "shop", path).unwrap();
        let proxy = proxy(&admitted);
        (proxy["restartPolicy"] == "Always", proxy["securityContext"]["runAsUser"].as_u64())
    };
    assert_eq!(sidecar("/inject"), (true, Some(1009)));
    assert_eq!(sidecar("/inject/cluster/Kubernetes"), (true, Some(1009)));
    assert_eq!(sidecar("/inject/cluster/east/net/n1"), (false, Some(2009)));
    assert_eq!(sidecar("/inject/cluster/west"), (true, Some(3009)));
    injector.apply(&Update::Cluster { id: "west".into(), is_member: false });
    assert_eq!(sidecar("/inject/cluster/west"), (false, Some(1337)));
}

#[test]
fn mounted_files_take_the_config_maps_place_for_good() {
    let stored = [injector_config(&json!({}), &json!({"global": {"tag": "stored"}}))];
    let injector = injector(&stored);
    let image = || admit(&injector, &pod(json!({}))).map(|pod| proxy(&pod)["image"].to_string());
    assert!(injector.mount(None)[0].contains("pods are refused") && image().is_err());
    assert!(injector.mount(Some(("", "global: {tag: mounted}"))).is_empty());
    load(&injector, &stored);
    assert!(injector.mount(Some(("", "global: [")))[0].contains("last good version"));
    assert!(image().unwrap().contains("proxyv2:mounted"));
}

#[test]
fn the_path_sets_variables_and_the_network_label_beats_it() {
    let injector = injector(&[]);
    for path in [
        "/inject/cluster/east/net/n1/root/a--slash--b/odd",
        "/inject/:ENV:cluster=east:ENV:net=n1:ENV:root=a/b",
    ] {
        for (labels, network) in
            [(json!({}), "n1"), (json!({"topology.istio.io/network": "own"}), "own")]
        {
            let admitted =
                admit_at(&injector, &pod(json!({"labels": labels})), "shop", path).unwrap();
            let names = ["ISTIO_META_CLUSTER_ID", "ISTIO_META_NETWORK", "ROOT"];
            assert_eq!(
                names.map(|name| variable(proxy(&admitted), name)),
                ["east", network, "a/b"].map(Some)
            );
            assert_eq!(admitted["metadata"]["labels"]["topology.istio.io/network"], network);
        }
    }
}

#[test]
fn a_broken_edit_leaves_the_last_good_config_and_a_broken_start_refuses() {
    let injector = Injector::new(Options::default());
    let broken = config_map("istio-sidecar-injector", json!({"values": "global: ["}));
    let labelled =
        |template: &str| injector_config(&json!({"templates": {"sidecar": template}}), &json!({}));
    let label =
        || admit(&injector, &pod(json!({}))).map(|pod| pod["metadata"]["labels"]["from"].clone());

    assert!(load(&injector, std::slice::from_ref(&broken))[0].contains("pods are refused"));
    assert!(label().unwrap_err().to_string().contains("data.values"));
    assert!(load(&injector, &[labelled("metadata: {labels: {from: first}}")]).is_empty());
    for edit in [broken, labelled("{{ absent }}")] {
        assert_eq!(load(&injector, &[edit]).len(), 1);
        assert_eq!(label(), Ok("first".into()));
    }
    load(&injector, &[]);
    assert_eq!(label(), Ok(Value::Null));
}

#[test]
fn fields_that_are_newer_than_mizzen_are_kept() {
    let mut pod = pod(json!({"managedFields": [{"manager": "kubectl"}]}));
    pod["spec"]["future"] = json!({"a/b~c": 1});
    pod["spec"]["initContainers"] = json!([{"name": "first", "future": true}]);
    let admitted = admit(&injector(&[]), &pod).unwrap();
    assert_eq!(admitted["metadata"]["managedFields"], pod["metadata"]["managedFields"]);
    assert_eq!(admitted["spec"]["future"], pod["spec"]["future"]);
    assert_eq!(admitted["spec"]["initContainers"][2], pod["spec"]["initContainers"][0]);
}

#[test]
fn the_script_of_grpc_simple_writes_a_bootstrap() {
    let pod = pod(json!({"annotations": {"inject.istio.io/templates": "grpc-simple"}}));
    let admitted = admit(&injector(&[]), &pod).unwrap();
    let writer = &admitted["spec"]["initContainers"][0];
    let (script, path) = writer["command"][2].as_str().unwrap().rsplit_once(" > ").unwrap();
    assert_eq!(variable(&admitted["spec"]["containers"][0], "GRPC_XDS_BOOTSTRAP"), Some(path));
    let variables = [("INSTANCE_IP", "10.0.0.1"), ("POD_NAME", "web"), ("POD_NAMESPACE", "shop")];
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script])
        .envs(variables)
        .env("XDS_HOST", variable(writer, "XDS_HOST").unwrap());
    let bootstrap: Value = serde_json::from_slice(&shell.output().unwrap().stdout).unwrap();
    assert_eq!(bootstrap["node"]["id"], "sidecar~10.0.0.1~web.shop~cluster.local");
    assert_eq!(bootstrap["xds_servers"][0]["server_uri"], "dns:///istiod.istio-system.svc:15010");
}

#[test]
fn a_users_volumes_may_have_their_fields_in_any_case() {
    let volumes = json!([
        {"name": "wasm", "configmap": {"Name": "wasm", "defaultmode": 256}},
        {"name": "keys", "csi": {"driver": "vault", "volumeattributes": {"Path": "/a"}}},
    ]);
    let mounts = json!([{"name": "wasm", "mountpath": "/wasm", "readonly": true}]);
    let written = pod(json!({"annotations": {
        "sidecar.istio.io/userVolume": volumes.to_string(),
        "sidecar.istio.io/userVolumeMount": mounts.to_string(),
    }}));
    let injected = admit(&injector(&[]), &written).unwrap();
    let has = |list: &Value, item: Value| list.as_array().unwrap().contains(&item);
    for volume in [
        json!({"name": "wasm", "configMap": {"name": "wasm", "defaultMode": 256}}),
        json!({"name": "keys", "csi": {"driver": "vault", "volumeAttributes": {"Path": "/a"}}}),
    ] {
        assert!(has(&injected["spec"]["volumes"], volume), "{injected}");
    }
    let mount = json!({"name": "wasm", "mountPath": "/wasm", "readOnly": true});
    assert!(has(&proxy(&injected)["volumeMounts"], mount), "{injected}");
}

//! The same comparison for routers and sidecars under Gateway API's kinds.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use mizzen_meshgen::{Generator, SidecarMesh, identity, node_of, router_node};
use mizzen_testbed::{SYSTEM_NAMESPACE, controllers::Pod};
use serde_json::{Value, json};

use super::{SEEDS_PER_ISTIOD, case::Case, case::Variables, compare_all, variables_of};
use crate::gateway_api::inputs::{self, GATEWAY_SERVICE, Input};
use crate::support::number_from;

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 40)?);
    let [certificate, key] = inputs::key_pair()?.map(|pem| BASE64_STANDARD.encode(pem));
    let cases = (first..first + count).map(|seed| Case {
        name: format!("gateway-api-{seed}"),
        variables: Variables {
            gateway_api: true,
            filters_gateway_clusters: seed / SEEDS_PER_ISTIOD % 4 == 2,
            ..variables_of(seed)
        },
        mesh: Generator::new(seed).gateway_api_mesh([&certificate, &key]),
    });
    compare_all(cases).map(drop)
}

#[test]
fn istios_test_inputs_show_no_unintended_difference() -> Result<()> {
    compare_all(inputs::all()?.into_iter().map(with_proxies)).map(drop)
}

/// A sidecar, and in each namespace that has a Gateway a router behind the Services of all of them.
fn with_proxies(Input { name, mut objects, .. }: Input) -> Case {
    objects.retain(|it| {
        !["InferencePool", "XBackendTrafficPolicy"].contains(&identity(it)[0].as_str())
    });
    let of_kind =
        |kind: &str| Vec::from_iter(objects.iter().filter(|it| it["kind"] == kind).cloned());
    let (gateways, sets) = (of_kind("Gateway"), of_kind("ListenerSet"));
    let listeners = gateways.iter().chain(&sets).flat_map(|it| it["spec"]["listeners"].as_array());
    let ports = BTreeSet::from_iter(listeners.flatten().filter_map(|it| it["port"].as_u64()));
    let ports = ports
        .iter()
        .map(|port| json!({"name": format!("p{port}"), "port": port, "targetPort": port}));
    let ports = Value::from_iter(ports);

    objects.retain(|object| object["metadata"]["name"] != GATEWAY_SERVICE);
    // Some inputs have entries for the same hosts, and of two of one age istiod takes either.
    objects.retain(|it| it["kind"] != "ServiceEntry" || it["metadata"]["name"] != "outside");
    // The API server has it already.
    objects.retain(|object| identity(object) != ["Namespace", "", "default"]);
    let mut services = BTreeSet::from([(SYSTEM_NAMESPACE.to_owned(), GATEWAY_SERVICE.to_owned())]);
    let deployed = gateways.iter().filter(|it| it["spec"]["gatewayClassName"] == "istio");
    services
        .extend(deployed.map(identity).map(|[_, namespace, name]| (namespace, name + "-istio")));
    let mut proxies = Vec::new();
    let namespaces = BTreeSet::from_iter(services.iter().map(|(namespace, _)| namespace));
    for (namespace, number) in namespaces.into_iter().zip(1..) {
        let mut router = Pod::new(namespace, "router", [10, 1, 0, number]).object();
        router["metadata"]["annotations"].take();
        proxies.push(router_node(&router));
        objects.push(router);
    }
    objects.extend(services.iter().zip(1..).map(|((namespace, name), number): (_, u8)| {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"clusterIP": format!("10.96.1.{number}"), "selector": {"app": "router"}, "ports": ports},
        })
    }));
    if services.iter().all(|(namespace, _)| namespace != "default") {
        let mut client = Pod::new("default", "client", [10, 1, 1, 1]).object();
        client["metadata"]["annotations"].take();
        proxies.push(node_of(&client));
        objects.push(client);
    }

    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": "istio"});
    let mesh_config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mesh": "{}"}});
    objects.insert(0, mesh_config);
    for object in &mut objects {
        mizzen_api::yaml::drop_nulls(object);
        object["metadata"]["uid"] = identity(object).join("-").into();
        object["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    }
    let variables = Variables { gateway_api: true, ..Variables::default() };
    Case { name, variables, mesh: SidecarMesh { objects, proxies } }
}

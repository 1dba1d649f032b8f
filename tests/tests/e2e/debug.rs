//! The debug pages and types: what they say, and who may see them.

mod on_call;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use mizzen_testbed::{
    BED_ADDRESS, Bed, ControlPlane, Network, Program,
    control_plane::{HTTP_PORT, MONITORING_PORT},
    http, locate, wait,
};
use mizzen_wire::{
    envoy::service::discovery::v3::{
        DiscoveryRequest, DiscoveryResponse,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
    json,
    type_url::{ADDRESS, CLUSTER},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    ads::Ads,
    dial::{Dial, refusal},
};

const ORDERS: &str = "outbound|9000||orders.shop.svc.cluster.local";
const SYNCZ: &str = "istio.io/debug/syncz";
const CONFIG_DUMP: &str = "istio.io/debug/config_dump";
const PAGE: &str = "istio.io/debug";

/// The example, with the sidecar `web.default` and the ztunnel `proxy.istio-system` connected.
async fn shop(bed: &Bed) -> Result<(ControlPlane, [Ads; 2])> {
    let example = locate::in_workspace("examples/shop");
    let launch = ControlPlane::on_files(locate::mizzen()?, &example, &bed.path("state"));
    let launch =
        launch.env("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES", "kiali").env("POD_NAME", "replica-1");
    let plane = launch.start(bed).await?;
    Ok((plane, [Ads::sidecar("web", "10.0.0.9").await?, Ads::ztunnel().await?]))
}

fn token(bed: &Bed, namespace: &str) -> Result<String> {
    let program = Program::new(locate::mizzen()?).args(["token", &format!("{namespace}/default")]);
    program.flag("--state-dir", bed.path("state")).stdout()
}

fn dial_from(bed: &Bed, namespace: &str) -> Result<Dial> {
    let root = std::fs::read_to_string(bed.path("state/root-cert.pem"))?;
    Ok(Dial::trusting(&root).with_token(token(bed, namespace)?))
}

pub(crate) async fn page(name: &str) -> Result<Value> {
    let url = format!("http://127.0.0.1:{MONITORING_PORT}/debug/{name}");
    Ok(serde_json::from_str(&http::get(&url).await?)?)
}

/// Asks as istioctl does.
async fn ask(
    dial: &Dial,
    namespace: &str,
    type_url: &str,
    name: Option<&str>,
) -> Result<DiscoveryResponse> {
    let id = format!("sidecar~10.0.0.1~test-1.{namespace}~{namespace}.svc.cluster.local");
    let request = DiscoveryRequest {
        node: Some(json::parse(&json!({"id": id, "metadata": {"GENERATOR": "event"}}))?),
        type_url: type_url.into(),
        resource_names: name.into_iter().map(str::to_owned).collect(),
        response_nonce: "a time".into(),
        ..Default::default()
    };
    let mut client = AggregatedDiscoveryServiceClient::new(dial.connect().await?);
    let responses =
        client.stream_aggregated_resources(stream::iter([request]).chain(stream::pending()));
    wait::once("an answer", responses.await?.into_inner().message()).await??.context("no answer")
}

fn decoded(response: &DiscoveryResponse) -> Result<Vec<Value>> {
    response
        .resources
        .iter()
        .map(|any| Ok(json::from_encoded(&any.type_url, &any.value)?))
        .collect()
}

#[test]
fn the_pages_show_the_proxies_and_what_they_are_sent() -> Result<()> {
    Bed::run(async |bed| {
        let _shop = shop(bed).await?;
        let version = http::get(&format!("http://127.0.0.1:{MONITORING_PORT}/version")).await?;
        assert_eq!(version, format!("{}-mizzen-Clean", env!("CARGO_PKG_VERSION")));
        let syncz = wait::until("the last acknowledgements", async || {
            let syncz = page("syncz").await?;
            ensure!(
                syncz[0]["resources"][ADDRESS]["acked"].is_string()
                    && syncz[1]["route_acked"].is_string()
            );
            Ok(syncz)
        });
        let syncz = syncz.await?;
        assert_eq!([&syncz[0]["proxy_type"], &syncz[1]["proxy"]], ["ztunnel", "web.default"]);
        assert_eq!(syncz[1]["route_sent"], syncz[1]["route_acked"]);
        assert_eq!(page("syncz?namespace=default").await?, json!([syncz[1]]));

        for (name, at, expected) in [
            ("config_dump?proxyID=web.default", "/configs/0/dynamicActiveClusters", ORDERS),
            (
                "config_dump?proxyID=web.default&include_eds",
                "/configs/1/dynamicEndpointConfigs",
                "10.244.1.12",
            ),
            ("config_dump?proxyID=web.default&types=lds", "/configs", "virtualInbound"),
            ("config_dump?proxyID=proxy.istio-system", "/configs/0/@type", ADDRESS),
            ("edsz?proxyID=web.default", "/configs", "10.244.1.12"),
            ("adsz?proxyID=web.default", "/clients/0/watches", ORDERS),
            ("connections", "/clients/1/address", "127.0.0.1:"),
            ("registryz", "", "\"ServiceRegistry\":\"External\""),
            ("clusterz", "/0/id", "Kubernetes"),
        ] {
            let found = page(name).await?.pointer(at).map(Value::to_string).unwrap_or_default();
            ensure!(found.contains(expected), "{name} has no {expected} at {at}: {found:.300}");
        }
        for name in page("list").await?.as_array().context("not a list")? {
            let name = name.as_str().context("not a name")?;
            page(&format!("{name}?proxyID=web.default&object=svc/shop/orders&pretty")).await?;
        }

        // Reading the pages back gives what the files do.
        let compare = Program::new(locate::mizzen()?).args(["compare", "--debug", "--against"]);
        let compare = compare.args([format!("127.0.0.1:{HTTP_PORT}")]);
        compare.flag("--file", locate::in_workspace("examples/shop")).succeed()
    })
}

#[test]
fn over_http_a_namespace_sees_only_its_own_proxies() -> Result<()> {
    Bed::run(async |bed| {
        let (_network, _shop) = (Network::new(bed)?, shop(bed).await?);
        let [operator, allowed, owner, other] =
            ["istio-system", "kiali", "default", "shop"].map(|namespace| token(bed, namespace));
        let tokens = [
            None,
            Some("forged".to_owned()),
            Some(other?),
            Some(owner?),
            Some(allowed?),
            Some(operator?),
        ];
        for (name, expected) in [
            ("syncz", [401, 401, 403, 403, 200, 200]),
            ("ambientz", [401, 401, 403, 403, 200, 200]),
            ("config_dump?proxyID=web.default", [401, 401, 404, 200, 200, 200]),
            ("edsz?proxyID=proxy.istio-system", [401, 401, 404, 404, 200, 200]),
            ("config_dump?proxyID=web.def", [401, 401, 404, 404, 404, 404]),
            ("config_dump", [401, 401, 400, 400, 400, 400]),
            ("absent", [401, 401, 403, 403, 404, 404]),
        ] {
            for port in [HTTP_PORT, MONITORING_PORT] {
                let url = format!("http://{BED_ADDRESS}:{port}/debug/{name}");
                for (token, expected) in tokens.iter().zip(expected) {
                    assert_eq!(http::get_as(token.as_deref(), &url).await?.0, expected, "{url}");
                }
            }
        }
        Ok(())
    })
}

#[test]
fn over_xds_the_same_holds_and_plaintext_gets_nothing() -> Result<()> {
    Bed::run(async |bed| {
        let _shop = shop(bed).await?;
        for (namespace, listed, is_dumped) in [
            ("istio-system", &["proxy.istio-system", "web.default"][..], true),
            ("default", &["web.default"], true),
            ("shop", &[], false),
        ] {
            let dial = dial_from(bed, namespace)?;
            let syncz = decoded(&ask(&dial, namespace, SYNCZ, None).await?)?;
            assert_eq!(Vec::from_iter(syncz.iter().map(|it| it["node"]["id"].clone())), listed);
            let dump = decoded(&ask(&dial, namespace, CONFIG_DUMP, Some("web.default")).await?)?;
            assert_eq!(json!(dump).to_string().contains(ORDERS), is_dumped);
            let page = ask(&dial, namespace, PAGE, Some("config_dump?proxyID=web.default")).await?;
            assert_eq!(str::from_utf8(&page.resources[0].value)?.contains(ORDERS), is_dumped);
        }

        let operator = dial_from(bed, "istio-system")?;
        let syncz = ask(&operator, "istio-system", SYNCZ, None).await?;
        let clusters = &decoded(&syncz)?[1]["genericXdsConfigs"][0];
        assert_eq!([&clusters["typeUrl"], &clusters["configStatus"]], [CLUSTER, "SYNCED"]);
        let replica: Value =
            serde_json::from_str(&syncz.control_plane.context("no ID")?.identifier)?;
        assert_eq!(
            [&replica["ID"], &replica["Info"]["version"]],
            ["replica-1", env!("CARGO_PKG_VERSION")]
        );

        let tenant = dial_from(bed, "shop")?;
        for (dial, namespace, expected) in [
            (&tenant, "shop", Code::PermissionDenied),
            (&tenant, "istio-system", Code::PermissionDenied),
            (&Dial::plaintext(), "istio-system", Code::Unauthenticated),
        ] {
            assert_eq!(refusal(ask(dial, namespace, PAGE, Some("syncz")).await)?, expected);
        }
        Ok(())
    })
}

#[test]
fn the_pages_can_be_turned_off_and_metrics_kept_local() -> Result<()> {
    Bed::run(async |bed| {
        let (_network, example) = (Network::new(bed)?, locate::in_workspace("examples/shop"));
        let launch = ControlPlane::on_files(locate::mizzen()?, &example, &bed.path("state"));
        let launch = launch
            .env("ENABLE_DEBUG_ON_HTTP", "false")
            .env("METRICS_LOCALHOST_ACCESS_ONLY", "true");
        let plane = launch.start(bed).await?;
        plane.metrics().await?;
        for (host, path, expected) in [
            ("10.244.0.1", "metrics", 403),
            ("127.0.0.1", "debug/syncz", 404),
            ("127.0.0.1", "ui", 404),
        ] {
            let url = format!("http://{host}:{MONITORING_PORT}/{path}");
            assert_eq!(http::get_as(None, &url).await?.0, expected, "{url}");
        }
        Ok(())
    })
}

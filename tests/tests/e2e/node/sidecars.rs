//! The plugin captures traffic for sidecars, in pods that the injector gave no privileged container.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{
    Bed, Cluster, Program,
    cni::{Machine, Sandbox, Site},
    locate, wait,
};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpSocket};

use super::{
    APP_PORT, DNS, INBOUND, OUTBOUND, ambient_namespace, annotated, app, as_user, direct, greeting,
    greeting_through, mark, pod, refusal, run,
};

const PROXY_USER: u32 = 1337;
const TRAFFIC: &str = "traffic.sidecar.istio.io";

/// As a control plane with `cni.enabled` would inject it.
fn injected(bed: &Bed, name: &str, annotations: Value) -> Result<Value> {
    let settings = bed.path("injector.yaml");
    if !settings.exists() {
        let chart = Program::new(locate::tool("helm")?)
            .args(["template", "istiod", "--namespace=istio-system"])
            .args([locate::in_workspace("charts/mizzen")])
            .args(["--set=cni.enabled=true,crds.install=false"]);
        bed.write(&settings, chart.stdout()?)?;
    }
    let mut pod = annotated(pod("shop", name), annotations);
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["spec"] = json!({"containers": [{"name": "app", "image": "app"}]});
    let inject = Program::new(locate::mizzen()?)
        .args(["inject", "--output=json"])
        .flag("--settings", settings)
        .flag("--file", bed.write("pod.json", pod.to_string())?);
    Ok(serde_json::from_str(&inject.stdout()?)?)
}

async fn run_with_proxy(machine: &Machine, cluster: &Cluster, pod: Value) -> Result<Sandbox> {
    let sandbox = run(machine, cluster, pod).await?;
    for port in [15001, 15006, 15020, 15021, 15053, 9090] {
        tokio::spawn(sandbox.host.greet(port, move |_| port.to_string())?);
    }
    Ok(sandbox)
}

/// Who answers the proxy at `to`, if the tests can be its user.
async fn greeting_to_proxy(sandbox: &Sandbox, to: SocketAddr) -> Result<Option<String>> {
    match sandbox.host.within(|| Ok(as_user(PROXY_USER, TcpSocket::new_v4)))? {
        Some(socket) => greeting_through(socket?, to).await.map(Some),
        None => Ok(None),
    }
}

async fn report_validation_failing(cluster: &Cluster, sandbox: &Sandbox) -> Result<()> {
    let status =
        "status: {initContainerStatuses: [{name: istio-validation, image: proxy, imageID: '',
        ready: false, restartCount: 1, lastState: {terminated: {exitCode: 126}}}]}";
    cluster.patch(&sandbox.pod, &status.replace('\n', " ")).await
}

#[test]
fn injected_pods_are_captured_and_repaired() -> Result<()> {
    Bed::run(async |bed| {
        let mut site = Site::start(bed, &[]).await?;
        let machine = &site.add_machine(1, true).await?;
        let cluster = &site.cluster;
        // The label does not apply to a pod with a sidecar.
        ambient_namespace(cluster, "shop").await?;
        let start = async |name, annotations| {
            run_with_proxy(machine, cluster, injected(bed, name, annotations)?).await
        };
        let outsider = run_with_proxy(machine, cluster, pod("default", "outsider")).await?;
        let early = start("early", json!({})).await?;
        assert!(!early.pod.to_string().contains("NET_ADMIN"));
        assert_eq!(greeting(&early.host, app(&outsider)).await?, direct(&early));
        report_validation_failing(cluster, &early).await?;

        let agent = site.start_agent(machine, &locate::mizzen()?).await?;
        agent.logged(&["repaired", "shop/early"]).await?;
        let plain = start("plain", json!({})).await?;
        for sandbox in [&early, &plain] {
            for (&own, &other) in sandbox.addresses.iter().zip(&outsider.addresses) {
                assert_eq!(greeting(&sandbox.host, (other, APP_PORT)).await?, OUTBOUND);
                assert_eq!(greeting(&sandbox.host, (other, 53)).await?, OUTBOUND);
                assert_eq!(greeting(&sandbox.host, (other, 15020)).await?, "15020");
                assert_eq!(greeting(&outsider.host, (own, APP_PORT)).await?, INBOUND);
                assert_eq!(greeting(&outsider.host, (own, 15021)).await?, "15021");
                assert_eq!(greeting(&sandbox.host, (own, 9090)).await?, "9090");
            }
            assert_eq!(mark(cluster, sandbox).await?, None);
        }
        assert_eq!(greeting(&plain.host, (Ipv4Addr::LOCALHOST, 9090)).await?, "9090");
        let passthrough = plain.host.within(|| Ok(TcpSocket::new_v6()?))?;
        passthrough.bind((Ipv6Addr::from_bits(6), 0).into())?;
        let own = (plain.addresses[1], APP_PORT).into();
        assert_eq!(greeting_through(passthrough, own).await?, "app, to ::6");
        for (to, expected) in [(app(&outsider), direct(&plain)), (app(&plain), INBOUND.into())] {
            assert!(greeting_to_proxy(&plain, to).await?.is_none_or(|it| it == expected));
        }

        let [v4, v6] = outsider.addresses[..] else { anyhow::bail!("it is not dual-stack") };
        let narrow = json!({
            format!("{TRAFFIC}/includeInboundPorts"): "9090",
            format!("{TRAFFIC}/includeOutboundIPRanges"): "10.0.0.0/8,10.1.0.0/16",
            format!("{TRAFFIC}/includeOutboundPorts"): "15021",
            format!("{TRAFFIC}/excludeOutboundPorts"): "9090",
            "proxy.istio.io/config": "proxyMetadata: {ISTIO_META_DNS_CAPTURE: 'true', INVALID_DROP: 'true'}",
        });
        let narrow = start("narrow", narrow).await?;
        assert_eq!(greeting(&outsider.host, app(&narrow)).await?, direct(&outsider));
        assert_eq!(greeting(&outsider.host, (narrow.addresses[0], 9090)).await?, INBOUND);
        assert_eq!(greeting(&narrow.host, (v4, APP_PORT)).await?, OUTBOUND);
        assert_eq!(greeting(&narrow.host, (v4, 9090)).await?, "9090");
        assert_eq!(greeting(&narrow.host, (v4, 53)).await?, DNS);
        assert!(greeting(&narrow.host, (v6, APP_PORT)).await?.starts_with("app"));
        assert_eq!(greeting(&narrow.host, (v6, 15021)).await?, OUTBOUND);

        let holes = json!({
            format!("{TRAFFIC}/excludeInboundPorts"): "9090",
            format!("{TRAFFIC}/excludeOutboundIPRanges"): format!("{v6}/128"),
            format!("{TRAFFIC}/excludeInterfaces"): "net1",
            "istio.io/reroute-virtual-interfaces": "docker0",
        });
        let holes = start("holes", holes).await?;
        assert_eq!(greeting(&outsider.host, (holes.addresses[0], 9090)).await?, "9090");
        assert_eq!(greeting(&holes.host, (v6, 9090)).await?, "9090");
        assert_eq!(greeting(&holes.host, (v4, 9090)).await?, OUTBOUND);

        let transparent = json!({"sidecar.istio.io/interceptionMode": "TPROXY"});
        let transparent = run(machine, cluster, injected(bed, "tproxy", transparent)?).await?;
        keeps_the_destination(&transparent, &outsider).await?;

        let mut bad = injected(bed, "bad", json!({}))?;
        bad["metadata"]["annotations"][format!("{TRAFFIC}/excludeOutboundPorts")] = json!("80 }");
        let mut bad = machine.create(cluster, bad).await?;
        let message = refusal(machine.chain("ADD", &mut bad)).await?;
        ensure!(message.contains("shop/bad") && message.contains("excludeOutboundPorts"), message);
        Ok(())
    })
}

async fn keeps_the_destination(sandbox: &Sandbox, caller: &Sandbox) -> Result<()> {
    let socket = sandbox.host.within(|| Ok(TcpSocket::new_v4()?))?;
    socket2::SockRef::from(&socket).set_ip_transparent_v4(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, 15006).into())?;
    let listener = socket.listen(1)?;
    let proxy = async {
        let (mut stream, _) = wait::once("a caller", listener.accept()).await??;
        let destination = stream.local_addr()?.to_string();
        stream.write_all(destination.as_bytes()).await.context("it hung up")
    };
    let ((), reply) = tokio::try_join!(proxy, greeting(&caller.host, app(sandbox)))?;
    assert_eq!(reply, app(sandbox).to_string());
    Ok(())
}

mod agent {
    use super::*;

    #[test]
    fn the_real_validation_container_passes_only_once_captured() -> Result<()> {
        Bed::run(async |bed| {
            let mut site = Site::start(bed, &[]).await?;
            let machine = &site.add_machine(1, false).await?;
            site.cluster.create_namespace("shop").await?;
            let sandbox = run(machine, &site.cluster, injected(bed, "cart", json!({}))?).await?;
            let arguments = sandbox.pod["spec"]["initContainers"][0]["args"].as_array();
            let validation = Program::new("setpriv")
                .args(["--reuid=1337", "--regid=1337", "--clear-groups"])
                .args([locate::pilot_agent()?])
                .args(arguments.context("no arguments")?.iter().filter_map(Value::as_str))
                .env("CLOUD_PLATFORM", "none");
            let validate = || Ok(validation.output()?.status.code());
            assert_eq!(sandbox.host.within(validate)?, Some(126));

            report_validation_failing(&site.cluster, &sandbox).await?;
            let agent = site.start_agent(machine, &locate::mizzen()?).await?;
            agent.logged(&["repaired", "shop/cart"]).await?;
            assert_eq!(sandbox.host.within(validate)?, Some(0));
            Ok(())
        })
    }
}

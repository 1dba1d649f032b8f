//! Two gateway pods, of which one speaks delta ADS and the other state-of-the-world, and a backend.

mod certificates;
mod protocols;

use anyhow::{Result, ensure};
use mizzen_testbed::{
    Bed, ControlPlane, Host, Network, SYSTEM_NAMESPACE,
    control_plane::Launch,
    controllers::{Pod, endpoint_slice_of},
    parse_yaml, wait,
};
use rustls::pki_types::CertificateDer;
use serde_json::{Value, json};
use tokio::{io::copy_bidirectional, net::TcpStream};

use super::{
    application::{self, Application},
    proxy::{Protocol, had_nothing_rejected},
    router::Router,
    web::Connection,
};
use crate::{
    certificates::test_ca::TestCa,
    support::{
        source::Source,
        tls::{Leaf, handshake},
    },
};

const NAME: &str = "istio-ingressgateway";
const BACKEND_TLS_PORT: u16 = 8443;
/// The name in the backend's own certificate.
const BACKEND_HOST: &str = "through.example";

#[test]
fn serve_both_apis_from_a_cluster() -> Result<()> {
    Bed::run(async |bed| check(Rig::start(bed, Source::cluster(bed).await?).await?).await)
}

#[test]
fn serve_both_apis_from_files() -> Result<()> {
    Bed::run(async |bed| check(Rig::start(bed, Source::Files).await?).await)
}

async fn check(mut rig: Rig<'_>) -> Result<()> {
    protocols::of_istio_gateway(&rig).await?;
    protocols::of_gateway_api(&rig).await?;
    protocols::of_ingress(&rig).await?;
    had_nothing_rejected(&rig.plane)?;
    // The rest is done by proxies that have reconnected, with secrets in hand.
    rig.plane.process.stop().await?;
    rig.plane = launch(rig.bed, &rig.source)?.start(rig.bed).await?;
    certificates::rotate(&rig).await?;
    certificates::verify_clients(&rig).await?;
    certificates::verify_backend(&rig).await?;
    certificates::cross_namespaces(&rig).await?;
    for router in &rig.routers {
        router.envoy.rejected_nothing().await?;
    }
    had_nothing_rejected(&rig.plane)
}

fn launch(bed: &Bed, source: &Source) -> Result<Launch> {
    Ok(source.launch(bed)?.env("PILOT_ENABLE_ALPHA_GATEWAY_API", "true"))
}

struct Rig<'bed> {
    bed: &'bed Bed,
    source: Source,
    plane: ControlPlane,
    routers: Vec<Router>,
    ca: TestCa,
    backend_leaf: Leaf,
    _backend: Host,
}

impl<'bed> Rig<'bed> {
    async fn start(bed: &'bed Bed, source: Source) -> Result<Self> {
        let (mut network, ca) = (Network::new(bed)?, TestCa::root("public")?);
        let (backend, backend_leaf) = (network.add_host()?, Leaf::of(&ca, BACKEND_HOST)?);
        Application::start(&backend, "web")?;
        terminate_tls(&backend, &backend_leaf)?;

        let mut pod = Pod::new("shop", "web", backend.address).object();
        pod["metadata"]["annotations"] = json!({});
        let mut objects = parse_yaml(include_str!("gateways/base.yaml"))?;
        let web =
            objects.iter().filter(|it| it["kind"] == "Service" && it["metadata"]["name"] == "web");
        let slices = web.map(|service| endpoint_slice_of(service, std::slice::from_ref(&pod)));
        objects.extend(slices.collect::<Result<Vec<_>>>()?);
        for object in objects.iter().chain([&pod]) {
            source.put(bed, object).await?;
        }

        let (plane, mut routers) = (launch(bed, &source)?.start(bed).await?, Vec::new());
        for (name, protocol) in [("delta", Protocol::Delta), ("whole", Protocol::StateOfTheWorld)] {
            let host = network.add_host()?;
            let pod =
                Pod { account: NAME.into(), ..Pod::new(SYSTEM_NAMESPACE, name, host.address) };
            let labels = json!({"istio": "ingressgateway"});
            routers.push(Router::start(bed, &source, host, (&pod, labels), protocol).await?);
        }
        Ok(Self { bed, source, plane, routers, ca, backend_leaf, _backend: backend })
    }

    async fn put(&self, object: &Value) -> Result<()> {
        self.source.put(self.bed, object).await
    }

    async fn apply(&self, yaml: &str) -> Result<()> {
        for object in parse_yaml(yaml)? {
            self.put(&object).await?;
        }
        Ok(())
    }

    /// Stores a new certificate for `host` in a Secret beside the gateway.
    async fn certify(&self, secret: &str, host: &str) -> Result<Leaf> {
        let leaf = Leaf::of(&self.ca, host)?;
        self.put(&leaf.secret(SYSTEM_NAMESPACE, secret)).await?;
        Ok(leaf)
    }

    /// Waits until `check` holds for each gateway pod.
    async fn until(&self, what: &str, check: impl AsyncFn(&Router) -> Result<()>) -> Result<()> {
        for router in &self.routers {
            wait::until(&format!("{what} at {}", router.address), async || check(router).await)
                .await?;
        }
        Ok(())
    }

    async fn until_http(&self, port: u16, host: &str, path: &str, status: u16) -> Result<()> {
        self.until(&format!("{status} for {host}:{port}{path}"), async |router| {
            let stream = TcpStream::connect((router.address, port)).await?;
            let reply = Connection::over(stream).await?.get(host, path, &[]).await?;
            ensure!(reply.status == status && (status != 200 || reply.body == "web"), "{reply:?}");
            Ok(())
        })
        .await
    }

    async fn until_https(&self, port: u16, host: &str, presenting: &Leaf) -> Result<()> {
        self.until(&format!("HTTPS for {host}:{port}"), async |router| {
            let presented = self.https(router, port, host, None).await?;
            ensure!(presented == presenting.der()?, "another certificate is presented");
            Ok(())
        })
        .await
    }

    /// A request that must reach the backend. Gives the certificate that was presented.
    async fn https(
        &self,
        router: &Router,
        port: u16,
        host: &str,
        own: Option<&Leaf>,
    ) -> Result<CertificateDer<'static>> {
        let stream = TcpStream::connect((router.address, port)).await?;
        let (stream, presented) = handshake(stream, host, &self.ca, own).await?;
        let reply = Connection::over(stream).await?.get(host, "/", &[]).await?;
        ensure!(reply.status == 200 && reply.body == "web", "{reply:?}");
        Ok(presented)
    }
}

/// Serves the application of `host` over TLS too.
fn terminate_tls(host: &Host, leaf: &Leaf) -> Result<()> {
    let (listener, acceptor, address) =
        (host.listen(BACKEND_TLS_PORT)?, leaf.acceptor()?, host.address);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let accepting = acceptor.accept(stream);
            tokio::spawn(async move {
                let mut application = TcpStream::connect((address, application::PORT)).await?;
                copy_bidirectional(&mut accepting.await?, &mut application).await
            });
        }
    });
    Ok(())
}

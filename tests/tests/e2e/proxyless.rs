//! A real gRPC client finds its servers through Mizzen.

use anyhow::Result;
use mizzen_meshgen::node_of;
use mizzen_testbed::{Bed, Network, Program, control_plane::PLAINTEXT_PORT, locate};
use serde_json::json;

use crate::support::{
    objects::{VERSION_SUBSETS, server_routes, server_rule, service, sidecar_pod, split},
    source::Source,
};

#[test]
fn a_client_follows_a_weight_change() -> Result<()> {
    Bed::run(async |bed| {
        let (source, mut network) = (Source::Files, Network::new(bed)?);
        let script = locate::in_workspace("tests/tests/e2e/proxyless/greeter.py");
        let greeter = Program::new(locate::python_tool("python")?).args([script]);
        let mut servers = Vec::new();
        for version in ["v1", "v2"] {
            let host = network.add_host()?;
            source.put(bed, &sidecar_pod("server", version, host.address).1).await?;
            let address = format!("{}:8080", host.address);
            servers.push(host.spawn(&greeter.clone().args(["serve", &address, version]), bed)?);
        }
        let mut service = service("server", "10.96.0.10")?;
        service["spec"]["ports"][0]["name"] = json!("grpc");
        for object in [service, server_rule(VERSION_SUBSETS)?, server_routes(&split(100, 0))?] {
            source.put(bed, &object).await?;
        }
        let plane = source.launch(bed)?.start(bed).await?;

        let mut node = node_of(&sidecar_pod("client", "v1", mizzen_testbed::BED_ADDRESS).1);
        node["metadata"]["GENERATOR"] = json!("grpc");
        let server = json!({
            "server_uri": format!("127.0.0.1:{PLAINTEXT_PORT}"),
            "channel_creds": [{"type": "insecure"}],
            "server_features": ["xds_v3"],
        });
        let client = greeter
            .args(["call", "xds:///server.shop.svc.cluster.local:80"])
            .env(
                "GRPC_XDS_BOOTSTRAP_CONFIG",
                json!({"xds_servers": [server], "node": node}).to_string(),
            )
            .spawn(bed)?;

        client.logged(&["answered by v1."]).await?;
        assert!(!client.log()?.contains("v2"));
        source.put(bed, &server_routes(&split(50, 50))?).await?;
        client.logged(&["answered by v1 and v2."]).await?;
        source.put(bed, &server_routes(&split(0, 100))?).await?;
        client.logged(&["answered by v2."]).await?;
        assert!(!plane.process.log()?.contains("a response was rejected"));
        Ok(())
    })
}

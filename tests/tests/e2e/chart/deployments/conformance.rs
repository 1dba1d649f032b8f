//! Gateway API's own conformance suite, against the chart, pilot-agent and stock Envoys.

use std::{env, process::ExitStatus, time::Duration};

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Crds, Node, Process, Program, SYSTEM_NAMESPACE, locate, wait};

use super::{super::had_enough_rights, install};

const FLAGS: [&str; 8] = [
    "-test.v",
    "-test.run=TestConformance",
    "--gateway-class=istio",
    "--all-features",
    // Those tests run commands in pods with sidecars, which the node does not play.
    "--exempt-features=Mesh",
    "--cleanup-base-resources=false",
    // A Gateway's own address is the host of a Service.
    "--usable-address=infra-backend-v1.gateway-conformance-infra.svc.cluster.local",
    "--unusable-address=nowhere",
];
/// For the counts by profile. The suite reports only if all of these are set.
const REPORT: [&str; 7] = [
    "--conformance-profiles=GATEWAY-HTTP,GATEWAY-GRPC,GATEWAY-TLS",
    "--report-output=report.yaml",
    "--organization=mizzen",
    "--project=mizzen",
    concat!("--version=", env!("CARGO_PKG_VERSION")),
    "--url=none",
    "--contact=none",
];
/// Istio's own run skips these too.
const SKIPPED: [&str; 9] = [
    "GatewayBackendClientCertificateFeature",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayFrontendInvalidDefaultClientCertificateValidation",
    "GatewayInvalidFrontendClientCertificateValidation",
    "GatewayInvalidTLSBackendConfiguration",
    "HTTPRouteHTTPSListenerDetectMisdirectedRequests",
    "ListenerSetHostnameConflict",
    "ListenerSetProtocolConflict",
    "ListenerSetReferenceGrant",
];
const VALUES: &str = "--set crds.install=false --set meshConfig.defaultConfig.concurrency=1";
const PATIENCE: Duration = Duration::from_hours(1);
const LOG_PERIOD: Duration = Duration::from_secs(1);

#[test]
fn the_suite_passes() -> Result<()> {
    let programs = vec![
        ("mizzen", locate::mizzen()?),
        ("proxyv2", locate::pilot_agent()?),
        ("echo-basic", locate::conformance_echo()?),
    ];
    Node::run(programs, async |node| {
        node.cluster.install_crds(Crds::Folder(locate::shared("corpus/crds")?)).await?;
        install(node, VALUES).await?;
        let mut suite = Program::new(locate::conformance_suite()?)
            .env("KUBECONFIG", node.cluster.kubeconfig())
            .args(FLAGS)
            .args(REPORT)
            .flag("--skip-tests", SKIPPED.join(","))
            // The later of two flags holds.
            .args(env::var("MIZZEN_CONFORMANCE_FLAGS").unwrap_or_default().split_whitespace())
            .spawn(node.bed)?;

        let (exit, log) = (follow(&mut suite).await?, suite.log()?);
        let [passed, failed, skipped] = ["PASS", "FAIL", "SKIP"].map(|it| tests_with(it, &log));
        println!("{} passed, {} failed, {} skipped", passed.len(), failed.len(), skipped.len());
        ensure!(exit.success(), "the suite ended with {exit}, and these failed: {failed:?}");
        ensure!(!passed.is_empty(), "no test ran");
        had_enough_rights(node, SYSTEM_NAMESPACE, "istiod")
    })
}

/// Prints the suite's log as it grows, until it ends.
async fn follow(suite: &mut Process) -> Result<ExitStatus> {
    let mut shown = 0;
    wait::until_within(PATIENCE, "the suite to end", async || {
        tokio::time::sleep(LOG_PERIOD).await;
        let (exit, log) = (suite.exit()?, suite.log()?);
        print!("{}", log.get(shown..).unwrap_or_default());
        shown = log.len();
        exit.context("it is running")
    })
    .await
}

/// The names of the tests with this verdict. Their own cases are indented further.
fn tests_with<'a>(verdict: &str, log: &'a str) -> Vec<&'a str> {
    let start = format!("    --- {verdict}: TestConformance/");
    log.lines().filter_map(|line| line.strip_prefix(&start)?.split(' ').next()).collect()
}

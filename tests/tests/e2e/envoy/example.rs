//! `examples/envoy` works as its README says.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mizzen_testbed::{Bed, ControlPlane, Program, http, locate, wait};
use tokio::net::TcpStream;

use super::{proxy::had_nothing_rejected, web::Connection};

const FOLDER: &str = "examples/envoy";
const ROUTE: &str = "examples/envoy/mesh/route.yaml";

#[test]
fn runs_as_written() -> Result<()> {
    Bed::run(async |bed| {
        Program::new("cp")
            .args(["-r"])
            .args([locate::in_workspace("examples"), bed.path("")])
            .succeed()?;
        let readme = fs::read_to_string(bed.path(FOLDER).join("README.md"))?;
        let arguments = |name: &str| {
            let line = readme.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            anyhow::Ok(Vec::from_iter(line.context("not in the README")?.split(' ')))
        };
        let start = |name: &str, binary: PathBuf, folder: PathBuf| {
            let without_rights = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
            let program = Program::new("env").flag("--chdir", folder).args(without_rights);
            program.args([binary]).args(arguments(name)?).env("HOME", bed.path("home")).spawn(bed)
        };
        let process = start("mizzen", locate::mizzen()?, bed.path(""))?;
        let mut plane = ControlPlane { process, port_offset: 0 };
        plane.until_ready().await?;
        // Envoy reads no file under /dev, where the copy is.
        let mut envoy = start("envoy", locate::python_tool("envoy")?, locate::in_workspace(""))?;
        envoy
            .until_ready(async || http::get("http://127.0.0.1:15000/ready").await.map(drop))
            .await?;

        let ["--proxy", proxy, url] = arguments("curl")?[..] else {
            anyhow::bail!("the README's request has changed");
        };
        until_answered_by(proxy, url, &["blue\n"]).await?;
        let route = fs::read_to_string(bed.path(ROUTE))?;
        bed.write(
            ROUTE,
            route.replace("weight: 100", "weight: 50").replace("weight: 0", "weight: 50"),
        )?;
        until_answered_by(proxy, url, &["blue\n", "green\n"]).await?;

        let sockets = Program::new("ss")
            .args(["--listening", "--tcp", "--numeric", "--no-header"])
            .stdout()?;
        assert!(
            sockets.lines().all(|line| line.contains("127.0.0.1:") || line.contains("[::1]:")),
            "{sockets}"
        );
        had_nothing_rejected(&plane)
    })
}

async fn until_answered_by(proxy: &str, url: &str, expected: &[&str]) -> Result<()> {
    wait::until(&format!("answers from {expected:?}"), async || {
        let mut seen = BTreeSet::new();
        for _ in 0..30 {
            let mut connection = Connection::over(TcpStream::connect(proxy).await?).await?;
            seen.insert(connection.get("hello.example", url, &[]).await?.body);
        }
        ensure!(seen.iter().eq(expected), "{seen:?}");
        Ok(())
    })
    .await
}

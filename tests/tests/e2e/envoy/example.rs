//! The examples with a stock Envoy work as their READMEs say.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use mizzen_testbed::{Bed, ControlPlane, Process, Program, http, locate, wait};
use tokio::net::TcpStream;

use super::{proxy::had_nothing_rejected, web::Connection};

#[test]
fn of_a_sidecar_runs_as_written() -> Result<()> {
    Bed::run(async |bed| {
        let example = Example::start(bed, "examples/envoy").await?;
        let ["--proxy", proxy, url] = arguments(&example.readme, "curl")?[..] else {
            bail!("the README's request has changed");
        };
        until_answered_by(proxy, "hello.example", url, &["blue\n"]).await?;
        example.edit_route(|route| {
            route.replace("weight: 100", "weight: 50").replace("weight: 0", "weight: 50")
        })?;
        until_answered_by(proxy, "hello.example", url, &["blue\n", "green\n"]).await?;
        example.stayed_on_loopback_and_rejected_nothing()
    })
}

#[test]
fn of_a_gateway_runs_as_written() -> Result<()> {
    Bed::run(async |bed| {
        let example = Example::start(bed, "examples/gateway").await?;
        let url = arguments(&example.readme, "curl")?.concat();
        let address = url.trim_start_matches("http://").trim_end_matches('/');
        until_answered_by(address, address, "/", &["blue\n"]).await?;
        until_answered_by(address, address, "/beta", &["green\n"]).await?;
        example.edit_route(|route| route.replace("prefix: /beta", "prefix: /"))?;
        until_answered_by(address, address, "/", &["green\n"]).await?;
        example.stayed_on_loopback_and_rejected_nothing()
    })
}

/// Runs on a copy of its folder.
struct Example {
    readme: String,
    route: PathBuf,
    plane: ControlPlane,
    _envoy: Process,
}

impl Example {
    async fn start(bed: &Bed, folder: &str) -> Result<Self> {
        Program::new("cp")
            .args(["-r"])
            .args([locate::in_workspace("examples"), bed.path("")])
            .succeed()?;
        let readme = fs::read_to_string(bed.path(folder).join("README.md"))?;
        let start = |name: &str, binary: PathBuf, folder: PathBuf| {
            let without_rights = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
            let program = Program::new("env").flag("--chdir", folder).args(without_rights);
            let program = program.args([binary]).args(arguments(&readme, name)?);
            program.env("HOME", bed.path("home")).spawn(bed)
        };
        let process = start("mizzen", locate::mizzen()?, bed.path(""))?;
        let mut plane = ControlPlane { process, port_offset: 0 };
        plane.until_ready().await?;
        // Envoy reads no file under /dev, where the copy is.
        let mut envoy = start("envoy", locate::python_tool("envoy")?, locate::in_workspace(""))?;
        envoy
            .until_ready(async || http::get("http://127.0.0.1:15000/ready").await.map(drop))
            .await?;
        Ok(Self { readme, route: bed.path(folder).join("mesh/route.yaml"), plane, _envoy: envoy })
    }

    fn edit_route(&self, edit: impl Fn(String) -> String) -> Result<()> {
        Ok(fs::write(&self.route, edit(fs::read_to_string(&self.route)?))?)
    }

    fn stayed_on_loopback_and_rejected_nothing(&self) -> Result<()> {
        let sockets = Program::new("ss")
            .args(["--listening", "--tcp", "--numeric", "--no-header"])
            .stdout()?;
        assert!(
            sockets.lines().all(|line| line.contains("127.0.0.1:") || line.contains("[::1]:")),
            "{sockets}"
        );
        had_nothing_rejected(&self.plane)
    }
}

fn arguments<'a>(readme: &'a str, program: &str) -> Result<Vec<&'a str>> {
    let line = readme.lines().find_map(|line| line.strip_prefix(program)?.strip_prefix(' '));
    Ok(line.context("not in the README")?.split(' ').collect())
}

async fn until_answered_by(address: &str, host: &str, url: &str, expected: &[&str]) -> Result<()> {
    wait::until(&format!("answers from {expected:?}"), async || {
        let mut seen = BTreeSet::new();
        for _ in 0..30 {
            let mut connection = Connection::over(TcpStream::connect(address).await?).await?;
            seen.insert(connection.get(host, url, &[]).await?.body);
        }
        ensure!(seen.iter().eq(expected), "{seen:?}");
        Ok(())
    })
    .await
}

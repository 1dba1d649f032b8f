//! `cargo xtask test`: every check that this machine can run, and an account of the rest.

use std::{env, fmt::Display, process::Command};

use anyhow::{Result, ensure};

use crate::{
    run::{cargo, is_set, run, works},
    tools,
};

const SHELL_SCRIPTS: [&str; 3] =
    [".ci/run", "tests/src/cni/istio.sh", "tests/src/node/container.sh"];
const PYTHON_CHECKS: [&str; 3] = [
    "ruff format --check --no-cache --line-length=100 tests",
    "ruff check --no-cache tests",
    "mypy --strict --cache-dir=target/mypy tests/tests/e2e/proxyless/greeter.py",
];

/// End-to-end modules that need a program or data from outside the project, with the variables
/// that name them. No installer has these, so CI may lack them too.
const OUTSIDE_NEEDS: &[(&str, &[&str])] = &[
    ("agent::", &["MIZZEN_PILOT_AGENT", "MIZZEN_BOOTSTRAP_TEMPLATE"]),
    ("machines::agent::", &["MIZZEN_ISTIOCTL"]),
    ("envoy::takeover::", &["MIZZEN_ISTIOD"]),
    ("faults::of_another_build", &["MIZZEN_OTHER_BUILD"]),
    ("gateway_api::corpus::", &["MIZZEN_SHARED"]),
    ("istioctl::", &["MIZZEN_ISTIOCTL"]),
    ("check::with_istio::", &["MIZZEN_ISTIOCTL", "MIZZEN_ISTIO_SOURCE"]),
    ("trial::with_istio::", &["MIZZEN_ISTIOD", "MIZZEN_ISTIO_SOURCE"]),
    ("injection::with_istio::", &["MIZZEN_ISTIOD", "MIZZEN_ISTIO_SOURCE"]),
    ("deployments::takeover::", &["MIZZEN_ISTIO_SOURCE", "MIZZEN_ISTIOD", "MIZZEN_SHARED"]),
    (
        "deployments::conformance::",
        &[
            "MIZZEN_CONFORMANCE",
            "MIZZEN_CONFORMANCE_ECHO",
            "MIZZEN_PILOT_AGENT",
            "MIZZEN_BOOTSTRAP_TEMPLATE",
            "MIZZEN_SHARED",
        ],
    ),
    ("chart::istios::", &["MIZZEN_ISTIO_SOURCE"]),
    ("chart::migration::", &["MIZZEN_ISTIO_SOURCE", "MIZZEN_ISTIOD"]),
    ("with_istio_cni::", &["MIZZEN_ISTIO_CNI"]),
    ("traffic::", &["MIZZEN_ZTUNNEL"]),
    ("envoy::waypoint::", &["MIZZEN_ZTUNNEL"]),
    ("explain::agrees_with_ztunnels", &["MIZZEN_ZTUNNEL"]),
    ("sidecars::patch_samples::", &["MIZZEN_ISTIO_DOCS"]),
    ("parity::", &["MIZZEN_ISTIOD", "MIZZEN_SHARED"]),
    ("beside_istiod::", &["MIZZEN_ISTIOD"]),
    ("random_ambient::", &["MIZZEN_ISTIOD"]),
];

pub(crate) fn everything() -> Result<()> {
    let mut report = Report::default();
    report.check(&mut cargo("fmt --all --check"));
    report.check(&mut cargo(
        "clippy --locked --workspace --all-targets --test e2e -- --deny warnings",
    ));
    if works("shellcheck --version") {
        report.check(Command::new("shellcheck").args(SHELL_SCRIPTS));
    } else {
        report.lacks("the shell script check", "install shellcheck");
    }
    if works("cargo deny --version") {
        report.check(&mut cargo("deny --locked --workspace check licenses bans sources"));
    } else {
        report.lacks("the check of dependencies", "install cargo-deny");
    }
    if !is_set("MIZZEN_SHARED") {
        report.leave_out("tests on outside data", "set MIZZEN_SHARED");
    }
    if !is_set("MIZZEN_ISTIO_SOURCE") {
        report.leave_out("the tests of Istio's injection templates", "set MIZZEN_ISTIO_SOURCE");
    }

    // Each command names the whole workspace, so that dependencies get one set of features and
    // are built once. The end-to-end target sets `test = false`: it runs only when it is named.
    report.check(&mut cargo("test --locked --workspace --no-fail-fast"));
    match prepare_test_bed() {
        Ok(runner) => {
            for check in PYTHON_CHECKS {
                report.check(&mut tools::python_module(check));
            }
            report.check(&mut tools::helm("lint --strict charts/mizzen charts/mizzen-node"));
            report.check_end_to_end(runner, &[]);
        }
        Err(error) => report.lacks("the end-to-end tests and their lints", format!("{error:#}")),
    }
    report.finish()
}

pub(crate) fn end_to_end(harness_arguments: &[&str]) -> Result<()> {
    let mut report = Report::default();
    report.check_end_to_end(prepare_test_bed()?, harness_arguments);
    report.finish()
}

fn prepare_test_bed() -> Result<&'static [&'static str]> {
    let runner = tools::namespace_runner()?;
    tools::install()?;
    Ok(runner)
}

#[derive(Default)]
struct Report {
    failures: Vec<String>,
    left_out: Vec<String>,
}

impl Report {
    /// Runs a check. A failure does not stop the later ones.
    fn check(&mut self, command: &mut Command) {
        if let Err(error) = run(command) {
            self.failures.push(format!("{error:#}"));
        }
    }

    fn check_end_to_end(&mut self, runner: &[&str], harness_arguments: &[&str]) {
        // Going on would test the binary of an earlier build.
        if let Err(error) = run(&mut cargo("build --locked --workspace --bin mizzen --test e2e")) {
            return self.failures.push(format!("{error:#}"));
        }
        let mut tests = cargo("test --locked --workspace --test e2e");
        tests.args(runner).arg("--").args(harness_arguments);
        if !is_set("RUST_TEST_THREADS") {
            // These tests spend part of their time waiting.
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            tests.env("RUST_TEST_THREADS", (cores + 1).to_string());
        }
        for &(module, variables) in OUTSIDE_NEEDS {
            if !variables.iter().all(|variable| is_set(variable)) {
                tests.args(["--skip", module]);
                let remedy = format!("set {}", variables.join(" and "));
                self.leave_out(&format!("the end-to-end tests {module}*"), remedy);
            }
        }
        if !works("chromium --version") || !works("chromedriver --version") {
            tests.args(["--skip", "in_chromium::"]);
            self.lacks("the tests in a browser", "install chromium and chromium-driver");
        }
        self.check(&mut tests);
    }

    fn leave_out(&mut self, what: &str, remedy: impl Display) {
        self.left_out.push(format!("{what}: {remedy}"));
    }

    /// Leaves out something that CI must not do without.
    fn lacks(&mut self, what: &str, remedy: impl Display) {
        if env::var("CI").is_ok_and(|value| value == "true") {
            self.failures.push(format!("CI must run {what}: {remedy}"));
        } else {
            self.leave_out(what, remedy);
        }
    }

    fn finish(self) -> Result<()> {
        eprintln!();
        self.left_out.iter().for_each(|line| eprintln!("Left out {line}"));
        self.failures.iter().for_each(|line| eprintln!("FAILED: {line}"));
        ensure!(self.failures.is_empty(), "some checks failed");
        eprintln!("Everything that ran has passed.");
        Ok(())
    }
}

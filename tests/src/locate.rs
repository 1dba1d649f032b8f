//! Where the programs and data that are not part of the project are found.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// A program that `cargo xtask` installs under `target/tools`, or one in `MIZZEN_TOOLS`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let folder = named_by("MIZZEN_TOOLS").unwrap_or_else(|_| in_workspace("target/tools/bin"));
    installed(folder.join(name))
}

/// A file or folder of outside test data, such as `corpus/crds`.
pub fn shared(relative: &str) -> Result<PathBuf> {
    Ok(named_by("MIZZEN_SHARED")?.join(relative))
}

/// The `mizzen` binary that was built beside the running test, or the one in `MIZZEN_BINARY`.
pub fn mizzen() -> Result<PathBuf> {
    named_by("MIZZEN_BINARY").or_else(|_| {
        let test = env::current_exe()?;
        let path = test.ancestors().nth(2).context("not under target/")?.join("mizzen");
        ensure!(path.exists(), "{} is missing: `cargo xtask e2e` builds it", path.display());
        Ok(path)
    })
}

/// A release of Mizzen to upgrade from, or to.
pub fn other_build() -> Result<PathBuf> {
    named_by("MIZZEN_OTHER_BUILD")
}

pub fn istiod() -> Result<PathBuf> {
    named_by("MIZZEN_ISTIOD")
}

pub fn ztunnel() -> Result<PathBuf> {
    named_by("MIZZEN_ZTUNNEL")
}

/// istio-cni's agent, `install-cni`.
pub fn istio_cni() -> Result<PathBuf> {
    named_by("MIZZEN_ISTIO_CNI")
}

/// A reference CNI plugin, from Debian's package or from the folder in `CNI_PATH`.
pub fn cni_plugin(name: &str) -> Result<PathBuf> {
    let path = named_by("CNI_PATH").unwrap_or_else(|_| "/usr/lib/cni".into()).join(name);
    ensure!(path.exists(), "{} is missing: install containernetworking-plugins", path.display());
    Ok(path)
}

/// A checkout of Istio 1.30.3.
pub fn istio_source() -> Result<PathBuf> {
    named_by("MIZZEN_ISTIO_SOURCE")
}

pub fn istioctl() -> Result<PathBuf> {
    named_by("MIZZEN_ISTIOCTL")
}

pub fn pilot_agent() -> Result<PathBuf> {
    named_by("MIZZEN_PILOT_AGENT")
}

/// The template that pilot-agent makes Envoy's bootstrap from.
pub fn bootstrap_template() -> Result<PathBuf> {
    named_by("MIZZEN_BOOTSTRAP_TEMPLATE")
}

/// Gateway API's conformance suite, as a Go test binary.
pub fn conformance_suite() -> Result<PathBuf> {
    named_by("MIZZEN_CONFORMANCE")
}

/// The suite's backend, `echo-basic`.
pub fn conformance_echo() -> Result<PathBuf> {
    named_by("MIZZEN_CONFORMANCE_ECHO")
}

/// A program of the Python environment that `cargo xtask` installs: `python` or `envoy`.
pub fn python_tool(name: &str) -> Result<PathBuf> {
    installed(in_workspace("target/tools/python/bin").join(name))
}

fn installed(path: PathBuf) -> Result<PathBuf> {
    ensure!(path.exists(), "{} is missing: `cargo xtask tools` installs it", path.display());
    Ok(path)
}

fn named_by(variable: &str) -> Result<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    value.map(in_workspace).with_context(|| format!("{variable} is not set"))
}

/// Cargo runs tests in their package's folder, but people write paths from the workspace's.
pub fn in_workspace(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

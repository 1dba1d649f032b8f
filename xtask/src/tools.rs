//! What the test bed needs of the machine.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::run::{is_set, run, works};

const FOLDER: &str = "target/tools";
/// From conda-forge.
const PACKAGES: [&str; 4] = [
    "etcd=3.4.16",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "kubernetes-server=1.34.3",
];
const LLVM_FOLDER: &str = "target/profile/llvm";
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// A virtual environment, with the packages from PyPI that `REQUIREMENTS` pins.
const PYTHON_FOLDER: &str = "target/tools/python";
const REQUIREMENTS: &str = "tests/requirements.txt";

/// Installs whatever is missing of the pinned packages.
pub(crate) fn install() -> Result<()> {
    install_from_conda()?;
    install_from_pypi()
}

/// Runs a module of the virtual environment, with space-separated `arguments`.
pub(crate) fn python_module(arguments: &str) -> Command {
    let mut command = Command::new(Path::new(PYTHON_FOLDER).join("bin/python"));
    command.arg("-m").args(arguments.split(' '));
    command
}

/// Runs Helm with space-separated `arguments`.
pub(crate) fn helm(arguments: &str) -> Command {
    let folder = env::var_os("MIZZEN_TOOLS").filter(|folder| !folder.is_empty());
    let folder = folder.map_or_else(|| Path::new(FOLDER).join("bin"), Into::into);
    let mut command = Command::new(folder.join("helm"));
    command.args(arguments.split(' '));
    command
}

fn install_from_pypi() -> Result<()> {
    let (wanted, receipt) = (fs::read(REQUIREMENTS)?, Path::new(PYTHON_FOLDER).join("installed"));
    if fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    run(Command::new("python3").args(["-m", "venv", "--clear", PYTHON_FOLDER]))
        .context("install Python 3 with its venv module")?;
    run(python_module("pip install --quiet --only-binary=:all: --requirement").arg(REQUIREMENTS))?;
    Ok(fs::write(receipt, wanted)?)
}

/// `MIZZEN_TOOLS` may name another folder that has these programs.
pub(crate) fn install_from_conda() -> Result<()> {
    if is_set("MIZZEN_TOOLS") {
        return Ok(());
    }
    conda(FOLDER, &PACKAGES)
        .context("no MIZZEN_TOOLS names a folder with the tools in docs/testing.md")
}

pub(crate) fn llvm_profdata(version: &str) -> Result<PathBuf> {
    conda(LLVM_FOLDER, &[&format!("llvm-tools={version}")])?;
    Ok(Path::new(LLVM_FOLDER).join("bin/llvm-profdata"))
}

fn conda(folder: &str, packages: &[&str]) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    if packages.iter().all(|package| is_installed(&folder, package)) {
        return Ok(());
    }
    let installer = INSTALLERS.iter().find(|name| works(&format!("{name} --version")));
    let installer = installer.context("install micromamba or conda")?;
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    run(Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
        .arg("--prefix")
        .arg(&folder)
        .args(packages))
}

/// Conda records each package that it has installed as `conda-meta/NAME-VERSION-BUILD.json`.
fn is_installed(folder: &Path, package: &str) -> bool {
    let prefix = format!("{}-", package.replace('=', "-"));
    let mut records = fs::read_dir(folder.join("conda-meta")).into_iter().flatten().flatten();
    records.any(|record| record.file_name().to_string_lossy().starts_with(&prefix))
}

/// The Cargo arguments under which a program that Cargo runs may make network namespaces: none
/// for root, and a user namespace for anyone else.
pub(crate) fn namespace_runner() -> Result<&'static [&'static str]> {
    ensure!(
        works("ip -Version") && works("setpriv --version"),
        "use Linux, with iproute2 and util-linux installed"
    );
    if works("unshare --net true") {
        return Ok(&[]);
    }
    ensure!(
        works("unshare --map-root-user --net ip link set lo up"),
        "run as root, or allow unprivileged user namespaces"
    );
    Ok(&["--config", "target.'cfg(all())'.runner=['unshare', '--map-root-user']"])
}

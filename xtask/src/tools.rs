//! What the test bed needs of the machine.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::run::{is_set, run, works};

const FOLDER: &str = "target/tools";
/// From conda-forge.
const PACKAGES: [&str; 2] = ["etcd=3.4.16", "kubernetes-server=1.34.3"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Installs the pinned packages, unless they are there or `MIZZEN_TOOLS` names another folder.
pub(crate) fn install() -> Result<()> {
    let folder = std::path::absolute(FOLDER)?;
    if is_set("MIZZEN_TOOLS") || PACKAGES.iter().all(|package| is_installed(&folder, package)) {
        return Ok(());
    }
    let installer = (INSTALLERS.iter().find(|name| works(&format!("{name} --version")))).context(
        "install micromamba or conda, or set MIZZEN_TOOLS to a folder with etcd and kube-apiserver",
    )?;
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    run(Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
        .arg("--prefix")
        .arg(&folder)
        .args(PACKAGES))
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

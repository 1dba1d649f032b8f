//! `cargo xtask release`: an archive of all that is needed to try Mizzen and to install it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{
    profile,
    run::{cargo, output, run},
    tools,
};

const FOLDER: &str = "target/dist";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CHARTS: [&str; 2] = ["mizzen", "mizzen-node"];
const FILES: [&str; 5] = ["CHANGELOG.md", "LICENSE", "README.md", "docs", "examples"];

pub(crate) fn build() -> Result<PathBuf> {
    let mut build = cargo("build --locked --release --package mizzen");
    profile::apply(&mut build)?;
    run(&mut build)?;
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    Ok(Path::new(&target).join("release/mizzen"))
}

pub(crate) fn archive(binary: &Path) -> Result<()> {
    tools::install_from_conda()?;
    let said = output(Command::new(binary).arg("--version"))?;
    ensure!(said.trim() == format!("mizzen {VERSION}"), "{binary:?} is {said:?}, not {VERSION}");

    let name = format!("mizzen-{VERSION}-{}-{}", env::consts::OS, env::consts::ARCH);
    let (content, archive) = (Path::new(FOLDER).join(&name), format!("{name}.tar.gz"));
    if content.exists() {
        fs::remove_dir_all(&content)?;
    }
    fs::create_dir_all(&content)?;
    run(Command::new("strip").arg(binary).arg("-o").arg(content.join("mizzen")))?;
    // Only what Git tracks, since trying an example leaves keys and logs beside it.
    for file in
        output(Command::new("git").args(["ls-files", "-z"]).args(FILES))?.split_terminator('\0')
    {
        let copy = content.join(file);
        copy.parent().map(fs::create_dir_all).transpose()?;
        fs::copy(file, copy)?;
    }
    for chart in CHARTS {
        package(chart, &content.join("charts"))?;
    }

    let in_folder = |program| {
        let mut command = Command::new(program);
        command.current_dir(FOLDER);
        command
    };
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    run(in_folder("tar").args(anonymous).args(["--create", "--gzip", "--file", &archive, &name]))?;
    let checksum = output(in_folder("sha256sum").arg(&archive))?;
    fs::write(format!("{FOLDER}/{archive}.sha256"), checksum)?;
    fs::remove_dir_all(content)?;
    println!("{FOLDER}/{archive}");
    Ok(())
}

fn package(chart: &str, folder: &Path) -> Result<()> {
    run(tools::helm(&format!("package charts/{chart} --destination")).arg(folder))?;
    let package = folder.join(format!("{chart}-{VERSION}.tgz"));
    ensure!(package.exists(), "charts/{chart}/Chart.yaml does not have the version {VERSION}");
    run(tools::helm("lint --strict").arg(package))
}

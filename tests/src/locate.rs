//! Where the programs and data that are not part of the project are found.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// A program that `cargo xtask` installs under `target/tools`, or one in `MIZZEN_TOOLS`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let installed = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools/bin");
    let path = named_by("MIZZEN_TOOLS").unwrap_or_else(|_| installed()).join(name);
    ensure!(path.exists(), "{} is missing: `cargo xtask tools` installs it", path.display());
    Ok(path)
}

/// A file or folder of outside test data, such as `corpus/crds`.
pub fn shared(relative: &str) -> Result<PathBuf> {
    Ok(named_by("MIZZEN_SHARED")?.join(relative))
}

pub fn istiod() -> Result<PathBuf> {
    named_by("MIZZEN_ISTIOD")
}

pub fn ztunnel() -> Result<PathBuf> {
    named_by("MIZZEN_ZTUNNEL")
}

fn named_by(variable: &str) -> Result<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from).with_context(|| format!("{variable} is not set"))
}

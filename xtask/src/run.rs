//! Running other programs.

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The Cargo that started us, with space-separated `arguments`.
pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(arguments.split(' '));
    // Cargo describes this package in variables that some build scripts watch. Passing them on
    // would rebuild those crates at every switch between `cargo xtask` and plain `cargo`.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Shows the command, runs it, and fails unless it succeeds.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("\n$ {line}");
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}

/// What the command prints, if it succeeds.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let ended = command.stderr(Stdio::inherit()).output();
    let ended = ended.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(ended.status.success(), "{command:?} ended with {}", ended.status);
    Ok(String::from_utf8(ended.stdout)?)
}

/// Whether a space-separated command line runs and succeeds. It prints nothing.
pub(crate) fn works(line: &str) -> bool {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    // `ip` and `nft` are in folders that an ordinary user's PATH may lack.
    let mut search_path = env::var_os("PATH").unwrap_or_default();
    search_path.push(":/usr/sbin:/sbin");
    command.args(words).env("PATH", search_path).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

/// Whether an environment variable is set to something.
pub(crate) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

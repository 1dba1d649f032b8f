//! `cargo xtask`: the commands that need more than Cargo.

mod profile;
mod release;
mod run;
mod test;
mod tools;

use std::{env, path::Path};

use anyhow::{Result, bail};

use crate::run::{cargo, run};

const USAGE: &str = "\
usage: cargo xtask COMMAND

  test           check formatting and lints, then run every test
  e2e [ARGS]     run only the end-to-end tests; ARGS go to the test harness
  profile        record a profile under load, by which the next three optimize their build
  build          build a release binary
  bench [ARGS]   build a release binary and run the benchmark with ARGS
  release [FILE] pack a release build, or the binary FILE, with the examples and charts
  tools          install the pinned tools under target/tools";

fn main() -> Result<()> {
    let started_in = env::current_dir()?;
    env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["test"] => test::everything(),
        ["e2e", rest @ ..] => test::end_to_end(rest),
        ["profile"] => profile::record(),
        ["build"] => release::build().map(drop),
        ["bench", rest @ ..] => bench(rest),
        ["release"] => release::archive(&release::build()?),
        ["release", binary] => release::archive(&started_in.join(binary)),
        ["tools"] => tools::install(),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

fn bench(arguments: &[&str]) -> Result<()> {
    tools::install()?;
    let runner = tools::namespace_runner()?;
    release::build()?;
    run(cargo("run --locked --release --package mizzen-bench")
        .args(runner)
        .arg("--")
        .args(arguments))
}

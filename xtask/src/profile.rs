//! `cargo xtask profile`: counts of what the code does under load, by which release builds are optimized.

use std::{env, fs, path, process::Command, thread};

use anyhow::{Context, Result};

use crate::{
    run::{cargo, output, run},
    tools,
};

const FOLDER: &str = "target/profile";
const PROFILE: &str = "target/profile/mizzen.profdata";
/// After a quiet moment, each page of code that a change runs through is a miss in the caches.
const HOT_CODE_TOGETHER: &str = "-Clink-arg=-Wl,-z,keep-text-section-prefix";

/// Arguments for the benchmark. The meshes are small, so that changes weigh as much as starts do.
/// The compiler takes code that none of these reaches to be rare.
const TRAINING: [&str; 6] = [
    "--only=mizzen --graceful --workload=ambient --scale=0.1 --nodes=200 --samples=40",
    "--only=mizzen --graceful --workload=gateway --scale=0.2 --samples=40",
    "--only=mizzen --graceful --workload=sidecar --scale=0.25 --extensions --samples=20 \
     --churn-seconds=4 --phases=single,churn,storm,contention,commands",
    "--only=mizzen --graceful --workload=sidecar-unscoped --scale=0.15 --samples=10 --churn-seconds=4",
    "requests webhook --requests=1000",
    "requests ca --requests=500",
];
/// They spend most of their time waiting for quiet.
const RUNS_AT_ONCE: usize = 3;

/// Has `build` use the profile, if one has been recorded. It is ignored for a function that has
/// changed since.
pub(crate) fn apply(build: &mut Command) -> Result<()> {
    let profile = path::absolute(PROFILE)?;
    match profile.exists() {
        true => {
            add_flags(build, &[&format!("-Cprofile-use={}", profile.display()), HOT_CODE_TOGETHER])
        }
        false => eprintln!("Building without a profile. With `cargo xtask profile` it is faster."),
    }
    Ok(())
}

pub(crate) fn record() -> Result<()> {
    tools::install_from_conda()?;
    let (merger, runner) = (tools::llvm_profdata(&llvm_version()?)?, tools::namespace_runner()?);
    let folder = path::absolute(FOLDER)?;
    let (counts, binary) = (folder.join("counts"), folder.join("release/mizzen"));
    let mut build = cargo("build --locked --release --package mizzen --target-dir");
    add_flags(build.arg(&folder), &[&format!("-Cprofile-generate={}", counts.display())]);
    run(&mut build)?;
    // Build scripts leave counts of their own there.
    if counts.exists() {
        fs::remove_dir_all(&counts)?;
    }

    let train = |arguments: &str| {
        let mut bench = cargo("run --locked --package mizzen-bench");
        run(bench.args(runner).arg("--").args(arguments.split(' ')).arg("--mizzen").arg(&binary))
    };
    for runs in TRAINING.chunks(RUNS_AT_ONCE) {
        thread::scope(|scope| {
            let running = Vec::from_iter(runs.iter().map(|it| scope.spawn(|| train(it))));
            running
                .into_iter()
                .try_for_each(|it| it.join().expect("running a program does not panic"))
        })?;
    }
    run(Command::new(merger).args(["merge", "--output", PROFILE]).arg(counts))
}

/// In the encoded form, since a path may hold spaces.
fn add_flags(build: &mut Command, flags: &[&str]) {
    let own = env::var("RUSTFLAGS").unwrap_or_default();
    let all = Vec::from_iter(own.split_whitespace().chain(flags.iter().copied()));
    build.env("CARGO_ENCODED_RUSTFLAGS", all.join("\x1f"));
}

/// The format of the counts changes with it.
fn llvm_version() -> Result<String> {
    let versions = output(Command::new("rustc").arg("-vV"))?;
    let version = versions.lines().find_map(|line| line.strip_prefix("LLVM version: "));
    Ok(version.context("rustc does not name its LLVM")?.into())
}

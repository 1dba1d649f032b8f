//! The injector's settings as mounted files, which is how Istio's external control plane has them.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use mizzen_control::mounts::Mounts;
use mizzen_inject::Injector;

use super::tasks::{Tasks, spawn_endless};

const FOLDER: &str = "./var/lib/istio/inject";
const FILES: [&str; 2] = ["config", "values"];

/// If there are any, they take the place of the ConfigMap.
pub(super) fn follow(injector: Arc<Injector>, tasks: &mut Tasks) -> Result<()> {
    let mut mounts = Mounts::read(FILES.map(|name| (name, Path::new(FOLDER).join(name))))?;
    if !mounts.entries().contains_key("config") {
        return Ok(());
    }
    tracing::info!("the injector's settings are read from {FOLDER}");
    mount(&injector, &mounts);
    spawn_endless(tasks, "following the injector's files", async move {
        loop {
            mounts.changed().await;
            mount(&injector, &mounts);
        }
    });
    Ok(())
}

fn mount(injector: &Injector, mounts: &Mounts) {
    let texts = FILES.map(|name| str::from_utf8(mounts.entries().get(name)?).ok());
    for problem in injector.mount(texts[0].zip(texts[1])) {
        tracing::error!("{FOLDER}: {problem}");
    }
}

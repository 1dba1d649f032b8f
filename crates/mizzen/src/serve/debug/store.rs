//! Reading objects afresh from where a replica gets them.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use mizzen_api::{Installation, ObjectRef, Record, Severity, Update};
use mizzen_source::cluster::Reader;
use mizzen_source::files::Files;

use super::DebugPages;

pub(in crate::serve) enum Store {
    Cluster(Reader),
    Files(Vec<PathBuf>),
}

impl DebugPages {
    /// Those of `objects` that exist.
    pub(super) async fn stored(&self, objects: &[ObjectRef]) -> Result<Vec<Record>> {
        match &self.store {
            Store::Cluster(reader) => {
                let mut records = Vec::new();
                for object in objects {
                    records.extend(reader.stored(object).await.map_err(|cause| anyhow!(cause))?);
                }
                Ok(records)
            }
            Store::Files(roots) => {
                let (installation, roots, objects) =
                    (self.settings.installation.clone(), roots.clone(), objects.to_vec());
                let reading = self.in_turn(move || Ok(in_files(installation, roots, &objects)));
                reading.await.map_err(|refusal| anyhow!(refusal.1))?
            }
        }
    }
}

fn in_files(
    installation: Installation,
    roots: Vec<PathBuf>,
    objects: &[ObjectRef],
) -> Result<Vec<Record>> {
    ensure!(roots.iter().all(|it| it.is_file() || it.is_dir()), "a pipe cannot be read again");
    let (files, updates) = Files::load(installation, roots)?;
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for update in updates {
        match update {
            Update::Listed { records, .. } => {
                found.extend(records.into_iter().filter(|record| objects.contains(&record.name)));
            }
            Update::Health { source, diagnostics } => {
                let fault = diagnostics.into_iter().find(|it| it.severity == Severity::Error);
                faults.extend(fault.map(|fault| (format!("{source}:"), fault)));
            }
            _ => {}
        }
    }
    // No edit to a broken file is taken, and an object that is not found may be in the broken part.
    for (file, fault) in faults {
        let is_in_it =
            |it: &Record| files.location(&it.name).is_some_and(|at| at.starts_with(&file));
        if found.is_empty() || found.iter().any(is_in_it) {
            bail!("{fault}");
        }
    }
    Ok(found)
}

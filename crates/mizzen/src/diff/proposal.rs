//! The proposed files, as updates to the mesh as it is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use mizzen_api::{Installation, Kind, Position, Record, Severity, Update};
use mizzen_check::{Finding, Seen};
use mizzen_inspect::changes::Action;
use mizzen_inspect::{object_of, objects_in};
use mizzen_source::files::Files;
use parking_lot::Mutex;
use serde::Serialize;

use crate::object_name::ObjectName;
use crate::offline::Evaluation;
use crate::output::{count, located};

#[derive(Args)]
#[group(id = "proposal")]
pub(super) struct Arguments {
    /// What would be applied: a manifest, a folder of them or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "file", value_name = "PATH", required_unless_present = "delete")]
    files: Vec<PathBuf>,
    /// An object that would be deleted. Repeat it for more
    #[arg(long, value_name = "KIND/NAMESPACE/NAME")]
    delete: Vec<ObjectName>,
    /// The files are the whole mesh: what only --against has would be deleted
    #[arg(long, requires_all = ["against", "files"])]
    prune: bool,
}

pub(super) struct Proposal {
    pub(super) files: Files,
    pub(super) updates: Vec<Update>,
    /// Those that differ in anything that Mizzen reads.
    pub(super) objects: Vec<Edited>,
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Edited {
    pub(super) object: String,
    pub(super) action: Action,
}

impl Arguments {
    pub(super) fn read(&self, installation: &Installation, mesh: &Evaluation) -> Result<Proposal> {
        let unknown = Mutex::new(BTreeMap::new());
        let observe = |origin, object: &_| {
            let finding = Seen::of(object).and_then(Seen::unknown_kind);
            unknown.lock().extend(finding.map(|it| (origin, it)));
        };
        let (files, updates) =
            Files::load_observing(installation.clone(), self.files.clone(), &observe)?;
        // It would pass for no change, and kubectl would refuse it.
        if let Some((origin, Finding { field, message, .. })) = unknown.into_inner().pop_first() {
            let Position { file, line, .. } = files.position_in(&origin, &field);
            bail!("{file}:{line}: {field}: {message}");
        }
        let (mut records, mut notes, pipeline) = (BTreeMap::new(), Vec::new(), &mesh.pipeline);
        for update in updates {
            match update {
                Update::Listed { records: listed, .. } => {
                    let written =
                        listed.into_iter().filter(|it| files.location(&it.name).is_some());
                    records.extend(written.map(|record| (record.name.clone(), record)));
                }
                // What such a file holds is not known, and kubectl would refuse it.
                Update::Health { diagnostics, .. } => {
                    if let Some(fault) =
                        diagnostics.iter().find(|it| it.severity == Severity::Error)
                    {
                        bail!("{fault}");
                    }
                }
                _ => {}
            }
        }
        let layers = records.keys().filter(|object| object.kind == Kind::MeshConfig).count();
        ensure!(
            layers != 1 || installation.shared_mesh_config_key().is_none(),
            "with SHARED_MESH_CONFIG, propose both ConfigMaps of mesh config or neither"
        );

        let mut deleted = Vec::new();
        for name in &self.delete {
            let mut candidates = name.candidates(installation);
            candidates.retain(|object| object_of(pipeline, object).is_some());
            deleted
                .push(name.only(candidates)?.with_context(|| format!("the mesh has no {name}"))?);
        }
        if mesh.files.is_some() {
            let mut others = objects_in(pipeline);
            others.retain(|object| installation.is_local(&object.key));
            others.retain(|object| !records.contains_key(object) && !deleted.contains(object));
            if self.prune {
                deleted.append(&mut others);
            } else if (1..records.len()).contains(&others.len()) {
                // The files are most of the mesh, so they may have been meant as all of it.
                let others = count(others.len(), "object", "objects");
                notes.push(format!("--against has {others} more, which only --prune would delete"));
            }
        }
        records.extend(deleted.into_iter().map(|object| (object.clone(), Record::absent(object))));

        let (mut objects, mut has_secrets) = (Vec::new(), false);
        for Record { name, object, unreadable, diagnostics, .. } in records.values_mut() {
            let stored = object_of(pipeline, name);
            if let Some((object, stored)) = object.as_mut().zip(stored.as_ref()) {
                object.succeed(stored);
            }
            let action = match (&stored, &*object) {
                (before, after) if before == after => continue,
                (None, _) => Action::Added,
                (_, None) => Action::Removed,
                _ => Action::Changed,
            };
            // A server would keep the last good version, and say so only in its log.
            if *unreadable
                && stored.is_some()
                && (mesh.files.is_some() || name.kind == Kind::MeshConfig)
            {
                let causes = Vec::from_iter(diagnostics.iter().map(|it| located(it, Some(&files))));
                bail!("{name} cannot be read\n{}", causes.join("\n"));
            }
            has_secrets |= name.kind == Kind::Secret;
            objects.push(Edited { object: name.to_string(), action });
        }
        notes.extend(has_secrets.then(|| "what proxies get from Secrets is not shown".to_owned()));
        let updates = records.into_values().map(Update::Changed).collect();
        Ok(Proposal { files, updates, objects, notes })
    }
}

//! What a run of updates adds up to.

use std::collections::BTreeMap;

use mizzen_api::{Installation, Record, Update};
use mizzen_source::files::Files;

pub(crate) fn service(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\nspec:\n  ports:\n  - port: 80\n"
    )
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct State {
    pub(crate) records: BTreeMap<String, Record>,
    health: BTreeMap<String, Vec<String>>,
}

impl State {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().after(Files::parse(Installation::default(), "mesh.yaml", bytes.as_ref()))
    }

    pub(crate) fn after(mut self, updates: Vec<Update>) -> Self {
        let named = |record: Record| (record.name.key.name.to_string(), record);
        for update in updates {
            match update {
                Update::Changed(record) => self.records.extend([named(record)]),
                Update::Listed { records, .. } => {
                    self.records.extend(records.into_iter().map(named))
                }
                Update::Health { source, diagnostics } => {
                    let problems = diagnostics.iter().map(ToString::to_string).collect();
                    self.health.insert(source.to_string(), problems);
                }
                _ => {}
            }
        }
        self
    }

    pub(crate) fn served(&self) -> Vec<&str> {
        let present = self.records.iter().filter(|(_, record)| record.object.is_some());
        present.map(|(name, _)| name.as_str()).collect()
    }

    /// One to a line.
    pub(crate) fn problems(&self) -> String {
        let of_objects = self.records.values().flat_map(|record| &record.diagnostics);
        let of_files = self.health.values().flatten().cloned();
        Vec::from_iter(of_files.chain(of_objects.map(ToString::to_string))).join("\n")
    }
}

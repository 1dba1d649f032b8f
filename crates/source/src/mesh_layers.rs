//! Making one mesh config of the shared one and the control plane's own, so that nothing after the
//! sources knows that there were two.

use mizzen_api::mesh_config::overlay;
use mizzen_api::{Diagnostic, Installation, Kind, Object, Record, Severity};
use serde_json::{Value, json};

/// What the control plane's own ConfigMap would give if it held `mesh`.
pub(crate) fn own_record(installation: &Installation, mesh: &str) -> Record {
    let key = installation.mesh_config_key();
    let metadata = json!({ "name": key.name, "namespace": key.namespace });
    let object = json!({ "metadata": metadata, "data": { "mesh": mesh } });
    Record::from_value(installation, Kind::MeshConfig, &object)
}

/// The two records once `own` holds the settings of both. `shared` keeps only its problems.
pub(crate) fn combine(installation: &Installation, own: Record, mut shared: Record) -> [Record; 2] {
    let written = |record: &Record| match &record.object {
        Some(Object::MeshConfig(map)) => map.written.clone(),
        _ => Value::Null,
    };
    let whole = overlay(written(&shared), written(&own));
    shared.object = None;
    if own.unreadable {
        return [own, shared];
    }
    let mut combined = own_record(installation, &whole.to_string());
    if combined.unreadable {
        return [combined, shared];
    }
    // One layer may name a provider that the other defines.
    let of_whole = std::mem::replace(&mut combined.diagnostics, own.diagnostics);
    let stands = |diagnostic: &Diagnostic| {
        diagnostic.severity != Severity::Warning
            || !diagnostic.field.contains("defaultProviders")
            || of_whole.iter().any(|other| other.message == diagnostic.message)
    };
    combined.diagnostics.retain(stands);
    shared.diagnostics.retain(stands);
    [combined, shared]
}

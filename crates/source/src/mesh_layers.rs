//! Making one mesh config of the shared one and the control plane's own, so that nothing after the
//! sources knows that there were two.

use std::sync::Arc;

use mizzen_api::mesh_config::overlay;
use mizzen_api::{Diagnostic, Installation, Kind, Object, Record, Severity};
use serde_json::{Value, json};

/// What the control plane's own ConfigMap would give if it held `mesh` and `networks`.
pub(crate) fn own_record(installation: &Installation, mesh: &str, networks: &str) -> Record {
    let key = installation.mesh_config_key();
    let metadata = json!({ "name": key.name, "namespace": key.namespace });
    let object =
        json!({ "metadata": metadata, "data": { "mesh": mesh, "meshNetworks": networks } });
    Record::from_value(installation, Kind::MeshConfig, &object)
}

/// The two records once `own` holds the settings of both. `shared` keeps only its problems.
pub(crate) fn combine(installation: &Installation, own: Record, mut shared: Record) -> [Record; 2] {
    let written = |record: &Record| match &record.object {
        Some(Object::MeshConfig(map)) => map.written.clone(),
        _ => Value::Null,
    };
    let whole = overlay(written(&shared), written(&own));
    // Networks are not merged. As with istiod, the shared ConfigMap's hold if it has the key.
    let networks = [&shared, &own].into_iter().find_map(|record| match &record.object {
        Some(Object::MeshConfig(map)) => map.networks.clone(),
        _ => None,
    });
    shared.object = None;
    if own.unreadable {
        return [own, shared];
    }
    let mut combined = own_record(installation, &whole.to_string(), "");
    if let Some(Object::MeshConfig(map)) = &mut combined.object {
        Arc::make_mut(map).networks = networks;
    }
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

//! Mesh config in a cluster: a ConfigMap or a mounted file, perhaps over a shared ConfigMap.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use mizzen_api::{Diagnostic, Installation, Kind, Object, Record, Update};
use mizzen_collections::text;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::definitions::Defined;
use super::kind_watch::KindWatch;
use crate::mesh_layers::{combine, own_record};
use crate::{LAST_GOOD_KEPT, Sink, blocks_start, keep_last_good};

/// The kubelet replaces a mounted file by turning a link, of which a watch on the file hears nothing.
const FILE_INTERVAL: Duration = Duration::from_millis(500);

/// The last mesh config that could be read, which stands in for one that cannot.
#[derive(Default)]
pub(super) struct LastGood(Option<Object>);

impl LastGood {
    /// Whether what was listed may be passed on. At the start, nothing can stand in for it.
    pub(super) fn admit(&mut self, listed: Option<&mut Record>, is_starting: bool) -> bool {
        match listed {
            Some(record) if is_starting && blocks_start(record) => return false,
            Some(record) => self.remember_or_restore(record),
            None => self.0 = None,
        }
        true
    }

    fn remember_or_restore(&mut self, record: &mut Record) {
        match &self.0 {
            Some(last_good) if record.unreadable => keep_last_good(record, last_good.clone()),
            _ => self.0 = record.object.clone(),
        }
    }
}

pub(super) async fn watch(
    client: Client,
    installation: Installation,
    sink: impl Sink,
    defined: Defined,
) {
    let Some(shared_key) = installation.shared_mesh_config_key() else {
        return watch_own(client, installation, sink, defined).await;
    };
    let layers = Arc::new(Mutex::new([None, None]));
    let [own_sink, shared_sink] = [(0, installation.mesh_config_key()), (1, shared_key.clone())]
        .map(|(position, key)| {
            let (layers, installation, sink) = (layers.clone(), installation.clone(), sink.clone());
            move |mut updates: Vec<Update>| {
                // Held while sending, so that an older combination never follows a newer.
                let mut layers = layers.lock();
                updates.retain_mut(|update| {
                    let Update::Listed { records, .. } = update else { return true };
                    let absent = || Record::absent(key.of_kind(Kind::MeshConfig));
                    layers[position] = Some(records.pop().unwrap_or_else(absent));
                    let [Some(own), Some(shared)] = layers.clone() else { return false };
                    *records = combine(&installation, own, shared).into();
                    !records.iter().any(blocks_start)
                });
                sink(updates)
            }
        });
    let shared =
        KindWatch::new(client.clone(), installation.clone(), Kind::MeshConfig, shared_sink);
    tokio::select! {
        () = shared.of_only(shared_key).run(defined.clone()) => {}
        () = watch_own(client, installation, own_sink, defined) => {}
    }
}

async fn watch_own(client: Client, installation: Installation, sink: impl Sink, defined: Defined) {
    match &installation.mesh_config_file {
        Some(path) => watch_file(path, &installation, sink).await,
        None => KindWatch::new(client, installation, Kind::MeshConfig, sink).run(defined).await,
    }
}

/// The file, and the networks that a mounted ConfigMap puts beside it.
async fn read_mounted(path: &Path) -> std::io::Result<[Vec<u8>; 2]> {
    let networks = match tokio::fs::read(path.with_file_name("meshNetworks")).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    Ok([tokio::fs::read(path).await?, networks])
}

async fn watch_file(path: &Path, installation: &Installation, sink: impl Sink) {
    let source = text!("{}", path.display());
    let read = async || read_mounted(path).await.map_err(|error| error.to_string());
    let (mut previous, mut accepted, mut last_good) = (read().await, None, LastGood::default());
    loop {
        // A file that is being saved in place is empty for a moment, and that would mean defaults.
        sleep(FILE_INTERVAL).await;
        let content = read().await;
        if std::mem::replace(&mut previous, content.clone()) != content
            || accepted.replace(content.clone()).as_ref() == Some(&content)
        {
            continue;
        }
        let describe = |cause| match last_good.0 {
            Some(_) => Diagnostic::error(source.clone(), "", format!("{cause}; {LAST_GOOD_KEPT}")),
            None => Diagnostic::error(source.clone(), "", cause),
        };
        let diagnostics = Vec::from_iter(content.clone().err().map(describe));
        sink(vec![Update::Health { source: source.clone(), diagnostics }]);
        let Ok(files) = content else { continue };

        let [mesh, networks] = files.each_ref().map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
        let mut record = own_record(installation, &mesh, &networks);
        last_good.remember_or_restore(&mut record);
        for diagnostic in &mut record.diagnostics {
            diagnostic.subject = source.clone().into();
            let field = diagnostic.field.trim_start_matches("data.");
            diagnostic.field =
                if field == "mesh" { "" } else { field.trim_start_matches("mesh.") }.into();
        }
        if !blocks_start(&record) {
            let (cluster, records) = (installation.cluster.clone(), vec![record]);
            sink(vec![Update::Listed { cluster, kind: Kind::MeshConfig, records }]);
        }
    }
}

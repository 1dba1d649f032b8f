//! Writes a mesh as files, for commands that need no cluster.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::manifest;
use crate::mesh::{Mesh, cluster_id};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// A stream of documents.
    Yaml,
    /// A List, as `kubectl get -o json` prints.
    Json,
}

/// Writes one file for each kind. Several clusters get a folder each.
pub(crate) fn export(mesh: &Mesh, folder: &Path, format: Format) -> Result<()> {
    if !mesh.spans_clusters() {
        return export_cluster(mesh, 0, folder, format);
    }
    (0..mesh.clusters)
        .try_for_each(|it| export_cluster(mesh, it, &folder.join(cluster_id(it)), format))
}

fn export_cluster(mesh: &Mesh, cluster: usize, folder: &Path, format: Format) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    ensure!(fs::read_dir(folder)?.next().is_none(), "{} is not empty", folder.display());
    let (extension, opening, separator, closing) = match format {
        Format::Yaml => ("yaml", "", "---\n", ""),
        Format::Json => {
            ("json", "{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n", ",\n", "\n]}\n")
        }
    };
    let mut files = HashMap::new();
    for object in manifest::objects(mesh, cluster).map(manifest::as_saved) {
        let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
        let (file, lead) = match files.entry(folder.join(kind).with_extension(extension)) {
            Entry::Occupied(entry) => (entry.into_mut(), separator),
            Entry::Vacant(entry) => {
                let file = BufWriter::new(File::create(entry.key())?);
                (entry.insert(file), opening)
            }
        };
        let text = match format {
            Format::Yaml => serde_saphyr::to_string(&object)?,
            Format::Json => object.to_string(),
        };
        write!(file, "{lead}{text}")?;
    }
    for file in files.values_mut() {
        file.write_all(closing.as_bytes())?;
        file.flush()?;
    }
    Ok(())
}

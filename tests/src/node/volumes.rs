//! A container's volumes, laid out and replaced as a kubelet does it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use serde_json::Value;

use crate::{Cluster, cluster::ISSUER};

type Files = BTreeMap<String, Vec<u8>>;

pub(super) struct Volumes {
    /// The mount paths of its empty folders.
    pub(super) writable: Vec<String>,
    pod: Value,
    mounts: Vec<Mount>,
}

struct Mount {
    folder: PathBuf,
    /// As in a projected volume.
    sources: Vec<Value>,
    files: Files,
    generation: usize,
}

impl Volumes {
    /// Those of the pod's first container, under `root`.
    pub(super) fn new(pod: &Value, root: &Path) -> Result<Self> {
        let (mut writable, mut mounts) = (Vec::new(), Vec::new());
        for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).find(|it| it["name"] == mount["name"]);
            let (volume, path) = (volume.context("no such volume")?, text(&mount["mountPath"])?);
            let folder = root.join(path.trim_start_matches('/'));
            fs::create_dir_all(&folder)?;
            if volume["emptyDir"].is_object() {
                writable.push(path.to_owned());
                continue;
            }
            let sources = volume["projected"]["sources"].as_array().cloned();
            let sources = sources.unwrap_or_else(|| vec![volume.clone()]);
            mounts.push(Mount { folder, sources, files: Files::new(), generation: 0 });
        }
        Ok(Self { writable, pod: pod.clone(), mounts })
    }

    pub(super) async fn refresh(&mut self, cluster: &Cluster) -> Result<()> {
        for mount in &mut self.mounts {
            // A token outlasts any test, and what is projected beside it does not change.
            let has_token = mount.sources.iter().any(|it| it["serviceAccountToken"].is_object());
            if has_token && mount.generation > 0 {
                continue;
            }
            let mut files = Files::new();
            for source in &mount.sources {
                files.extend(read(source, &self.pod, cluster).await?);
            }
            if mount.generation == 0 || files != mount.files {
                mount.replace(files)?;
            }
        }
        Ok(())
    }
}

impl Mount {
    /// Each file is a link through `..data`, so that one rename changes them all.
    fn replace(&mut self, files: Files) -> Result<()> {
        self.generation += 1;
        let (at, version) = (|name: &str| self.folder.join(name), format!("..{}", self.generation));
        fs::create_dir(at(&version))?;
        for (name, content) in &files {
            fs::write(at(&version).join(name), content)?;
        }
        symlink(&version, at("..data_tmp"))?;
        fs::rename(at("..data_tmp"), at("..data"))?;
        for name in files.keys().filter(|name| !self.files.contains_key(*name)) {
            symlink(format!("..data/{name}"), at(name))?;
        }
        for name in self.files.keys().filter(|name| !files.contains_key(*name)) {
            fs::remove_file(at(name))?;
        }
        self.files = files;
        Ok(())
    }
}

async fn read(source: &Value, pod: &Value, cluster: &Cluster) -> Result<Files> {
    let (metadata, client) = (&pod["metadata"], cluster.client());
    let namespace = text(&metadata["namespace"])?;
    let (found, source) = if let Some(source) = source.get("configMap") {
        let found = Api::<ConfigMap>::namespaced(client, namespace);
        let found = found.get_opt(text(&source["name"])?).await?;
        let entries = found.map(|it| it.data.unwrap_or_default().into_iter());
        (entries.map(|it| it.map(|(key, text)| (key, text.into_bytes())).collect()), source)
    } else if let Some(source) = source.get("secret") {
        let found = Api::<Secret>::namespaced(client, namespace);
        let found = found.get_opt(text(&source["secretName"])?).await?;
        let entries = found.map(|it| it.data.unwrap_or_default().into_iter());
        (entries.map(|it| it.map(|(key, bytes)| (key, bytes.0)).collect()), source)
    } else if let Some(source) = source.get("serviceAccountToken") {
        let audience = source["audience"].as_str().unwrap_or(ISSUER);
        let (account, name) =
            (text(&pod["spec"]["serviceAccountName"])?, metadata["name"].as_str());
        let token = cluster.token_for_audience(audience, namespace, account, name).await?;
        (Some(Files::from([(text(&source["path"])?.into(), token.into())])), source)
    } else if let Some(source) = source.get("downwardAPI") {
        return items(&source["items"]).map(|item| own_field(item, metadata)).collect();
    } else {
        bail!("this kind of volume is not played: {source}")
    };
    ensure!(found.is_some() || source["optional"] == true, "{source} is missing");
    let found: Files = found.unwrap_or_default();
    if source["items"].is_null() {
        return Ok(found);
    }
    let renamed = items(&source["items"]).filter_map(|item| {
        Some((item["path"].as_str()?.to_owned(), found.get(item["key"].as_str()?)?.clone()))
    });
    Ok(renamed.collect())
}

/// A file of a downward API volume.
fn own_field(item: &Value, metadata: &Value) -> Result<(String, Vec<u8>)> {
    let field = text(&item["fieldRef"]["fieldPath"])?.trim_start_matches("metadata.");
    let content = match &metadata[field] {
        Value::Object(map) => {
            Vec::from_iter(map.iter().map(|(key, value)| format!("{key}={value}"))).join("\n")
        }
        other => text(other)?.to_owned(),
    };
    Ok((text(&item["path"])?.to_owned(), content.into()))
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is not text"))
}

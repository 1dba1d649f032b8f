//! Objects from YAML and JSON files.

mod by_name;
mod contents;
mod defaults;
mod documents;
mod envelope;
mod lists;
mod manifest;
mod outline;
mod parallel;
mod positions;
mod reader;
mod remote;
mod scan;
mod watching;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mizzen_api::{Diagnostic, Installation, Kind, ObjectRef, Record, Update};
use mizzen_collections::{Text, text};
use serde_json::Value;

pub use self::by_name::follow;
use self::contents::Content;
pub use self::contents::Contents;
use self::manifest::Manifest;
pub use self::positions::Origin;
use self::positions::Source;
pub use self::remote::of_remote;
use self::scan::Stamp;
pub use self::watching::watch;
use crate::cluster::Wanted;
use crate::{LAST_GOOD_KEPT, keep_last_good, mesh_layers};

/// Small files are parsed together, on every core, until they come to this.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

/// The objects in a set of files and folders.
pub struct Files {
    installation: Installation,
    roots: Vec<PathBuf>,
    files: BTreeMap<FileId, File>,
    /// The files that define each object. As with `kubectl apply`, the last one counts.
    definers: HashMap<ObjectRef, BTreeSet<FileId>>,
    /// With any set, the content of other Secrets and ConfigMaps is not kept.
    wanted: Option<Wanted>,
}

/// The position of its root, then its path.
type FileId = (usize, Arc<Path>);

#[derive(Default)]
struct File {
    stamp: Option<Stamp>,
    manifest: Manifest,
    /// For the positions of fields. It is not kept where Secrets are spared.
    source: Option<Source>,
    was_ever_good: bool,
}

impl Files {
    /// Reads every file under `roots`, with `-` for standard input. Gives a list of each kind.
    pub fn load(
        installation: Installation,
        roots: Vec<PathBuf>,
    ) -> Result<(Self, Vec<Update>), Error> {
        Self::load_observing(installation, roots, &|_, _| ())
    }

    /// The same, while `observe` sees every object as it is written, whatever its kind. It is called
    /// from several threads, in no order.
    pub fn load_observing(
        installation: Installation,
        roots: Vec<PathBuf>,
        observe: &(dyn Fn(Origin, &Value) + Sync),
    ) -> Result<(Self, Vec<Update>), Error> {
        let contents = contents::read_each(&roots);
        Self::new(installation, roots).fill(contents, observe)
    }

    /// As `load`, but a Secret or a ConfigMap is given only once it is [wanted](Self::want).
    pub fn load_sparing(
        installation: Installation,
        roots: Vec<PathBuf>,
    ) -> Result<(Self, Vec<Update>), Error> {
        let contents = contents::read_each(&roots);
        let files = Self { wanted: Some(Wanted::new()), ..Self::new(installation, roots) };
        files.fill(contents, &|_, _| ())
    }

    /// Reads files that are in memory already, as `load` does.
    pub fn of(
        installation: Installation,
        contents: Contents,
    ) -> Result<(Self, Vec<Update>), Error> {
        Self::new(installation, contents.roots).fill(contents.files.into_iter().map(Ok), &|_, _| ())
    }

    fn fill(
        mut self,
        contents: impl Iterator<Item = Result<Content, Error>>,
        observe: &(dyn Fn(Origin, &Value) + Sync),
    ) -> Result<(Self, Vec<Update>), Error> {
        let (mut updates, mut changed) = (Vec::new(), BTreeSet::new());
        let (mut contents, mut batch, mut size) = (contents.peekable(), Vec::new(), 0);
        while let Some(content) = contents.next().transpose()? {
            size += content.2.len();
            batch.push(content);
            if size >= BATCH_BYTES || contents.peek().is_none() {
                updates.extend(self.accept_all(std::mem::take(&mut batch), observe, &mut changed));
                size = 0;
            }
        }
        updates.extend(self.lists());
        Ok((self, updates))
    }

    /// Reads manifests that are already in memory, as if from a file called `name`.
    pub fn parse(installation: Installation, name: &str, bytes: &[u8]) -> Vec<Update> {
        let mut files = Self::new(installation, Vec::new());
        let content = ((0, Path::new(name).into()), None, bytes.to_vec());
        let health = files.accept_all(vec![content], &|_, _| (), &mut BTreeSet::new());
        files.lists().chain(health).collect()
    }

    /// The file and line that define `object`.
    pub fn location(&self, object: &ObjectRef) -> Option<Text> {
        self.location_in(self.definers.get(object)?.last()?, object)
    }

    /// Reads the files that changed since they were last read.
    fn refresh(&mut self, (found, mut errors): scan::Scan) -> Vec<Update> {
        let (mut updates, mut changed) = (Vec::new(), BTreeSet::new());
        // A folder that cannot be listed has not been emptied.
        let is_gone = |id: &&FileId| {
            !found.contains_key(*id) && !errors.iter().any(|error| id.1.starts_with(&error.path))
        };
        let gone = Vec::from_iter(self.files.keys().filter(is_gone).cloned());
        self.follow_renames(&gone, &found, &mut changed);
        for id in gone {
            self.install(&id, Manifest::default(), &mut changed);
            self.files.remove(&id);
            updates.push(Update::Health { source: display(&id.1), diagnostics: Vec::new() });
        }
        for (id, stamp) in found {
            if self.files.get(&id).is_none_or(|file| file.stamp != stamp) {
                match scan::read(&id.1) {
                    // It was written after the scan, so it may be half saved. The next scan has it.
                    Ok(_) if stamp.is_some() && Stamp::of_file(&id.1) != stamp => {}
                    Ok(bytes) => {
                        let content = vec![(id, stamp, bytes)];
                        updates.extend(self.accept_all(content, &|_, _| (), &mut changed));
                    }
                    Err(error) => errors.push(error),
                }
            }
        }
        self.recall(&mut changed);
        let describe = |Error { path, cause }| {
            Diagnostic::error(display(&path), "", format!("{cause}; {LAST_GOOD_KEPT}"))
        };
        updates.push(Update::Health {
            source: "files".into(),
            diagnostics: errors.into_iter().map(describe).collect(),
        });
        if changed.iter().any(|object| object.kind == Kind::MeshConfig)
            && let Some(layers) = self.layered_mesh_config()
        {
            changed.retain(|object| object.kind != Kind::MeshConfig);
            // A shared layer that never was readable must not cost the settings in force.
            if !layers.iter().any(crate::blocks_start) {
                updates.extend(layers.map(Update::Changed));
            }
        }
        updates.extend(changed.iter().map(|object| Update::Changed(self.record(object))));
        updates
    }

    /// Gives a file's last good content to its new name, in case that cannot be read.
    fn follow_renames(
        &mut self,
        gone: &[FileId],
        found: &BTreeMap<FileId, Option<Stamp>>,
        changed: &mut BTreeSet<ObjectRef>,
    ) {
        let with_identity = |id| Some((self.files.get(id)?.stamp?.identity, id));
        let by_identity = HashMap::<_, _>::from_iter(gone.iter().filter_map(with_identity));
        for (id, stamp) in found {
            if let Some(&before) = stamp.and_then(|stamp| by_identity.get(&stamp.identity))
                && !self.files.contains_key(id)
            {
                let File { manifest, was_ever_good, .. } = &self.files[before];
                let manifest = Manifest { objects: manifest.objects.clone(), faults: Vec::new() };
                self.files
                    .insert(id.clone(), File { was_ever_good: *was_ever_good, ..File::default() });
                self.install(id, manifest, changed);
            }
        }
    }

    fn new(installation: Installation, roots: Vec<PathBuf>) -> Self {
        Self { installation, roots, files: BTreeMap::new(), definers: HashMap::new(), wanted: None }
    }

    fn accept_all(
        &mut self,
        batch: Vec<Content>,
        observe: &(dyn Fn(Origin, &Value) + Sync),
        changed: &mut BTreeSet<ObjectRef>,
    ) -> Vec<Update> {
        let inputs = Vec::from_iter(batch.iter().map(|(id, _, bytes)| (display(&id.1), &**bytes)));
        let observe = |file: usize, start, object: &Value| {
            observe(Origin { file: batch[file].0.clone(), start }, object);
        };
        let manifests = Manifest::parse_all(&self.installation, &inputs, None, &observe);
        let parsed = batch.into_iter().zip(manifests);
        parsed.map(|(content, manifest)| self.accept(content, manifest, changed)).collect()
    }

    fn accept(
        &mut self,
        (id, stamp, bytes): Content,
        mut manifest: Manifest,
        changed: &mut BTreeSet<ObjectRef>,
    ) -> Update {
        let source = display(&id.1);
        if stamp.is_some() {
            self.forget_unwanted(&mut manifest);
        }
        let mut diagnostics = std::mem::take(&mut manifest.faults);
        let file = self.files.entry(id.clone()).or_default();
        file.stamp = stamp;
        if bytes.is_empty() && !file.manifest.objects.is_empty() {
            // A shell empties a file before its writer starts, however long that then takes.
            let message = format!("it is empty; {LAST_GOOD_KEPT} until it is written or deleted");
            diagnostics.push(Diagnostic::warning(source.clone(), "", message));
        } else if !diagnostics.is_empty() && file.was_ever_good {
            diagnostics.push(Diagnostic::warning(source.clone(), "", LAST_GOOD_KEPT));
        } else {
            file.was_ever_good = diagnostics.is_empty();
            file.source = self.wanted.is_none().then(|| Source::new(bytes));
            for (record, _) in manifest.objects.values_mut().filter(|(record, _)| record.unreadable)
            {
                let previous = file
                    .manifest
                    .objects
                    .get(&record.name)
                    .filter(|(previous, _)| !previous.unreadable);
                if let Some(last_good) = previous.and_then(|(previous, _)| previous.object.clone())
                {
                    keep_last_good(record, last_good);
                }
            }
            self.install(&id, manifest, changed);
        }
        Update::Health { source, diagnostics }
    }

    fn install(&mut self, id: &FileId, manifest: Manifest, changed: &mut BTreeSet<ObjectRef>) {
        let file = self.files.entry(id.clone()).or_default();
        let mut old = std::mem::replace(&mut file.manifest, manifest).objects;
        for (object, (record, _)) in &file.manifest.objects {
            if old.remove(object).is_none_or(|(previous, _)| previous != *record) {
                self.definers.entry(object.clone()).or_default().insert(id.clone());
                changed.insert(object.clone());
            }
        }
        for object in old.into_keys() {
            if self
                .definers
                .get_mut(&object)
                .is_some_and(|definers| definers.remove(id) && definers.is_empty())
            {
                self.definers.remove(&object);
            }
            changed.insert(object);
        }
    }

    fn record(&self, object: &ObjectRef) -> Record {
        let definers = self.definers.get(object).into_iter().flatten().rev();
        let mut definitions = definers.map(|id| (id, &self.files[id].manifest.objects[object].0));
        let Some((_, last)) = definitions.next() else {
            return self.or_not_found(Record::absent(object.clone()));
        };
        let mut record = last.clone();
        for (id, _) in definitions.filter(|(_, earlier)| earlier.object != last.object) {
            record.diagnostics.extend(
                self.location_in(id, object)
                    .map(|location| manifest::redefinition(object, &location)),
            );
        }
        self.or_not_found(record)
    }

    fn layered_mesh_config(&self) -> Option<[Record; 2]> {
        let keys =
            [self.installation.mesh_config_key(), self.installation.shared_mesh_config_key()?];
        let [own, shared] = keys.map(|key| self.record(&key.of_kind(Kind::MeshConfig)));
        Some(mesh_layers::combine(&self.installation, own, shared))
    }

    fn lists(&self) -> impl Iterator<Item = Update> + use<> {
        let mut lists = BTreeMap::from_iter(Kind::ALL.iter().map(|&kind| (kind, Vec::new())));
        for object in self.definers.keys() {
            lists.entry(object.kind).or_default().push(self.record(object));
        }
        lists.extend(self.layered_mesh_config().map(|layers| (Kind::MeshConfig, layers.into())));
        let cluster = self.installation.cluster.clone();
        lists.into_iter().map(move |(kind, records)| Update::Listed {
            cluster: cluster.clone(),
            kind,
            records,
        })
    }

    fn location_in(&self, id: &FileId, object: &ObjectRef) -> Option<Text> {
        let (_, start) = self.files.get(id)?.manifest.objects.get(object)?;
        Some(text!("{}:{}", id.1.display(), start.line))
    }
}

/// Reads a file in any encoding that a manifest may have.
pub fn read_text(path: &Path) -> Result<String, Error> {
    match documents::decode(&scan::read(path)?) {
        (text, false) => Ok(text.into_owned()),
        _ => Err(Error { path: path.to_owned(), cause: io::Error::other(documents::NOT_TEXT) }),
    }
}

/// Reads a file that holds one YAML or JSON document.
pub fn read_document(path: &Path) -> Result<Value, Error> {
    mizzen_api::yaml::parse(&read_text(path)?).map_err(|error| Error {
        path: path.to_owned(),
        cause: io::Error::other(error.to_string()),
    })
}

fn display(path: &Path) -> Text {
    text!("{}", path.display())
}

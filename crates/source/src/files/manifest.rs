//! The objects in one file.

use std::collections::{BTreeSet, HashMap};

use mizzen_api::{Diagnostic, Installation, ObjectRef, Record};
use mizzen_collections::Text;
use serde_json::Value;

use super::reader::Reader;
use super::{documents, parallel};

/// Where in its file an object is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Start {
    pub(super) document: usize,
    /// Among the objects of that document, unless it is broken.
    pub(super) item: Option<usize>,
    /// Where the document's content starts.
    pub(super) line: usize,
}

/// The name of a file, and its content.
pub(super) type Input<'a> = (Text, &'a [u8]);

#[derive(Default)]
pub(super) struct Manifest {
    pub(super) objects: HashMap<ObjectRef, (Record, Start)>,
    /// Problems that leave it unclear which objects the file holds.
    pub(super) faults: Vec<Diagnostic>,
}

impl Manifest {
    /// With `lines`, only the documents that start on one of them.
    pub(super) fn parse(
        installation: &Installation,
        file: Input<'_>,
        lines: Option<&BTreeSet<usize>>,
    ) -> Self {
        Self::parse_all(installation, &[file], lines, &|_, _, _| ()).remove(0)
    }

    /// One for each file. `observe` is given every object, with the position of its file in `files`.
    pub(super) fn parse_all(
        installation: &Installation,
        files: &[Input<'_>],
        lines: Option<&BTreeSet<usize>>,
        observe: &(dyn Fn(usize, Start, &Value) + Sync),
    ) -> Vec<Self> {
        let texts = Vec::from_iter(files.iter().map(|(_, bytes)| documents::decode(bytes)));
        let (mut manifests, mut documents) = (Vec::new(), Vec::new());
        for (file, (text, is_malformed)) in texts.iter().enumerate() {
            let message = documents::NOT_TEXT;
            let fault = is_malformed.then(|| Diagnostic::error(files[file].0.clone(), "", message));
            manifests.push(Self { faults: Vec::from_iter(fault), ..Self::default() });
            for (index, document) in documents::split_with_lists(text).into_iter().enumerate() {
                let start = Start { document: index, item: None, line: document.content_line() };
                if lines.is_none_or(|lines| lines.contains(&start.line)) {
                    documents.push((file, start, document));
                }
            }
        }
        let bytes = documents.iter().map(|(_, _, document)| document.text.len()).sum();
        let parts = parallel::map(&documents, bytes, |&(index, start, ref document)| {
            let (file, records, faults) = (&files[index].0, Vec::new(), Vec::new());
            let mut reader = Reader { installation, file, start, records, faults };
            reader.document(document, |start, value| observe(index, start, value));
            (index, reader.records, reader.faults)
        });
        for (file, records, faults) in parts {
            manifests[file].faults.extend(faults);
            records.into_iter().for_each(|record| manifests[file].add(&files[file].0, record));
        }
        manifests
    }

    fn add(&mut self, file: &Text, (mut record, start): (Record, Start)) {
        let earlier = self.objects.get(&record.name);
        if let Some((_, at)) = earlier.filter(|(earlier, _)| earlier.object != record.object) {
            record.diagnostics.push(redefinition(&record.name, &format!("{file}:{}", at.line)));
        }
        self.objects.insert(record.name.clone(), (record, start));
    }
}

pub(super) fn redefinition(object: &ObjectRef, earlier: &str) -> Diagnostic {
    Diagnostic::warning(
        object.clone(),
        "",
        format!("this replaces a different definition at {earlier}"),
    )
}

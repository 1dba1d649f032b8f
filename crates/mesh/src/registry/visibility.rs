//! Which namespaces a service is exported to.

use mizzen_collections::{Shared, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Visibility(Shared<Exports>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Exports {
    /// As written, in order. Two services merge only if this is equal.
    written: Vec<Text>,
    /// Absent if it is every namespace.
    namespaces: Option<Vec<Text>>,
    /// A `~` among other names hides it from imports, but not from routes that lead to it.
    is_withheld: bool,
}

impl Visibility {
    pub(super) fn new<'a>(
        mut written: Vec<Text>,
        namespace: &Text,
        default: impl FnOnce() -> &'a Vec<Text>,
    ) -> Self {
        written.sort();
        written.dedup();
        let names = if written.is_empty() { default() } else { &written };
        let has = |wanted: &str| names.iter().any(|name| *name == wanted);
        let namespaces = (!has("*")).then(|| {
            let resolve = |name: &Text| if *name == "." { namespace } else { name }.clone();
            let mut namespaces = Vec::from_iter(names.iter().map(resolve));
            namespaces.sort();
            namespaces.dedup();
            namespaces
        });
        let is_withheld = namespaces.is_some() && has("~");
        Self(Shared::new(Exports { is_withheld, namespaces, written }))
    }

    pub fn includes(&self, namespace: &Text) -> bool {
        self.0.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }

    /// The namespaces that can import it, where `None` stands for all.
    pub(super) fn importers(&self) -> Vec<Option<Text>> {
        match &self.0.namespaces {
            None => vec![None],
            Some(_) if self.0.is_withheld => Vec::new(),
            Some(namespaces) => namespaces.iter().cloned().map(Some).collect(),
        }
    }
}

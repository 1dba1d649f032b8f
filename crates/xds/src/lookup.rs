//! Finding a feed's resources by something other than their names.

use foldhash::{HashMap, HashSet};
use mizzen_collections::Text;
use mizzen_wire::{Handles, Resource};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Handle {
    Alias(Text),
    Parent(Text),
    Node(Text),
}

pub(crate) struct Lookup {
    describe: fn(&Resource) -> Handles,
    by_name: HashMap<Text, Handles>,
    by_handle: HashMap<Handle, HashSet<Text>>,
}

fn each(handles: &Handles) -> impl Iterator<Item = Handle> {
    let aliases = handles.aliases.iter().cloned().map(Handle::Alias);
    aliases
        .chain(handles.parents.iter().cloned().map(Handle::Parent))
        .chain(handles.node.clone().map(Handle::Node))
}

impl Lookup {
    pub(crate) fn new<'a>(
        describe: fn(&Resource) -> Handles,
        resources: impl Iterator<Item = &'a Resource>,
    ) -> Self {
        let mut lookup =
            Self { describe, by_name: HashMap::default(), by_handle: HashMap::default() };
        resources.for_each(|resource| lookup.update(resource.name(), Some(resource)));
        lookup
    }

    pub(crate) fn update(&mut self, name: &Text, resource: Option<&Resource>) {
        for handle in self.by_name.remove(name).iter().flat_map(each) {
            if self
                .by_handle
                .get_mut(&handle)
                .is_some_and(|names| names.remove(name) && names.is_empty())
            {
                self.by_handle.remove(&handle);
            }
        }
        if let Some(handles) = resource.map(self.describe) {
            for handle in each(&handles) {
                self.by_handle.entry(handle).or_default().insert(name.clone());
            }
            self.by_name.insert(name.clone(), handles);
        }
    }

    pub(crate) fn handles(&self, name: &Text) -> Option<&Handles> {
        self.by_name.get(name)
    }

    pub(crate) fn find(&self, handle: Handle) -> impl Iterator<Item = &Text> {
        self.by_handle.get(&handle).into_iter().flatten()
    }
}

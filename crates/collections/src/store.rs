//! The state of one node, as later nodes and the graph see it.

use std::any::Any;
use std::fmt::Debug;

use crate::column::Row;
use crate::dependencies::Dependencies;
use crate::handles::NodeId;
use crate::keys::Keys;
use crate::table::{Entries, Table};
use crate::{Collection, Key, Value};

/// A key of unknown type.
pub(crate) trait AnyKey: Any + Debug {}
impl<T: Any + Debug> AnyKey for T {}

pub(crate) trait Store: Any + Send {
    /// Ends this node's part of a commit, marking the readers of what changed as stale. Says
    /// whether any entry did.
    fn seal(&mut self, _node: NodeId, _upstream: Upstream<'_>, _reads: &mut Dependencies) -> bool {
        false
    }

    /// Drops what the last commit replaced.
    fn settle(&mut self) {}

    /// Drops a query that nobody depends on any more.
    fn forget(&mut self, _query: u32) {}

    /// Those of a table.
    fn keys(&self) -> &dyn Any {
        &()
    }

    /// Those whose entries this commit has changed.
    fn changed_keys<'a>(&'a self, _upstream: Upstream<'a>) -> Vec<&'a dyn Any> {
        Vec::new()
    }

    fn key_of(&self, _row: Row) -> Option<&dyn AnyKey> {
        None
    }

    /// How many things are held.
    fn size(&self) -> usize;
}

impl dyn Store {
    pub(crate) fn as_type<T: Store>(&self) -> &T {
        (self as &dyn Any).downcast_ref().expect("the handle belongs to another graph")
    }

    pub(crate) fn as_type_mut<T: Store>(&mut self) -> &mut T {
        (self as &mut dyn Any).downcast_mut().expect("the handle belongs to another graph")
    }
}

/// The stores that a node may read: those created before it.
#[derive(Clone, Copy)]
pub(crate) struct Upstream<'a>(pub(crate) &'a [Box<dyn Store>]);

impl<'a> Upstream<'a> {
    pub(crate) fn store<T: Store>(self, node: NodeId) -> &'a T {
        self.0[usize::from(node)].as_type()
    }

    pub(crate) fn table<K: Key, V: Value>(self, collection: Collection<K, V>) -> Entries<'a, K, V> {
        self.store::<Table<K, V>>(collection.node).read(self)
    }

    pub(crate) fn keys<K: Key>(self, node: NodeId) -> &'a Keys<K> {
        self.0[usize::from(node)].keys().downcast_ref().expect("a table borrows keys of its type")
    }
}

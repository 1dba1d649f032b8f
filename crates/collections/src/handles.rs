//! Typed names for the parts of a graph. All are `Copy`, so transforms capture them freely.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

/// What a collection can be keyed by. Reads that return several entries sort them by key.
/// A read is remembered by its key's hash, so that must depend on content and never on an address.
pub trait Key: Clone + Ord + Hash + Debug + Send + 'static {}
impl<T: Clone + Ord + Hash + Debug + Send + 'static> Key for T {}

/// What a collection can hold. An equal value stops propagation. Joins clone values, so large ones
/// belong in an `Arc`.
pub trait Value: Clone + PartialEq + Send + 'static {}
impl<T: Clone + PartialEq + Send + 'static> Value for T {}

/// A position in creation order, which is also evaluation order.
pub(crate) type NodeId = u16;

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident<$($parameter:ident),+> { $($field:ident: $type:ty),* }) => {
        $(#[$doc])*
        pub struct $name<$($parameter),+> {
            pub(crate) node: NodeId,
            $(pub(crate) $field: $type,)*
            types: PhantomData<fn() -> ($($parameter,)+)>,
        }

        impl<$($parameter),+> $name<$($parameter),+> {
            pub(crate) fn new(node: NodeId, $($field: $type),*) -> Self {
                Self { node, $($field,)* types: PhantomData }
            }
        }

        impl<$($parameter),+> Clone for $name<$($parameter),+> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameter),+> Copy for $name<$($parameter),+> {}
    };
}

handle! {
    /// A map from `K` to `V` that can be read and derived from.
    Collection<K, V> {}
}

handle! {
    /// A collection that transactions write to.
    Input<K, V> {}
}

handle! {
    /// Exactly one derived value.
    Singleton<V> {}
}

handle! {
    /// The entries of a collection, found by a secondary key `I`.
    Index<I, K, V> { source: Collection<K, V> }
}

handle! {
    /// Entries that carry a selector, found by the labels it matches within a scope `S`.
    SelectorIndex<S, K, V> { source: Collection<K, V> }
}

handle! {
    /// Entries that carry labels, found by a selector within a scope `S`.
    LabelIndex<S, K, V> { source: Collection<K, V> }
}

impl<K, V> Input<K, V> {
    /// The readable side of this input.
    pub fn collection(self) -> Collection<K, V> {
        Collection::new(self.node)
    }
}

impl<V> Singleton<V> {
    /// This value as a collection with one key.
    pub fn collection(self) -> Collection<(), V> {
        Collection::new(self.node)
    }
}

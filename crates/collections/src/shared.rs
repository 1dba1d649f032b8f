//! Values that are stored once however often they are built.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use internment::ArcIntern;
use serde::{Deserialize, Deserializer};

/// What [`Text`](crate::Text) is to strings, for any value. Making one hashes the value; after that,
/// cloning, hashing and testing for equality cost the same whatever its size, so it makes a cheap key.
pub struct Shared<T: Eq + Hash + Send + Sync + 'static>(ArcIntern<Hashed<T>>);

/// A read is remembered by its key's hash, which must outlive the allocation, so that of a shared
/// value comes from its content and is worked out once.
#[derive(PartialEq, Eq)]
struct Hashed<T> {
    hash: u64,
    value: T,
}

impl<T> Hash for Hashed<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

impl<T: Eq + Hash + Send + Sync> Shared<T> {
    /// The one allocation that holds this value.
    pub fn new(value: T) -> Self {
        Self(ArcIntern::new(Hashed { hash: crate::dependencies::hash(&value), value }))
    }

    /// A number that no other living shared value has.
    pub fn id(&self) -> usize {
        std::ptr::from_ref::<Hashed<T>>(&self.0).addr()
    }
}

impl<T: Eq + Hash + Send + Sync> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Eq + Hash + Send + Sync> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Eq + Hash + Send + Sync + Default> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Eq + Hash + Send + Sync> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Eq + Hash + Send + Sync> Eq for Shared<T> {}

impl<T: Eq + Hash + Send + Sync> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.hash);
    }
}

impl<T: Ord + Hash + Send + Sync> PartialOrd for Shared<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// By value, so that no result depends on addresses.
impl<T: Ord + Hash + Send + Sync> Ord for Shared<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        if self == other { std::cmp::Ordering::Equal } else { T::cmp(self, other) }
    }
}

impl<T: Eq + Hash + Send + Sync + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}

impl<'de, T: Eq + Hash + Send + Sync + Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

//! What an object keeps when a manifest is applied over it.

use std::sync::Arc;

use crate::kubernetes::Pod;
use crate::{Metadata, Object, for_each_kind};

macro_rules! declare_metadata {
    ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
        impl Object {
            pub fn metadata(&self) -> &Metadata {
                match self {
                    $(Self::$variant(object) => &object.metadata,)*
                }
            }

            fn metadata_mut(&mut self) -> &mut Metadata {
                match self {
                    $(Self::$variant(object) => &mut Arc::make_mut(object).metadata,)*
                }
            }
        }
    };
}

for_each_kind!(declare_metadata);

impl Object {
    /// Takes from `stored` what a cluster fills in: its age, its addresses and its status. An object
    /// with a creation time came from a cluster itself, and is left as it is.
    pub fn succeed(&mut self, stored: &Self) {
        let (own, old) = (self.metadata_mut(), stored.metadata());
        if own.creation_timestamp.is_some() || old.creation_timestamp.is_none() {
            return;
        }
        (own.creation_timestamp, own.generation) = (old.creation_timestamp, old.generation);
        own.uid = old.uid.clone();
        match (self, stored) {
            (Self::Service(own), Self::Service(old)) => Arc::make_mut(own).succeed(old),
            (Self::ServiceEntry(own), Self::ServiceEntry(old)) => Arc::make_mut(own).succeed(old),
            (Self::WorkloadEntry(own), Self::WorkloadEntry(old)) => Arc::make_mut(own).succeed(old),
            // Nothing in a pod's spec that matters here can be edited.
            (Self::Pod(own), Self::Pod(old)) if own.addresses.is_empty() => {
                let mut pod = Pod::clone(old);
                pod.metadata.labels = own.metadata.labels.clone();
                *own = Arc::new(pod);
            }
            _ => {}
        }
    }
}

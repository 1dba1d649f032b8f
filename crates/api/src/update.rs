//! What a source tells the graph. Watches and files speak the same terms.

use std::net::IpAddr;

use mizzen_collections::Text;

use crate::security::{FetchedKeys, KeySource};
use crate::{Diagnostic, Kind, Record};

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// One object was added, edited or removed.
    Changed(Record),
    /// These are all the objects of a kind in a cluster. The first one says that the kind has synced.
    Listed { cluster: Text, kind: Kind, records: Vec<Record> },
    /// A change or a list from a remote cluster. It is wrapped so that nothing takes it for our own.
    Remote(Box<Update>),
    /// A remote cluster has joined the mesh, or has left it with all its objects.
    Cluster { id: Text, is_member: bool },
    /// These are all the problems with a file or a watch itself.
    Health { source: Text, diagnostics: Vec<Diagnostic> },
    /// This is what is known of a key set. Nothing is, once it is no longer wanted.
    Keys { source: KeySource, fetched: Option<FetchedKeys> },
    /// This is what a network gateway's host name resolves to. Nothing is, once it is no longer wanted.
    Addresses { host: Text, resolved: Option<Vec<IpAddr>> },
}

impl Update {
    /// The same, said of a remote cluster. Nothing is left if it is about a kind that is not read there.
    pub fn of_remote(mut self) -> Option<Self> {
        let (kind, records) = match &mut self {
            Self::Changed(record) => (record.name.kind, std::slice::from_mut(record)),
            Self::Listed { kind, records, .. } => (*kind, &mut records[..]),
            _ => return Some(self),
        };
        if !Kind::REMOTE.contains(&kind) && kind != Kind::Secret {
            return None;
        }
        for Record { name, status, diagnostics, unreadable, .. } in records {
            // Statuses there, and all but a few settings, are for that cluster's control plane.
            *status = None;
            diagnostics.retain(|_| kind != Kind::MeshConfig || *unreadable);
            for diagnostic in diagnostics {
                diagnostic.message += &format!(" (in cluster {})", name.key.cluster);
            }
        }
        Some(Self::Remote(Box::new(self)))
    }

    /// The one object that has changed, in whichever cluster.
    pub fn change(&self) -> Option<&Record> {
        match self {
            Self::Changed(record) => Some(record),
            Self::Remote(update) => update.change(),
            _ => None,
        }
    }
}

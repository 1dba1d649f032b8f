//! What a source tells the graph. Watches and files speak the same terms.

use mizzen_collections::Text;

use crate::security::{FetchedKeys, KeySource};
use crate::{Diagnostic, Kind, Record};

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// One object was added, edited or removed.
    Changed(Record),
    /// These are all the objects of a kind in a cluster. The first one says that the kind has synced.
    Listed { cluster: Text, kind: Kind, records: Vec<Record> },
    /// These are all the problems with a file or a watch itself.
    Health { source: Text, diagnostics: Vec<Diagnostic> },
    /// This is what is known of a key set. Nothing is, once it is no longer wanted.
    Keys { source: KeySource, fetched: Option<FetchedKeys> },
}

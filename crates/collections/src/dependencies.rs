//! Who read what, and so who must run again.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::handles::NodeId;
use crate::multimap::MultiMap;
use crate::table::{Row, beside};

/// Something that can be read, in eight bytes: a node, and a key's hash or a query's number.
/// Two keys with one hash only cause a needless run, so keys themselves need not be kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Topic(u64);

const NODE_SHIFT: u32 = 48;
const QUERY_FLAG: u64 = 1 << 47;

pub(crate) fn hash(value: &impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(value)
}

impl Topic {
    pub(crate) fn everything(node: NodeId) -> Self {
        Self(u64::from(node) << NODE_SHIFT)
    }

    pub(crate) fn key(node: NodeId, key: &impl Hash) -> Self {
        Self(Self::everything(node).0 | (hash(key) % QUERY_FLAG))
    }

    pub(crate) fn query(node: NodeId, query: u32) -> Self {
        Self(Self::everything(node).0 | QUERY_FLAG | u64::from(query))
    }

    fn as_query(self) -> Option<(NodeId, u32)> {
        (self.0 & QUERY_FLAG != 0).then_some(((self.0 >> NODE_SHIFT) as NodeId, self.0 as u32))
    }
}

/// One row of one node.
pub(crate) type Place = (NodeId, Row);

#[derive(Default)]
struct NodeRuns {
    /// By the row of the transform's source.
    reads: Vec<Box<[Topic]>>,
    stale: Vec<Row>,
}

#[derive(Default)]
pub(crate) struct Dependencies {
    nodes: Vec<NodeRuns>,
    readers: MultiMap<Topic, Place>,
    /// Queries that lost their last reader in this commit. One may gain another before it ends.
    abandoned: Vec<Topic>,
}

impl Dependencies {
    /// Replaces what the run at `place` read.
    pub(crate) fn record(&mut self, place: Place, mut topics: Vec<Topic>) {
        topics.sort_unstable();
        topics.dedup();
        let reads = beside(&mut beside(&mut self.nodes, place.0.into()).reads, place.1);
        if **reads == *topics {
            return;
        }
        for topic in reads.iter().filter(|topic| topics.binary_search(topic).is_err()) {
            if self.readers.remove(topic, place) && topic.as_query().is_some() {
                self.abandoned.push(*topic);
            }
        }
        for topic in topics.iter().filter(|topic| reads.binary_search(topic).is_err()) {
            self.readers.insert(*topic, place);
        }
        *reads = topics.into();
    }

    pub(crate) fn invalidate(&mut self, topic: Topic) {
        for (node, row) in self.readers.get(&topic) {
            self.nodes[usize::from(node)].stale.push(row);
        }
    }

    /// Invalidates each topic once, however often it is named.
    pub(crate) fn invalidate_all(&mut self, mut topics: Vec<Topic>) {
        topics.sort_unstable();
        topics.dedup();
        topics.into_iter().for_each(|topic| self.invalidate(topic));
    }

    pub(crate) fn take_stale(&mut self, node: NodeId) -> Vec<Row> {
        std::mem::take(&mut beside(&mut self.nodes, node.into()).stale)
    }

    pub(crate) fn take_unread_queries(&mut self) -> Vec<(NodeId, u32)> {
        let mut topics = std::mem::take(&mut self.abandoned);
        topics.sort_unstable();
        topics.dedup();
        topics.retain(|topic| self.readers.count(topic) == 0);
        topics.into_iter().filter_map(Topic::as_query).collect()
    }

    pub(crate) fn topic_count(&self) -> usize {
        self.readers.len()
    }
}

//! Who read what, and so who must run again.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use smallvec::SmallVec;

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

/// A [`Place`] in six bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reader(NodeId, [u8; 4]);

/// What one run of a transform read.
#[derive(Default)]
pub(crate) struct Reads {
    pub(crate) topics: Vec<Topic>,
    pub(crate) habits: SmallVec<[Habit; 12]>,
}

/// A read that most runs of a transform make alike. It is kept as a bit and not as a topic.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Habit {
    Singleton(NodeId),
    /// The entry whose key is that of the run.
    OwnKey(NodeId),
}

impl Habit {
    pub(crate) fn node(self) -> NodeId {
        let (Self::Singleton(node) | Self::OwnKey(node)) = self;
        node
    }
}

/// Two habits that share a bit only cause needless runs.
fn bit_at(position: usize) -> u32 {
    1 << (position as u32 % u32::BITS)
}

#[derive(Default)]
struct NodeRuns {
    /// By the row of the transform's source.
    topics: Vec<Box<[Topic]>>,
    /// The same, with a bit for each of `habits`.
    habit_bits: Vec<u32>,
    /// Those that some run has had.
    habits: Vec<Habit>,
    /// The nodes with a habit of reading this one.
    habitual_readers: Vec<NodeId>,
    /// Whether one of the nodes in `habits` has changed in this commit.
    is_alerted: bool,
    stale: Vec<Row>,
}

#[derive(Default)]
pub(crate) struct Dependencies {
    nodes: Vec<NodeRuns>,
    readers: MultiMap<Topic, Reader>,
    /// Queries that lost their last reader in this commit. One may gain another before it ends.
    abandoned: Vec<Topic>,
}

impl Dependencies {
    /// Replaces what the run at `place` read.
    pub(crate) fn record(&mut self, (node, row): Place, Reads { mut topics, habits }: Reads) {
        beside(&mut self.nodes, node.into());
        let bits = habits.iter().fold(0, |bits, &habit| bits | self.habit_bit(node, habit));
        let runs = &mut self.nodes[usize::from(node)];
        if bits != runs.habit_bits.get(row as usize).copied().unwrap_or_default() {
            *beside(&mut runs.habit_bits, row) = bits;
        }

        topics.sort_unstable();
        topics.dedup();
        if topics == runs.topics.get(row as usize).map_or(&[][..], |old| old) {
            return;
        }
        let (reads, reader) = (beside(&mut runs.topics, row), Reader(node, row.to_ne_bytes()));
        for topic in reads.iter().filter(|topic| topics.binary_search(topic).is_err()) {
            if self.readers.remove(topic, reader) && topic.as_query().is_some() {
                self.abandoned.push(*topic);
            }
        }
        for topic in topics.iter().filter(|topic| reads.binary_search(topic).is_err()) {
            self.readers.insert(*topic, reader);
        }
        *reads = topics[..].into();
    }

    fn habit_bit(&mut self, reader: NodeId, habit: Habit) -> u32 {
        let known = &mut self.nodes[usize::from(reader)].habits;
        if let Some(position) = known.iter().position(|&other| other == habit) {
            return bit_at(position);
        }
        let bit = bit_at(known.len());
        known.push(habit);
        self.nodes[usize::from(habit.node())].habitual_readers.push(reader);
        bit
    }

    /// Tells those who read `node` whole, or by habit, that it has changed.
    pub(crate) fn announce(&mut self, node: NodeId) {
        self.invalidate(Topic::everything(node));
        for position in 0..beside(&mut self.nodes, node.into()).habitual_readers.len() {
            let reader = self.nodes[usize::from(node)].habitual_readers[position];
            self.nodes[usize::from(reader)].is_alerted = true;
        }
    }

    pub(crate) fn invalidate(&mut self, topic: Topic) {
        for Reader(node, row) in self.readers.get(&topic) {
            self.nodes[usize::from(node)].stale.push(Row::from_ne_bytes(row));
        }
    }

    /// Invalidates each topic once, however often it is named.
    pub(crate) fn invalidate_all(&mut self, mut topics: Vec<Topic>) {
        topics.sort_unstable();
        topics.dedup();
        topics.into_iter().for_each(|topic| self.invalidate(topic));
    }

    pub(crate) fn has_stale(&self, node: NodeId) -> bool {
        self.nodes
            .get(usize::from(node))
            .is_some_and(|runs| runs.is_alerted || !runs.stale.is_empty())
    }

    /// `changed` gives the rows of `node`'s source for which a habit now reads something else.
    pub(crate) fn take_stale(
        &mut self,
        node: NodeId,
        changed: impl Fn(Habit) -> Vec<Row>,
    ) -> Vec<Row> {
        let runs = beside(&mut self.nodes, node.into());
        let mut stale = std::mem::take(&mut runs.stale);
        if std::mem::take(&mut runs.is_alerted) {
            for (position, &habit) in runs.habits.iter().enumerate() {
                let bits =
                    |row: Row| runs.habit_bits.get(row as usize).copied().unwrap_or_default();
                stale.extend(
                    changed(habit).into_iter().filter(|&row| bits(row) & bit_at(position) != 0),
                );
            }
        }
        stale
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

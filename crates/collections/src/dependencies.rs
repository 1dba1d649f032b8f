//! Who read what, and so who must run again.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use smallvec::SmallVec;

use crate::column::{Column, Lists, Row, SEVERAL, at};
use crate::handles::NodeId;
use crate::multimap::MultiMap;

/// Something that can be read: a node, and a key's hash or a query's number. Two keys with one hash
/// only cause a needless run, so keys themselves need not be kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Topic {
    node: NodeId,
    mark: u32,
    /// The same for all topics of a node.
    is_query: bool,
}

const EVERYTHING: u32 = SEVERAL - 1;

pub(crate) fn hash(value: &impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(value)
}

impl Topic {
    pub(crate) fn everything(node: NodeId) -> Self {
        Self { node, mark: EVERYTHING, is_query: false }
    }

    pub(crate) fn key(node: NodeId, key: &impl Hash) -> Self {
        Self { node, mark: (hash(key) % u64::from(EVERYTHING)) as u32, is_query: false }
    }

    pub(crate) fn query(node: NodeId, query: u32) -> Self {
        Self { node, mark: query, is_query: true }
    }
}

/// One row of one node.
pub(crate) type Place = (NodeId, Row);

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

/// What the runs of one node read of another, by the rows of the reader's source.
struct Link {
    read: NodeId,
    is_of_queries: bool,
    /// In order.
    marks: Lists,
    rows: MultiMap<u32>,
}

#[derive(Default)]
struct NodeRuns {
    links: Vec<Link>,
    /// Each node with a link to this one, and the position of that link.
    readers: Vec<(NodeId, u16)>,
    /// By the row of the transform's source, a bit for each of `habits`.
    habit_bits: Column<u32>,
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
    /// Queries that lost their last reader in this commit. One may gain another before it ends.
    abandoned: Vec<(NodeId, u32)>,
}

impl Dependencies {
    /// Replaces what the run at `place` read.
    pub(crate) fn record(&mut self, (node, row): Place, Reads { mut topics, habits }: Reads) {
        at(&mut self.nodes, node.into());
        let bits = habits.iter().fold(0, |bits, &habit| bits | self.habit_bit(node, habit));
        let runs = &mut self.nodes[usize::from(node)];
        if bits != runs.habit_bits.get(row).copied().unwrap_or_default() {
            *runs.habit_bits.slot(row) = bits;
        }

        topics.sort_unstable();
        topics.dedup();
        for of_node in topics.chunk_by(|left, right| left.node == right.node) {
            self.link(node, of_node[0]);
        }
        for Link { read, is_of_queries, marks, rows } in &mut self.nodes[usize::from(node)].links {
            let own = topics[topics.partition_point(|topic| topic.node < *read)..].iter();
            let own = own.take_while(|topic| topic.node == *read).map(|topic| topic.mark);
            let (old, new) = (marks.get(row), SmallVec::<[u32; 8]>::from_iter(own));
            if *old == *new {
                continue;
            }
            for mark in old.iter().filter(|mark| new.binary_search(mark).is_err()) {
                if rows.remove(mark, row) && *is_of_queries {
                    self.abandoned.push((*read, *mark));
                }
            }
            for mark in new.iter().filter(|mark| old.binary_search(mark).is_err()) {
                rows.insert(*mark, row);
            }
            marks.set(row, &new);
        }
    }

    fn link(&mut self, reader: NodeId, Topic { node: read, is_query, .. }: Topic) {
        let links = &mut self.nodes[usize::from(reader)].links;
        if links.iter().all(|link| link.read != read) {
            let ((marks, rows), position) = (Default::default(), links.len() as u16);
            links.reserve_exact(1);
            links.push(Link { read, is_of_queries: is_query, marks, rows });
            self.nodes[usize::from(read)].readers.push((reader, position));
        }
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
        for position in 0..at(&mut self.nodes, node.into()).habitual_readers.len() {
            let reader = self.nodes[usize::from(node)].habitual_readers[position];
            self.nodes[usize::from(reader)].is_alerted = true;
        }
    }

    /// Whether any run has read it other than by habit.
    pub(crate) fn has_readers(&self, node: NodeId) -> bool {
        !self.readers(node).is_empty()
    }

    pub(crate) fn has_habitual_readers(&self, node: NodeId) -> bool {
        self.nodes.get(usize::from(node)).is_some_and(|runs| !runs.habitual_readers.is_empty())
    }

    fn readers(&self, node: NodeId) -> &[(NodeId, u16)] {
        self.nodes.get(usize::from(node)).map_or(&[][..], |runs| &runs.readers[..])
    }

    pub(crate) fn invalidate(&mut self, Topic { node, mark, .. }: Topic) {
        for position in 0..self.readers(node).len() {
            let (reader, link) = self.readers(node)[position];
            let NodeRuns { links, stale, .. } = &mut self.nodes[usize::from(reader)];
            stale.extend(links[usize::from(link)].rows.get(&mark));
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
        let runs = at(&mut self.nodes, node.into());
        let mut stale = std::mem::take(&mut runs.stale);
        if std::mem::take(&mut runs.is_alerted) {
            for (position, &habit) in runs.habits.iter().enumerate() {
                let bits = |row: Row| runs.habit_bits.get(row).copied().unwrap_or_default();
                stale.extend(
                    changed(habit).into_iter().filter(|&row| bits(row) & bit_at(position) != 0),
                );
            }
        }
        stale
    }

    pub(crate) fn take_unread_queries(&mut self) -> Vec<(NodeId, u32)> {
        let mut queries = std::mem::take(&mut self.abandoned);
        queries.sort_unstable();
        queries.dedup();
        queries.retain(|(node, query)| {
            self.readers(*node).iter().all(|&(reader, link)| {
                self.nodes[usize::from(reader)].links[usize::from(link)].rows.count(query) == 0
            })
        });
        queries
    }

    pub(crate) fn topic_count(&self) -> usize {
        self.nodes.iter().flat_map(|runs| &runs.links).map(|link| link.rows.len()).sum()
    }
}

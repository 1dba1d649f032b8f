//! Building a graph and evaluating it.

use smallvec::SmallVec;

use crate::context::Purpose;
use crate::dependencies::Dependencies;
use crate::diagnostics::Diagnostics;
use crate::handles::NodeId;
use crate::operators::{Operator, Step};
use crate::store::{Store, Upstream};
use crate::table::Table;
use crate::{Collection, Commit, Context, Diagnostic, Input, Key, Transaction, Value};

/// Declares a graph's collections. A transform can capture only handles that already exist, so
/// creation order is evaluation order and a cycle cannot be written.
pub struct Builder<D>(Graph<D>);

/// Collections that are kept consistent with their inputs, one commit at a time.
pub struct Graph<D> {
    pub(crate) nodes: Vec<Node<D>>,
    pub(crate) stores: Vec<Box<dyn Store>>,
    /// By node, what the commit under way has done to it.
    pub(crate) progress: Vec<Progress>,
    dependencies: Dependencies,
    pub(crate) diagnostics: Diagnostics<D>,
}

pub(crate) struct Node<D> {
    pub(crate) name: &'static str,
    /// Absent for inputs.
    pub(crate) operator: Option<Box<dyn Operator<D>>>,
    /// Those whose changes its operator follows.
    sources: SmallVec<[NodeId; 4]>,
    /// How often its transform ran in the last commit.
    pub(crate) runs: usize,
}

/// A commit passes over the nodes that it leaves untouched, which is nearly all of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Untouched,
    Written,
    Changed,
}

/// The collection with one entry that singletons are mapped from.
pub(crate) const UNIT: NodeId = 0;

impl<D: Diagnostic> Default for Builder<D> {
    fn default() -> Self {
        let (nodes, stores, progress, dependencies, diagnostics) = Default::default();
        let mut builder = Self(Graph { nodes, stores, progress, dependencies, diagnostics });
        let mut unit = Table::default();
        unit.set(&(), Some(()));
        builder.push("unit", &[], Box::new(unit), None);
        builder.0.progress[usize::from(UNIT)] = Progress::Written;
        builder
    }
}

impl<D: Diagnostic> Builder<D> {
    /// Declares a collection that transactions write to.
    pub fn input<K: Key, V: Value>(&mut self, name: &'static str) -> Input<K, V> {
        Input::new(self.push(name, &[], Box::new(Table::<K, V>::default()), None))
    }

    /// The finished graph. Nothing is derived before its first commit.
    pub fn build(self) -> Graph<D> {
        self.0
    }

    pub(crate) fn unit(&self) -> Collection<(), ()> {
        Collection::new(UNIT)
    }

    pub(crate) fn declared(&self) -> Upstream<'_> {
        Upstream(&self.0.stores)
    }

    pub(crate) fn add(
        &mut self,
        name: &'static str,
        sources: &[NodeId],
        store: impl Store,
        operator: impl Operator<D> + 'static,
    ) -> NodeId {
        self.push(name, sources, Box::new(store), Some(Box::new(operator)))
    }

    fn push(
        &mut self,
        name: &'static str,
        sources: &[NodeId],
        store: Box<dyn Store>,
        operator: Option<Box<dyn Operator<D>>>,
    ) -> NodeId {
        let node = NodeId::try_from(self.0.nodes.len()).expect("a graph has at most 65,536 nodes");
        self.0.nodes.push(Node { name, operator, sources: sources.into(), runs: 0 });
        self.0.progress.push(Progress::Untouched);
        self.0.stores.push(store);
        node
    }
}

impl<D: Diagnostic> Graph<D> {
    /// Applies `write` to the inputs, then runs each affected transform once, in dependency order.
    pub fn commit(&mut self, write: impl FnOnce(&mut Transaction<'_>)) -> Commit<'_, D> {
        write(&mut Transaction { stores: &mut self.stores, progress: &mut self.progress });
        for (position, node) in self.nodes.iter_mut().enumerate() {
            node.runs = 0;
            let has_changed = |&source| self.progress[usize::from(source)] == Progress::Changed;
            if self.progress[position] == Progress::Untouched
                && !node.sources.iter().any(has_changed)
                && !self.dependencies.has_stale(position as NodeId)
            {
                continue;
            }
            let (upstream, rest) = self.stores.split_at_mut(position);
            let own = &mut *rest[0];
            if let Some(operator) = &mut node.operator {
                let mut step = Step {
                    node: position as NodeId,
                    name: node.name,
                    upstream: Upstream(upstream),
                    progress: &self.progress,
                    dependencies: &mut self.dependencies,
                    diagnostics: &mut self.diagnostics,
                    runs: 0,
                };
                operator.update(own, &mut step);
                node.runs = step.runs;
            }
            let is_changed =
                own.seal(position as NodeId, Upstream(upstream), &mut self.dependencies);
            self.progress[position] =
                if is_changed { Progress::Changed } else { Progress::Written };
        }
        for (node, query) in self.dependencies.take_unread_queries() {
            self.stores[usize::from(node)].forget(query);
        }
        Commit { graph: self }
    }

    /// Reads the graph as of the last commit.
    pub fn view(&self) -> Context<'_, D> {
        Context::new(Upstream(&self.stores), Purpose::Look)
    }

    /// Every diagnostic that stands, in order, each once.
    pub fn diagnostics(&self) -> impl ExactSizeIterator<Item = &D> {
        self.diagnostics.standing()
    }

    /// The name of each node and how many things it holds, then the same for the record of reads.
    pub fn sizes(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let nodes = self.nodes.iter().zip(&self.stores).skip(1);
        nodes
            .map(|(node, store)| (node.name, store.size()))
            .chain([("reads", self.dependencies.topic_count())])
    }
}

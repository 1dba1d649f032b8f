//! The whole graph, from objects to encoded resources. Every command runs this one.

use mizzen_api::{Diagnostic, Update};
use mizzen_collections::Commit;
use mizzen_mesh::{Builder, Graph, Mesh, Settings};

use crate::ztunnel::Ztunnel;

pub struct Pipeline {
    pub graph: Graph,
    pub mesh: Mesh,
    pub ztunnel: Ztunnel,
}

impl Pipeline {
    pub fn new(settings: &Settings) -> Self {
        let mut builder = Builder::default();
        let mesh = Mesh::declare(&mut builder, settings);
        let ztunnel = Ztunnel::declare(&mut builder, mesh);
        Self { graph: builder.build(), mesh, ztunnel }
    }

    pub fn apply(&mut self, updates: impl IntoIterator<Item = Update>) -> Commit<'_, Diagnostic> {
        let inputs = &self.mesh.inputs;
        self.graph.commit(|transaction| {
            updates.into_iter().for_each(|update| inputs.apply(transaction, update))
        })
    }
}

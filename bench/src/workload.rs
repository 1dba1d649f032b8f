//! What sets one workload apart from another: its mesh, its changes and its proxies.

use crate::mesh::{ChangeKind, Shape};
use crate::proxy::{ProxyKind, Ztunnel};

#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workload {
    /// 1,000 services, 20,000 pods, 200 ztunnels and 1,000 policies.
    Ambient,
}

impl Workload {
    pub(crate) fn shape(self) -> Shape {
        match self {
            Self::Ambient => Shape {
                namespaces: 100,
                services: 1_000,
                pods: 20_000,
                nodes: 200,
                policies: 1_000,
                skew: 1.5,
            },
        }
    }

    pub(crate) fn changes(self) -> &'static [ChangeKind] {
        use ChangeKind::*;
        match self {
            Self::Ambient => &[Pod, PolicyEdit, NewService, SelectorEdit, Irrelevant],
        }
    }

    pub(crate) fn proxy_kind(self) -> &'static dyn ProxyKind {
        match self {
            Self::Ambient => &Ztunnel,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use crate::mesh::{Mesh, Shape};

    pub(crate) fn tiny_mesh(seed: u64) -> Mesh {
        let shape =
            Shape { namespaces: 2, services: 4, pods: 16, nodes: 2, policies: 3, skew: 1.5 };
        Mesh::generate(shape, seed).unwrap()
    }
}

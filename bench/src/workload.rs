//! What sets one workload apart from another: its mesh, its changes and its proxies.

use crate::mesh::{ChangeKind, Shape};
use crate::options::Phase;
use crate::proxy::{Envoy, ProxyKind, Ztunnel};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// 1,000 services, 20,000 pods, 200 ztunnels and 1,000 policies.
    Ambient,
    /// 1,000 services and 2,000 sidecars, each of which sees its own namespace and one other.
    Sidecar,
    /// The same without Sidecar resources, so every sidecar sees every service.
    SidecarUnscoped,
    /// 5,000 HTTPRoutes on one Gateway, each with its own service and pod.
    Gateway,
    /// 20 services and 50 sidecars, at rest.
    Small,
}

impl Workload {
    pub(crate) fn shape(self) -> Shape {
        let sidecar = Shape {
            clusters: 1,
            namespaces: 100,
            services: 1_000,
            pods: 2_300,
            sidecars: 2_000,
            scoped: self == Self::Sidecar,
            extended: false,
            has_gateway: false,
            nodes: 100,
            policies: 200,
            skew: 1.5,
        };
        match self {
            Self::Ambient => {
                Shape { pods: 20_000, sidecars: 0, nodes: 200, policies: 1_000, ..sidecar }
            }
            Self::Sidecar | Self::SidecarUnscoped => sidecar,
            Self::Gateway => {
                Shape { services: 5_000, pods: 5_000, sidecars: 0, has_gateway: true, ..sidecar }
            }
            Self::Small => Shape {
                namespaces: 4,
                services: 20,
                pods: 50,
                sidecars: 50,
                nodes: 3,
                policies: 4,
                ..sidecar
            },
        }
    }

    /// Without scopes istiod needs minutes for each start, so all but the first have to be asked for.
    pub(crate) fn phases(self) -> &'static [Phase] {
        match self {
            Self::Ambient | Self::Sidecar => {
                &[Phase::Single, Phase::Churn, Phase::Storm, Phase::Contention]
            }
            Self::SidecarUnscoped | Self::Gateway => &[Phase::Single, Phase::Churn],
            Self::Small => &[],
        }
    }

    pub(crate) fn changes(self) -> &'static [ChangeKind] {
        use ChangeKind::*;
        match self {
            Self::Ambient => &[Pod, PolicyEdit, NewService, SelectorEdit, Irrelevant],
            Self::Gateway => &[Pod, NewRoute, RouteEdit, Irrelevant],
            _ => &[Pod, PolicyEdit, RouteEdit, NewService, Irrelevant],
        }
    }

    /// Few where one change costs istiod half a minute.
    pub(crate) fn samples(self, kind: ChangeKind) -> u32 {
        match (self, kind) {
            (Self::Ambient, _) => 20,
            (Self::Sidecar | Self::Gateway, _) => 10,
            (Self::SidecarUnscoped, ChangeKind::RouteEdit | ChangeKind::NewService) => 1,
            _ => 5,
        }
    }

    /// Longer than the 10 s for which istiod holds a push back.
    pub(crate) fn churn_seconds(self) -> u32 {
        match self {
            Self::Ambient => 15,
            Self::Sidecar | Self::SidecarUnscoped | Self::Gateway => 12,
            Self::Small => 5,
        }
    }

    pub(crate) fn proxy_kind(self) -> &'static dyn ProxyKind {
        match self {
            Self::Ambient => &Ztunnel,
            _ => &Envoy,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::Workload;
    use crate::mesh::{Mesh, Shape};

    pub(crate) fn tiny_mesh(seed: u64) -> Mesh {
        let full = Workload::Ambient.shape();
        let shape = Shape { namespaces: 2, services: 4, pods: 16, nodes: 2, policies: 3, ..full };
        Mesh::generate(shape, seed).unwrap()
    }

    pub(crate) fn scoped_mesh(seed: u64) -> Mesh {
        let shape = Shape { pods: 60, scoped: true, ..Workload::Small.shape() };
        Mesh::generate(shape, seed).unwrap()
    }
}

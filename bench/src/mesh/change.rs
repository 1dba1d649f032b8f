//! The changes that a benchmark makes. They follow from the seed, so every run sees the same ones.

use anyhow::{Context, Result, ensure};

use super::{Mesh, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum ChangeKind {
    /// A pod is added, turns unready or is deleted.
    Pod,
    /// An AuthorizationPolicy admits or refuses one more caller.
    PolicyEdit,
    /// A VirtualService sends one percent more to the canary, or an HTTPRoute gains a rule.
    RouteEdit,
    /// An HTTPRoute is created for a new host.
    NewRoute,
    /// A Service is created over running pods.
    NewService,
    /// A Service's selector is narrowed to one version, or widened again.
    SelectorEdit,
    /// A pod annotation is edited, which alters nothing for any proxy.
    Irrelevant,
    /// The mesh-wide PeerAuthentication turns from STRICT to PERMISSIVE, or back.
    MeshWide,
}

impl ChangeKind {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Pod => "One pod",
            Self::PolicyEdit => "One policy edit",
            Self::RouteEdit => "One route edit",
            Self::NewRoute => "One new route",
            Self::NewService => "One new service",
            Self::SelectorEdit => "One selector edit",
            Self::Irrelevant => "One irrelevant edit",
            Self::MeshWide => "One mesh-wide edit",
        }
    }
}

impl Mesh {
    /// Makes one change, and returns the objects that Kubernetes and its controllers would write.
    pub(crate) fn change(&mut self, kind: ChangeKind) -> Result<Vec<Subject>> {
        Ok(match kind {
            ChangeKind::Pod => self.change_pod()?,
            ChangeKind::PolicyEdit => {
                ensure!(!self.policies.is_empty(), "the mesh has no policies");
                let caller = self.draw_app();
                let id = self.random.usize(..self.policies.len());
                self.policies[id].callers.push(caller);
                self.policies[id].generation += 1;
                vec![Subject::Policy(id)]
            }
            ChangeKind::NewRoute => vec![self.add_gateway_route()],
            ChangeKind::RouteEdit if self.has_gateway => vec![self.edit_gateway_route()],
            ChangeKind::RouteEdit => {
                let has_room =
                    |&id: &usize| self.services[id].canary_weight.is_some_and(|it| it < 99);
                let candidates = Vec::from_iter((0..self.services.len()).filter(has_room));
                let service = self.random.choice(candidates).context("the mesh has no routes")?;
                self.services[service].canary_weight.iter_mut().for_each(|weight| *weight += 1);
                vec![Subject::Route { service }]
            }
            ChangeKind::NewService => {
                let app = self.draw_app();
                let name = format!("{}-alias-{}", self.apps[app].name, self.services.len());
                let id = self.add_service(app, name);
                (self.services[id].home, self.services[id].is_everywhere) = (0, false);
                self.service_at_home(id)
            }
            ChangeKind::SelectorEdit => {
                let id = self.draw_service_with_canary()?;
                self.services[id].stable_only ^= true;
                self.service_at_home(id)
            }
            ChangeKind::Irrelevant => {
                let id = self.take_untouched_pod()?;
                self.pods[id].backups += 1;
                vec![Subject::Pod(id)]
            }
            ChangeKind::MeshWide => {
                self.strict ^= true;
                vec![Subject::MeshMtls]
            }
        })
    }

    fn change_pod(&mut self) -> Result<Vec<Subject>> {
        let mut id = self.take_untouched_pod()?;
        let way = match self.is_ambient() {
            true => self.untouched_pods.len() % 3,
            // A sidecar that is connected stays, so only the other pods can go.
            false if id < self.sidecars || self.has_gateway => self.untouched_pods.len() % 2,
            false => 2,
        };
        match way {
            0 => id = self.add_pod(self.pods[id].app),
            1 => self.pods[id].ready = false,
            _ => self.pods[id].deleted = true,
        }
        let pod = &self.pods[id];
        let services = self.apps[pod.app].services.iter();
        let (slice, cluster) = (pod.slice, self.cluster_of(pod));
        let services = services.filter(|&&id| self.services[id].is_in(cluster));
        let slices = services.map(|&service| Subject::Slice { service, slice, cluster });
        Ok([Subject::Pod(id)].into_iter().chain(slices).collect())
    }

    /// No pod changes twice, or a later change could undo one that is still on its way.
    fn take_untouched_pod(&mut self) -> Result<usize> {
        self.untouched_pods.pop().context("the mesh has too few pods for this many changes")
    }

    fn draw_service_with_canary(&mut self) -> Result<usize> {
        let has_canary = |&service: &usize| {
            let service = &self.services[service];
            let pods = self.apps[service.app].pods.iter().map(|&id| &self.pods[id]);
            let mut pods = pods.filter(|pod| self.cluster_of(pod) == service.home);
            pods.any(|pod| !pod.deleted && pod.version != super::STABLE_VERSION)
        };
        let candidates: Vec<_> = (0..self.services.len()).filter(has_canary).collect();
        self.random.choice(candidates).context("no service has pods of two versions left")
    }
}

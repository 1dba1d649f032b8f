//! Changes that can go on for ever: the mesh keeps its size, and no name or address comes back.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use super::{Controller, Mesh, ROOT_NAMESPACE, Subject};

/// Above those of any generated mesh, with room for days.
const FIRST_NEW_POD_IP: Ipv4Addr = Ipv4Addr::new(11, 0, 0, 0);

#[derive(Clone, Copy)]
pub(crate) enum Turnover {
    Pod,
    Policy,
    Service,
    Route,
}

impl Mesh {
    /// Moves it to other namespaces and addresses, so that it can share a cluster with another.
    pub(crate) fn moved_aside(mut self, prefix: &str) -> Self {
        let namespaces = self.apps.iter_mut().map(|app| &mut app.namespace);
        for namespace in namespaces.chain(&mut self.namespaces).filter(|it| *it != ROOT_NAMESPACE) {
            namespace.insert_str(0, prefix);
        }
        let raise = |ip: &mut Ipv4Addr, by: u32| *ip = Ipv4Addr::from_bits(ip.to_bits() + by);
        self.pods.iter_mut().for_each(|pod| raise(&mut pod.ip, 1 << 22));
        self.services.iter_mut().flat_map(|it| &mut it.ip).for_each(|ip| raise(ip, 1 << 15));
        self
    }

    /// Puts a successor in the place of one thing, and returns the objects to write, its own first.
    /// No `serial` may be given twice.
    pub(crate) fn turn_over(&mut self, what: Turnover, serial: u32) -> Result<Vec<Subject>> {
        Ok(match what {
            Turnover::Pod => {
                let app = self.draw_stateless_app()?;
                let id = *self.random.choice(&self.apps[app].pods).context("it has no pods")?;
                let pod = &mut self.pods[id];
                pod.name = format!("{}-r{serial:x}", pod.owner);
                pod.ip = Ipv4Addr::from_bits(FIRST_NEW_POD_IP.to_bits() + serial);
                pod.node = self.random.usize(..self.nodes.len());
                let (slice, services) = (pod.slice, self.apps[app].services.iter());
                let slices = services.map(|&service| Subject::Slice { service, slice, cluster: 0 });
                [Subject::Pod(id)].into_iter().chain(slices).collect()
            }
            Turnover::Policy => {
                let (id, caller) = (self.random.usize(..self.policies.len()), self.draw_app());
                self.policies[id].name = format!("policy-r{serial:x}");
                self.policies[id].callers[0] = caller;
                vec![Subject::Policy(id)]
            }
            Turnover::Service => {
                let app = self.draw_stateless_app()?;
                let service = self.apps[app].services[0];
                self.services[service].name = format!("{}-r{serial:x}", self.apps[app].name);
                let routing = [Subject::Route { service }, Subject::Rule { service }];
                let routing = routing.into_iter().filter(|&subject| self.has(subject));
                self.service_with_slices(service).chain(routing).collect()
            }
            Turnover::Route => {
                let is_routed = |&id: &usize| self.services[id].canary_weight.is_some();
                let routed = Vec::from_iter((0..self.services.len()).filter(is_routed));
                let service = self.random.choice(routed).context("the mesh has no routes")?;
                self.services[service].canary_weight = Some(self.random.u32(1..100));
                vec![Subject::Route { service }]
            }
        })
    }

    fn draw_stateless_app(&mut self) -> Result<usize> {
        let is_stateless = |&app: &usize| self.apps[app].controller == Controller::ReplicaSet;
        let apps = Vec::from_iter((0..self.apps.len()).filter(is_stateless));
        self.random.choice(apps).context("the mesh has no Deployment")
    }
}

//! Random edits, read and acknowledged at random moments.

use std::time::Duration;

use fastrand::Rng;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use mizzen_xds::Protocol;
use tokio::time::advance;

use super::client::Envoy;
use super::mesh::{Mesh, PROTOCOLS};

struct Run {
    random: Rng,
    mesh: Mesh,
    envoy: Envoy,
    /// For each port, the cluster that it leads to. Even ports are HTTP.
    ports: [Option<String>; 4],
    edits: usize,
}

impl Run {
    fn step(&mut self) -> bool {
        let response = self.envoy.step();
        assert_eq!(self.envoy.broken(), [""; 0], "after {response:?}");
        response.is_some()
    }

    /// Lets the proxy get some of the way.
    async fn dawdle(&mut self) {
        for _ in 0..self.random.usize(..5) {
            match self.random.u8(..4) {
                0 => drop(self.envoy.acknowledge()),
                1 => advance(Duration::from_millis(self.random.u64(..50))).await,
                _ => drop(self.step()),
            }
        }
    }

    /// Lets it get all the way, past any spacing of listeners.
    async fn settle(&mut self) {
        for _ in 0..2 {
            while self.step() || self.envoy.acknowledge() {}
            advance(Duration::from_millis(510)).await;
        }
        while self.step() || self.envoy.acknowledge() {}
    }

    fn lead(&mut self, port: usize, cluster: Option<&str>) {
        let name = format!("port-{port}");
        let [to, rds] =
            [cluster.map(|to| format!("to:{to}")), cluster.map(|_| format!("rds:{name}"))]
                .map(Option::unwrap_or_default);
        if port.is_multiple_of(2) {
            self.mesh.set(ROUTE, &name, &to).set(LISTENER, &name, &rds);
        } else {
            self.mesh.set(LISTENER, &name, &to);
        }
    }

    /// Moves a port to a new cluster or closes it, in one commit or in two.
    async fn shift(&mut self, port: usize) {
        let new = (self.random.u8(..8) > 0).then(|| format!("subset-{}", self.edits));
        let old = std::mem::replace(&mut self.ports[port], new.clone());
        let is_split = old.is_some() && self.random.bool();
        let mut halves = [true, false];
        self.random.shuffle(&mut halves);
        for is_route in halves {
            if is_route {
                self.lead(port, new.as_deref());
            } else {
                for (cluster, words) in [(&old, ""), (&new, "v1")] {
                    cluster.iter().for_each(|cluster| _ = self.mesh.set(CLUSTER, cluster, words));
                }
            }
            if is_split {
                self.mesh.commit();
                self.dawdle().await;
            }
        }
        self.mesh.commit();
        // What a proxy does not have yet is not held back for a missing half.
        if old.is_none() {
            self.settle().await;
        }
    }

    async fn edit(&mut self) {
        self.edits += 1;
        let (port, words) = (self.random.usize(..self.ports.len()), format!("v{}", self.edits));
        match (self.random.u8(..8), &self.ports[port]) {
            (0, Some(cluster)) => self.mesh.set(CLUSTER, cluster, &words).commit(),
            (1, Some(cluster)) => self.mesh.set(ASSIGNMENT, cluster, &words).commit(),
            (2, _) => self.mesh.set(LISTENER, "inbound", &words).commit(),
            (3, _) if self.envoy.warming.is_empty() => {
                // In the other protocol it could not say what it holds.
                if self.envoy.protocol != Protocol::Delta {
                    self.settle().await;
                }
                self.envoy.reconnect(&self.mesh, &[CLUSTER, ASSIGNMENT, LISTENER, ROUTE]);
                self.settle().await;
            }
            _ => self.shift(port).await,
        }
        self.dawdle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_envoy_never_routes_to_a_cluster_it_lacks_and_ends_equal_to_a_fresh_one() {
    for (seed, protocol) in (0..60).flat_map(|seed| PROTOCOLS.map(|protocol| (seed, protocol))) {
        println!("seed {seed} in {protocol:?}");
        let mesh = Mesh::new();
        let envoy = mesh.started(protocol);
        let mut run =
            Run { random: Rng::with_seed(seed), mesh, envoy, ports: Default::default(), edits: 0 };
        for _ in 0..8 {
            for _ in 0..5 {
                run.edit().await;
            }
            run.settle().await;
            assert_eq!(run.envoy.held, run.mesh.started(protocol).held);
        }
    }
}

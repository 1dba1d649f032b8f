//! One Gateway in front of a mesh, with a route for each service.

use super::{App, Controller, Mesh, Port, ROOT_NAMESPACE, Subject};

pub(crate) const GATEWAY_NAME: &str = "edge";
static GATEWAY_PORTS: [Port; 1] =
    [Port { name: "http", service: 80, container: 80, targeted_by_name: false }];

/// An HTTPRoute with a host of its own.
#[derive(Clone)]
pub(crate) struct GatewayRoute {
    pub service: usize,
    /// Each matches one version of an API. An edit adds one.
    pub rules: u32,
}

impl Mesh {
    /// The gateway is deployed by hand, so that no control plane has to make its pod.
    pub(super) fn finish_with_gateway(&mut self) {
        self.untouched_pods = (0..self.pods.len()).collect();
        self.random.shuffle(&mut self.untouched_pods);
        let routes = (0..self.services.len()).map(|service| GatewayRoute { service, rules: 1 });
        self.gateway_routes = routes.collect();

        let (namespace, name) = (ROOT_NAMESPACE.into(), GATEWAY_NAME.into());
        self.apps.push(App::new(namespace, name, Controller::ReplicaSet, &GATEWAY_PORTS));
        self.add_service(self.node_proxy, GATEWAY_NAME.into());
        self.add_pod(self.node_proxy);
    }

    pub(super) fn add_gateway_route(&mut self) -> Subject {
        let service = self.draw_app();
        self.gateway_routes.push(GatewayRoute { service, rules: 1 });
        Subject::GatewayRoute(self.gateway_routes.len() - 1)
    }

    pub(super) fn edit_gateway_route(&mut self) -> Subject {
        let id = self.random.usize(..self.gateway_routes.len());
        self.gateway_routes[id].rules += 1;
        Subject::GatewayRoute(id)
    }

    pub(crate) fn gateway_host(&self, route: usize) -> String {
        let service = &self.services[self.gateway_routes[route].service];
        format!("{}-{route}.example.com", service.name)
    }
}

//! The service that a Kubernetes Service defines.

use mizzen_api::kubernetes::{self, ServiceType, TrafficPolicy};
use mizzen_api::{Kind, ObjectKey};

use super::{Balancing, Port, Routing, Service};
use crate::waypoints::Waypoints;
use crate::{Context, Objects};

pub(super) fn service(
    context: &Context<'_>,
    objects: Objects,
    waypoints: Waypoints,
    key: &ObjectKey,
    service: &kubernetes::Service,
) -> Option<Service> {
    let spec = &service.spec;
    // Such a name is only an alias in DNS.
    if spec.r#type == ServiceType::ExternalName {
        return None;
    }
    let origin = key.of_kind(Kind::Service);
    let routing = Routing::from_metadata(context, objects, waypoints, &origin, &service.metadata);
    let balancing = match spec.internal_traffic_policy {
        TrafficPolicy::Local => Balancing::OnlyNode,
        TrafficPolicy::Cluster => {
            Balancing::from_distribution(&spec.traffic_distribution).unwrap_or(routing.balancing)
        }
    };
    let port = |port: &kubernetes::ServicePort| Port {
        number: port.port,
        name: port.name.clone(),
        protocol: port.application_protocol(),
        target: port.target(),
    };
    Some(Service {
        origin,
        age: service.metadata.age(),
        addresses: spec.addresses().map(Into::into).collect(),
        global: None,
        ip_families: spec.ip_families.as_slice().into(),
        ports: spec.ports.iter().map(port).collect(),
        selector: spec.selector.clone(),
        subject_alt_names: Box::default(),
        routing: Routing {
            balancing,
            includes_unready: spec.publish_not_ready_addresses,
            ..routing
        },
    })
}

//! Where a route's references to backends lead.

use mizzen_api::gateway::BackendRef;
use mizzen_api::networking::{Destination, PortSelector};

use super::routes::Subject;
use super::verdicts::Fault;
use crate::services::ServiceKey;

/// A backend that cannot be reached keeps its share of the traffic, which then fails.
pub(super) struct Resolved {
    pub(super) destination: Destination,
    pub(super) fault: Option<Fault>,
}

/// Those that get traffic, each with its weight. One alone needs none.
pub(super) fn weighted(backends: &[BackendRef]) -> impl Iterator<Item = (&BackendRef, i32)> {
    let live = backends.iter().filter(|backend| backend.weight != 0);
    let is_alone = live.clone().count() == 1;
    live.map(move |backend| (backend, if is_alone { 0 } else { backend.weight }))
}

impl Subject<'_, '_> {
    /// An error is a reference that makes no sense, and costs the whole route.
    pub(super) fn resolve(&self, backend: &BackendRef, is_mesh: bool) -> Result<Resolved, Fault> {
        let (converter, context, own) = (self.converter, self.context, &self.object);
        let key = backend.key(&own.key);
        let nowhere = |reason, message: String| {
            let fault = Some(Fault::new(reason, message));
            Ok(Resolved { destination: Destination::default(), fault })
        };
        let senseless = |problem| {
            Err(Fault::new("InvalidDestination", format!("the backend {} {problem}", backend.name)))
        };
        let (group, kind) = (backend.group.as_str(), backend.kind.as_str());
        let is_service = (group, kind) == ("", "Service");
        // Clients in the mesh could reach any service without the route.
        let is_allowed = is_mesh
            || key.namespace == own.key.namespace
            || is_service
                && converter.grants.allows(context, own.kind, &own.key.namespace, kind, &key);
        if !is_allowed {
            return nowhere("RefNotPermitted", format!("no ReferenceGrant allows {kind} {key}"));
        }
        let (host, exists) = if backend.is_hostname() {
            if !backend.namespace.is_empty() {
                return senseless("is a Hostname, so it cannot have a namespace");
            }
            let service = ServiceKey { namespace: key.namespace, hostname: key.name };
            let exists = converter.sources.registry.service(context, &service).is_some();
            (service.hostname, exists)
        } else if is_service || (group, kind) == ("multicluster.x-k8s.io", "ServiceImport") {
            if is_service && key.name.contains('.') {
                return senseless("must be the name of a Service, not its host");
            }
            let exists = context.get(converter.sources.objects.services, &key).is_some();
            (converter.service_host(&key), exists)
        } else {
            return nowhere(
                "InvalidKind",
                format!("a {kind} of the group {group:?} is no backend"),
            );
        };
        let Some(port) = backend.port else { return senseless("has no port") };
        let fault =
            (!exists).then(|| Fault::new("BackendNotFound", format!("{host} does not exist")));
        let port = Some(PortSelector { number: port.into() });
        Ok(Resolved { destination: Destination { host, port, ..Destination::default() }, fault })
    }
}

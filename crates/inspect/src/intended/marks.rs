//! The names by which an Envoy's resources refer to an object.

use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::Text;
use mizzen_translate::Pipeline;

pub(super) fn marks(pipeline: &Pipeline, ObjectRef { kind, key }: &ObjectRef) -> Vec<String> {
    let (view, objects) = (pipeline.graph.view(), pipeline.mesh.objects);
    let path = |key: &ObjectKey, kind| format!("namespaces/{}/{kind}/{}", key.namespace, key.name);
    let host = |key: &ObjectKey, host: &Text| match host.contains(['.', '*']) {
        true => host.to_string(),
        false => format!("{host}.{}.svc.", key.namespace),
    };
    let mut marks = Vec::new();
    match kind {
        Kind::Service => marks.push(host(key, &key.name)),
        Kind::ServiceEntry => {
            let entry = view.get(objects.service_entries, key);
            marks.extend(entry.iter().flat_map(|entry| &entry.spec.hosts).map(String::from));
        }
        Kind::DestinationRule => {
            marks.push(path(key, "destination-rule"));
            marks.extend(
                view.get(objects.destination_rules, key).map(|it| host(key, &it.spec.host)),
            );
        }
        Kind::BackendTlsPolicy => {
            let policy = view.get(objects.backend_tls_policies, key).into_iter();
            let targets =
                policy.flat_map(|it| &it.spec.target_refs).filter_map(|it| it.object(key));
            let services =
                targets.filter(|it| matches!(it.kind, Kind::Service | Kind::ServiceEntry));
            marks.extend(services.flat_map(|service| self::marks(pipeline, &service)));
        }
        // The filter that stands in for a module has the module's name.
        Kind::WasmPlugin | Kind::TrafficExtension => {
            let spec = match kind {
                Kind::WasmPlugin => view.get(objects.wasm_plugins, key).map(|it| &it.spec),
                _ => view.get(objects.traffic_extensions, key).map(|it| &it.spec),
            };
            let name = format!("trafficextension/{}.{}", key.namespace, key.name);
            marks.extend(spec.and_then(|spec| spec.denial).map(|_| name));
        }
        // Their rules have names, of their own or after the route.
        Kind::HttpRoute | Kind::GrpcRoute => {
            let spec = match kind {
                Kind::HttpRoute => view.get(objects.http_routes, key).map(|it| &it.spec),
                _ => view.get(objects.grpc_routes, key).map(|it| &it.spec),
            };
            let rules = spec.into_iter().flat_map(|spec| spec.rules.iter().flatten());
            marks.extend(rules.map(|rule| rule.name.to_string()));
            marks.push(format!("{}.{}.", key.namespace, key.name));
        }
        // The VirtualServices that istiod makes of them have names that begin so.
        Kind::TlsRoute | Kind::TcpRoute => marks.push(path(key, "virtual-service")),
        // A delegate's routes go by the name of each that borrows them.
        Kind::VirtualService => {
            for (root, service) in view.all(objects.virtual_services) {
                let mut delegates =
                    service.spec.http.iter().filter_map(|rule| rule.delegate.as_ref());
                let borrows = delegates.any(|delegate| {
                    let namespace = Some(&delegate.namespace).filter(|it| !it.is_empty());
                    delegate.name == key.name
                        && *namespace.unwrap_or(&root.namespace) == key.namespace
                });
                if root == key || borrows {
                    marks.push(path(root, "virtual-service"));
                    marks.extend(service.spec.hosts.iter().map(|name| host(root, name)));
                }
            }
        }
        _ => {}
    }
    // Route tables have hosts in lower case, and clusters as they are written.
    marks.extend(Vec::from_iter(marks.iter().map(|mark| mark.to_ascii_lowercase())));
    marks.retain(|mark| !mark.is_empty());
    marks
}

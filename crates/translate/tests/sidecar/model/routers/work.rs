//! A change costs the same on a gateway of any size.

use super::*;

const SIZES: [usize; 2] = [100, 5000];

fn route(number: usize, host: &str) -> String {
    routes(&format!("shop/r{number}"), &format!("r{number}.example.com"), &http_to(host))
}

/// Each route has its own host and service.
fn crowded(size: usize) -> World {
    let own = (0..size).flat_map(|number| {
        let address = format!("10.96.{}.{}", number / 250, number % 250 + 1);
        [route(number, &format!("s{number}")), service(&format!("shop/s{number}"), &address)]
    });
    let mut documents = Vec::from_iter(own);
    documents.push(gateway("edge/main", &server(80, "HTTP", "'*'", "")));
    world(&Vec::from_iter(documents.iter().map(String::as_str)))
}

#[test]
fn a_route_builds_only_its_own_virtual_host() {
    let [small, large] = SIZES.map(|size| {
        let mut world = crowded(size);
        let mut added = world.put(&route(9999, "s1"));
        // Whether its shard is new depends on the others.
        added.remove("gateway table shards");
        let edited = world.put(&route(7, "s8"));
        let view = world.0.graph.view();
        let table = &view.get(world.0.envoy.resources, &0).unwrap().routes[0][0];
        assert_eq!(table.dependencies().count(), size + 1);
        for runs in [&added, &edited] {
            assert_eq!((runs["gateway virtual hosts"], runs["gateway table parts"]), (1, 1));
            for untouched in ["scopes", "gateway listeners", "cluster groups", "outbound clusters"]
            {
                assert_eq!(runs.get(untouched), None, "{untouched}");
            }
        }

        let with_service = world.put(&service("shop/new", "10.97.0.1"));
        assert_eq!((with_service["outbound clusters"], with_service["assignment tables"]), (1, 1));
        let with_gateway = world.put(&gateway("edge/other", &server(80, "HTTP", "'*'", "")));
        for runs in [&with_service, &with_gateway] {
            assert_eq!(runs.get("gateway virtual hosts"), None);
        }
        [added, edited]
    });
    assert_eq!(small, large);
}

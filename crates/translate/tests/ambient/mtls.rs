//! PeerAuthentication, by verdict.

use crate::support::{Mesh, ROOT, WEB, peer_authentication, pod, pod_uid};
use crate::verdict::{CLERK, PLAINTEXT};

/// With none, the level has no policy or the port no entry.
const MODES: [Option<&str>; 5] =
    [None, Some("UNSET"), Some("DISABLE"), Some("PERMISSIVE"), Some("STRICT")];

fn wide(namespace: &str, mode: &str) -> String {
    peer_authentication(&format!("{namespace}/default"), &format!("mtls: {{mode: {mode}}}"))
}

fn own(mode: &str, ports: &[(u32, &str)]) -> String {
    let ports = ports.iter().map(|(port, mode)| format!("{port}: {{mode: {mode}}}, "));
    let ports = String::from_iter(ports);
    peer_authentication(
        "shop/web",
        &format!("{WEB}, mtls: {{mode: {mode}}}, portLevelMtls: {{{ports}}}"),
    )
}

fn web_under(policies: &[&str]) -> Mesh {
    Mesh::of(&[&[&*pod("shop/web", "app: web")], policies].concat())
}

fn is_strict(widest_first: &[Option<&str>]) -> bool {
    widest_first.iter().flatten().rfind(|&&mode| mode != "UNSET") == Some(&"STRICT")
}

fn open_ports(mesh: &Mesh) -> Vec<u32> {
    let ports = [80, 8080, 9090];
    assert!(ports.iter().all(|&port| mesh.admits("shop/web", CLERK, port)), "mTLS always passes");
    ports.into_iter().filter(|&port| mesh.admits("shop/web", PLAINTEXT, port)).collect()
}

#[test]
fn the_narrowest_mode_that_is_set_holds_in_every_combination_and_order_of_arrival() {
    let all = (0..625).map(|number| [1, 5, 25, 125].map(|place| MODES[number / place % 5]));
    let all =
        Vec::from_iter(all.filter(|[.., workload, port]| workload.is_some() || port.is_none()));
    assert_eq!(all.len(), 525);
    for levels @ [mesh, namespace, workload, port] in all {
        let policies = [
            workload.map(|mode| own(mode, port.map(|mode| (8080, mode)).as_slice())),
            namespace.map(|mode| wide("shop", mode)),
            mesh.map(|mode| wide(ROOT, mode)),
        ];
        let policies = Vec::from_iter(policies.iter().flatten().map(String::as_str));
        let mut narrowest_first = web_under(&[]);
        policies.iter().for_each(|policy| drop(narrowest_first.put(policy)));

        let mut expected = vec![80, 8080, 9090];
        expected.retain(|&port| !is_strict(&levels[..if port == 8080 { 4 } else { 3 }]));
        assert_eq!(open_ports(&web_under(&policies)), expected, "{levels:?}");
        assert_eq!(open_ports(&narrowest_first), expected, "{levels:?}, one at a time");
    }
}

#[test]
fn a_policy_with_an_exception_replaces_the_shared_strict_one() {
    let mesh = web_under(&[&wide(ROOT, "STRICT"), &own("UNSET", &[(9090, "PERMISSIVE")])]);
    let listed = mesh.workload(&pod_uid("shop/web")).unwrap().authorization_policies;
    assert_eq!(listed, ["shop/converted_peer_authentication_web"]);
    assert_eq!(open_ports(&mesh), [9090]);
}

#[test]
fn each_of_several_exceptions_holds() {
    for (base, exception, open) in
        [("PERMISSIVE", "STRICT", &[80][..]), ("STRICT", "PERMISSIVE", &[8080, 9090])]
    {
        let ports = own("UNSET", &[(8080, exception), (9090, exception)]);
        assert_eq!(open_ports(&web_under(&[&wide(ROOT, base), &ports])), open);
    }
}

#[test]
fn an_empty_selector_is_the_same_as_none() {
    let mesh = web_under(&[&peer_authentication("shop/all", "selector: {}, mtls: {mode: STRICT}")]);
    assert!(open_ports(&mesh).is_empty() && mesh.departs());
}

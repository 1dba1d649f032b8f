//! PeerAuthentication, by verdict.

use super::verdict::{CLERK, Request, Transport};
use super::{HTTP, TCP, Web, object};

/// With none, the level has no policy or the port no entry.
const MODES: [Option<&str>; 5] =
    [None, Some("UNSET"), Some("DISABLE"), Some("PERMISSIVE"), Some("STRICT")];

const UNDECLARED: u16 = 7000;

#[test]
fn the_narrowest_mode_that_is_set_holds_in_every_combination() {
    for number in 0..625 {
        let levels @ [mesh, namespace, workload, port] =
            [1, 5, 25, 125].map(|place| MODES[number / place % 5]);
        if workload.is_none() && port.is_some() {
            continue;
        }
        let exceptions = port.map_or_else(String::new, |mode| {
            format!("{HTTP}: {{mode: {mode}}}, {UNDECLARED}: {{mode: {mode}}}")
        });
        let own =
            format!("selector: {{matchLabels: {{app: web}}}}, portLevelMtls: {{{exceptions}}}");
        let policies = [
            ("istio-system/all", mesh, ""),
            ("shop/all", namespace, ""),
            ("shop/web", workload, &own),
        ];
        let policies = policies.iter().filter_map(|&(path, mode, more)| {
            Some(object("PeerAuthentication", path, &format!("mtls: {{mode: {}}}, {more}", mode?)))
        });
        let web = Web::under(&[&Vec::from_iter(policies).join("\n---\n")]);

        for (port, depth) in [(HTTP, 4), (UNDECLARED, 4), (TCP, 3), (UNDECLARED + 1, 3)] {
            let mode = levels[..depth].iter().flatten().rfind(|&&mode| mode != "UNSET").copied();
            let admitted = [Transport::Plaintext, Transport::Mutual, Transport::Tunnel]
                .map(|transport| web.admits(Request { transport, port, ..CLERK }));
            let expected = [mode != Some("STRICT"), mode != Some("DISABLE"), true];
            assert_eq!(admitted, expected, "{levels:?} on port {port}");
        }
    }
}

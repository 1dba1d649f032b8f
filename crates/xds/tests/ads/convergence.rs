//! A client that applies every delta ends with what a fresh one is sent.

use fastrand::Rng;
use mizzen_wire::type_url::{ADDRESS, AUTHORIZATION};

use crate::support::{Client, Server, request, tagged};

/// Enough names for several pages.
const PODS: usize = 400;

fn change(server: &mut Server, random: &mut Rng, policy: &mut u32) {
    let rotates_policy = random.u8(..6) == 0;
    if rotates_policy {
        server.stage(AUTHORIZATION, &format!("p{policy}"), "");
        *policy += 1;
        server.stage(AUTHORIZATION, &format!("p{policy}"), "deny");
        server.stage(ADDRESS, "guarded", &format!("node:here policy:p{policy}"));
    }
    for _ in 0..random.choice([1, 3, PODS]).unwrap() {
        let (alias, parent) = (random.u8(..50), random.u8(..8));
        let node = if random.u8(..50) == 0 { "here" } else { "there" };
        let (name, body) = match random.u8(..20) {
            0 => (format!("service-{parent}"), format!("alias:/{alias}")),
            _ => {
                let body = format!("alias:/{alias} parent:service-{parent} node:{node}");
                (format!("pod-{}", random.usize(..PODS)), body)
            }
        };
        server.stage(ADDRESS, &name, if random.u8(..4) == 0 { "" } else { &body });
    }
    server.publish();
}

fn read_some(client: &mut Client, responses: usize) {
    for _ in 0..responses {
        client.response();
        let guarded = client.held.get(&(ADDRESS.into(), "guarded".into()));
        for policy in guarded.iter().flat_map(|(_, body)| tagged(body, "policy:")) {
            let key = (AUTHORIZATION.into(), policy.to_string());
            assert!(client.held.contains_key(&key), "{policy} is listed and not held");
        }
    }
}

fn converges(on_demand: bool) {
    for seed in 0..20 {
        let (mut server, mut random, mut policy) = (Server::new(), Rng::with_seed(seed), 0);
        let mut asked = Vec::from_iter(on_demand.then_some("service-0"));
        let mut client = server.subscribed(&asked);
        for step in 0..60 {
            match random.u8(..10) {
                0 => client = client.reconnect(&server, &asked),
                1 => client.acknowledge(),
                2 | 3 => read_some(&mut client, random.usize(1..4)),
                4 if on_demand => {
                    asked.extend(random.choice(["/1", "/2", "/3", "service-1", "pod-1", "pod-2"]));
                    client.send(request(ADDRESS, &asked[asked.len() - 1..]));
                }
                _ => change(&mut server, &mut random, &mut policy),
            }
            if step % 20 == 19 {
                client.settle();
                // On demand a client also keeps what it once had a reason for, and that is current.
                let (least, most) = (server.settled(&asked).held, server.settled(&[]).held);
                for (part, whole) in [(&least, &client.held), (&client.held, &most)] {
                    let stray = part.iter().find(|(key, held)| whole.get(*key) != Some(*held));
                    assert_eq!(stray.map(|(key, _)| key), None, "seed {seed}, step {step}");
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_client_converges() {
    converges(false);
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_client_converges() {
    converges(true);
}

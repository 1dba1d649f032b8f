//! Sequences of xDS requests, while resources change and time passes.

mod client;
mod server;

use std::time::Duration;

use mizzen_wire::type_url::{ADDRESS, ASSIGNMENT, AUTHORIZATION, CLUSTER, LISTENER, ROUTE, SECRET};
use tokio::time::sleep;

use self::client::Client;
use self::server::Server;
use crate::choices::Choices;

const TYPES: [&str; 7] = [CLUSTER, ASSIGNMENT, LISTENER, ROUTE, ADDRESS, AUTHORIZATION, SECRET];
/// Every type has resources of these names, or not.
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// No response names a resource twice, and in the end a client that has sent only requests holds
/// the present version of all that it asks for. Run it on a paused clock.
pub async fn requests(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let mut server = Server::new();
    (0..choices.below(16)).for_each(|_| server.edit(choices));
    let mut client = Client::new(choices, &server);
    while choices.are_left() {
        match choices.below(16) {
            0..5 => client.ask(choices),
            5..8 => client.answer(choices),
            8..12 => server.edit(choices),
            12 | 13 => client.read(),
            14 => sleep(Duration::from_millis(*choices.pick(&[1, 600, 1100, 6000]))).await,
            _ if choices.one_in(8) => client.send_noise(choices),
            _ if choices.one_in(4) => client.reconnect(choices, &server),
            _ => {}
        }
        server.release();
    }
    for _ in 0..8 {
        server.release();
        client.acknowledge_all();
        sleep(Duration::from_secs(6)).await;
    }
    client.check(&server);
}

//! A cap on the connections that have not authenticated.
//!
//! When the lobby is full, the address with the most connections gives one up. So a flood from some
//! addresses costs bounded memory, and shuts out no other.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Lobby {
    capacity: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The oldest first. No list is empty.
    by_address: HashMap<IpAddr, Vec<Guest>>,
    count: usize,
    last_number: u64,
    evictions: u64,
}

struct Guest {
    number: u64,
    since: Instant,
    task: Option<AbortHandle>,
}

/// Dropping it leaves the lobby, and with that the reach of its limits.
pub(super) struct Seat {
    state: Arc<Mutex<State>>,
    address: IpAddr,
    number: u64,
}

pub(super) fn address_of(stream: &TcpStream) -> IpAddr {
    stream.peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip())
}

impl Lobby {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, state: Arc::default() }
    }

    /// `spawn` starts the connection's task. It is dropped instead if there is no room.
    pub(super) fn admit(&self, address: IpAddr, spawn: impl FnOnce(Seat) -> Option<AbortHandle>) {
        let mut state = self.state.lock();
        let mut evicted = None;
        if state.count >= self.capacity {
            let own = state.by_address.get(&address).map_or(0, Vec::len);
            let heaviest = state.by_address.iter().max_by_key(|(_, guests)| guests.len());
            // The newest gives way, since the others may be about to be served.
            let rival = heaviest.filter(|(_, guests)| guests.len() > own + 1);
            let rival = rival.and_then(|(address, guests)| Some((*address, guests.last()?.number)));
            state.evictions += 1;
            if state.evictions.is_power_of_two() {
                let address = rival.map_or(address, |(address, _)| address);
                let (limit, closed) = (self.capacity, state.evictions);
                tracing::warn!(%address, limit, closed, "too many unauthenticated connections");
            }
            let Some((address, number)) = rival else { return };
            evicted = state.remove(address, number);
        }
        (state.count, state.last_number) = (state.count + 1, state.last_number + 1);
        let number = state.last_number;
        let guest = Guest { number, since: Instant::now(), task: None };
        state.by_address.entry(address).or_default().push(guest);
        // Ending a task, or failing to start one, drops a seat, and that takes the lock.
        drop(state);
        evicted.and_then(|guest| guest.task).inspect(|task| task.abort());
        let task = spawn(Seat { state: self.state.clone(), address, number });
        let mut state = self.state.lock();
        let newest = state.by_address.get_mut(&address).and_then(|guests| guests.last_mut());
        if let Some(guest) = newest.filter(|guest| guest.number == number) {
            guest.task = task;
        }
    }

    /// For ever closes the connections that have stayed for `longest`.
    pub(super) async fn expel_after(&self, longest: Duration) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let overdue = {
                let state = self.state.lock();
                let guests = state.by_address.values().flatten();
                let overdue = guests.filter(|guest| guest.since.elapsed() >= longest);
                Vec::from_iter(overdue.filter_map(|guest| guest.task.clone()))
            };
            overdue.iter().for_each(AbortHandle::abort);
        }
    }
}

impl State {
    fn remove(&mut self, address: IpAddr, number: u64) -> Option<Guest> {
        let guests = self.by_address.get_mut(&address)?;
        let guest = guests.remove(guests.binary_search_by_key(&number, |it| it.number).ok()?);
        self.count -= 1;
        if guests.is_empty() {
            self.by_address.remove(&address);
        }
        if self.count == 0 {
            (self.by_address, self.evictions) = (HashMap::new(), 0);
        }
        Some(guest)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let guest = self.state.lock().remove(self.address, self.number);
        drop(guest);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;
    use tokio::task::yield_now;

    use super::*;

    /// It is closed once the connection is. Sending on it authenticates.
    fn connect(lobby: &Lobby, host: u8) -> (oneshot::Sender<()>, oneshot::Sender<()>) {
        let ((proof, proven), (line, open)) = (oneshot::channel(), oneshot::channel());
        let converse = move |seat: Seat| async move {
            drop((proven.await, seat));
            drop(open.await);
        };
        lobby.admit([10, 0, 0, host].into(), |seat| {
            Some(tokio::spawn(converse(seat)).abort_handle())
        });
        (proof, line)
    }

    #[tokio::test(start_paused = true)]
    async fn the_address_with_most_gives_way_and_nobody_stays_without_authenticating() {
        let lobby = Lobby::new(3);
        let (mut proofs, lines): (Vec<_>, Vec<_>) =
            [1, 1, 1, 1, 2, 3, 4].into_iter().map(|host| connect(&lobby, host)).unzip();
        let are_open = || Vec::from_iter(lines.iter().map(|line| !line.is_closed()));
        yield_now().await;
        assert_eq!(are_open(), [true, false, false, false, true, true, false]);

        proofs.remove(4).send(()).unwrap();
        let expelling = lobby.expel_after(Duration::from_secs(60));
        tokio::time::timeout(Duration::from_secs(66), expelling).await.unwrap_err();
        assert_eq!(are_open(), [false, false, false, false, true, false, false]);
        assert_eq!(lobby.state.lock().count, 0);
    }
}

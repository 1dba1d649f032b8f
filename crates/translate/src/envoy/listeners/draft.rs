//! What happens when several services want one outbound listener.

use foldhash::HashSet;
use mizzen_api::Protocol;
use mizzen_collections::Text;

use super::condition::Essence;
use super::lanes::Handling;
use super::outbound::Chain;

/// A listener while services may still add to it.
pub(super) struct Draft {
    /// At least one.
    pub addresses: Vec<Text>,
    pub port: u16,
    pub binds: bool,
    pub chains: Vec<Chain>,
    /// Whether it is there only for one endpoint of headless services.
    pub is_instance: bool,
    /// Unknown once it has to sniff.
    protocol: Protocol,
    /// A Sidecar's listener for one port is closed to the listener for all ports that follows it.
    pub is_closed: bool,
    /// Those of `chains`, worked out when a second service first adds to them.
    essences: HashSet<Essence>,
}

#[derive(PartialEq)]
pub(super) enum Admission {
    Refused,
    Merges,
    Replaces,
}

impl Draft {
    pub(super) fn new(
        addresses: Vec<Text>,
        port: u16,
        protocol: Protocol,
        chains: Vec<Chain>,
    ) -> Self {
        Self {
            addresses,
            port,
            binds: false,
            chains,
            is_instance: false,
            protocol,
            is_closed: false,
            essences: HashSet::default(),
        }
    }

    pub(super) fn admits(&self, incoming: Protocol) -> Admission {
        // Their servers may speak first, so nothing can be sniffed where they listen.
        let is_exclusive = |protocol| matches!(protocol, Protocol::Mongo | Protocol::MySql);
        let clashes =
            incoming != self.protocol && (is_exclusive(incoming) || is_exclusive(self.protocol));
        match (Handling::of(incoming), Handling::of(self.protocol)) {
            _ if self.is_closed => Admission::Refused,
            _ if incoming == Protocol::HttpProxy => Admission::Replaces,
            _ if clashes => Admission::Refused,
            (Handling::Tcp, _) | (_, Handling::Tcp) => Admission::Merges,
            (Handling::Sniffed, Handling::Http) => Admission::Replaces,
            _ => Admission::Refused,
        }
    }

    /// Of two chains with one condition, the earlier stays.
    pub(super) fn merge(&mut self, chains: Vec<Chain>, handling: Handling) {
        if self.essences.is_empty() {
            self.essences.extend(self.chains.iter().map(|chain| chain.condition.essence()));
        }
        self.chains.extend(
            chains.into_iter().filter(|chain| self.essences.insert(chain.condition.essence())),
        );
        if handling != Handling::of(self.protocol) {
            self.protocol = Protocol::Unknown;
        }
    }
}

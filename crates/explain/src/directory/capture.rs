//! Which of a pod's connections are redirected to its sidecar.

use std::net::SocketAddr;

use mizzen_api::capture::{PROXY_PORTS, Traffic};
use mizzen_api::names::annotation::INTERCEPTION_MODE;

use super::Member;

impl Member {
    pub(crate) fn is_sidecars_own(&self, port: u16) -> bool {
        self.has_envoy() && PROXY_PORTS.contains(&port)
    }

    pub(crate) fn captures_by_address(&self) -> bool {
        self.traffic().goes_by_address()
    }

    /// The annotation that lets a connection to `destination` leave without the sidecar.
    pub(crate) fn outbound_bypass(&self, destination: SocketAddr) -> Option<&'static str> {
        self.never_captures().or_else(|| self.traffic().outbound_bypass(destination))
    }

    /// The same for a connection that arrives.
    pub(crate) fn inbound_bypass(&self, port: u16) -> Option<&'static str> {
        self.never_captures().or_else(|| self.traffic().inbound_bypass(port))
    }

    fn never_captures(&self) -> Option<&'static str> {
        let mode = self.pod.metadata.annotations.get(INTERCEPTION_MODE);
        mode.filter(|mode| **mode == "NONE").map(|_| INTERCEPTION_MODE)
    }

    fn traffic(&self) -> Traffic {
        Traffic::read(|name| self.pod.metadata.annotations.get(name).map(|list| list.as_str()))
    }
}

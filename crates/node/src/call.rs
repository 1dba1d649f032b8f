//! What the plugin asks of the agent: one message of JSON, with the pod's network namespace, and one reply.
//! An old plugin may call a new agent, so only add fields, with defaults.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// In the state folder.
pub(crate) const SOCKET: &str = "plugin.sock";

#[derive(Deserialize, Serialize)]
pub(crate) struct Call {
    pub(crate) command: Command,
    pub(crate) pod: PodName,
    /// The runtime's ID for the namespace. A pod may have several in turn.
    pub(crate) sandbox: String,
    pub(crate) addresses: Vec<IpAddr>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(crate) enum Command {
    Add,
    Check,
    Delete,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct PodName {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// Old runtimes leave it out.
    pub(crate) uid: Option<String>,
}

pub(crate) type Reply = Result<(), String>;

impl PodName {
    /// The kubelet gives a pod that it runs from a file a hash for a UID. The API server may not know it.
    pub(crate) fn is_static(&self) -> bool {
        self.uid.as_ref().is_some_and(|uid| !uid.contains('-'))
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

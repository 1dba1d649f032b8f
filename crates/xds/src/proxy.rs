//! What a stream is told about the proxy that has been admitted to it.

use std::sync::Arc;

use futures::future::BoxFuture;
use mizzen_collections::Text;
use tonic::Status;

use crate::{Debugger, OpenSecrets, Profile, Supply};

pub struct Proxy {
    /// For logs.
    pub name: Text,
    /// If it asks on demand, it gets this node's workloads unasked.
    pub node: Option<Text>,
    pub role: Role,
    pub profile: Profile,
    /// Only for a proxy whose namespace has been verified.
    pub debugger: Option<Arc<dyn Debugger>>,
    /// Only for an Envoy whose identity has been verified.
    pub secrets: Option<OpenSecrets>,
    /// Extension configs are delivered as secrets are, since one may hold a pull secret.
    pub extensions: Option<OpenSecrets>,
    /// Only for the proxy of a machine.
    pub attend: Option<Attend>,
}

impl Proxy {
    /// One of which nothing more is known.
    pub fn new(name: Text, role: Role) -> Self {
        Self {
            name,
            node: None,
            role,
            profile: Profile::default(),
            debugger: None,
            secrets: None,
            extensions: None,
            attend: None,
        }
    }
}

/// Every role may subscribe to the feeds.
pub enum Role {
    /// Takes nothing but the feeds.
    Ztunnel,
    /// Is registered when it first asks for resources of its own.
    Envoy(Register),
    /// Is registered anew whenever the names that it asks for change.
    Grpc(Register),
    /// An Envoy all of whose listeners may carry policy, whichever way they say their traffic goes.
    Gateway(Register),
}

/// Has the proxy's resources built, and answers once they have been.
pub type Register = Box<dyn FnMut(Interest) -> BoxFuture<'static, Result<Supply, Status>> + Send>;

/// Is awaited before anything is served, and the stream ends with its error.
pub type Attend = BoxFuture<'static, Result<OnHealth, Status>>;

/// Hears each report on the workload's health, with the reason if it is bad. It is dropped with
/// the stream.
pub type OnHealth = Box<dyn Fn(Option<&str>) + Send + Sync>;

/// The names that a gRPC client asks for, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interest {
    pub listeners: Vec<Text>,
    pub routes: Vec<Text>,
    pub clusters: Vec<Text>,
}

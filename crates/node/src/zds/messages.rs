//! The messages of ZDS, the protocol between ztunnel and a node agent.

use prost::{Message, Oneof};

pub(super) const VERSION: i32 = 1;

#[derive(Message)]
pub(super) struct Hello {
    #[prost(int32, tag = "1")]
    pub(super) version: i32,
}

#[derive(Message)]
pub(super) struct Request {
    #[prost(oneof = "Payload", tags = "1, 2, 3, 5")]
    pub(super) payload: Option<Payload>,
}

#[derive(Oneof)]
pub(super) enum Payload {
    #[prost(message, tag = "1")]
    Add(Add),
    #[prost(message, tag = "2")]
    Delete(Delete),
    #[prost(message, tag = "3")]
    SnapshotSent(()),
    #[prost(message, tag = "5")]
    Keep(Keep),
}

#[derive(Message)]
pub(super) struct Add {
    #[prost(string, tag = "1")]
    pub(super) uid: String,
    #[prost(message, optional, tag = "2")]
    pub(super) workload: Option<Workload>,
}

#[derive(Message)]
pub(super) struct Workload {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "2")]
    pub(super) namespace: String,
    #[prost(string, tag = "3")]
    pub(super) service_account: String,
}

#[derive(Message)]
pub(super) struct Keep {
    #[prost(string, tag = "1")]
    pub(super) uid: String,
}

#[derive(Message)]
pub(super) struct Delete {
    #[prost(string, tag = "2")]
    pub(super) uid: String,
}

#[derive(Message)]
pub(super) struct Response {
    #[prost(message, optional, tag = "1")]
    pub(super) ack: Option<Ack>,
}

#[derive(Message)]
pub(super) struct Ack {
    /// Empty on success.
    #[prost(string, tag = "1")]
    pub(super) error: String,
}

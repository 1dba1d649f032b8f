//! The one call of etcd's API that is needed. Its client crates need protoc to build.

use anyhow::Result;
use http::uri::PathAndQuery;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;

pub(super) struct Etcd(Grpc<Channel>);

impl Etcd {
    pub(super) async fn connect(url: String) -> Result<Self> {
        Ok(Self(Grpc::new(Channel::from_shared(url)?.connect().await?)))
    }

    /// Applies all the operations at once, and returns the revision that they made.
    pub(super) async fn commit(&mut self, operations: Vec<Operation>) -> Result<i64> {
        let path = PathAndQuery::from_static("/etcdserverpb.KV/Txn");
        let request = tonic::Request::new(Transaction { operations });
        self.0.ready().await?;
        let outcome: Outcome =
            self.0.unary(request, path, ProstCodec::default()).await?.into_inner();
        Ok(outcome.header.unwrap_or_default().revision)
    }
}

#[derive(prost::Message)]
pub(super) struct Operation {
    #[prost(message, tag = 2)]
    put: Option<Entry>,
    #[prost(message, tag = 3)]
    delete: Option<Entry>,
}

impl Operation {
    pub(super) fn put(key: String, value: String) -> Self {
        Self { put: Some(Entry { key, value }), delete: None }
    }

    pub(super) fn delete(key: String) -> Self {
        Self { put: None, delete: Some(Entry { key, value: String::new() }) }
    }
}

#[derive(prost::Message)]
struct Entry {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(prost::Message)]
struct Transaction {
    #[prost(message, repeated, tag = 2)]
    operations: Vec<Operation>,
}

#[derive(prost::Message)]
struct Outcome {
    #[prost(message, tag = 1)]
    header: Option<Header>,
}

#[derive(prost::Message)]
struct Header {
    #[prost(int64, tag = 3)]
    revision: i64,
}

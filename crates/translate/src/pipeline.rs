//! The whole graph, from objects to encoded resources. Every command runs this one.

use std::sync::Arc;

use mizzen_api::{Diagnostic, Update};
use mizzen_collections::Commit;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_mesh::{Builder, Graph, Mesh, Settings};

use crate::envoy::Envoy;
use crate::envoy::ecds::ExtensionRequest;
use crate::envoy::sds::{RequestId, Sds, SecretRequest};
use crate::ztunnel::Ztunnel;

pub struct Pipeline {
    pub graph: Graph,
    pub mesh: Mesh,
    pub ztunnel: Ztunnel,
    pub envoy: Envoy,
    pub sds: Sds,
}

/// A proxy connects or changes its claims, or with none disconnects.
pub type ProxyChange = (ProxyId, Option<Arc<ProxyClaims>>);

/// A stream asks for other secrets, or with no request has ended.
pub type SecretChange = (RequestId, Option<Requested>);

/// What is answered for one stream alone, since it may be secret.
pub enum Requested {
    Secrets(SecretRequest),
    Extensions(ExtensionRequest),
}

impl Pipeline {
    pub fn new(settings: &Settings) -> Self {
        let mut builder = Builder::default();
        let mesh = Mesh::declare(&mut builder, settings);
        let ztunnel = Ztunnel::declare(&mut builder, mesh);
        let envoy = Envoy::declare(&mut builder, settings, mesh);
        let sds = Sds::declare(&mut builder, settings, mesh, envoy.ecds);
        Self { graph: builder.build(), mesh, ztunnel, envoy, sds }
    }

    pub fn apply(&mut self, updates: impl IntoIterator<Item = Update>) -> Commit<'_, Diagnostic> {
        self.apply_with_proxies(updates, [])
    }

    pub fn apply_with_proxies(
        &mut self,
        updates: impl IntoIterator<Item = Update>,
        proxies: impl IntoIterator<Item = ProxyChange>,
    ) -> Commit<'_, Diagnostic> {
        self.apply_all(updates, proxies, [])
    }

    pub fn apply_all(
        &mut self,
        updates: impl IntoIterator<Item = Update>,
        proxies: impl IntoIterator<Item = ProxyChange>,
        secrets: impl IntoIterator<Item = SecretChange>,
    ) -> Commit<'_, Diagnostic> {
        let (of_secrets, of_extensions) = (self.sds.requests, self.envoy.ecds.requests);
        let Mesh { inputs, proxies: handles, .. } = &self.mesh;
        self.graph.commit(|transaction| {
            updates.into_iter().for_each(|update| inputs.apply(transaction, update));
            for (id, claims) in proxies {
                transaction.set(handles.connected, &id, claims);
            }
            for (id, request) in secrets {
                let (secrets, extensions) = match request {
                    Some(Requested::Secrets(asked)) => (Some(Arc::new(asked)), None),
                    Some(Requested::Extensions(asked)) => (None, Some(Arc::new(asked))),
                    None => (None, None),
                };
                transaction.set(of_secrets, &id, secrets);
                transaction.set(of_extensions, &id, extensions);
            }
        })
    }
}

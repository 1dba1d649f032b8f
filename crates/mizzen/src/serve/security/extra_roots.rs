//! The roots that sidecars' agents are sent over xDS: the CA's, and those in mesh config.

use std::collections::BTreeSet;

use mizzen_api::mesh_config::ExtraRoot;
use mizzen_collections::Text;
use mizzen_identity::Trust;
use mizzen_wire::Resource;

use super::serving::changed;
use super::signing::Signers;
use crate::serve::engine::Engine;
use crate::serve::{Tasks, spawn_endless};

/// The one field of Istio's `ProxyConfig` that is sent.
#[derive(prost::Message)]
struct RootBundle {
    #[prost(string, repeated, tag = "34")]
    ca_certificates_pem: Vec<String>,
}

pub(super) fn publish(engine: &Engine, mut signers: Option<Signers>, tasks: &mut Tasks) {
    let (engine, mut extras) = (engine.clone(), Some(engine.extra_roots.clone()));
    let publish = move |signers: &mut Option<Signers>, extras: &mut Option<ExtraRoots>| {
        let own = signers.as_mut().map(|signer| signer.borrow_and_update().trust().clone());
        let extras = extras.as_mut().map(|extras| extras.borrow_and_update().clone());
        let trusts = own.into_iter().chain(usable(&extras.unwrap_or_default()));
        let roots = BTreeSet::from_iter(trusts.map(|trust| trust.bundle().to_owned()));
        let bundle = RootBundle { ca_certificates_pem: roots.into_iter().collect() };
        engine.publish_roots(Resource::encode(Text::default(), &bundle));
    };
    publish(&mut signers, &mut extras);
    spawn_endless(tasks, "publishing the roots", async move {
        loop {
            tokio::select! {
                () = changed(&mut signers) => {}
                () = changed(&mut extras) => {}
            }
            publish(&mut signers, &mut extras);
        }
    });
}

type ExtraRoots = tokio::sync::watch::Receiver<Vec<ExtraRoot>>;

fn usable(extras: &[ExtraRoot]) -> Vec<Trust> {
    let written = extras.iter().enumerate().filter(|(_, extra)| !extra.pem.is_empty());
    let read = written.filter_map(|(position, extra)| {
        let report = |error: &_| {
            tracing::error!("mesh config: caCertificates[{position}].pem is not trusted: {error}");
        };
        Trust::of_authorities(extra.pem.as_bytes()).inspect_err(report).ok()
    });
    read.collect()
}

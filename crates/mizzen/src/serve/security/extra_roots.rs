//! The roots that sidecars' agents are sent over xDS: the CA's, and those in mesh config.

use std::collections::BTreeSet;

use mizzen_api::mesh_config::ExtraRoot;
use mizzen_collections::Text;
use mizzen_identity::Trust;
use mizzen_wire::Resource;

use super::serving::changed;
use super::signing::Signers;
use crate::serve::engine::Engine;
use crate::serve::tasks::{Tasks, spawn_endless};

/// The one field of Istio's `ProxyConfig` that is sent.
#[derive(prost::Message)]
struct RootBundle {
    #[prost(string, repeated, tag = "34")]
    ca_certificates_pem: Vec<String>,
}

pub(super) fn publish(engine: &Engine, mut signers: Option<Signers>, tasks: &mut Tasks) {
    let (engine, mut extras) = (engine.clone(), engine.extra_roots.clone());
    engine.publish_roots(bundle(&signers, &extras.borrow()));
    spawn_endless(tasks, "publishing the roots", async move {
        loop {
            tokio::select! {
                () = changed(&mut signers) => {}
                Ok(()) = extras.changed() => {}
            }
            engine.publish_roots(bundle(&signers, &extras.borrow()));
        }
    });
}

fn bundle(signers: &Option<Signers>, extras: &[ExtraRoot]) -> Resource {
    let own = signers.iter().map(|signer| signer.borrow().trust().clone());
    let roots = BTreeSet::from_iter(own.chain(usable(extras)).map(|it| it.bundle().to_owned()));
    let ca_certificates_pem = roots.into_iter().collect();
    Resource::encode(Text::default(), &RootBundle { ca_certificates_pem })
}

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

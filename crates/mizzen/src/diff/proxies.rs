//! The proxies that run now, and what each is sent.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use mizzen_api::ObjectKey;
use mizzen_explain::HopKind;
use mizzen_inspect::changes::{Holdings, Ledger};
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId, ProxyKind};
use mizzen_translate::envoy::{grpc, node};

use crate::offline::{Evaluation, ProxyChoice};
use crate::{environment, output, token_keys};

const ZTUNNEL: &str = "every ztunnel";

#[derive(Args)]
#[group(id = "proxies")]
pub(super) struct Arguments {
    /// Only the proxy of this pod, injected or not. Repeat it for more [default: every proxy]
    #[arg(long, value_name = "NAMESPACE/POD")]
    proxy: Vec<String>,
    /// Only the proxy that sends the xDS Node in this file, in proto-JSON. Repeat it for more
    #[arg(long, value_name = "FILE")]
    node: Vec<PathBuf>,
}

pub(super) struct Proxies {
    /// They keep the claims that they started with, as running ones do.
    each: Vec<Proxy>,
    has_ztunnel: bool,
}

struct Proxy {
    name: String,
    claims: ProxyClaims,
    /// Absent for one that was named, and so counts whatever becomes of its pod.
    pod: Option<ObjectKey>,
}

impl Arguments {
    pub(super) fn choose(
        &self,
        evaluation: &Evaluation,
        settings: &Settings,
        notes: &mut Vec<String>,
    ) -> Result<Proxies> {
        let are_all = self.proxy.is_empty() && self.node.is_empty();
        let (mut pods, mut has_ztunnel) = (self.proxy.clone(), are_all && settings.ambient);
        let all = are_all.then(|| mizzen_explain::proxies(&evaluation.pipeline, settings));
        for (pod, proxy) in all.unwrap_or_default() {
            match proxy {
                // Leaving it out would pass a change to its policy as no change.
                HopKind::Waypoint if environment::text("PILOT_ENABLE_AMBIENT").is_none() => {
                    bail!(
                        "{pod} is a waypoint: set PILOT_ENABLE_AMBIENT as the control plane has it"
                    )
                }
                HopKind::Sidecar | HopKind::Gateway | HopKind::Waypoint => {
                    pods.push(pod.to_string())
                }
                HopKind::Ztunnel => has_ztunnel = true,
                _ => {}
            }
        }
        let by_pod = pods.into_iter().map(|pod| ProxyChoice { proxy: Some(pod), ..<_>::default() });
        let by_file = |path: &PathBuf| ProxyChoice { node: Some(path.clone()), ..<_>::default() };
        let proxy = |choice: ProxyChoice| {
            let claims = node::claims(&choice.node(evaluation)?)?;
            let suffix = format!(".{}", claims.namespace);
            let pod = claims.name.strip_suffix(&suffix).unwrap_or(&claims.name);
            let pod = settings.installation.key(claims.namespace.clone(), pod.into());
            ensure!(
                settings.ambient || !claims.traits.is_waypoint(),
                "{pod}: a waypoint needs PILOT_ENABLE_AMBIENT=true"
            );
            Ok(Proxy { name: pod.to_string(), claims, pod: are_all.then_some(pod) })
        };
        let mut each = Vec::new();
        for outcome in by_pod.chain(self.node.iter().map(by_file)).map(proxy) {
            match outcome {
                Ok(proxy) => each.push(proxy),
                Err(error) if are_all => notes.push(format!("left out: {error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(Proxies { each, has_ztunnel })
    }
}

impl Proxies {
    /// What each holds, and then what ztunnel does. Absent for one that does not run.
    pub(super) async fn record(
        &self,
        Evaluation { pipeline, .. }: &mut Evaluation,
        ledger: &mut Ledger,
    ) -> Result<Vec<Option<Holdings>>> {
        let bar = output::progress("Building each proxy's config", Some(self.each.len() as u64));
        let numbered = || (0 as ProxyId..).zip(&self.each);
        let envoys = numbered().filter(|(_, it)| it.claims.traits.kind != ProxyKind::Ztunnel);
        pipeline
            .apply_with_proxies([], envoys.map(|(id, it)| (id, Some(it.claims.clone().into()))));
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let asking = Vec::from_iter(numbered().filter_map(|(id, proxy)| {
            let requested = grpc::every_name(&view, mesh, view.get(mesh.proxies.grpc, &id)?);
            Some((id, Some(ProxyClaims { requested, ..proxy.claims.clone() }.into())))
        }));
        pipeline.apply_with_proxies([], asking);
        token_keys::fetch_once(pipeline).await?;
        crate::gateway_hosts::resolve_once(pipeline).await;

        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let of_ztunnel =
            ledger.record(Vec::from(pipeline.ztunnel.subscribed().map(|(url, all)| {
                (url, view.all(all).into_iter().map(|(_, resource)| resource).collect())
            })));
        let mut held = Vec::from_iter(bar.wrap_iter(numbered()).map(|(id, proxy)| {
            let runs = |pod| view.get(mesh.inputs.pods.collection(), pod).is_some();
            proxy.pod.as_ref().is_none_or(runs).then(|| match proxy.claims.traits.kind {
                ProxyKind::Ztunnel => of_ztunnel.clone(),
                _ => ledger.record(pipeline.envoy.sent(&view, id)),
            })
        }));
        held.push(self.has_ztunnel.then_some(of_ztunnel));
        Ok(held)
    }

    /// Those that run both before and after, by name.
    pub(super) fn pair(
        &self,
        before: Vec<Option<Holdings>>,
        after: Vec<Option<Holdings>>,
    ) -> impl Iterator<Item = (String, [Holdings; 2])> {
        let names = self.each.iter().map(|proxy| proxy.name.clone()).chain([ZTUNNEL.to_owned()]);
        names.zip(before).zip(after).filter_map(|((name, old), new)| Some((name, [old?, new?])))
    }
}

//! Saying which objects are behind what proxies reject: in the log, in a metric and in events.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mizzen_api::ObjectRef;
use mizzen_collections::Text;
use mizzen_control::events::{Recorder, Warning};
use mizzen_inspect::{Charge, Evidence, metadata_of};
use mizzen_wire::type_url::short_name;
use mizzen_xds::{Profile, Rejected, Rejection};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc::Receiver;

use super::arrivals::id_of_stream;
use super::engine::Engine;

/// No change is committed during a trace, so traces get one part in this many of the engine's time.
const REST_FACTOR: u32 = 20;
const MOST_NAMED: usize = 5;
const MOST_SERIES: usize = 200;

type Labels = [(&'static str, String); 4];

pub(super) struct Tracer {
    engine: Engine,
    /// Absent where nothing may be written.
    recorder: Option<Recorder>,
    /// The cluster that events are written in.
    cluster: Text,
    traced: Family<Labels, Counter>,
    /// The least recently counted first.
    series: VecDeque<Labels>,
}

struct Trace {
    resources: Vec<Text>,
    /// Each with its UID.
    objects: Vec<(ObjectRef, Text)>,
    took: Duration,
}

impl Tracer {
    pub(super) fn new(
        engine: Engine,
        recorder: Option<Recorder>,
        cluster: Text,
        registry: &mut Registry,
    ) -> Self {
        let traced = Family::default();
        let help = "Rejections by proxies that were traced to this object";
        registry.register("xds_traced_rejections", help, traced.clone());
        Self { engine, recorder, cluster, traced, series: VecDeque::new() }
    }

    pub(super) async fn follow(mut self, mut rejections: Receiver<Rejection>) {
        while let Some(rejection) = rejections.recv().await {
            let (proxy, reason) = (rejection.connection.name.clone(), rejection.reason.clone());
            let (r#type, sender) =
                (short_name(rejection.type_url), rejection.connection.profile.clone());
            let Some(Trace { resources, objects, took }) = self.trace(rejection).await else {
                continue;
            };
            let (resources, names) = (listed(&resources), objects.iter().map(|(it, _)| it));
            tracing::error!(
                proxy = proxy.as_str(),
                r#type,
                resources,
                objects = listed(&Vec::from_iter(names)),
                reason = &*reason,
                "a rejection was traced"
            );
            let quotation = format!("{proxy} rejected {type} {resources}: {reason}");
            let notice =
                format!("A proxy rejected a {type}. The control plane's log has its reason.");
            for (object, uid) in objects.iter().take(MOST_NAMED) {
                self.count(r#type, object);
                if let Some(recorder) = &mut self.recorder
                    && object.key.cluster == self.cluster
                {
                    let (message, cause) = match may_be_quoted(&sender, &object.key.namespace) {
                        true => (&quotation, &*reason),
                        false => (&notice, r#type),
                    };
                    let reason = "RejectedByProxy";
                    recorder.record(Warning { object, uid, reason, message, cause }).await;
                }
            }
            tokio::time::sleep(took * REST_FACTOR).await;
        }
    }

    async fn trace(&self, rejection: Rejection) -> Option<Trace> {
        let started = Instant::now();
        let gathering = tokio::task::spawn_blocking(move || {
            let (mut evidence, mut names) = (Evidence::default(), Vec::new());
            for Rejected { name, sent, before } in rejection.resources() {
                if let Some(sent) = &sent {
                    evidence.add(rejection.type_url, sent, before.as_ref(), &rejection.reason);
                }
                names.push(name);
            }
            (rejection, evidence, names)
        });
        let (rejection, evidence, resources) = gathering.await.ok()?;
        let gathered_in = started.elapsed();
        let tracing = self.engine.query(move |pipeline| {
            let (started, Rejection { connection, type_url, reason, .. }) =
                (Instant::now(), &rejection);
            let charge = Charge { type_url, reason, names: &resources, evidence: &evidence };
            let objects = charge.objects(pipeline, id_of_stream(pipeline, connection)).into_iter();
            let objects = Vec::from_iter(objects.filter_map(|object| {
                let uid = metadata_of(pipeline, &object)?.uid.clone();
                Some((object, uid))
            }));
            Trace { resources, objects, took: gathered_in + started.elapsed() }
        });
        tracing.await
    }

    fn count(&mut self, short_type: &str, ObjectRef { kind, key }: &ObjectRef) {
        let labels = [
            ("type", short_type),
            ("kind", kind.info().name),
            ("object_namespace", &key.namespace),
            ("name", &key.name),
        ];
        // The registry does not escape values, and names in files can hold anything.
        let labels = labels.map(|(label, value)| (label, value.replace(['"', '\\', '\n'], "_")));
        self.traced.get_or_create(&labels).inc();
        self.series.retain(|other| *other != labels);
        self.series.push_back(labels);
        for oldest in self.series.drain(..self.series.len().saturating_sub(MOST_SERIES)) {
            self.traced.remove(&oldest);
        }
    }
}

/// A proxy's words may quote one namespace's config to another, or be made up to mislead it.
fn may_be_quoted(proxy: &Profile, namespace: &Text) -> bool {
    proxy.is_verified && proxy.namespace == *namespace
}

fn listed(items: &[impl ToString]) -> String {
    let mut shown = Vec::from_iter(items.iter().take(MOST_NAMED).map(ToString::to_string));
    let rest = items.len() - shown.len();
    shown.extend((rest > 0).then(|| format!("and {rest} more")));
    shown.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_quoted_only_in_the_namespace_that_it_has_proved() {
        let proxy =
            |is_verified| Profile { namespace: "shop".into(), is_verified, ..<_>::default() };
        assert!(may_be_quoted(&proxy(true), &"shop".into()));
        assert!(!may_be_quoted(&proxy(true), &"bank".into()));
        assert!(!may_be_quoted(&proxy(false), &"shop".into()));
    }
}

//! How far one object has got: into the graph, out to the streams, and accepted by their proxies.
//!
//! Nothing is recorded for this. The object is read afresh from its source, and the replica has seen
//! it once the graph holds an equal one.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use mizzen_api::kubernetes::Phase;
use mizzen_api::{Installation, Kind, ObjectRef, Record, Severity, Subject};
use mizzen_inspect::standing::may_affect;
use mizzen_inspect::{is_discovered, object_of};
use mizzen_translate::Pipeline;
use mizzen_xds::{Connection, Lag, Standing};
use tokio::time::{Instant, sleep, timeout_at};

use super::standing::{POLLING, describe, is_rejecting};
use super::{DebugPages, Query, Refusal};
use crate::live::{Stage, Waitz};
use crate::object_name::ObjectName;
use crate::token_keys;

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const READING_TIME: Duration = Duration::from_secs(5);
/// What these give proxies is not final until the Secrets and ConfigMaps that they name have been read.
const BUILT_FROM_SECRETS: [Kind; 4] =
    [Kind::Gateway, Kind::ListenerSet, Kind::BackendTlsPolicy, Kind::ReferenceGrant];
const NO_OBJECT: Refusal = Refusal(StatusCode::BAD_REQUEST, "give object=KIND/NAMESPACE/NAME");

impl DebugPages {
    pub(super) async fn rollout(&self, query: &Query) -> Result<Waitz, Refusal> {
        let name = query.get("object").and_then(|it| it.parse().ok()).ok_or(NO_OBJECT)?;
        let millis = query.get("millis").and_then(|it| it.parse().ok()).unwrap_or(0);
        let deadline = Instant::now() + Duration::from_millis(millis).min(LONGEST_WAIT);
        let names = |key| query.get(key).unwrap_or_default().split(',').filter(|it| !it.is_empty());
        let at_first = self.hub.connections();
        // The object is read anew each time, since the graph may be ahead of an earlier reading.
        let (mut pause, is_deleted) = (POLLING, query.get("deleted").is_some());
        let (records, mut answer) = loop {
            let began = Instant::now();
            let (records, answer) = self.sight(&name, is_deleted, deadline + READING_TIME).await?;
            if !matches!(answer.stage, Stage::Unseen(_)) || Instant::now() + pause >= deadline {
                break (records, answer);
            }
            sleep(pause.max(began.elapsed())).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        };
        let pods = Vec::from_iter(names("pods").map(str::to_owned));
        let installation = self.settings.installation.clone();
        let (root, running) = self
            .read(move |it| {
                let root = it.graph.view().one(it.mesh.config.root_namespace).clone();
                (root, pods.into_iter().filter(|name| runs(it, &installation, name)).collect())
            })
            .await?;
        answer.running = running;

        let objects = match records.is_empty() {
            true => name.candidates(&self.settings.installation),
            false => records.into_iter().map(|record| record.name).collect(),
        };
        let is_affected = |Connection { name, profile, .. }: &Connection| {
            let by = |object| may_affect(object, &root, profile.kind, &profile.namespace);
            objects.iter().any(by) && names("except").all(|other| other != name.as_str())
        };
        let standings = match answer.stage {
            Stage::Seen => self.follow(is_affected, deadline, is_rejecting).await?,
            _ => {
                let affected = self.hub.connections().into_iter().filter(|it| is_affected(it));
                affected.map(|it| (it, Standing::Behind(vec![("", Lag::Unsent)]))).collect()
            }
        };
        let present = standings.iter().filter(|(_, standing)| *standing != Standing::Left);
        let present: HashSet<_> = present.map(|(proxy, _)| proxy.number).collect();
        let all = at_first.iter().chain(standings.iter().map(|(proxy, _)| proxy));
        let left = all.filter(|proxy| is_affected(proxy) && !present.contains(&proxy.number));
        answer.left = left.map(|proxy| proxy.name.to_string()).collect();
        answer.proxies = standings.iter().filter_map(describe).collect();
        Ok(answer)
    }

    /// Reads the object from its source, and looks for it in the graph.
    async fn sight(
        &self,
        name: &ObjectName,
        is_deleted: bool,
        deadline: Instant,
    ) -> Result<(Vec<Record>, Waitz), Refusal> {
        let stage = match timeout_at(deadline, self.awaited(name, is_deleted)).await {
            Ok(Ok(Ok(records))) => {
                return self.read(move |it| (records.clone(), look_for(it, &records))).await;
            }
            Ok(Ok(Err(reason))) => Stage::Unseen(reason.to_owned()),
            Ok(Err(error)) => Stage::Unknown(format!("{error:#}")),
            Err(_) => Stage::Unseen("it could not read the object in time".to_owned()),
        };
        Ok((Vec::new(), Waitz { object: name.to_string(), stage, ..Waitz::default() }))
    }

    /// What the graph is to hold, at least one record, or why that cannot be said yet.
    async fn awaited(
        &self,
        name: &ObjectName,
        is_deleted: bool,
    ) -> Result<Result<Vec<Record>, &'static str>> {
        let (installation, wanted) = (&self.settings.installation, &self.engine.wanted_secrets);
        let candidates = name.candidates(installation);
        // Such an object is never read unless the mesh refers to it.
        if candidates.iter().any(|it| it.kind.is_read_by_name() && !wanted.borrow().contains(it)) {
            return Ok(Err("nothing in the mesh refers to it"));
        }
        let nothing = |object: &ObjectRef| match object.kind.is_read_by_name() {
            true => Record::not_found(object.clone()),
            false => Record::absent(object.clone()),
        };
        let mut stored = self.stored(&candidates).await?;
        stored.retain(|it| !it.name.kind.is_read_by_name() || *it != nothing(&it.name));
        if is_deleted {
            let absences = candidates.iter().map(nothing).collect();
            return Ok(if stored.is_empty() { Ok(absences) } else { Err("it still exists") });
        }
        let record = name.only(stored)?.with_context(|| format!("there is no {name}"))?;
        ensure!(
            record.object.is_some() || record.unreadable,
            "{} is not one that this revision of the control plane reads",
            record.name
        );
        Ok(Ok(vec![record]))
    }
}

fn look_for(pipeline: &Pipeline, records: &[Record]) -> Waitz {
    let Record { name, object, unreadable, diagnostics, .. } = &records[0];
    let has_place =
        name.kind.is_istio() || name.kind.is_gateway_api() || name.kind == Kind::Service;
    let stage = if *unreadable {
        Stage::Unreadable
    } else if records.iter().any(|it| object_of(pipeline, &it.name) != it.object) {
        Stage::Unseen("its watch has not brought this version".to_owned())
    } else if object.is_some() && has_place && !is_discovered(pipeline, name) {
        Stage::Unknown(format!("{name} is outside the mesh's discovery selectors"))
    } else if name.kind == Kind::RequestAuthentication && !token_keys::untried(pipeline).is_empty()
    {
        Stage::Unseen("keys for tokens are being fetched".to_owned())
    } else if BUILT_FROM_SECRETS.contains(&name.kind) && has_unread_secrets(pipeline) {
        Stage::Unseen("Secrets are being read".to_owned())
    } else {
        Stage::Seen
    };
    let problems = match stage {
        Stage::Seen => {
            let subject = Subject::from(name.clone());
            pipeline.graph.diagnostics().filter(|it| it.subject == subject).collect()
        }
        _ => Vec::from_iter(diagnostics),
    };
    let problems = problems.into_iter().filter(|problem| problem.severity != Severity::Note);
    Waitz {
        object: name.to_string(),
        generation: object.as_ref().map(|it| it.metadata().generation).filter(|&it| it > 0),
        problems: problems.map(|it| format!("{}: {it}", it.severity.name())).collect(),
        stage,
        ..Waitz::default()
    }
}

fn has_unread_secrets(pipeline: &Pipeline) -> bool {
    let (view, remotes) = (pipeline.graph.view(), pipeline.mesh.inputs.remote_clusters);
    view.all(pipeline.sds.wanted).iter().any(|(object, ())| {
        let is_local = view.get(remotes.collection(), &object.key.cluster).is_none();
        is_local && object_of(pipeline, object).is_none()
    })
}

/// `proxy` is `pod.namespace`.
fn runs(pipeline: &Pipeline, installation: &Installation, proxy: &str) -> bool {
    let Some((pod, namespace)) = proxy.rsplit_once('.') else { return false };
    let (view, inputs) = (pipeline.graph.view(), &pipeline.mesh.inputs);
    let remotes = view.all(inputs.remote_clusters.collection()).into_iter().map(|(id, ())| id);
    remotes.chain([&installation.cluster]).any(|cluster| {
        let key = installation.in_cluster(cluster).key(namespace.into(), pod.into());
        let pod = view.get(inputs.pods.collection(), &key);
        pod.is_some_and(|pod| pod.phase == Phase::Live && !pod.metadata.deleting)
    })
}

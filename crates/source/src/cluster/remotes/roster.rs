//! Adding, rotating and removing clusters as their secrets change.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use kube::Client;
use mizzen_api::{Diagnostic, Severity, Update};
use mizzen_collections::{Text, text};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::kubeconfig::Vetted;
use super::relay::{self, Relay};
use super::secrets::{self, Offer};
use super::trial::{self, Verdict};
use super::{Options, Remote, Remotes, Standing, State, session};
use crate::cluster::kind_watch::FORBIDDEN;
use crate::cluster::{Purpose, Wanted, describe, status_of};
use crate::{LAST_GOOD_KEPT, Sink};

const WATCH: &str = "watch of remote secrets";

pub(super) struct Roster<S> {
    remotes: Remotes,
    options: Options,
    purpose: Purpose,
    wanted: watch::Receiver<Wanted>,
    sink: S,
    members: BTreeMap<Text, Member<S>>,
    /// By cluster, the kubeconfig that is to follow its member's. Dropping one ends its trial.
    trials: BTreeMap<Text, (Vec<u8>, DropGuard)>,
    verdicts: (mpsc::UnboundedSender<Verdict>, mpsc::UnboundedReceiver<Verdict>),
    /// Each says whether it was meant to end.
    tasks: JoinSet<bool>,
}

struct Member<S> {
    kubeconfig: Vec<u8>,
    remote: Arc<Remote>,
    relay: Relay<S>,
}

impl<S: Sink> Roster<S> {
    pub(super) fn new(
        remotes: Remotes,
        options: Options,
        purpose: Purpose,
        wanted: watch::Receiver<Wanted>,
        sink: S,
    ) -> Self {
        let ((members, trials, tasks), verdicts) = (Default::default(), mpsc::unbounded_channel());
        Self { remotes, options, purpose, wanted, sink, members, trials, verdicts, tasks }
    }

    pub(super) async fn run(mut self) {
        let (sender, mut lists) = mpsc::unbounded_channel();
        let Options { client, installation, .. } = self.options.clone();
        self.tasks.spawn(async {
            secrets::watch(client, installation.namespace, sender).await;
            false
        });
        loop {
            tokio::select! {
                Some(listed) = lists.recv() => match listed {
                    Ok(offers) => self.accept(offers).await,
                    Err(error) => self.do_without(&error),
                },
                Some(verdict) = self.verdicts.1.recv() => self.conclude(verdict),
                ended = self.tasks.join_next() => if !matches!(ended, Some(Ok(true))) { return },
            }
        }
    }

    /// The clusters that are known stay.
    fn do_without(&self, error: &kube::Error) {
        let is_forbidden = status_of(error) == FORBIDDEN;
        // A mesh of one cluster has no need of the right.
        let (severity, cause) = match is_forbidden && self.members.is_empty() {
            true => (Severity::Note, "they may not be listed".to_owned()),
            false => (Severity::Warning, describe(error)),
        };
        let message = format!("{cause}; no remote cluster is added or removed");
        self.report(WATCH, vec![Diagnostic::new(severity, Text::from(WATCH), "", message)]);
        if is_forbidden || self.purpose == Purpose::Reporting {
            self.remotes.board.send_modify(|board| board.has_secrets = true);
        }
    }

    async fn accept(&mut self, mut offers: Vec<Offer>) {
        // One set of secrets is often applied to every cluster, so the local one's is no mistake.
        offers.retain(|offer| offer.cluster != self.options.installation.cluster);
        offers.sort_by(|left, right| (&left.cluster, &left.age).cmp(&(&right.cluster, &right.age)));
        let known = Vec::from_iter(self.remotes.board.borrow().standings.keys().cloned());
        for id in known.iter().filter(|id| offers.iter().all(|offer| offer.cluster != **id)) {
            self.remove(id);
        }
        let mut problems = Vec::new();
        for rivals in offers.chunk_by(|one, next| one.cluster == next.cluster) {
            self.choose(rivals, &mut problems).await;
        }
        self.report(WATCH, Vec::new());
        self.report("remote secrets", problems);
        self.remotes.board.send_modify(|board| board.has_secrets = true);
    }

    /// Of the offers for one cluster, the oldest that is usable counts.
    async fn choose(&mut self, rivals: &[Offer], problems: &mut Vec<Diagnostic>) {
        let (mut winner, mut first_refusal) = (None::<&Offer>, None);
        for offer in rivals {
            if let Some(winner) = winner {
                let message = format!("the older {} names this cluster too", winner.subject());
                problems.push(Diagnostic::warning(offer.subject(), offer.field(), message));
                continue;
            }
            match self.adopt(offer).await {
                Ok(()) => winner = Some(offer),
                Err(reason) => {
                    problems.push(offer.refusal(reason));
                    first_refusal.get_or_insert((offer, reason));
                }
            }
        }
        let Some((offer, reason)) = first_refusal.filter(|_| winner.is_none()) else { return };
        if self.members.contains_key(&offer.cluster) {
            self.end_trial(&offer.cluster);
            problems.push(Diagnostic::warning(offer.subject(), offer.field(), LAST_GOOD_KEPT));
        } else {
            let (id, secret) = (offer.cluster.to_string(), offer.secret.to_string());
            let standing =
                Standing { id, secret, state: State::Refused, problem: Some(reason.to_owned()) };
            self.remotes.post(&offer.cluster, Some(standing));
        }
    }

    async fn adopt(&mut self, offer: &Offer) -> Result<(), &'static str> {
        let Offer { cluster: id, secret, kubeconfig, .. } = offer;
        if let Some(same) = self.members.get(id).filter(|it| it.kubeconfig == *kubeconfig) {
            same.relay.rename(secret);
            self.end_trial(id);
        } else if !self.is_on_trial(offer) {
            let client = Vetted::of(kubeconfig)?.client().await?;
            self.end_trial(id);
            match self.members.get(id) {
                Some(member) if member.relay.is_in_mesh() => self.start_trial(offer, client),
                _ => self.start_session(offer, client),
            }
        }
        Ok(())
    }

    fn is_on_trial(&self, offer: &Offer) -> bool {
        self.trials.get(&offer.cluster).is_some_and(|(tried, _)| *tried == offer.kubeconfig)
    }

    fn start_trial(&mut self, offer: &Offer, client: Client) {
        let (over, verdicts) = (CancellationToken::new(), self.verdicts.0.clone());
        let trial = (offer.kubeconfig.clone(), over.clone().drop_guard());
        self.trials.insert(offer.cluster.clone(), trial);
        let trying = over.run_until_cancelled_owned(trial::run(offer.clone(), client, verdicts));
        self.tasks.spawn(trying.map(|_| true));
    }

    fn conclude(&mut self, (offer, outcome): Verdict) {
        match outcome {
            _ if !self.is_on_trial(&offer) => {}
            Ok(client) => {
                self.end_trial(&offer.cluster);
                self.start_session(&offer, client);
            }
            Err(cause) => {
                let problem = offer.refusal(&format!("{cause}; {LAST_GOOD_KEPT}"));
                self.report(&trial_name(&offer.cluster), vec![problem]);
            }
        }
    }

    fn end_trial(&mut self, id: &Text) {
        if self.trials.remove(id).is_some() {
            self.report(&trial_name(id), Vec::new());
        }
    }

    fn start_session(&mut self, offer: &Offer, client: Client) {
        let Offer { cluster: id, secret, kubeconfig, .. } = offer;
        let before = self.members.remove(id).map(Member::retire);
        let action = if before.is_some() { "has a new kubeconfig" } else { "is added" };

        let remote = Arc::new(Remote { id: id.clone(), client, retired: CancellationToken::new() });
        let (remotes, sink) = (self.remotes.clone(), self.sink.clone());
        let is_in_mesh = before == Some(true);
        let relay = Relay::open(offer, is_in_mesh, self.purpose, remotes, sink);
        let session = session::Session {
            client: remote.client.clone(),
            installation: self.options.installation.in_cluster(id),
            // A later list must not go back in time.
            starts_from_cache: !is_in_mesh && self.purpose == Purpose::Serving,
            timeout: self.options.timeout,
        };
        let running = session.run(self.wanted.clone(), relay.clone());
        let running = remote.retired().run_until_cancelled_owned(running);
        self.tasks.spawn(async { running.await.is_none() });
        self.remotes.clients.send_modify(|all| drop(all.insert(id.clone(), remote.clone())));
        tracing::info!("cluster {id} {action}, by Secret {secret}");
        self.members.insert(id.clone(), Member { kubeconfig: kubeconfig.clone(), remote, relay });
    }

    fn remove(&mut self, id: &Text) {
        tracing::info!("cluster {id} is removed");
        self.end_trial(id);
        if let Some(member) = self.members.remove(id) {
            member.retire();
        }
        self.remotes.clients.send_modify(|all| drop(all.remove(id)));
        self.remotes.post(id, None);
        (self.sink)(vec![
            Update::Cluster { id: id.clone(), is_member: false },
            Update::Health { source: relay::source_name(id), diagnostics: Vec::new() },
        ]);
    }

    fn report(&self, source: &str, diagnostics: Vec<Diagnostic>) {
        (self.sink)(vec![Update::Health { source: source.into(), diagnostics }]);
    }
}

fn trial_name(id: &str) -> Text {
    text!("new kubeconfig of cluster {id}")
}

impl<S: Sink> Member<S> {
    /// Says whether the graph has the cluster's objects.
    fn retire(self) -> bool {
        self.remote.retired.cancel();
        self.relay.close();
        self.relay.is_in_mesh()
    }
}

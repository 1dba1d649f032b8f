//! Proxies on their way into the graph and out of it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_translate::{Pipeline, ProxyChange};
use mizzen_xds::{Connection, Roster, Supply};
use tokio::sync::oneshot;

/// Updates are committed between batches of proxies, so this is about how long a storm delays them.
const BATCH_TIME: Duration = Duration::from_millis(10);
const LARGEST_BATCH: usize = 64;

pub(super) type Reply = oneshot::Sender<Supply>;

#[derive(Default)]
pub(super) struct Arrivals {
    waiting: VecDeque<(Arc<ProxyClaims>, Reply)>,
    /// Streams that claim the same share an entry, so a proxy that returns costs nothing.
    ids: HashMap<Arc<ProxyClaims>, ProxyId>,
    claims: HashMap<ProxyId, Arc<ProxyClaims>>,
    last_id: ProxyId,
    batch_size: usize,
}

/// Streams that are answered after the commit of `new`.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) new: Vec<ProxyChange>,
    replies: Vec<(ProxyId, Reply)>,
}

impl Arrivals {
    pub(super) fn push(&mut self, claims: Arc<ProxyClaims>, reply: Reply) {
        self.waiting.push_back((claims, reply));
    }

    pub(super) fn id_of(&self, claims: &ProxyClaims) -> Option<ProxyId> {
        self.ids.get(claims).copied()
    }

    pub(super) fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn next_batch(&mut self) -> Batch {
        let mut batch = Batch::default();
        while batch.new.len() < self.batch_size.max(1)
            && let Some((claims, reply)) = self.waiting.pop_front()
        {
            if reply.is_closed() {
                continue;
            }
            let id = *self.ids.entry(claims).or_insert_with_key(|claims| {
                self.last_id += 1;
                self.claims.insert(self.last_id, claims.clone());
                batch.new.push((self.last_id, Some(claims.clone())));
                self.last_id
            });
            batch.replies.push((id, reply));
        }
        batch
    }

    /// Answers a batch whose commit `took` so long. Gives the proxies for which nothing was built.
    pub(super) fn answer(
        &mut self,
        batch: Batch,
        took: Duration,
        roster: &mut Roster<ProxyId>,
    ) -> Vec<ProxyId> {
        let count = batch.new.len();
        if count > 0 {
            let affordable = (count as f64 * BATCH_TIME.div_duration_f64(took)) as usize;
            self.batch_size = affordable.min(2 * count).min(LARGEST_BATCH);
        }
        let mut failed = Vec::new();
        for (id, reply) in batch.replies {
            match roster.supply(&id) {
                Some(supply) => drop(reply.send(supply)),
                None => failed.push(id),
            }
        }
        failed
    }

    pub(super) fn forget(&mut self, id: ProxyId) -> ProxyChange {
        if let Some(claims) = self.claims.remove(&id) {
            self.ids.remove(&claims);
        }
        (id, None)
    }
}

/// The last proxy to have entered the graph under a stream's name. It looks at every proxy.
pub(super) fn id_of_stream(pipeline: &Pipeline, stream: &Connection) -> Option<ProxyId> {
    let mut all = pipeline.graph.view().all(pipeline.mesh.proxies.all).into_iter();
    let found = all.rfind(|(_, proxy)| {
        proxy.claims.name == stream.name && proxy.namespace == stream.profile.namespace
    });
    found.map(|(&id, _)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrive(arrivals: &mut Arrivals, pod: usize) -> oneshot::Receiver<Supply> {
        let (reply, answer) = oneshot::channel();
        arrivals.push(
            Arc::new(ProxyClaims { name: pod.to_string().into(), ..Default::default() }),
            reply,
        );
        answer
    }

    #[test]
    fn batches_grow_while_they_are_quick_and_shrink_when_they_are_not() {
        let mut arrivals = Arrivals::default();
        let _answers = Vec::from_iter((0..100).map(|pod| arrive(&mut arrivals, pod)));
        let sizes = [1, 1, 1, 1, 40, 500, 1].map(|millis| {
            let batch = arrivals.next_batch();
            let size = batch.new.len();
            arrivals.answer(batch, Duration::from_millis(millis), &mut Roster::default());
            size
        });
        assert_eq!(sizes, [1, 2, 4, 8, 16, 4, 1]);
    }

    #[test]
    fn a_proxy_enters_the_graph_once_and_not_if_it_has_given_up() {
        let mut arrivals = Arrivals::default();
        let mut entering = |pod, waits: bool| {
            let _answer = waits.then_some(arrive(&mut arrivals, pod));
            arrivals.next_batch().new.len()
        };
        assert_eq!([entering(1, true), entering(1, true), entering(2, false)], [1, 0, 0]);
        arrivals.forget(1);
        let _answer = arrive(&mut arrivals, 1);
        assert_eq!(arrivals.next_batch().new.len(), 1);
    }
}

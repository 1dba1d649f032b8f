//! The responses that one stream has yet to hand to the transport.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use mizzen_collections::Text;
use mizzen_wire::Resource;

use crate::envoy::Kind;
use crate::framing::{self, Entries, Frames, GRPC_PREFIX_BYTES};
use crate::metrics::TypeMetrics;
use crate::requests::Protocol;
use crate::turns::{Lane, Turn};
use crate::{Connection, FeedId, Hub, repeats};

/// Shared chunks of this size in all are copied behind their head, so that they leave in one write.
const INLINE_BYTES: usize = 4096;
/// A larger response needs a turn, unless its bytes are shared.
const SMALL_BYTES: usize = 16 << 10;
const KEPT_CAPACITY: usize = 4;

thread_local! {
    /// Used again once the last response has left, so that it stays in the processor's cache.
    static HEADS: RefCell<BytesMut> = RefCell::default();
}

pub(crate) struct Response<'a> {
    pub(crate) version: u64,
    pub(crate) resources: Vec<&'a Resource>,
    pub(crate) removed: Vec<&'a Text>,
}

enum Piece {
    Ready(Bytes),
    Large(Box<(Frames, Turn)>),
}

pub(crate) struct Outbox {
    hub: Arc<Hub>,
    pub(crate) protocol: Protocol,
    pieces: VecDeque<Piece>,
    last_nonce: u64,
    connection: Arc<Connection>,
    /// Since when there have been pieces, and a bit for each of their types.
    unsent: Option<(Instant, u32)>,
    /// By lane, the turn that has been asked for.
    turns: [Option<Turn>; 2],
}

impl Outbox {
    pub(crate) fn new(hub: Arc<Hub>, protocol: Protocol, connection: Arc<Connection>) -> Self {
        let (pieces, last_nonce, unsent, turns) = Default::default();
        Self { hub, protocol, pieces, last_nonce, connection, unsent, turns }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The next bytes to send, if any are queued.
    pub(crate) async fn next_chunk(&mut self) -> Option<Bytes> {
        let Some(piece) = self.pieces.pop_front() else {
            self.pieces.shrink_to(KEPT_CAPACITY);
            if let Some((since, types)) = self.unsent.take() {
                self.hub.metrics.record_departure(types, since.elapsed());
            }
            return None;
        };
        let mut large = match piece {
            Piece::Ready(chunk) => return Some(chunk),
            Piece::Large(large) => large,
        };
        let (frames, turn) = &mut *large;
        if turn.is_over() {
            *turn = self.hub.lanes.request(turn.lane);
        }
        if !turn.is_granted() {
            Box::pin(turn.granted()).await;
        }
        let frame = turn.frame(|buffer| frames.next_frame(buffer));
        if !frames.is_empty() {
            self.pieces.push_front(Piece::Large(large));
        }
        Some(frame)
    }

    /// Queues a delta response whose entries a feed has framed, and gives its nonce.
    pub(crate) fn queue_framed(&mut self, feed: FeedId, parts: &[&Entries]) -> u64 {
        self.queue_shared(&self.hub.clone().metrics.by_feed[feed], None, parts)
    }

    fn queue_shared(&mut self, of: &TypeMetrics, version: Option<u64>, parts: &[&Entries]) -> u64 {
        let chunks = || parts.iter().flat_map(|part| &part.chunks);
        let size: usize = chunks().map(Bytes::len).sum();
        let inline = if size <= INLINE_BYTES { size } else { 0 };
        self.last_nonce += 1;
        let head = HEADS.with_borrow_mut(|buffer| {
            let needed = framing::HEAD_BYTES + of.url.len() + inline;
            // A client that stops reading keeps all of it.
            if !buffer.try_reclaim(needed) || buffer.capacity() > 2 * needed {
                *buffer = BytesMut::with_capacity(needed);
            }
            framing::put_head(buffer, of.url, self.last_nonce, version, size);
            chunks().filter(|_| inline > 0).for_each(|chunk| buffer.extend_from_slice(chunk));
            buffer.split().freeze()
        });
        let count = parts.iter().map(|part| part.count).sum();
        self.record(of, count, head.len() - inline - GRPC_PREFIX_BYTES + size);
        self.pieces.push_back(Piece::Ready(head));
        self.pieces.extend(chunks().filter(|_| inline == 0).cloned().map(Piece::Ready));
        self.last_nonce
    }

    /// Queues a whole gRPC message that belongs to no subscription.
    pub(crate) fn queue_message(&mut self, message: Bytes) {
        self.pieces.push_back(Piece::Ready(message));
    }

    /// Queues the whole of a feed, and gives its nonce.
    pub(crate) fn queue_feed(&mut self, feed: FeedId, response: &Response<'_>) -> u64 {
        let hub = self.hub.clone();
        let turn = response.exceeds(SMALL_BYTES).then(|| hub.lanes.request(Lane::Bulk));
        self.queue(hub.types[feed].url, response, turn, &hub.metrics.by_feed[feed])
    }

    /// Queues a response and gives its nonce, unless it must wait for a turn in `lane`. It is then to
    /// be worked out afresh when [`turn_granted`](Self::turn_granted), and smaller ones may pass it.
    pub(crate) fn offer(&mut self, kind: Kind, response: &Response<'_>, lane: Lane) -> Option<u64> {
        let metrics = &self.hub.clone().metrics.by_kind[kind as usize];
        match repeats::entries(self.protocol, kind, response) {
            Some(entries) => Some(self.queue_shared(metrics, Some(response.version), &[&entries])),
            None => self.offer_as(metrics, response, lane),
        }
    }

    pub(crate) fn offer_secrets(&mut self, url: &str, response: &Response<'_>) -> Option<u64> {
        self.offer_as(self.hub.clone().metrics.of_private(url), response, Lane::Urgent)
    }

    fn offer_as(&mut self, of: &TypeMetrics, response: &Response<'_>, lane: Lane) -> Option<u64> {
        let mut turn = None;
        if response.exceeds(SMALL_BYTES) {
            let lanes = &self.hub.lanes;
            let asked = self.turns[lane as usize].get_or_insert_with(|| lanes.request(lane));
            turn = Some(asked.is_granted().then(|| asked.clone())?);
        }
        Some(self.queue(of.url, response, turn, of))
    }

    pub(crate) fn is_queued(&self, lane: Lane) -> bool {
        self.turns[lane as usize].as_ref().is_some_and(|turn| !turn.is_granted())
    }

    /// Runs `plan`, and then lets go of the turns that it used or had the chance to use.
    pub(crate) fn with_turns<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> T {
        let granted = self.turns.each_ref().map(|turn| turn.as_ref().is_some_and(Turn::is_granted));
        let planned = plan(self);
        for (turn, was_granted) in self.turns.iter_mut().zip(granted) {
            turn.take_if(|turn| was_granted || turn.is_shared());
        }
        planned
    }

    /// Waits for any turn that has been asked for. Safe to cancel.
    pub(crate) async fn turn_granted(&mut self) {
        let waits = self.turns.iter_mut().flatten().map(|turn| Box::pin(turn.granted()));
        match Vec::from_iter(waits) {
            waits if waits.is_empty() => std::future::pending().await,
            waits => drop(futures::future::select_all(waits).await),
        }
    }

    /// Takes note of the response with the last nonce.
    fn record(&mut self, metrics: &TypeMetrics, resources: usize, bytes: usize) {
        metrics.record(resources, bytes);
        self.connection.note_response(metrics.url, self.last_nonce);
        self.unsent.get_or_insert_with(|| (Instant::now(), 0)).1 |= metrics.bit;
    }

    fn queue(
        &mut self,
        type_url: &'static str,
        response: &Response<'_>,
        turn: Option<Turn>,
        metrics: &TypeMetrics,
    ) -> u64 {
        self.last_nonce += 1;
        let (nonce, version) = (self.last_nonce, Some(response.version));
        let head = |following| {
            let mut head = BytesMut::with_capacity(framing::HEAD_BYTES + type_url.len());
            framing::put_head(&mut head, type_url, nonce, version, following);
            head.into()
        };
        let mut frames = Frames::new(self.protocol, type_url, response, head);
        self.record(metrics, response.count(), frames.len() - GRPC_PREFIX_BYTES);
        match turn {
            Some(turn) => self.pieces.push_back(Piece::Large(Box::new((frames, turn)))),
            None => {
                while !frames.is_empty() {
                    self.pieces.push_back(Piece::Ready(frames.next_frame(Vec::new()).into()));
                }
            }
        }
        self.last_nonce
    }
}

impl Response<'_> {
    pub(crate) fn count(&self) -> usize {
        self.resources.len() + self.removed.len()
    }

    pub(crate) fn exceeds(&self, bytes: usize) -> bool {
        let bodies = self.resources.iter().map(|resource| resource.size());
        let mut total = 0;
        bodies.chain(self.removed.iter().map(|name| name.len())).any(|size| {
            total += size;
            total > bytes
        })
    }
}

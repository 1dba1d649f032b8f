//! One stream of an admitted proxy: which part answers each request, and when there is more to do.

use std::sync::Arc;

use mizzen_wire::type_url::{PROXY_CONFIG, short_name};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use crate::envoy::{Delivery, Kind};
use crate::follower::Follower;
use crate::metrics::TypeMetrics;
use crate::outbox::Outbox;
use crate::requests::{DeltaRequest, Protocol, Request};
use crate::{Connection, DEBUG_TYPE_URL, Debugger, Hub, Proxy, Role, debug};

const LOGGED_REJECTION_BYTES: usize = 2000;
/// Secrets, extensions and trust roots share a stream with the types that are served, and the proxy
/// must not lose those. They get no answer, since an empty one would tell it to drop what it has.
const UNANSWERED_PREFIXES: [&str; 2] = ["type.googleapis.com/envoy.", PROXY_CONFIG];

pub(crate) struct Session {
    hub: Arc<Hub>,
    connection: Arc<Connection>,
    debugger: Option<Arc<dyn Debugger>>,
    /// Turns true when the stream is to end. Once it follows a feed, this also fires at each round.
    rounds: watch::Receiver<bool>,
    follower: Follower,
    /// Or why the proxy gets no resources of its own.
    delivery: Result<Box<Delivery>, String>,
    has_warned_of_type: bool,
    pub(crate) outbox: Outbox,
}

impl Session {
    pub(crate) fn new(
        hub: Arc<Hub>,
        protocol: Protocol,
        Proxy { name, node, role, profile, debugger }: Proxy,
    ) -> Self {
        hub.metrics.streams.inc();
        tracing::info!(proxy = name.as_str(), "connected");
        let connection = hub.census.lock().enter(name, profile);
        Self {
            debugger,
            rounds: hub.closing.subscribe(),
            follower: Follower::new(hub.clone(), node, matches!(role, Role::Ztunnel)),
            delivery: match role {
                Role::Envoy(register) => Ok(Box::new(Delivery::new(register, false))),
                Role::Grpc(register) => Ok(Box::new(Delivery::new(register, true))),
                Role::Ztunnel => Err("ztunnel is not an Envoy".to_owned()),
                Role::Unserved(reason) => Err(reason),
            },
            has_warned_of_type: false,
            outbox: Outbox::new(hub.clone(), protocol, connection.clone()),
            connection,
            hub,
        }
    }

    pub(crate) async fn handle(&mut self, request: &Request) -> Result<(), Status> {
        let url = &request.fields.type_url;
        if let Some(feed) = self.hub.types.iter().position(|kind| kind.url == url) {
            self.note(&request.fields, &self.hub.metrics.by_feed[feed]);
            if !self.follower.is_listening() {
                self.rounds = self.hub.rounds.subscribe();
            }
            return self.follower.handle(feed, &request.fields);
        }
        if let Some(kind) = Kind::of(url) {
            self.note(&request.fields, &self.hub.metrics.by_kind[kind as usize]);
            let refusal = |reason| Status::unimplemented(format!("{url} is not served: {reason}"));
            return self
                .delivery
                .as_mut()
                .map_err(refusal)?
                .handle(kind, request, &self.connection)
                .await;
        }
        if request.is_health_report() {
            return Ok(());
        }
        if url.starts_with(DEBUG_TYPE_URL) {
            let namespace = self.connection.profile.namespace.clone();
            let answer = Box::pin(debug::respond(self.debugger.as_deref(), namespace, request));
            answer.await?.into_iter().for_each(|message| self.outbox.queue_message(message));
            return Ok(());
        }
        if !UNANSWERED_PREFIXES.iter().any(|prefix| url.starts_with(prefix)) {
            return Err(Status::unimplemented(format!("{url} is not served")));
        }
        if !std::mem::replace(&mut self.has_warned_of_type, true) {
            let r#type = short_name(url);
            tracing::warn!(
                proxy = self.connection.name.as_str(),
                r#type,
                "a type is asked for and not served"
            );
        }
        Ok(())
    }

    /// Queues what may be sent now. Gives the time at which more may be, if something is held back.
    pub(crate) fn plan(&mut self) -> Result<Option<Instant>, Status> {
        if *self.rounds.borrow_and_update() {
            return Err(Status::ok(""));
        }
        let now = Instant::now();
        let feeds_wait_until = self.follower.plan(&mut self.outbox, now)?;
        let Ok(delivery) = &mut self.delivery else { return Ok(feeds_wait_until) };
        let others_wait_until = self.outbox.with_turns(|outbox| delivery.plan(outbox, now));
        Ok(feeds_wait_until.into_iter().chain(others_wait_until).min())
    }

    /// Waits until planning again may give something new. Safe to cancel.
    pub(crate) async fn stirred(&mut self, held_until: Option<Instant>) -> Result<(), Status> {
        let Self { rounds, delivery, outbox, .. } = self;
        let own_news = async {
            let delivery = delivery.as_mut().ok()?;
            tokio::select! {
                biased;
                changed = delivery.changed() => Some(changed),
                () = outbox.turn_granted() => Some(Ok(())),
            }
        };
        let alarm = async {
            sleep_until(held_until?).await;
            Some(())
        };
        tokio::select! {
            biased;
            _ = rounds.changed() => Ok(()),
            Some(outcome) = own_news => outcome,
            Some(()) = alarm => Ok(()),
        }
    }

    fn note(&self, request: &DeltaRequest, metrics: &TypeMetrics) {
        let reason = request.error.as_ref().map(|error| {
            &error.message[..error.message.floor_char_boundary(LOGGED_REJECTION_BYTES)]
        });
        self.connection.note_request(metrics.url, &request.nonce, reason);
        let Some(reason) = reason else { return };
        metrics.record_rejection();
        tracing::warn!(
            proxy = self.connection.name.as_str(),
            r#type = short_name(&request.type_url),
            reason,
            "a response was rejected"
        );
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hub.metrics.streams.dec();
        self.hub.census.lock().leave(&self.connection);
        tracing::info!(proxy = self.connection.name.as_str(), "disconnected");
    }
}

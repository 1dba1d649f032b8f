//! One stream of an admitted proxy: which part answers each request, and when there is more to do.

mod accounts;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::OptionFuture;
use mizzen_wire::type_url::{EXTENSION_CONFIG, PROXY_CONFIG, SECRET, short_name};
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use crate::envoy::{Delivery, Kind};
use crate::follower::Follower;
use crate::metrics::TypeMetrics;
use crate::outbox::Outbox;
use crate::rejections::Response;
use crate::requests::{DeltaRequest, Protocol, Request};
use crate::secrets::{Private, before_quotation};
use crate::{
    Connection, DEBUG_TYPE_URL, Debugger, Extent, Hub, OnHealth, Proxy, Rejection, Role, debug,
};

const LOGGED_REJECTION_BYTES: usize = 2000;
/// Envoy's other types, trust roots and an unverified proxy's secrets share a stream with those that
/// are served, and the proxy must not lose those. They get no answer, since an empty one would tell
/// it to drop what it has.
const UNANSWERED_PREFIXES: [&str; 2] = ["type.googleapis.com/envoy.", PROXY_CONFIG];

pub(crate) struct Session {
    hub: Arc<Hub>,
    connection: Arc<Connection>,
    debugger: Option<Arc<dyn Debugger>>,
    needs_plan: bool,
    /// When more may be sent, if something is held back.
    held_until: Option<Instant>,
    follower: Follower,
    /// Or why the proxy gets no resources of its own.
    delivery: Result<Box<Delivery>, String>,
    secrets: Private,
    extensions: Private,
    on_health: Option<OnHealth>,
    has_warned_of_type: bool,
    refusals: Option<Box<accounts::Refusals>>,
    pub(crate) outbox: Outbox,
}

impl Session {
    pub(crate) fn new(
        hub: Arc<Hub>,
        protocol: Protocol,
        Proxy { name, node, role, profile, debugger, secrets, extensions, attend: _ }: Proxy,
        on_health: Option<OnHealth>,
    ) -> Self {
        hub.metrics.streams.inc();
        tracing::info!(proxy = name.as_str(), "connected");
        let connection = hub.census.lock().enter(name, profile);
        Self {
            debugger,
            needs_plan: true,
            held_until: None,
            follower: Follower::new(hub.clone(), node, matches!(role, Role::Ztunnel)),
            delivery: match role {
                Role::Envoy(register) => Ok(Box::new(Delivery::new(register, false))),
                Role::Gateway(register) => {
                    Ok(Box::new(Delivery::new(register, false).of_gateway()))
                }
                Role::Grpc(register) => Ok(Box::new(Delivery::new(register, true))),
                Role::Ztunnel => Err("ztunnel is not an Envoy".to_owned()),
            },
            secrets: Private::new(secrets),
            extensions: Private::new(extensions),
            on_health,
            has_warned_of_type: false,
            refusals: None,
            outbox: Outbox::new(hub.clone(), protocol, connection.clone()),
            connection,
            hub,
        }
    }

    pub(crate) async fn handle(&mut self, request: &Request) -> Result<(), Status> {
        self.needs_plan = true;
        self.review(&request.fields);
        let url = &request.fields.type_url;
        if let Some(feed) = self.hub.types.iter().position(|kind| kind.url == url) {
            self.note(&request.fields, &self.hub.metrics.by_feed[feed], |_| None);
            if !self.follower.is_listening() {
                let Connection { number, bell, .. } = &*self.connection;
                self.hub.census.lock().followers.hang(*number, bell.clone());
            }
            return self.follower.handle(feed, &request.fields);
        }
        if let Some(kind) = Kind::of(url) {
            let offer =
                |nonce| self.delivery.as_ref().ok()?.offer(kind, nonce).map(Response::Shared);
            self.note(&request.fields, &self.hub.metrics.by_kind[kind as usize], offer);
            let refusal = |reason| Status::unimplemented(format!("{url} is not served: {reason}"));
            return self
                .delivery
                .as_mut()
                .map_err(refusal)?
                .handle(kind, request, &self.connection)
                .await;
        }
        let private = match url.as_str() {
            SECRET => self.secrets.open(SECRET, &self.connection.bell),
            EXTENSION_CONFIG => self.extensions.open(EXTENSION_CONFIG, &self.connection.bell),
            _ => None,
        };
        if let Some(private) = private {
            let sole = request.fields.nonce.parse().ok().and_then(|nonce| private.sole_name(nonce));
            let outcome = private.handle(request);
            self.note(&request.fields, self.hub.metrics.of_private(url), |_| {
                sole.map(Response::Sole)
            });
            return outcome;
        }
        if request.is_health_report() {
            if let Some(on_health) = &self.on_health {
                on_health(request.fields.error.as_ref().map(|error| error.message.as_str()));
            }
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
            let problem = match url.as_str() {
                SECRET => "secrets are served only to an Envoy that authenticates over TLS",
                _ => "a type is asked for and not served",
            };
            tracing::warn!(proxy = self.connection.name.as_str(), r#type, "{problem}");
        }
        Ok(())
    }

    /// Queues what may be sent now, if anything has happened since the last time.
    pub(crate) fn plan(&mut self) -> Result<(), Status> {
        if !std::mem::take(&mut self.needs_plan) {
            return Ok(());
        }
        if self.hub.is_closing.load(Ordering::Relaxed) {
            return Err(Status::ok(""));
        }
        let now = Instant::now();
        self.held_until = self.follower.plan(&mut self.outbox, now)?;
        if let Ok(delivery) = &mut self.delivery {
            let others = self.outbox.with_turns(|outbox| {
                let secrets = self.secrets.opened().and_then(|secrets| secrets.plan(outbox, now));
                let own = delivery.plan(outbox, now);
                // An extension may name a cluster, so it comes last.
                [secrets, own, self.extensions.opened().and_then(|it| it.plan(outbox, now))]
            });
            self.held_until = others.into_iter().flatten().chain(self.held_until).min();
        }
        self.hub.inquiries.hear(&self.connection, || self.accounts());
        Ok(())
    }

    /// Waits until planning again may give something new. Safe to cancel.
    pub(crate) async fn stirred(&mut self) {
        let alarm = self.held_until.map(|until| Box::pin(sleep_until(until)));
        tokio::select! {
            biased;
            () = self.connection.bell.notified() => {}
            () = self.outbox.turn_granted() => {}
            Some(()) = OptionFuture::from(alarm) => {}
        }
        self.needs_plan = true;
        self.follower.prefetch();
        self.delivery.iter().for_each(|delivery| Extent::of(&**delivery).prefetch());
        self.connection.prefetch();
    }

    /// `response` looks one up by its nonce.
    fn note(
        &self,
        request: &DeltaRequest,
        metrics: &TypeMetrics,
        response: impl FnOnce(u64) -> Option<Response>,
    ) {
        let reason = reason_of(request, metrics.url);
        self.connection.note_request(metrics.url, &request.nonce, reason);
        let Some(reason) = reason else { return };
        metrics.record_rejection();
        self.hub.report(Rejection {
            connection: self.connection.clone(),
            type_url: metrics.url,
            reason: reason.into(),
            response: request.nonce.parse().ok().and_then(response).unwrap_or(Response::Unknown),
        });
    }
}

/// As much of a rejection's message as may be shown.
fn reason_of<'a>(request: &'a DeltaRequest, type_url: &str) -> Option<&'a str> {
    let message = &request.error.as_ref()?.message;
    let reason = &message[..message.floor_char_boundary(LOGGED_REJECTION_BYTES)];
    let may_quote_secret = [SECRET, EXTENSION_CONFIG].contains(&type_url);
    Some(if may_quote_secret { before_quotation(reason) } else { reason })
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hub.metrics.streams.dec();
        self.hub.census.lock().leave(&self.connection);
        tracing::info!(proxy = self.connection.name.as_str(), "disconnected");
    }
}

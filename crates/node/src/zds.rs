//! The ZDS server, which hands pods' network namespaces to ztunnel.
//!
//! While ztunnel is upgraded there are two. The newest is given pods, and all are told of those that go.

mod messages;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use prost::Message;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use self::messages::{Add, Delete, Hello, Keep, Payload, Request, Response, Workload};
use crate::netns::{Netns, NetnsId};
use crate::pod::Pod;
use crate::socket::Socket;

const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(crate) enum Order {
    Add(Rc<Pod>, Rc<Netns>),
    /// In a snapshot, for a pod whose namespace is not at hand.
    Keep(String),
    Delete(String),
}

/// ztunnel's refusal of one order. The connection goes on.
type Verdict = Result<(), String>;

#[derive(Default)]
pub(crate) struct Ztunnels {
    /// The newest is last.
    connections: RefCell<Vec<Rc<Connection>>>,
}

struct Connection {
    orders: mpsc::UnboundedSender<(Order, oneshot::Sender<Verdict>)>,
    /// The pods that it has been told of, with the namespace that it accepted for each.
    pods: RefCell<HashMap<String, Option<NetnsId>>>,
    has_snapshot: Cell<bool>,
}

impl Ztunnels {
    pub(crate) fn count(&self) -> usize {
        self.connections.borrow().len()
    }

    /// Whether the newest has this pod. `None` while there is no ztunnel that could say.
    pub(crate) fn serves(&self, uid: &str, netns: &Netns) -> Option<bool> {
        let connections = self.connections.borrow();
        Some(connections.last().filter(|newest| newest.has_snapshot.get())?.serves(uid, netns))
    }

    pub(crate) async fn add(&self, pod: Rc<Pod>, netns: Rc<Netns>) -> Result<()> {
        let newest = self.connections.borrow().last().cloned();
        let verdict = newest.context("no ztunnel is connected")?.order(Order::Add(pod, netns));
        let verdict = verdict.await.ok().context("the connection to ztunnel was lost")?;
        verdict.map_err(|refusal| anyhow!("ztunnel refused it: {refusal}"))
    }

    /// Deletes the pods that are not wanted. A ztunnel that misses this gets a snapshot instead.
    pub(crate) async fn retain(&self, is_wanted: impl Fn(&str) -> bool) {
        let mut verdicts = Vec::new();
        for connection in self.connections.borrow().iter() {
            for uid in connection.pods.borrow().keys().filter(|uid| !is_wanted(uid)) {
                verdicts.push(connection.order(Order::Delete(uid.clone())));
            }
        }
        join_all(verdicts).await;
    }

    /// Talks to one ztunnel until it goes. `changed` is told when what is served may have changed.
    pub(crate) async fn serve(
        &self,
        socket: Socket,
        snapshot: impl FnOnce() -> Vec<Order>,
        changed: &Notify,
    ) {
        if let Err(error) = greeting(&socket).await {
            return tracing::warn!("refused a ztunnel: {error:#}");
        }
        let (orders, queue) = mpsc::unbounded_channel();
        let connection =
            Rc::new(Connection { orders, pods: Default::default(), has_snapshot: false.into() });
        // Nothing is awaited between these two, so each change is in the snapshot or in the queue.
        self.connections.borrow_mut().push(connection.clone());
        let Err(error) = connection.run(&socket, snapshot(), queue, changed).await;
        self.connections.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
        tracing::info!("a ztunnel left: {error:#}");
        changed.notify_one();
    }
}

async fn greeting(socket: &Socket) -> Result<()> {
    let Hello { version } = receive(socket).await?;
    ensure!(version == messages::VERSION, "it speaks version {version} of ZDS");
    Ok(())
}

async fn receive<M: Message + Default>(socket: &Socket) -> Result<M> {
    let (message, _) = timeout(LONGEST_WAIT, socket.receive()).await.context("it is silent")??;
    Ok(M::decode(message.as_slice())?)
}

async fn exchange(socket: &Socket, payload: Payload, netns: Option<&Netns>) -> Result<Verdict> {
    let request = Request { payload: Some(payload) };
    socket.send(&request.encode_to_vec(), netns.map(Netns::as_fd)).await?;
    let error = receive::<Response>(socket).await?.ack.context("it sent no ACK")?.error;
    Ok(if error.is_empty() { Ok(()) } else { Err(error) })
}

impl Connection {
    fn serves(&self, uid: &str, netns: &Netns) -> bool {
        self.pods.borrow().get(uid) == Some(&Some(netns.id))
    }

    fn order(&self, order: Order) -> oneshot::Receiver<Verdict> {
        let (sender, verdict) = oneshot::channel();
        // If the connection has ended, the receiver says so.
        let _ = self.orders.send((order, sender));
        verdict
    }

    async fn run(
        &self,
        socket: &Socket,
        snapshot: Vec<Order>,
        mut queue: mpsc::UnboundedReceiver<(Order, oneshot::Sender<Verdict>)>,
        changed: &Notify,
    ) -> Result<Infallible> {
        let pods = snapshot.len();
        for order in snapshot {
            // A pod that it refuses is offered again afterwards, and reported then.
            let _ = self.carry_out(socket, order).await?;
        }
        exchange(socket, Payload::SnapshotSent(()), None).await?.map_err(|it| anyhow!(it))?;
        self.has_snapshot.set(true);
        tracing::info!(pods, "a ztunnel has its snapshot");
        changed.notify_one();
        loop {
            tokio::select! {
                Some((order, verdict)) = queue.recv() => {
                    let _ = verdict.send(self.carry_out(socket, order).await?);
                }
                unasked = socket.receive() => {
                    unasked?;
                    bail!("it spoke unasked");
                }
            }
        }
    }

    async fn carry_out(&self, socket: &Socket, order: Order) -> Result<Verdict> {
        match order {
            Order::Add(pod, netns) if self.serves(&pod.uid, &netns) => Ok(Ok(())),
            Order::Add(pod, netns) => {
                let workload = Workload {
                    name: pod.name.clone(),
                    namespace: pod.namespace.clone(),
                    service_account: pod.account.clone(),
                };
                let add = Add { uid: pod.uid.clone(), workload: Some(workload) };
                // It keeps trying a pod that it refused, so that one must be deleted too.
                self.pods.borrow_mut().insert(pod.uid.clone(), None);
                let verdict = exchange(socket, Payload::Add(add), Some(&netns)).await?;
                self.pods.borrow_mut().insert(pod.uid.clone(), verdict.is_ok().then_some(netns.id));
                Ok(verdict)
            }
            Order::Keep(uid) => {
                self.pods.borrow_mut().insert(uid.clone(), None);
                exchange(socket, Payload::Keep(Keep { uid }), None).await
            }
            Order::Delete(uid) => {
                if self.pods.borrow_mut().remove(&uid).is_none() {
                    return Ok(Ok(()));
                }
                exchange(socket, Payload::Delete(Delete { uid }), None).await
            }
        }
    }
}

//! Speaks ztunnel's side of ZDS, where no ztunnel is installed or only the agent is to be measured.
//! It shares no code with the agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    net::Ipv6Addr,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::{TcpSocket, UnixStream},
    task::JoinSet,
};

use crate::{Host, wait};

const HELLO: &[u8] = b"\x08\x01";
const ACK: &[u8] = b"\x0a\x00";
const REFUSAL: &[u8] = b"\x0a\x09\x0a\x07no room";
const PORTS: [u16; 3] = [15001, 15006, 15053];

#[derive(Message)]
struct Request {
    #[prost(message, tag = "1")]
    add: Option<Named>,
    #[prost(message, tag = "2")]
    delete: Option<Deleted>,
    #[prost(message, tag = "3")]
    snapshot_sent: Option<()>,
    #[prost(message, tag = "5")]
    keep: Option<Named>,
}

#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    uid: String,
    #[prost(message, tag = "2")]
    workload: Option<Workload>,
}

#[derive(Message)]
struct Workload {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message)]
struct Deleted {
    #[prost(string, tag = "2")]
    uid: String,
}

#[derive(Default)]
struct State {
    /// By UID: the name, and the tasks that listen in the pod.
    pods: BTreeMap<String, (String, JoinSet<()>)>,
    dropped: Vec<String>,
    has_snapshot: bool,
    is_refusing: bool,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Like ztunnel, it keeps its pods while the agent is away, and dials again.
pub struct StandIn {
    state: Shared,
    _dialling: JoinSet<()>,
}

impl StandIn {
    /// If it `listens`, ztunnel's TCP ports in each pod greet callers with their own number.
    pub async fn start(socket: PathBuf, listens: bool) -> Result<Self> {
        let (state, mut dialling) = (Shared::default(), JoinSet::new());
        let shared = state.clone();
        dialling.spawn(async move {
            loop {
                let _ = converse(&socket, &shared, listens).await;
                shared.lock().has_snapshot = false;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        });
        let stand_in = Self { state, _dialling: dialling };
        stand_in.until_connected().await?;
        Ok(stand_in)
    }

    pub async fn until_connected(&self) -> Result<()> {
        let has_snapshot = async || self.state.lock().has_snapshot.then_some(()).context("none");
        wait::until("a snapshot", has_snapshot).await
    }

    /// The names of the pods that it serves, in order.
    pub fn pods(&self) -> Vec<String> {
        let names = BTreeSet::from_iter(self.state.lock().pods.values().map(|it| it.0.clone()));
        names.into_iter().collect()
    }

    /// The names of those that it has ever stopped serving.
    pub fn dropped(&self) -> Vec<String> {
        self.state.lock().dropped.clone()
    }

    pub fn refuse_pods(&self, is_refusing: bool) {
        self.state.lock().is_refusing = is_refusing;
    }

    /// Dials an agent's socket, as the calling thread's user.
    pub fn dial(path: &Path) -> io::Result<OwnedFd> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(socket)
    }
}

async fn converse(path: &Path, state: &Shared, listens: bool) -> Result<()> {
    let mut socket = UnixStream::from_std(StandIn::dial(path)?.into())?;
    socket.write_all(HELLO).await?;
    let mut mentioned = BTreeSet::new();
    loop {
        let (message, netns) = socket.async_io(Interest::READABLE, || receive(&socket)).await?;
        let request = Request::decode(message.as_slice())?;
        let reply = obey(&mut state.lock(), request, netns, &mut mentioned, listens)?;
        socket.write_all(reply).await?;
    }
}

fn receive(socket: &UnixStream) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    let mut message = [0; 1024];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut message)];
    let length = net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let file = control.drain().find_map(|item| match item {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((message[..length].to_vec(), file))
}

fn obey(
    state: &mut State,
    request: Request,
    netns: Option<OwnedFd>,
    mentioned: &mut BTreeSet<String>,
    listens: bool,
) -> Result<&'static [u8]> {
    ensure!(netns.is_some() == request.add.is_some(), "only an add has a descriptor");
    let mut gone = Vec::new();
    if let Some((Named { uid, workload }, netns)) = request.add.zip(netns) {
        if state.is_refusing {
            return Ok(REFUSAL);
        }
        let (host, mut listeners) = (Host::from(netns), JoinSet::new());
        for port in PORTS.into_iter().filter(|_| listens) {
            listeners.spawn(host.greet(port, move |_| port.to_string())?);
        }
        state.pods.insert(uid.clone(), (workload.context("no workload")?.name, listeners));
        mentioned.insert(uid);
    } else if let Some(Named { uid, .. }) = request.keep {
        ensure!(!state.has_snapshot, "keep after the snapshot");
        mentioned.insert(uid);
    } else if let Some(Deleted { uid }) = request.delete {
        gone.push(uid);
    } else if request.snapshot_sent.is_some() {
        gone.extend(state.pods.keys().filter(|uid| !mentioned.contains(*uid)).cloned());
        state.has_snapshot = true;
    } else {
        bail!("the connection was closed");
    }
    let names = gone.iter().filter_map(|uid| Some(state.pods.remove(uid)?.0));
    state.dropped.extend(names);
    Ok(ACK)
}

impl Host {
    /// Listens on `port` in both families, beside any other listener. It sends each caller the
    /// `greeting` for its address, and hangs up.
    pub fn greet<G: Fn(std::net::IpAddr) -> String + Send>(
        &self,
        port: u16,
        greeting: G,
    ) -> Result<impl Future<Output = ()> + Send + use<G>> {
        let socket = self.within(|| Ok(TcpSocket::new_v6()?))?;
        socket.set_reuseport(true)?;
        socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
        let listener = socket.listen(128)?;
        Ok(async move {
            while let Ok((mut stream, caller)) = listener.accept().await {
                let text = greeting(caller.ip().to_canonical());
                let _ = stream.write_all(text.as_bytes()).await;
            }
        })
    }
}

//! Unix sockets that carry whole messages, each with at most one descriptor, and that only root may dial.

use std::fs::{self, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use futures::{Stream, stream};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};

const LONGEST_MESSAGE: usize = 8192;
/// Every pod of the node may start at once.
const BACKLOG: i32 = 1024;

pub(crate) struct Listener(UnixListener);

pub(crate) struct Socket(UnixStream);

fn new_socket(kind: SocketType) -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

/// Whether some process listens at `path`. A socket of the wrong type tells without being accepted.
pub(crate) fn is_taken(path: &Path) -> io::Result<bool> {
    let outcome = net::connect(new_socket(SocketType::STREAM)?, &SocketAddrUnix::new(path)?);
    Ok(outcome == Err(Errno::PROTOTYPE))
}

/// Waits until the file that is at `path` now has been removed or replaced.
pub(crate) fn displacement(path: &Path) -> impl Future<Output = ()> {
    let inode = move || fs::symlink_metadata(path).ok().map(|file| file.ino());
    let own = inode();
    async move {
        while inode() == own {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Listener {
    /// Replaces whatever is at `path`.
    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        crate::install::remove_if_present(path)?;
        let socket = new_socket(SocketType::SEQPACKET)?;
        net::bind(&socket, &SocketAddrUnix::new(path)?)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        net::listen(&socket, BACKLOG)?;
        UnixListener::from_std(socket.into()).map(Self)
    }

    pub(crate) fn root_callers(self) -> impl Stream<Item = Socket> {
        stream::unfold(self, async |listener| Some((listener.accept_root().await, listener)))
    }

    async fn accept_root(&self) -> Socket {
        loop {
            match self.0.accept().await.and_then(|(stream, _)| Ok((stream.peer_cred()?, stream))) {
                Ok((caller, stream)) if caller.uid() == 0 => return Socket(stream),
                Ok((caller, _)) => {
                    tracing::warn!(user = caller.uid(), "refused a caller that is not root");
                }
                // Descriptors have run out, which passes.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

impl Socket {
    pub(crate) fn connect(path: &Path) -> io::Result<Self> {
        let socket = new_socket(SocketType::SEQPACKET)?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        UnixStream::from_std(socket.into()).map(Self)
    }

    pub(crate) async fn send(
        &self,
        message: &[u8],
        file: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if file.is_some() {
                control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
            }
            net::sendmsg(&self.0, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL)?;
            Ok(())
        };
        self.0.async_io(Interest::WRITABLE, send).await
    }

    /// Loses nothing if it is cancelled.
    pub(crate) async fn receive(&self) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
        let receive = || {
            let mut message = [0; LONGEST_MESSAGE];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let buffers = &mut [IoSliceMut::new(&mut message)];
            let received = net::recvmsg(&self.0, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?;
            let file = control.drain().find_map(|item| match item {
                RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                _ => None,
            });
            if received.flags.intersects(ReturnFlags::TRUNC | ReturnFlags::CTRUNC) {
                Err(io::Error::other("a message did not fit"))
            } else if received.bytes == 0 {
                Err(io::Error::other("the connection was closed"))
            } else {
                Ok((message[..received.bytes].to_vec(), file))
            }
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}

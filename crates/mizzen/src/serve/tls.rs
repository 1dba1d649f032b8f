//! TLS over a socket, holding no buffer while the connection is idle.
//!
//! tokio-rustls keeps 4 to 8 KiB for each connection to read into. Here all the connections of a
//! thread share one buffer, and each keeps only the bytes that it could not pass on at once.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus, WriteTraffic,
};
use rustls::{CommonState, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// The most that one read or write takes.
pub(super) const BATCH_BYTES: usize = 64 << 10;
/// Room for the headers and tags of a batch's records, and for a key update.
const OVERHEAD_BYTES: usize = 1 << 10;
/// rustls takes handshake messages of up to 64 KiB, but does not limit how finely they are cut.
const MOST_INCOMPLETE_BYTES: usize = 96 << 10;

thread_local! {
    static RECORDS: RefCell<Vec<u8>> = RefCell::new(vec![0; BATCH_BYTES + OVERHEAD_BYTES]);
    static GATHERED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

type Sealer<'a> = WriteTraffic<'a, ServerConnectionData>;

pub(super) struct TlsStream {
    socket: TcpStream,
    session: Session,
    /// Records that rustls needs more of.
    incomplete: Vec<u8>,
}

struct Session {
    state: UnbufferedServerConnection,
    unread: VecDeque<u8>,
    unsent: VecDeque<u8>,
    has_peer_closed: bool,
}

impl TlsStream {
    pub(super) async fn accept(config: Arc<ServerConfig>, socket: TcpStream) -> io::Result<Self> {
        let state = UnbufferedServerConnection::new(config).map_err(invalid)?;
        let (unread, unsent, has_peer_closed, incomplete) = Default::default();
        let session = Session { state, unread, unsent, has_peer_closed };
        let mut stream = Self { socket, session, incomplete };
        while stream.session.state.is_handshaking() {
            if stream.session.has_peer_closed {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            poll_fn(|context| stream.poll_receive(context, &mut ReadBuf::new(&mut []))).await?;
            poll_fn(|context| stream.poll_send(context)).await?;
        }
        Ok(stream)
    }

    /// What the handshake settled.
    pub(super) fn state(&self) -> &CommonState {
        &self.session.state
    }

    /// Reads the socket once. What does not fit in `plaintext` is kept.
    fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        plaintext: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, session, incomplete } = self;
        let received = ready!(RECORDS.with_borrow_mut(|records| {
            let mut read = ReadBuf::new(&mut records[..BATCH_BYTES]);
            ready!(Pin::new(&mut *socket).poll_read(context, &mut read))?;
            session.has_peer_closed |= read.filled().is_empty();
            let records = match incomplete.is_empty() {
                true => read.filled_mut(),
                false => {
                    incomplete.extend_from_slice(read.filled());
                    &mut incomplete[..]
                }
            };
            let (used, ()) = session.advance(records, plaintext, |_| ())?;
            match incomplete.is_empty() {
                true => incomplete.extend_from_slice(&read.filled()[used..]),
                false if used > 0 => *incomplete = incomplete[used..].to_vec(),
                false => {}
            }
            Poll::Ready(match incomplete.len() > MOST_INCOMPLETE_BYTES {
                true => Err(invalid("a handshake message is too long")),
                false => Ok(()),
            })
        }));
        if received.is_err() {
            // An alert tells the client why, if the socket takes it at once.
            drop(self.poll_send(context));
        }
        Poll::Ready(received)
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let unsent = &mut self.session.unsent;
        while !unsent.is_empty() {
            let sent = ready!(Pin::new(&mut self.socket).poll_write(context, unsent.as_slices().0));
            unsent.drain(..sent?);
        }
        unsent.shrink_to_fit();
        Poll::Ready(Ok(()))
    }

    /// Sends the records that `seal` writes, and keeps what the socket has no room for.
    fn send_sealed(
        &mut self,
        context: &mut Context<'_>,
        seal: impl FnOnce(&mut Sealer<'_>, &mut [u8]) -> Result<usize, EncryptError>,
    ) -> io::Result<()> {
        let Self { socket, session, incomplete } = self;
        RECORDS.with_borrow_mut(|records| {
            let (_, sealed) =
                session.advance(incomplete, &mut ReadBuf::new(&mut []), |sealer| {
                    sealer.map(|mut sealer| seal(&mut sealer, records))
                })?;
            let mut records =
                &records[..sealed.ok_or(io::ErrorKind::BrokenPipe)?.map_err(invalid)?];
            if session.unsent.is_empty()
                && let Poll::Ready(sent) = Pin::new(socket).poll_write(context, records)
            {
                records = &records[sent?..];
            }
            session.unsent.extend(records);
            Ok(())
        })
    }
}

impl Session {
    /// Lets rustls take all that it can of `records`, and gives how much that was. `then` gets the
    /// means to encrypt, if the session is open.
    fn advance<T>(
        &mut self,
        records: &mut [u8],
        plaintext: &mut ReadBuf<'_>,
        then: impl FnOnce(Option<Sealer<'_>>) -> T,
    ) -> io::Result<(usize, T)> {
        let mut used = 0;
        let error = loop {
            let UnbufferedStatus { discard, state } =
                self.state.process_tls_records(&mut records[used..]);
            used += discard;
            match state {
                Ok(ConnectionState::ReadTraffic(mut traffic)) => {
                    while let Some(record) = traffic.next_record().transpose().map_err(invalid)? {
                        used += record.discard;
                        let fits = record.payload.len().min(plaintext.remaining());
                        plaintext.put_slice(&record.payload[..fits]);
                        self.unread.extend(&record.payload[fits..]);
                    }
                }
                Ok(ConnectionState::EncodeTlsData(message)) => queue(message, &mut self.unsent)?,
                Ok(ConnectionState::TransmitTlsData(queued)) => queued.done(),
                Ok(ConnectionState::PeerClosed) => self.has_peer_closed = true,
                Ok(ConnectionState::WriteTraffic(sealer)) => return Ok((used, then(Some(sealer)))),
                Ok(_) => return Ok((used, then(None))),
                Err(error) => break error,
            }
        };
        // An alert comes before any record is looked at, so none need be given.
        while self.state.wants_write()
            && let Ok(ConnectionState::EncodeTlsData(alert)) =
                self.state.process_tls_records(&mut []).state
        {
            queue(alert, &mut self.unsent)?;
        }
        Err(invalid(error))
    }
}

fn queue(
    mut message: EncodeTlsData<'_, ServerConnectionData>,
    unsent: &mut VecDeque<u8>,
) -> io::Result<()> {
    // Being refused is the only way to learn its size.
    if let Err(EncodeError::InsufficientSize(needed)) = message.encode(&mut []) {
        let mut bytes = vec![0; needed.required_size];
        message.encode(&mut bytes).map_err(invalid)?;
        unsent.extend(bytes);
    }
    Ok(())
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

impl AsyncRead for TlsStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (room, unread) = (buffer.remaining(), &mut self.session.unread);
        if !unread.is_empty() {
            let (oldest, _) = unread.as_slices();
            let fits = oldest.len().min(room);
            buffer.put_slice(&oldest[..fits]);
            unread.drain(..fits);
            if unread.is_empty() {
                unread.shrink_to_fit();
            }
        }
        while room > 0 && buffer.remaining() == room && !self.session.has_peer_closed {
            ready!(self.poll_receive(context, buffer))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TlsStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(context))?;
        let bytes = &bytes[..bytes.len().min(BATCH_BYTES)];
        self.send_sealed(context, |sealer, records| sealer.encrypt(bytes, records))?;
        Poll::Ready(Ok(bytes.len()))
    }

    /// Joins the slices, so that a frame's header is not a record and a segment of its own.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        GATHERED.with_borrow_mut(|gathered| {
            gathered.clear();
            for slice in slices {
                gathered.extend_from_slice(&slice[..slice.len().min(BATCH_BYTES - gathered.len())]);
            }
            self.poll_write(context, gathered)
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // This fails only if the session has closed already. rustls writes the notice once.
        drop(self.send_sealed(context, |sealer, records| sealer.queue_close_notify(records)));
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

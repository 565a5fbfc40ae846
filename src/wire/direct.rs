//! A direct connection, which carries one small append at a time between two threads that block on it.
//!
//! gRPC costs an append several times what the engine does. This is private to longlog's own
//! client, which asks for it by an upgrade of HTTP/1.1, and keeps to gRPC if it is refused.
//!
//! ```text
//! code (1) | length (4, big-endian) | message
//! ```
//!
//! Under gRPC's code for success the message is the request or its answer. Under any other it is
//! the details of a status.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tonic::{Code, Status};

use crate::service::Operation;
use crate::types::append::Append;

pub(crate) const PROTOCOL: &str = "longlog-append";
/// It names no method, so a proxy that drops the upgrade makes no call of the request.
pub(crate) const PATH: &str = "/longlog-append";
pub(crate) const METHOD: &str = Append::TERMS.name;
/// A larger request has to wait for room in the server, which gRPC lets it do unread.
pub(crate) const REQUEST_MAX_BYTES: usize = 256 << 10;
/// The server closes a connection that has been idle this long.
pub(crate) const IDLE_MAX: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 16 << 10;

/// A connected socket that blocks. A Unix socket takes the same calls as one of TCP.
#[derive(Clone)]
pub(crate) struct Socket(pub Arc<TcpStream>);

impl Socket {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self(Arc::new(socket.into().into()))
    }

    pub fn set_patience(&self, time: Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(time)).and(self.0.set_write_timeout(Some(time)))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A socket, or TLS over one.
pub(crate) trait Duplex: Read + Write + Send {}

impl<T: Read + Write + Send> Duplex for T {}

pub(crate) struct Connection {
    pub socket: Socket,
    pub stream: BufReader<Box<dyn Duplex>>,
}

impl Connection {
    pub fn plain(socket: Socket) -> Self {
        Self::over(socket, |socket| socket)
    }

    pub fn over<S: Duplex + 'static>(socket: Socket, secure: impl FnOnce(Socket) -> S) -> Self {
        let stream: Box<dyn Duplex> = Box::new(secure(socket.clone()));
        Self { socket, stream: BufReader::with_capacity(BUFFER_BYTES, stream) }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(bytes).and_then(|()| stream.flush())
    }

    pub fn send(&mut self, outcome: Result<&[u8], &Status>) -> io::Result<()> {
        let (code, message) = match outcome {
            Ok(message) => (Code::Ok, message),
            Err(status) => (status.code(), status.details()),
        };
        let length = u32::try_from(message.len()).map_err(io::Error::other)?;
        self.write(&[&[code as u8][..], &length.to_be_bytes(), message].concat())
    }

    pub fn receive(&mut self, max_bytes: usize) -> io::Result<Result<Bytes, Status>> {
        let mut prefix = [0; 5];
        self.stream.read_exact(&mut prefix)?;
        let [code, length @ ..] = prefix;
        let length = u32::from_be_bytes(length) as usize;
        if length > max_bytes {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut message = vec![0; length];
        self.stream.read_exact(&mut message)?;
        Ok(match Code::from(i32::from(code)) {
            Code::Ok => Ok(message.into()),
            code => Err(Status::with_details(code, "", message.into())),
        })
    }
}

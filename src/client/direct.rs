//! The client's [direct connections](crate::wire::direct): one for each thread that is appending.
//!
//! They carry appends of up to 256 KiB. An append goes by gRPC instead if the server has no room
//! for another such connection, or if a proxy passes no upgrade. One that is not answered in 20 s
//! counts as lost, and is repeated by gRPC.

use std::io::{self, BufRead, ErrorKind, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use tonic::Status;
use tonic::transport::Uri;

use crate::system::lock::Mutex;
use crate::types::limits;
use crate::wire::direct::{Connection, IDLE_MAX, PATH, PROTOCOL, REQUEST_MAX_BYTES, Socket};

const CONNECTIONS_MAX: usize = 64;
/// An append waits no longer than this for a connection, since gRPC can take it.
const OPENING_TIMEOUT: Duration = Duration::from_secs(1);
/// There are no pings, so after this the append is repeated by gRPC, which has them.
const SILENCE_MAX: Duration = Duration::from_secs(20);
/// How long gRPC has every append, after a refusal or a silence.
const PAUSE: Duration = Duration::from_secs(10);
const HEAD_MAX_BYTES: u64 = 16 << 10;

pub(super) enum Place {
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server's build shares"))]
    Socket(String),
    Server(Uri, Option<Arc<ClientConfig>>),
}

pub(super) struct Direct {
    place: Place,
    /// The request for the upgrade, which says who is calling.
    greeting: Vec<u8>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the time of its last answer. The newest is last.
    idle: Vec<(Instant, Connection)>,
    busy: usize,
    paused_at: Option<Instant>,
}

impl Direct {
    pub fn new(place: Place, introduction: Option<(&str, &[u8])>) -> Self {
        let host = match &place {
            Place::Server(uri, _) => uri.authority().map_or("", |it| it.as_str()),
            Place::Socket(_) => "localhost",
        };
        let mut greeting = Vec::from(format!(
            "POST {PATH} HTTP/1.1\r\nhost: {host}\r\nconnection: upgrade\r\n\
             upgrade: {PROTOCOL}\r\ncontent-length: 0\r\n"
        ));
        if let Some((name, value)) = introduction {
            greeting.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        greeting.extend(b"\r\n");
        Self { place, greeting, state: Mutex::default() }
    }

    /// One attempt. `None` if nothing was sent.
    pub fn ask<A: Message + Default>(&self, request: &impl Message) -> Option<Result<A, Status>> {
        if request.encoded_len() > REQUEST_MAX_BYTES {
            return None;
        }
        let mut connection = self.take()?;
        let sent = connection.send(Ok(&request.encode_to_vec()));
        Some(match sent.and_then(|()| connection.receive(limits::BATCH_MAX_BYTES)) {
            Ok(answer) => {
                self.give_back(Ok(connection));
                answer.and_then(|it| A::decode(it).map_err(|it| Status::internal(it.to_string())))
            }
            Err(error) => {
                self.give_back(Err(&error));
                Err(Status::unavailable(match error.kind() {
                    ErrorKind::WouldBlock => format!("no answer came in {SILENCE_MAX:?}"),
                    _ => format!("the connection broke: {error}"),
                }))
            }
        })
    }

    pub fn close(&self) {
        self.state.lock().idle.clear();
    }

    fn take(&self) -> Option<Connection> {
        let mut state = self.state.lock();
        let stale = state.idle.partition_point(|(since, _)| since.elapsed() > IDLE_MAX / 2);
        state.idle.drain(..stale);
        let idle = state.idle.pop().map(|(_, connection)| connection);
        let is_paused = state.paused_at.is_some_and(|since| since.elapsed() < PAUSE);
        if idle.is_none() && (is_paused || state.busy >= CONNECTIONS_MAX) {
            return None;
        }
        state.busy += 1;
        drop(state);
        let connection = idle.filter(is_quiet).map_or_else(|| self.open(), Ok);
        connection.map_err(|error| self.give_back(Err(&error))).ok()
    }

    fn give_back(&self, outcome: Result<Connection, &io::Error>) {
        let mut state = self.state.lock();
        state.busy -= 1;
        match outcome {
            Ok(connection) => state.idle.push((Instant::now(), connection)),
            // The server has gone. Its successor may take direct connections, so there is no pause.
            Err(error) if is_absence(error) => {}
            Err(error) => {
                tracing::debug!(%error, "appends go by gRPC for a while");
                state.idle.clear();
                state.paused_at = Some(Instant::now());
            }
        }
    }

    fn open(&self) -> io::Result<Connection> {
        let mut connection = self.place.connect()?;
        connection.socket.set_patience(OPENING_TIMEOUT)?;
        let mut upgrade = || {
            connection.write(&self.greeting)?;
            let mut lines = connection.stream.by_ref().take(HEAD_MAX_BYTES).lines();
            let is_granted =
                lines.next().transpose()?.is_some_and(|it| it.starts_with("HTTP/1.1 101"));
            io::Result::Ok(is_granted && lines.map_while(Result::ok).any(|line| line.is_empty()))
        };
        // Whatever speaks only HTTP/2 may answer in any way.
        if !upgrade().unwrap_or(false) {
            return Err(io::Error::other("the upgrade was refused"));
        }
        connection.socket.set_patience(SILENCE_MAX).map(|()| connection)
    }
}

impl Place {
    fn connect(&self) -> io::Result<Connection> {
        let (uri, tls) = match self {
            Self::Socket(path) => {
                return Ok(Connection::plain(Socket::new(UnixStream::connect(path)?)));
            }
            Self::Server(uri, tls) => (uri, tls),
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        let mut stream = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, OPENING_TIMEOUT));
        }
        let socket = Socket::new(stream?);
        socket.0.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Connection::plain(socket)) };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let tls = ClientConnection::new(Arc::clone(tls), name).map_err(io::Error::other)?;
        Ok(Connection::over(socket, |socket| StreamOwned::new(tls, socket)))
    }
}

/// False once the server has hung up. An append that was sent then would be of unknown outcome.
fn is_quiet(connection: &Connection) -> bool {
    let peeked = recv(&*connection.socket.0, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
    peeked == Err(Errno::WOULDBLOCK)
}

fn is_absence(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionRefused | ConnectionReset | NotFound | UnexpectedEof
    )
}

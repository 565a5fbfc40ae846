//! The server's end of a [direct connection](crate::wire::direct), which has a thread of its own.
//!
//! A direct append passes the same checks as any call. These connections are at most half of the
//! limit on calls, and an eighth of that on open files. One that is idle for 10 s is closed.

use std::io;
use std::net::Shutdown;
use std::sync::Arc;

use axum::Router;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::upgrade::downcast;
use rustls::StreamOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::server::TlsStream;

use super::gate::Gate;
use crate::wire::direct::{Connection, IDLE_MAX, PATH, PROTOCOL, REQUEST_MAX_BYTES, Socket};
use crate::wire::stopping;

/// No web page can make a browser send this header, so its origin needs no check.
pub(super) fn is_asked(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol == PROTOCOL)
}

/// An upgrade that was granted. It travels in the response's extensions, back to the connection's task.
#[derive(Clone)]
pub(super) struct Granted {
    gate: Gate,
    /// Each append is judged as if it had come with these headers.
    head: Parts,
    upgrade: OnUpgrade,
    _slot: Arc<OwnedSemaphorePermit>,
}

pub(super) fn add_route(routes: Router, gate: Gate) -> Router {
    routes.route(PATH, post(async move |head: Parts| answer(gate, head)))
}

/// A refusal needs no cause, since the client then calls by gRPC.
fn answer(gate: Gate, mut head: Parts) -> Response {
    let slot = gate.identify(&head).and_then(|_| gate.shared.direct.take());
    let (Ok(slot), Some(upgrade)) = (slot, head.extensions.remove()) else {
        return (StatusCode::BAD_REQUEST, [(CONNECTION, "close")]).into_response();
    };
    let granted = axum::Extension(Granted { gate, head, upgrade, _slot: Arc::new(slot) });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)], granted, ())
        .into_response()
}

impl Granted {
    /// Serves until the client leaves or falls idle, or the server stops.
    pub async fn serve<S: Transport>(self) -> Option<()> {
        let upgraded = downcast::<TokioIo<S>>(self.upgrade.clone().await.ok()?).ok()?;
        let connection = upgraded.io.into_inner().into_connection().ok()?;
        let (socket, shared) = (connection.socket.clone(), Arc::clone(&self.gate.shared));
        socket.0.set_nonblocking(false).and(socket.set_patience(IDLE_MAX)).ok()?;
        let mut thread = tokio::task::spawn_blocking(move || self.answer_all(connection));
        tokio::select! {
            _ = &mut thread => return Some(()),
            () = shared.stop.comes() => {}
        }
        // That wakes the thread, and lets it finish the append that it has.
        socket.0.shutdown(Shutdown::Read).ok();
        thread.await.ok()?.ok()
    }

    fn answer_all(&self, mut connection: Connection) -> io::Result<()> {
        loop {
            let request = connection.receive(REQUEST_MAX_BYTES);
            // A client that has just sent another learns that nothing was done with it.
            if self.gate.shared.stop.is_requested() {
                return connection.send(Err(&stopping().into()));
            }
            let request = request?.map_err(io::Error::other)?;
            connection.send(self.gate.append(&self.head, request).as_deref())?;
        }
    }
}

/// What a connection to the server runs over.
pub(super) trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {
    fn into_connection(self) -> io::Result<Connection>;
}

impl Transport for UnixStream {
    fn into_connection(self) -> io::Result<Connection> {
        self.into_std().map(Socket::new).map(Connection::plain)
    }
}

impl Transport for TcpStream {
    fn into_connection(self) -> io::Result<Connection> {
        self.into_std().map(Socket::new).map(Connection::plain)
    }
}

impl Transport for TlsStream<TcpStream> {
    fn into_connection(self) -> io::Result<Connection> {
        let (stream, tls) = self.into_inner();
        Ok(Connection::over(Socket::new(stream.into_std()?), |it| StreamOwned::new(tls, it)))
    }
}

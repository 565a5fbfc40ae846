//! Who is at the other end of a connection. A server without tokens admits its own user and root,
//! who could read the store's files anyway.
//!
//! TCP carries no credentials, but on loopback the client's socket is on this machine, and the
//! system knows whose it is. A client that cannot be found is refused.

#[cfg(target_os = "linux")]
mod netlink;
mod table;

use std::net::SocketAddr;
use std::time::Instant;

use axum::http::request::Parts;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use self::table::Table;
use super::keyring::Grant;
use super::{Role, Shared};
use crate::types::error::{Error, Result};

/// A proxy that runs as root or as the server's user would let in everyone who can reach it.
const PROXY_HEADERS: [&str; 5] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// The user of the connection that a request came by.
#[derive(Clone, Copy)]
pub(super) struct Peer(u32);

/// The two addresses of a connection, with IPv4 in its own form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Ends {
    client: SocketAddr,
    server: SocketAddr,
}

impl Ends {
    fn new(client: SocketAddr, server: SocketAddr) -> Self {
        let plain = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
        Self { client: plain(client), server: plain(server) }
    }
}

#[derive(Default)]
pub(super) struct Peers {
    /// With the time at which its reading began. One reading serves all who connected before it.
    table: Mutex<Option<(Instant, Table)>>,
}

impl Peers {
    pub async fn find(&self, stream: &TcpStream) -> Option<Peer> {
        let ends = Ends::new(stream.peer_addr().ok()?, stream.local_addr().ok()?);
        #[cfg(target_os = "linux")]
        if let Ok(user) = netlink::user_of(ends) {
            return user.map(Peer);
        }
        // A reading can skip an entry while other connections come and go.
        for _ in 0..3 {
            if let Some(user) = self.look_up(ends).await {
                return Some(Peer(user));
            }
        }
        None
    }

    async fn look_up(&self, ends: Ends) -> Option<u32> {
        let asked_at = Instant::now();
        let mut table = self.table.lock().await;
        if table.as_ref().is_none_or(|(read_at, _)| *read_at <= asked_at) {
            let began = Instant::now();
            let read = tokio::task::spawn_blocking(move || table::read(ends.server.port()));
            let read = read.await.ok()?;
            let read =
                read.inspect_err(|error| tracing::warn!(%error, "no client's user is known"));
            *table = Some((began, read.unwrap_or_default()));
        }
        table.as_ref()?.1.get(&ends).copied()
    }
}

/// Whether callers without a token are told apart by their user. A host has checked its own.
pub(super) fn matters(shared: &Shared) -> bool {
    !shared.config.allow_anonymous && !matches!(shared.role, Role::Host)
}

/// Refuses a request without a token, unless it comes straight from this user or root.
pub(super) fn check(request: &Parts, grant: &Grant, shared: &Shared) -> Result<()> {
    if !grant.is_anonymous() || !matters(shared) {
        return Ok(());
    }
    let fault = match request.extensions.get::<Option<Peer>>().copied().flatten() {
        _ if PROXY_HEADERS.iter().any(|name| request.headers.contains_key(*name)) => {
            "this request came through a proxy".to_owned()
        }
        Some(Peer(user)) if [0, rustix::process::geteuid().as_raw()].contains(&user) => {
            return Ok(());
        }
        Some(Peer(user)) => format!("this connection is from user {user}"),
        None => "the system does not say whose this connection is".to_owned(),
    };
    Err(Error::Denied {
        reason: format!(
            "without tokens, longlog admits only the user who started it, and {fault}; run \
             `longlog serve --tokens FILE`, or give --allow-anonymous to admit everyone"
        ),
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    /// Each way of asking that this system has.
    fn users(ends: Ends) -> Vec<Option<u32>> {
        let port = ends.server.port();
        vec![
            table::from_lsof(port).unwrap().get(&ends).copied(),
            #[cfg(target_os = "linux")]
            table::from_proc().unwrap().get(&ends).copied(),
            #[cfg(target_os = "linux")]
            netlink::user_of(ends).unwrap_or_default(),
        ]
    }

    #[test]
    fn a_client_is_known_by_its_user_until_it_closes_and_is_then_not_taken_for_root() {
        let own = Some(rustix::process::geteuid().as_raw());
        for (listen, connect) in [
            ("127.0.0.1:0", "127.0.0.1"),
            ("127.0.0.1:0", "::ffff:127.0.0.1"),
            ("[::ffff:127.0.0.1]:0", "127.0.0.1"),
            ("[::1]:0", "::1"),
        ] {
            let listener = TcpListener::bind(listen).unwrap();
            let client = TcpStream::connect((connect, listener.local_addr().unwrap().port()));
            let (client, (served, from)) = (client.unwrap(), listener.accept().unwrap());
            let ends = Ends::new(from, served.local_addr().unwrap());
            assert!(users(ends).iter().all(|user| *user == own), "{ends:?}: {:?}", users(ends));
            drop(client);
            assert!(users(ends).iter().all(Option::is_none), "{ends:?}: {:?}", users(ends));
        }
    }

    #[test]
    fn a_listener_on_a_vanished_clients_port_is_not_taken_for_it() {
        let [client, server] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ends = Ends::new(client.local_addr().unwrap(), server.local_addr().unwrap());
        assert!(users(ends).iter().all(Option::is_none));
    }
}

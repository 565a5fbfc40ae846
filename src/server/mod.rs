//! Serves a [`Store`] over gRPC and the Connect protocol, as `longlog serve` does.
//!
//! ```
//! use longlog::server::{Config, Server};
//! use longlog::{Event, Options, Store};
//!
//! let mut options = Options::default();
//! options.remote_owners = true;
//! let server = Server::start(Store::open_with("memory:", options)?, Config::default())?;
//!
//! let session = Store::open(server.url())?.session_or_create(("app", "ada", "first"))?;
//! session.append(Event::text("user", "Hello"))?;
//! server.stop();
//! # Ok::<(), longlog::Error>(())
//! ```

mod accept;
mod call;
mod chores;
mod codec;
mod config;
mod connect;
mod direct;
mod gate;
mod grpc;
pub(crate) mod host;
mod identity;
mod intake;
mod items;
mod jwt;
mod keyring;
mod load;
mod metrics;
mod operations;
mod origin;
mod outflow;
mod pages;
mod peer;
mod protocol;
mod route;
mod serving;
mod site;
mod streams;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use config::{Config, Tls};
pub use token::{Apps, Token};

pub use crate::service::Access;

use self::identity::Identity;
use self::keyring::Keyring;
use self::load::Slots;
use self::metrics::Metrics;
use self::outflow::Outflow;
use self::peer::Peers;
use self::serving::{Listeners, Stop};
use crate::api::store::Store;
use crate::system::descriptors;
use crate::system::queue::Queue;
use crate::types::error::Result;
use crate::types::session::SessionKey;

/// Each holds a snapshot, and on PostgreSQL a connection beyond the pool.
const SCANS_MAX: usize = 4;

/// A running server. It has threads of its own, and needs no async runtime. Dropping it stops it.
pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    metrics_address: Option<SocketAddr>,
    thread: Option<JoinHandle<()>>,
}

enum Role {
    Server,
    /// It answers the processes that share its directory, each as itself.
    Host,
    /// It has only the inspector's pages: no calls, and no background work.
    Inspector {
        location: Option<String>,
    },
}

struct Shared {
    store: Store,
    role: Role,
    /// Without its tokens, which are in the keyring.
    config: Config,
    keyring: Keyring,
    peers: Peers,
    identity: Option<Identity>,
    calls: Slots,
    subscriptions: Slots,
    /// Verifications and dumps, which are calls too.
    scans: Slots,
    /// Direct connections. Each keeps a thread and a descriptor, which must leave enough for the rest.
    direct: Slots,
    /// Only a part of the calls may wait here, which leaves writers the rest.
    answers: Outflow,
    /// Subscribers may pause, so their events have room of their own.
    updates: Outflow,
    /// The sessions that were appended to since compaction last looked at them, or that it put off.
    backlog: Queue<SessionKey>,
    metrics: Metrics,
    stop: Stop,
}

impl Shared {
    fn new(store: Store, mut config: Config, role: Role) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store,
            role,
            keyring: Keyring::new(std::mem::take(&mut config.tokens)),
            peers: Peers::default(),
            identity: config.tls.clone().map(Identity::new).transpose()?,
            calls: Slots::new(config.calls_max, "calls at once"),
            subscriptions: Slots::new(config.subscriptions_max, "subscriptions"),
            scans: Slots::new(SCANS_MAX, "verifications, backups and copies at once"),
            direct: Slots::new(
                (config.calls_max / 2).min(descriptors::limit() / 8),
                "direct connections",
            ),
            answers: Outflow::new(config.in_flight_max_bytes, config.calls_max.div_ceil(4)),
            updates: Outflow::new(config.in_flight_max_bytes, config.subscriptions_max),
            backlog: Queue::new("longlog-compaction", config.compaction_workers),
            config,
            metrics: Metrics::new(),
            stop: Stop::default(),
        }))
    }
}

impl Server {
    /// Starts to serve a store, which should have been opened with
    /// [`remote_owners`](crate::Options::remote_owners). Clients can connect once this returns.
    ///
    /// # Errors
    /// Those of [`Config::check`]; [`Error::Invalid`](crate::Error::Invalid) for an address, a
    /// certificate or a key that cannot be used.
    pub fn start(store: Store, config: Config) -> Result<Self> {
        config.check()?;
        if !config.is_local() && config.tls.is_none() {
            tracing::warn!("without TLS, tokens and sessions cross the network in the clear");
        }
        if !store.options().remote_owners {
            tracing::warn!("without remote_owners, a restart ends the leases of live clients");
        }
        Self::launch(store, config, Role::Server)
    }

    /// Serves only the inspector's pages, as `longlog ui` does. The commands that the pages offer name
    /// the store by `location`.
    ///
    /// # Errors
    /// As [`Server::start`].
    pub fn inspect(
        store: Store,
        listen: SocketAddr,
        allow_anonymous: bool,
        location: Option<String>,
    ) -> Result<Self> {
        // A page that is cut short loses nothing.
        let stop_timeout = Duration::from_secs(1);
        let config =
            Config { listen, allow_anonymous, ui: true, stop_timeout, ..Config::default() };
        config.check()?;
        Self::launch(store, config, Role::Inspector { location })
    }

    fn launch(store: Store, config: Config, role: Role) -> Result<Self> {
        let shared = Shared::new(store, config, role)?;
        let listeners = Listeners::bind(&shared.config)?;
        let (address, metrics_address) = listeners.addresses();
        let thread = Some(serving::spawn(Arc::clone(&shared), listeners)?);
        Ok(Self { shared, address, metrics_address, thread })
    }

    /// The address that it listens on, with the port that it was given.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// That address as [`Store::open`] takes it.
    pub fn url(&self) -> String {
        let scheme = if self.shared.config.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// The address that serves `/metrics` and `/healthz`, if one was asked for.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Replaces the tokens. Calls in progress finish, and a subscription whose token has changed
    /// is judged anew.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if there are none, or two have one secret. The
    /// old ones then stay.
    pub fn set_tokens(&self, tokens: Vec<Token>) -> Result<()> {
        self.shared.keyring.replace(tokens)
    }

    /// Reads the files of [`Config::tls`] again, if there are any, for new connections.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if they cannot be used. The old certificate then
    /// stays.
    pub fn reload_tls(&self) -> Result<()> {
        self.shared.identity.as_ref().map_or(Ok(()), Identity::reload)
    }

    /// Stops listening, ends the subscriptions, and waits up to [`Config::stop_timeout`] for the
    /// calls in progress. The store stays open for its other clones.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stop.request();
        let deadline = Instant::now() + self.shared.config.stop_timeout;
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the server's thread panicked");
        }
        self.shared.backlog.close(deadline.saturating_duration_since(Instant::now()));
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

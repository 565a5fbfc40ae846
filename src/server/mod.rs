//! Serves a [`Store`] over gRPC, as `longlog serve` does.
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

mod call;
mod chores;
mod config;
mod gate;
mod intake;
mod metrics;
mod operations;
mod route;
mod serving;
mod streams;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use config::{Config, Tls};
pub use token::{Apps, Token};

pub use crate::service::Access;

use self::chores::Backlog;
use self::gate::Slots;
use self::metrics::Metrics;
use self::serving::{Listeners, Stop};
use crate::api::store::Store;
use crate::types::error::Result;

/// Each holds a snapshot, and on PostgreSQL a connection beyond the pool.
const SCANS_MAX: usize = 4;

/// A running server. It has threads of its own, and needs no async runtime. Dropping it stops it.
pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    metrics_address: Option<SocketAddr>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    store: Store,
    config: Config,
    calls: Slots,
    subscriptions: Slots,
    /// Verifications and dumps, which are calls too.
    scans: Slots,
    backlog: Backlog,
    metrics: Metrics,
    stop: Stop,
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
        let listeners = Listeners::bind(&config)?;
        let (address, metrics_address) = listeners.addresses();
        let shared = Arc::new(Shared {
            store,
            calls: Slots::new(config.calls_max, "calls at once"),
            subscriptions: Slots::new(config.subscriptions_max, "subscriptions"),
            scans: Slots::new(SCANS_MAX, "verifications, backups and copies at once"),
            config,
            backlog: Backlog::default(),
            metrics: Metrics::new(),
            stop: Stop::default(),
        });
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

    /// The address that serves `/metrics`, if one was asked for.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Stops listening, ends the subscriptions, and waits up to [`Config::stop_timeout`] for the
    /// calls in progress. The store stays open for its other clones.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stop.request();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the server's thread panicked");
        }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

//! What an operator decides about a server.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::accept::Budget;
use super::{Token, origin};
use crate::models::summarizers::Summarizer;
use crate::service::lifecycle::Expiry;
use crate::types::error::{Error, Result};
use crate::types::limits;

/// Settings for [`Server::start`](super::Server::start). Start from the default, and assign to
/// the fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// Where to listen. By default, a free port of the loopback interface.
    pub listen: SocketAddr,
    /// Who may call. With none, only this process's user and root may, and not through a proxy.
    pub tokens: Vec<Token>,
    /// Without tokens, lets anyone who can connect do anything, and allows an address other than
    /// loopback.
    pub allow_anonymous: bool,
    /// The origins whose web pages may call, such as `https://app.example.com`. None by default.
    pub allowed_origins: Vec<String>,
    /// Serves `https://`.
    pub tls: Option<Tls>,
    /// Where to serve `/metrics` and `/healthz`, over plain HTTP and to anyone. Nowhere by default.
    pub metrics_listen: Option<SocketAddr>,
    /// Also serves the inspector's pages, on the same port and under the same tokens. Off by default.
    pub ui: bool,
    /// Calls in progress, past which one is refused. Each has a thread. 512 by default.
    pub calls_max: usize,
    /// The same for subscriptions, which are counted apart. 1,024 by default.
    pub subscriptions_max: usize,
    /// The size of a request. By default, room for the largest append that a store takes.
    pub request_max_bytes: usize,
    /// The sizes of all large requests in progress, past which one waits, and as much again for
    /// large answers. One that is larger by itself goes alone. 64 MiB by default.
    pub in_flight_max_bytes: usize,
    /// Compacts sessions after they are appended to, by the store's policy. Off by default.
    pub summarizer: Option<Arc<dyn Summarizer + Send + Sync>>,
    /// How many sessions are summarized at once. 4 by default.
    pub compaction_workers: usize,
    /// Sweeps at the start, and again this long after each sweep. Off by default.
    pub expire_every: Option<Duration>,
    /// What those sweeps remove.
    pub expiry: Expiry,
    /// How long a client may send nothing of its request, or take no message of a verification or
    /// a dump. 60 s by default.
    pub stall_timeout: Duration,
    /// How long a stop waits for the calls in progress. 20 s by default.
    pub stop_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tokens: Vec::new(),
            allow_anonymous: false,
            allowed_origins: Vec::new(),
            tls: None,
            metrics_listen: None,
            ui: false,
            calls_max: 512,
            subscriptions_max: 1024,
            // The rest is for protobuf's tags and lengths.
            request_max_bytes: limits::BATCH_MAX_BYTES + (32 << 20),
            in_flight_max_bytes: 64 << 20,
            summarizer: None,
            compaction_workers: 4,
            expire_every: None,
            expiry: Expiry::default(),
            stall_timeout: Duration::from_secs(60),
            stop_timeout: Duration::from_secs(20),
        }
    }
}

impl Config {
    /// No machine runs more threads than this to any purpose.
    const THREADS_MAX: usize = 100_000;

    /// Checks the settings, as a start does, without opening anything.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the store would be open to the network, and that was not asked for;
    /// or for an origin or a limit that makes no sense, the process's on open files included.
    pub fn check(&self) -> Result<()> {
        if !self.is_local() && self.tokens.is_empty() && self.ui {
            return Err(Error::invalid(format!(
                "without tokens the inspector listens on loopback only; \
                 to offer it on {}, run `longlog serve --ui --tokens FILE`",
                self.listen
            )));
        }
        if !self.is_local() && self.tokens.is_empty() && !self.allow_anonymous {
            return Err(Error::invalid(format!(
                "anyone who can reach {} could read and erase every session; \
                 give --tokens, or --allow-anonymous if that is what you want",
                self.listen
            )));
        }
        self.allowed_origins.iter().try_for_each(|it| origin::check_allowed(it))?;
        let threads = [
            ("calls", self.calls_max),
            ("subscriptions", self.subscriptions_max),
            ("compaction workers", self.compaction_workers),
        ];
        match threads.iter().find(|(_, count)| !(1..=Self::THREADS_MAX).contains(count)) {
            Some((what, _)) => Err(Error::invalid(format!(
                "the number of {what} must be from 1 to {}",
                Self::THREADS_MAX
            ))),
            None => Budget::of(self).and(Token::check_all(&self.tokens)),
        }
    }

    pub(super) fn is_local(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }
}

/// A server's identity, as two PEM files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tls {
    /// Its certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Tls {
    /// Names the files, which are read at the start, and by
    /// [`Server::reload_tls`](super::Server::reload_tls).
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate: certificate.into(), key: key.into() }
    }
}

//! What the suites share: a place for a store on each backend, with time and ids under control.

#![allow(dead_code, unused_imports, unused_macros, reason = "each suite uses a part")]

mod inputs;
#[cfg(feature = "postgres")]
#[path = "../postgres_server/mod.rs"]
mod postgres_server;
mod topics;

use std::any::Any;
use std::ffi::OsString;
use std::sync::Arc;

use longlog::{Options, Result, Store};

pub use inputs::{ManualClock, SeededIds};
pub use topics::{by_topic, topics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Memory,
    RocksDb,
    #[cfg(feature = "postgres")]
    Postgres,
    /// A gRPC client, of a server in this process whose own store is in memory, and encrypted.
    #[cfg(feature = "server")]
    Server,
}

/// An empty place for one store, which is removed when this is dropped.
pub struct Site {
    pub backend: Backend,
    pub clock: Arc<ManualClock>,
    /// What the store is opened with.
    pub options: Options,
    pub location: OsString,
    _resources: Box<dyn Any>,
}

impl Site {
    pub fn new(backend: Backend) -> Self {
        let (clock, mut options) = (ManualClock::new(), Options::lean());
        options.clock = Some(clock.clone());
        options.ids = SeededIds::new(0);
        let (location, resources): (OsString, Box<dyn Any>) = match backend {
            Backend::Memory => ("memory:".into(), Box::new(())),
            Backend::RocksDb => {
                let directory = tempfile::tempdir().expect("a temporary directory");
                (directory.path().join("store").into(), Box::new(directory))
            }
            #[cfg(feature = "postgres")]
            Backend::Postgres => (postgres_server::store_url().into(), Box::new(())),
            #[cfg(feature = "server")]
            Backend::Server => {
                let mut own = options.clone();
                own.encryption_key = "5".repeat(64).parse().ok();
                let store = Store::open_with("memory:", own).expect("a store");
                let server = longlog::server::Server::start(store, Default::default());
                let server = server.expect("a server");
                (server.url().into(), Box::new(server))
            }
        };
        Self { backend, clock, options, location, _resources: resources }
    }

    pub fn open(&self) -> Result<Store> {
        Store::open_with(&self.location, self.options.clone())
    }

    /// Closes the store and opens it again. One in memory would forget everything, so it stays.
    pub fn reopen(&self, store: Store) -> Result<Store> {
        if self.backend == Backend::Memory {
            return Ok(store);
        }
        store.close()?;
        self.open()
    }

    /// The store again, with an engine and connections of its own where the backend allows that.
    pub fn rival(&self, store: &Store) -> Result<Store> {
        let is_exclusive = matches!(self.backend, Backend::Memory | Backend::RocksDb);
        if is_exclusive { Ok(store.clone()) } else { self.open() }
    }

    pub fn is_encrypted(&self) -> bool {
        self.location.as_encoded_bytes().starts_with(b"http")
    }

    /// Whether reopening ends the leases that were granted before.
    pub fn hosts_owners(&self) -> bool {
        self.backend == Backend::RocksDb
    }
}

/// Makes a test for each backend out of each `fn(Site) -> Result<()>` that is named.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use $crate::support::{Backend, Site};

            #[test]
            fn memory() -> longlog::Result<()> {
                super::$test(Site::new(Backend::Memory))
            }

            #[test]
            fn rocksdb() -> longlog::Result<()> {
                super::$test(Site::new(Backend::RocksDb))
            }

            #[test]
            #[cfg(feature = "postgres")]
            fn postgres() -> longlog::Result<()> {
                super::$test(Site::new(Backend::Postgres))
            }

            #[test]
            #[cfg(feature = "server")]
            fn server() -> longlog::Result<()> {
                super::$test(Site::new(Backend::Server))
            }
        }
    )*};
}
pub(crate) use on_every_backend;

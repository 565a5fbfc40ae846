//! Opening a store: from a location to whoever will do its operations.

#[cfg(feature = "server")]
mod sharing;

use std::ffi::OsStr;
use std::sync::Arc;

use crate::api::service::{Provider, Service};
use crate::api::store::Store;
use crate::backend;
use crate::engine::{Engine, maintenance};
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::opening::Opening;
use crate::types::options::Options;

impl Store {
    /// Opens a store with the default [`Options`], making it if there is none.
    ///
    /// The location is a directory, `memory:`, `postgres://…`, or a server's `http(s)://…`.
    ///
    /// # Errors
    /// [`Error::StoreInUse`](crate::Error::StoreInUse) if another process has the directory,
    /// unless both [share](Options::share) it;
    /// [`Error::NewerFormat`](crate::Error::NewerFormat);
    /// [`Error::Corrupt`](crate::Error::Corrupt) if acknowledged writes are missing.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(location, Options::default())
    }

    /// Opens a store.
    ///
    /// # Errors
    /// As [`Store::open`], and [`Error::StoreNotFound`](crate::Error::StoreNotFound) if the
    /// options forbid making one.
    pub fn open_with(location: impl AsRef<OsStr>, options: Options) -> Result<Self> {
        options.compaction.check()?;
        let provider: Arc<dyn Provider> = match Location::parse(location.as_ref())? {
            #[cfg(feature = "client")]
            Location::Server(url) => {
                let client = crate::client::Client::connect(&url, &options)?;
                let options = Options { lease: client.lease().unwrap_or(options.lease), ..options };
                return Ok(Self::over(Arc::new(Service::Remote(client)), options));
            }
            #[cfg(feature = "server")]
            Location::Directory(path) if options.share => sharing::open(&path, &options)?,
            #[cfg(not(feature = "server"))]
            Location::Directory(_) if options.share => {
                let reason = "sharing a directory needs longlog's cargo feature \"server\"";
                return Err(crate::types::error::Error::invalid(reason));
            }
            location => Arc::new(local(&location, &options, Opening::new(&options))?),
        };
        Ok(Self::over(provider, options))
    }
}

fn local(location: &Location, options: &Options, opening: Opening) -> Result<Service> {
    if matches!(location, Location::Memory) && options.resumability {
        tracing::warn!("resumability is on, but nothing in a memory: store survives its process");
    }
    let backend = backend::open(location, options)?;
    maintenance::load::check_is_whole(&*backend)?;
    Ok(Service::Local(Engine::start(backend, options, opening)))
}

//! Opening a store: from a location to whoever will do its operations.

#[cfg(feature = "server")]
mod sharing;

use std::ffi::OsStr;
use std::sync::Arc;

use crate::api::connection::Reopen;
use crate::api::service::{Provider, Service};
use crate::api::store::{self, Store};
use crate::backend::{self, Presence};
use crate::engine::{Engine, maintenance};
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::opening::Opening;
use crate::types::options::Options;

impl Store {
    /// Opens a store with the default [`Options`], making it if there is none.
    ///
    /// The location is a directory, `memory:`, `postgres://…`, or a server's `http(s)://…`.
    ///
    /// # Errors
    /// [`Error::StoreInUse`] if another process has the directory,
    /// unless both [share](Options::share) it;
    /// [`Error::NewerFormat`];
    /// [`Error::Corrupt`] if acknowledged writes are missing.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(location, Options::default())
    }

    /// Opens a store.
    ///
    /// # Errors
    /// As [`Store::open`], and [`Error::StoreNotFound`] if the
    /// options forbid making one.
    pub fn open_with(location: impl AsRef<OsStr>, options: Options) -> Result<Self> {
        store::check(&options)?;
        let location = Location::parse(location.as_ref())?;
        let provider = connect(&location, &options)?;
        let lease = provider.service().lease().unwrap_or(options.lease);
        let reopen = reopener(location, options.clone())?;
        Ok(Self::over(provider, reopen, Options { lease, ..options }))
    }
}

fn connect(location: &Location, options: &Options) -> Result<Arc<dyn Provider>> {
    Ok(match location {
        Location::Server(_) if options.encryption_key.is_some() => {
            return Err(Error::invalid("a server's store takes its encryption key at the server"));
        }
        #[cfg(feature = "client")]
        Location::Server(url) => {
            Arc::new(Service::Remote(crate::client::Client::connect(url, options)?))
        }
        #[cfg(feature = "server")]
        Location::Directory(path) if options.share => sharing::open(path, options)?,
        #[cfg(not(feature = "server"))]
        Location::Directory(_) if options.share => {
            let reason = "sharing a directory needs longlog's cargo feature \"server\"";
            return Err(Error::invalid(reason));
        }
        location => Arc::new(local(location, options, Opening::new(options))?),
    })
}

/// How a child of `fork()` reaches the same store, even from another working directory.
fn reopener(mut location: Location, options: Options) -> Result<Reopen> {
    let mut original = None;
    if let Location::Directory(path) = &mut location {
        *path = std::path::absolute(&path).map_err(Error::unavailable)?;
        original = Some(Presence::of_store(path).map_err(Error::unavailable)?);
    }
    let options = Options { create: matches!(location, Location::Memory), ..options };
    Ok(Box::new(move |is_used| match &location {
        // A write to the child's copy would be acknowledged, and reach nobody else.
        Location::Memory if is_used => Err(Error::Forked),
        Location::Directory(_) if is_used && !options.share => Err(Error::Forked),
        location => {
            original.iter().try_for_each(|(presence, _)| presence.check())?;
            connect(location, &options)
        }
    }))
}

fn local(location: &Location, options: &Options, opening: Opening) -> Result<Service> {
    if matches!(location, Location::Memory) && options.resumability {
        tracing::warn!("resumability is on, but nothing in a memory: store survives its process");
    }
    let backend = backend::open(location, options)?;
    maintenance::load::check_is_whole(&*backend)?;
    Ok(Service::Local(Engine::start(backend, options, opening)))
}

//! A served store, and waiting without a guess at how long things take.

use longlog::server::{Config, Server};
use longlog::{Options, Store};

pub const KEY: (&str, &str, &str) = ("shop", "ada", "first");

/// A store in memory, and a server in front of it.
pub struct Served {
    pub store: Store,
    pub server: Server,
}

impl Served {
    pub fn new() -> Self {
        Self::with(|_, _| {})
    }

    pub fn with(settings: impl FnOnce(&mut Options, &mut Config)) -> Self {
        let (mut options, mut config) = (Options::default(), Config::default());
        options.remote_owners = true;
        settings(&mut options, &mut config);
        let store = Store::open_with("memory:", options).unwrap();
        Self { server: Server::start(store.clone(), config).unwrap(), store }
    }

    pub fn client(&self) -> Store {
        Store::open(self.server.url()).unwrap()
    }
}

//! The server that the owner of a shared directory runs for the other processes, on a Unix socket.
//!
//! It has no chores, and costs a process that stays alone one idle thread.

use std::cell::LazyCell;
use std::os::unix::net;
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::serve::Listener;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tonic::service::Routes;

use super::gate::Gate;
use super::site::Site;
use super::{Config, Role, Shared, direct, serving};
use crate::api::store::Store;
use crate::backend::{Ownership, Presence, Uninherited};
use crate::system::lock::Mutex;
use crate::types::error::{Error, Result};

pub(crate) struct Host {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    _ownership: Arc<Mutex<Option<Ownership>>>,
}

impl Host {
    /// Serves `user`'s processes, and root's, which could read the files anyway.
    pub fn start(
        store: Store,
        ownership: Ownership,
        listener: net::UnixListener,
        user: u32,
    ) -> Result<Self> {
        let shared = Shared::new(store, Config::default(), Role::Host)?;
        listener.set_nonblocking(true).map_err(Error::unavailable)?;
        let ownership = Arc::new(Mutex::new(Some(ownership)));
        let (for_thread, held) = (Arc::clone(&shared), Arc::clone(&ownership));
        let serve = async move {
            let connections = tokio::spawn(accept(Arc::clone(&for_thread), listener, user));
            resign_if_displaced(&for_thread, held).await;
            serving::wind_down(&for_thread, connections).await
        };
        let thread = serving::on_a_thread(
            tokio::runtime::Builder::new_current_thread(),
            &shared.config,
            serve,
        )?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)), _ownership: ownership })
    }

    /// Finishes the calls in progress, and closes the store.
    pub fn close(&self) -> Result<()> {
        self.shared.stop.request();
        self.thread.lock().take().map(JoinHandle::join);
        self.shared.store.close()
    }
}

/// Returns at the stop. A directory that was moved can then have a new owner under its new name.
async fn resign_if_displaced(shared: &Shared, ownership: Arc<Mutex<Option<Ownership>>>) {
    while !shared.stop.comes_within(Presence::INTERVAL).await {
        if shared.store.is_displaced() {
            shared.stop.request();
            let store = shared.store.clone();
            tokio::task::spawn_blocking(move || store.close()).await.ok();
            *ownership.lock() = None;
        }
    }
}

async fn accept(shared: Arc<Shared>, listener: net::UnixListener, user: u32) {
    let mut listener = UnixListener::from_std(listener).expect("a runtime takes a bound socket");
    let site = LazyCell::new(|| {
        let gate = Gate::new(Arc::clone(&shared));
        Site::for_calls(direct::add_route(Routes::new(gate.clone()).into_axum_router(), gate))
    });
    let users = [user, rustix::process::geteuid().as_raw(), 0];
    let is_allowed =
        |stream: &UnixStream| stream.peer_cred().is_ok_and(|it| users.contains(&it.uid()));
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            Some(_) = connections.join_next() => continue,
            () = shared.stop.comes() => break,
        };
        if is_allowed(&stream) {
            let (site, shared) = (site.clone(), Arc::clone(&shared));
            let mark = Uninherited::mark(&stream);
            connections.spawn(async move {
                site.serve(stream, shared.stop.comes()).await;
                drop(mark);
            });
        }
    }
    drop(listener);
    connections.join_all().await;
}
